check_PROGRAMS += test/mpi/coll-tests test/mpi/coll-plans
test_mpi_coll_tests_SOURCES = \
	test/mpi/coll/cases.h test/mpi/coll/conduct.c test/mpi/coll/main.c \
	test/mpi/coll/model.c test/mpi/coll/results.c test/mpi/coll/threads.c \
	test/mpi/check.c test/mpi/counters.c test/mpi/random_types.c
test_mpi_coll_tests_CPPFLAGS = $(COMPONENT_CPPFLAGS)
test_mpi_coll_tests_LDADD = $(OMPI_LIBS) $(OMPI_INTERNAL_LIBS) -lpthread
test_mpi_coll_plans_SOURCES = test/mpi/coll/plans.c ompi/mca/coll/efa/coll_efa_plan.c
test_mpi_coll_plans_CPPFLAGS = $(CORE_CPPFLAGS)
TESTS += test/mpi/coll.tap
EXTRA_DIST += test/mpi/coll.tap
