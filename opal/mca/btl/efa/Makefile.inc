mca_LTLIBRARIES += mca/mca_btl_efa.la mca/efa_btl.la

mca_mca_btl_efa_la_CPPFLAGS = $(GATE_CPPFLAGS)
mca_mca_btl_efa_la_CFLAGS = $(COMPONENT_CFLAGS) -fvisibility=hidden
mca_mca_btl_efa_la_LDFLAGS = $(COMPONENT_LDFLAGS)
mca_mca_btl_efa_la_LIBADD = -ldl
mca_mca_btl_efa_la_SOURCES = opal/mca/common/efa/common_efa_gate.c
EXTRA_mca_mca_btl_efa_la_DEPENDENCIES = mca/efa_btl.la

mca_efa_btl_la_CPPFLAGS = $(COMPONENT_CPPFLAGS)
mca_efa_btl_la_CFLAGS = $(COMPONENT_CFLAGS) -fvisibility=hidden
mca_efa_btl_la_LDFLAGS = $(COMPONENT_LDFLAGS)
mca_efa_btl_la_LIBADD = $(COMPONENT_LIBS)
mca_efa_btl_la_SOURCES = \
    opal/mca/btl/efa/btl_efa.c opal/mca/btl/efa/btl_efa.h \
    opal/mca/btl/efa/btl_efa_component.c \
    opal/mca/btl/efa/btl_efa_landing.c \
    opal/mca/btl/efa/btl_efa_progress.c \
    opal/mca/btl/efa/btl_efa_rdma.c \
    opal/mca/btl/efa/btl_efa_receive.c \
    opal/mca/btl/efa/btl_efa_send.c \
    opal/mca/btl/efa/btl_efa_windows.c opal/mca/btl/efa/btl_efa_windows.h
