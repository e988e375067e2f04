noinst_PROGRAMS += examples/halo
examples_halo_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
examples_halo_LDADD = $(OMPI_LIBS)

TESTS += test/mpi/halo.tap
EXTRA_DIST += test/mpi/halo.tap
