/* Runs the cases named. They leave files in the working directory. */
#include <stdio.h>
#include <string.h>

#include "test/mpi/gpu/gpu.h"

int world_rank;
int world_size;

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    {"messages", case_messages},   {"collectives", case_collectives}, {"windows", case_windows},
    {"errors", case_errors},       {"copies", case_copies},           {"fast-path", case_fast_path},
    {"computing", case_computing}, {"truncation", case_truncation},   {"files", case_files},
    {"ompio", case_ompio},
};

static void run_named(const char *name)
{
    size_t index = 0;
    while (index < COUNT_OF(cases) && strcmp(name, cases[index].name) != 0) {
        index++;
    }
    CHECK_THAT(index < COUNT_OF(cases), "there is no case %s; see test/mpi/gpu.tap", name);
    check_set_case(name);
    cases[index].run();
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    for (int i = 1; i < argc; i++) {
        run_named(argv[i]);
    }
    MPI_Finalize();
    printf("rank %d passed\n", world_rank);
    return 0;
}
