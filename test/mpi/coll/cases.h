/* The cases of coll-tests. Each runs on all ranks, and takes the arguments after its name. */
#ifndef TEST_MPI_COLL_CASES_H
#define TEST_MPI_COLL_CASES_H

#include "test/mpi/rma_model/draw.h"

extern int world_rank;
extern int world_size;

MPI_Comm model_communicator(uint64_t seed);
/* One seed's random calls, with buffers of up to `largest` bytes. A thread that `is_alone` names
 * its steps. */
void model_run(MPI_Comm comm, uint64_t seed, size_t largest, bool is_alone);

void case_model(char **arguments);
void case_threads(char **arguments);
void case_kernels(char **arguments);
void case_bits(char **arguments);
void case_each(char **arguments);
void case_progress(char **arguments);
void case_warm(char **arguments);
void case_many(char **arguments);
void case_churn(char **arguments);
void case_lengths(char **arguments);
void case_loss(char **arguments);

static inline int number_in(const char *text)
{
    CHECK_THAT(text, "an argument is missing");
    return (int)strtol(text, NULL, 10);
}

#endif
