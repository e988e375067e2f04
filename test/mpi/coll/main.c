/* Runs one case of coll/efa's. The scripts read the stats line for what carried it. */
#include <stdio.h>
#include <string.h>

#include "test/mpi/coll/cases.h"

int world_rank;
int world_size;

static const struct {
    const char *name;
    void (*run)(char **arguments);
} cases[] = {
    {"model", case_model}, {"threads", case_threads}, {"kernels", case_kernels},
    {"bits", case_bits},   {"each", case_each},       {"progress", case_progress},
    {"warm", case_warm},   {"many", case_many},       {"churn", case_churn},
    {"loss", case_loss},   {"lengths", case_lengths},
};

int main(int argc, char **argv)
{
    size_t index = 0;
    while (argc > 1 && index < COUNT_OF(cases) && strcmp(argv[1], cases[index].name) != 0) {
        index++;
    }
    if (argc < 2 || index == COUNT_OF(cases)) {
        fputs("Usage: coll-tests CASE [ARGUMENT...]; test/mpi/coll.tap has examples.\n", stderr);
        return EXIT_FAILURE;
    }
    int level = cases[index].run == case_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    MPI_Init_thread(NULL, NULL, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    counters_open();
    check_set_case(argv[1]);
    cases[index].run(argv + 2);
    counters_close();
    MPI_Finalize();
    if (world_rank == 0) {
        puts("passed");
    }
    return EXIT_SUCCESS;
}
