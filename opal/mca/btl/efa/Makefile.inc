mca_LTLIBRARIES += mca/mca_btl_efa.la

mca_mca_btl_efa_la_CPPFLAGS = $(COMPONENT_CPPFLAGS)
mca_mca_btl_efa_la_CFLAGS = $(COMPONENT_CFLAGS) -fvisibility=hidden
mca_mca_btl_efa_la_LDFLAGS = $(COMPONENT_LDFLAGS)
mca_mca_btl_efa_la_LIBADD = $(COMPONENT_LIBS)
mca_mca_btl_efa_la_SOURCES = \
    opal/mca/btl/efa/btl_efa.c opal/mca/btl/efa/btl_efa.h \
    opal/mca/btl/efa/btl_efa_component.c \
    opal/mca/btl/efa/btl_efa_landing.c \
    opal/mca/btl/efa/btl_efa_progress.c \
    opal/mca/btl/efa/btl_efa_rdma.c \
    opal/mca/btl/efa/btl_efa_receive.c \
	opal/mca/btl/efa/btl_efa_regions_lock.c \
    opal/mca/btl/efa/btl_efa_send.c
