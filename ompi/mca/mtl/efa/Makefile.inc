mca_LTLIBRARIES += mca/mca_mtl_efa.la mca/efa_mtl.la

# nodelete: Open MPI keeps pointers to our classes and entries after it has closed the component.
COMPONENT_LDFLAGS = -module -avoid-version -Wl,-z,nodelete -Wl,-z,defs

mca_mca_mtl_efa_la_CPPFLAGS = $(GATE_CPPFLAGS) -DGATE_FOR_MTL
mca_mca_mtl_efa_la_CFLAGS = $(COMPONENT_CFLAGS) -fvisibility=hidden
mca_mca_mtl_efa_la_LDFLAGS = $(COMPONENT_LDFLAGS)
mca_mca_mtl_efa_la_LIBADD = -ldl
mca_mca_mtl_efa_la_SOURCES = opal/mca/common/efa/common_efa_gate.c
EXTRA_mca_mca_mtl_efa_la_DEPENDENCIES = mca/efa_mtl.la

mca_efa_mtl_la_CPPFLAGS = $(COMPONENT_CPPFLAGS)
mca_efa_mtl_la_CFLAGS = $(COMPONENT_CFLAGS) -fvisibility=hidden
mca_efa_mtl_la_LDFLAGS = $(COMPONENT_LDFLAGS)
mca_efa_mtl_la_LIBADD = $(COMPONENT_LIBS)
mca_efa_mtl_la_SOURCES = \
    ompi/mca/mtl/efa/mtl_efa.c ompi/mca/mtl/efa/mtl_efa.h \
    ompi/mca/mtl/efa/mtl_efa_component.c \
    ompi/mca/mtl/efa/mtl_efa_contexts.c \
    ompi/mca/mtl/efa/mtl_efa_fast_path.c \
    ompi/mca/mtl/efa/mtl_efa_held_send.c \
    ompi/mca/mtl/efa/mtl_efa_own_send.c \
    ompi/mca/mtl/efa/mtl_efa_probe.c \
    ompi/mca/mtl/efa/mtl_efa_recv.c \
    ompi/mca/mtl/efa/mtl_efa_send.c

# The components are relinked at install, against libraries that must be there already.
install_components = install-mcaLTLIBRARIES
$(install_components): install-pkglibLTLIBRARIES

# Open MPI would try each .la file as a component of its own.
install-data-hook:
	rm -f $(DESTDIR)$(mcadir)/mca_*_efa.la $(DESTDIR)$(mcadir)/efa_*.la
uninstall-local:
	rm -f $(DESTDIR)$(mcadir)/mca_*_efa.so $(DESTDIR)$(mcadir)/efa_*.so
