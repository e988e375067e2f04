mca_LTLIBRARIES += mca/mca_hook_efa.la mca/efa_hook.la

mca_mca_hook_efa_la_CPPFLAGS = $(GATE_CPPFLAGS) -DGATE_FOR_HOOK
mca_mca_hook_efa_la_CFLAGS = $(COMPONENT_CFLAGS) -fvisibility=hidden
mca_mca_hook_efa_la_LDFLAGS = $(COMPONENT_LDFLAGS)
mca_mca_hook_efa_la_LIBADD = -ldl
mca_mca_hook_efa_la_SOURCES = opal/mca/common/efa/common_efa_gate.c
EXTRA_mca_mca_hook_efa_la_DEPENDENCIES = mca/efa_hook.la

mca_efa_hook_la_CPPFLAGS = $(COMPONENT_CPPFLAGS)
mca_efa_hook_la_CFLAGS = $(COMPONENT_CFLAGS) -fvisibility=hidden
mca_efa_hook_la_LDFLAGS = $(COMPONENT_LDFLAGS)
mca_efa_hook_la_LIBADD = $(COMPONENT_LIBS)
mca_efa_hook_la_SOURCES = ompi/mca/hook/efa/hook_efa_component.c
