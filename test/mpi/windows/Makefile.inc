window_harness = test/mpi/windows/window.c test/mpi/windows/window.h test/mpi/check.c \
	test/mpi/meet.c

# Installed for the selftest, so tools/Makefile.inc lists it.
test_mpi_window_tests_SOURCES = $(window_harness) \
	test/mpi/windows/absent.c test/mpi/windows/atomics.c test/mpi/windows/costs.c \
	test/mpi/windows/epochs.c test/mpi/windows/growth.c test/mpi/windows/main.c \
	test/mpi/windows/misuse.c test/mpi/windows/pressure.c test/mpi/windows/reductions.c \
	test/mpi/windows/regions.c test/mpi/windows/semantics.c test/mpi/windows/synchronisation.c \
	test/mpi/counters.c test/mpi/levels.c test/mpi/message.c perf/pattern.c
test_mpi_window_tests_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_window_tests_LDADD = $(OMPI_LIBS) -ldl -lpthread

check_PROGRAMS += test/mpi/window-loss test/mpi/window-strangers
test_mpi_window_loss_SOURCES = test/mpi/windows/loss.c $(window_harness)
test_mpi_window_loss_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_window_loss_LDADD = $(OMPI_LIBS) -ldl
test_mpi_window_strangers_SOURCES = test/mpi/windows/strangers.c test/mpi/check.c test/mpi/meet.c
test_mpi_window_strangers_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_window_strangers_LDFLAGS = -export-dynamic
test_mpi_window_strangers_LDADD = $(OMPI_LIBS) -ldl

window_tests = test/mpi/windows.tap test/mpi/window_costs.tap test/mpi/window_faults.tap \
	test/mpi/btl.tap
TESTS += $(window_tests)
EXTRA_DIST += $(window_tests) test/mpi/windows/jobs.sh
