check_PROGRAMS += test/mpi/rma-model
test_mpi_rma_model_SOURCES = \
	test/mpi/rma_model/calls.c test/mpi/rma_model/draw.h test/mpi/rma_model/elements.c \
	test/mpi/rma_model/elements.h test/mpi/rma_model/epochs.c test/mpi/rma_model/layouts.c \
	test/mpi/rma_model/layouts.h test/mpi/rma_model/main.c test/mpi/rma_model/model.h \
	test/mpi/rma_model/patches.c test/mpi/rma_model/reference.c test/mpi/rma_model/rounds.c \
	test/mpi/rma_model/window.c test/mpi/check.c test/mpi/counters.c test/mpi/random_types.c
test_mpi_rma_model_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_rma_model_LDADD = $(OMPI_LIBS)
TESTS += test/mpi/rma_model.tap
EXTRA_DIST += test/mpi/rma_model.tap
