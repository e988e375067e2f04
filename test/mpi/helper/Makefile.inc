check_PROGRAMS += test/mpi/helper-tests
test_mpi_helper_tests_SOURCES = test/mpi/helper/main.c test/mpi/helper/cases.h \
	test/mpi/helper/computing.c test/mpi/helper/thread.c \
	test/mpi/batch.c test/mpi/check.c test/mpi/counters.c test/mpi/meet.c test/mpi/message.c \
	perf/pattern.c perf/task.c perf/task.h
test_mpi_helper_tests_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
test_mpi_helper_tests_LDFLAGS = -export-dynamic
test_mpi_helper_tests_LDADD = $(OMPI_LIBS) -ldl -lpthread
TESTS += test/mpi/helper.tap
EXTRA_DIST += test/mpi/helper.tap
