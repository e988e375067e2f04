mca_LTLIBRARIES += mca/mca_osc_efa.la mca/efa_osc.la

mca_mca_osc_efa_la_CPPFLAGS = $(GATE_CPPFLAGS) -DGATE_FOR_OSC
mca_mca_osc_efa_la_CFLAGS = $(COMPONENT_CFLAGS) -fvisibility=hidden
mca_mca_osc_efa_la_LDFLAGS = $(COMPONENT_LDFLAGS)
mca_mca_osc_efa_la_LIBADD = -ldl
mca_mca_osc_efa_la_SOURCES = opal/mca/common/efa/common_efa_gate.c
EXTRA_mca_mca_osc_efa_la_DEPENDENCIES = mca/efa_osc.la

mca_efa_osc_la_CPPFLAGS = $(COMPONENT_CPPFLAGS)
mca_efa_osc_la_CFLAGS = $(COMPONENT_CFLAGS) -fvisibility=hidden
mca_efa_osc_la_LDFLAGS = $(COMPONENT_LDFLAGS)
mca_efa_osc_la_LIBADD = $(COMPONENT_LIBS)
mca_efa_osc_la_SOURCES = \
    ompi/mca/osc/efa/osc_efa.h \
    ompi/mca/osc/efa/osc_efa_active.c \
    ompi/mca/osc/efa/osc_efa_calls.c \
    ompi/mca/osc/efa/osc_efa_component.c \
    ompi/mca/osc/efa/osc_efa_describe.c \
    ompi/mca/osc/efa/osc_efa_gpu.c \
    ompi/mca/osc/efa/osc_efa_keys.c \
    ompi/mca/osc/efa/osc_efa_layout.c \
    ompi/mca/osc/efa/osc_efa_layout.h \
    ompi/mca/osc/efa/osc_efa_locks.c \
    ompi/mca/osc/efa/osc_efa_messages.c \
    ompi/mca/osc/efa/osc_efa_passive.c \
    ompi/mca/osc/efa/osc_efa_peer.c \
    ompi/mca/osc/efa/osc_efa_rdma.c \
    ompi/mca/osc/efa/osc_efa_receive.c \
    ompi/mca/osc/efa/osc_efa_reduce.c \
    ompi/mca/osc/efa/osc_efa_regions.c \
    ompi/mca/osc/efa/osc_efa_request.c \
    ompi/mca/osc/efa/osc_efa_route.c \
    ompi/mca/osc/efa/osc_efa_serve.c \
    ompi/mca/osc/efa/osc_efa_sm.c \
    ompi/mca/osc/efa/osc_efa_sm_locks.c \
    ompi/mca/osc/efa/osc_efa_state.h \
    ompi/mca/osc/efa/osc_efa_wait.c \
    ompi/mca/osc/efa/osc_efa_window.c \
    ompi/mca/osc/efa/osc_efa_wire.h
