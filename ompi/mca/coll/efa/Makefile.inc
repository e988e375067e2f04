mca_LTLIBRARIES += mca/mca_coll_efa.la mca/efa_coll.la

mca_mca_coll_efa_la_CPPFLAGS = $(GATE_CPPFLAGS) -DGATE_FOR_COLL
mca_mca_coll_efa_la_CFLAGS = $(COMPONENT_CFLAGS) -fvisibility=hidden
mca_mca_coll_efa_la_LDFLAGS = $(COMPONENT_LDFLAGS)
mca_mca_coll_efa_la_LIBADD = -ldl
mca_mca_coll_efa_la_SOURCES = opal/mca/common/efa/common_efa_gate.c
EXTRA_mca_mca_coll_efa_la_DEPENDENCIES = mca/efa_coll.la

mca_efa_coll_la_CPPFLAGS = $(COMPONENT_CPPFLAGS)
mca_efa_coll_la_CFLAGS = $(COMPONENT_CFLAGS) -fvisibility=hidden
mca_efa_coll_la_LDFLAGS = $(COMPONENT_LDFLAGS)
mca_efa_coll_la_LIBADD = $(COMPONENT_LIBS)
mca_efa_coll_la_SOURCES = \
    ompi/mca/coll/efa/coll_efa.h \
    ompi/mca/coll/efa/coll_efa_allgather.c \
    ompi/mca/coll/efa/coll_efa_alltoall.c \
    ompi/mca/coll/efa/coll_efa_bcast.c \
    ompi/mca/coll/efa/coll_efa_buffer.c \
    ompi/mca/coll/efa/coll_efa_buffer.h \
    ompi/mca/coll/efa/coll_efa_call.c \
    ompi/mca/coll/efa/coll_efa_component.c \
    ompi/mca/coll/efa/coll_efa_exchange.c \
    ompi/mca/coll/efa/coll_efa_exchange.h \
    ompi/mca/coll/efa/coll_efa_libnbc.c \
    ompi/mca/coll/efa/coll_efa_node.c \
    ompi/mca/coll/efa/coll_efa_node.h \
    ompi/mca/coll/efa/coll_efa_pipeline.c \
    ompi/mca/coll/efa/coll_efa_pipeline.h \
    ompi/mca/coll/efa/coll_efa_plan.c \
    ompi/mca/coll/efa/coll_efa_plan.h \
    ompi/mca/coll/efa/coll_efa_reduce.c \
    ompi/mca/coll/efa/coll_efa_staged.c \
    ompi/mca/coll/efa/coll_efa_staged.h \
    ompi/mca/coll/efa/coll_efa_team.c
