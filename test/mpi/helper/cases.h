#ifndef TEST_MPI_HELPER_CASES_H
#define TEST_MPI_HELPER_CASES_H

#include "test/mpi/message.h"

/* Each ends with an entry that has no name. */
extern const struct test_case computing_cases[], thread_cases[];

/* Rank 0 starts more small sends than go at once, and computes until rank 1 has them all. */
void isends_then_compute(const struct test *test);

#endif
