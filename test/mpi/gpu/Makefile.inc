check_PROGRAMS += test/mpi/gpu-tests
test_mpi_gpu_tests_SOURCES = test/mpi/gpu/collectives.c test/mpi/gpu/compare.c \
	test/mpi/gpu/conduct.c test/mpi/gpu/files.c test/mpi/gpu/gpu.h test/mpi/gpu/main.c \
	test/mpi/gpu/memory.c test/mpi/gpu/messages.c test/mpi/gpu/windows.c \
	test/mpi/check.c test/mpi/meet.c perf/pattern.c
test_mpi_gpu_tests_CPPFLAGS = $(COMPONENT_CPPFLAGS)
test_mpi_gpu_tests_LDADD = $(OMPI_LIBS) $(OMPI_INTERNAL_LIBS)

check_LTLIBRARIES += test/mpi/gpu/mca_accelerator_mock.la
test_mpi_gpu_mca_accelerator_mock_la_SOURCES = test/mpi/gpu/mock.c
test_mpi_gpu_mca_accelerator_mock_la_CPPFLAGS = $(COMPONENT_CPPFLAGS)
test_mpi_gpu_mca_accelerator_mock_la_LDFLAGS = -module -avoid-version -rpath /nowhere
test_mpi_gpu_mca_accelerator_mock_la_LIBADD = $(OMPI_INTERNAL_LIBS)

TESTS += test/mpi/gpu.tap
EXTRA_DIST += test/mpi/gpu.tap
