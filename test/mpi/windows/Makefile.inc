# Installed for the selftest, so tools/Makefile.inc lists it.
test_mpi_window_tests_SOURCES = \
	test/mpi/windows/atomics.c test/mpi/windows/epochs.c test/mpi/windows/main.c \
	test/mpi/windows/pressure.c test/mpi/windows/window.c test/mpi/windows/window.h \
	test/mpi/check.c test/mpi/counters.c test/mpi/meet.c test/mpi/message.c perf/pattern.c
test_mpi_window_tests_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_window_tests_LDADD = $(OMPI_LIBS) -lpthread
TESTS += test/mpi/windows.tap
EXTRA_DIST += test/mpi/windows.tap
