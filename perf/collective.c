/* Times collectives on MPI_COMM_WORLD, and checks their last results. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "perf/counting.h"
#include "perf/figure.h"

#define USAGE                                                                                  \
    "usage: mpirun collective [--together MARGIN_US] OPERATION:BYTES:CALLS... Fix: give such " \
    "as allreduce:8:1000, with bytes in fours. --together needs all ranks on one machine."

enum operation {
    BARRIER,
    BCAST,
    REDUCE,
    ALLREDUCE,
    ALLGATHER,
    ALLTOALL,
    OPERATIONS
};

static const char *const names[OPERATIONS] = {"barrier",   "bcast",     "reduce",
                                              "allreduce", "allgather", "alltoall"};

struct trial {
    enum operation operation;
    int count; /* of floats in a block */
    int calls;
    float *input;
    float *output;
};

static int rank;
static int ranks;

/* The root moves on with each call, or it would only run ahead of the others. */
static void call(const struct trial *trial, int number)
{
    MPI_Comm world = MPI_COMM_WORLD;
    float *in = trial->input, *out = trial->output;
    int count = trial->count;
    int root = number % ranks;
    switch (trial->operation) {
    case BCAST:
        MPI_Bcast(rank == root ? in : out, count, MPI_FLOAT, root, world);
        break;
    case REDUCE:
        MPI_Reduce(in, out, count, MPI_FLOAT, MPI_SUM, root, world);
        break;
    case ALLREDUCE:
        MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, world);
        break;
    case ALLGATHER:
        MPI_Allgather(in, count, MPI_FLOAT, out, count, MPI_FLOAT, world);
        break;
    case ALLTOALL:
        MPI_Alltoall(in, count, MPI_FLOAT, out, count, MPI_FLOAT, world);
        break;
    default:
        MPI_Barrier(world);
    }
}

static size_t floats_of(const struct trial *trial, bool is_output)
{
    bool has_blocks = trial->operation == ALLTOALL || (trial->operation == ALLGATHER && is_output);
    return (size_t)trial->count * (has_blocks ? (size_t)ranks : 1);
}

/* Every input is its rank plus 1. */
static void check_output(const struct trial *trial, int root)
{
    enum operation operation = trial->operation;
    if (operation == BARRIER || (operation == BCAST && rank == root) ||
        (operation == REDUCE && rank != root)) {
        return;
    }
    for (size_t i = 0; i < floats_of(trial, true); i++) {
        int expected = operation == BCAST       ? root + 1
                       : operation <= ALLREDUCE ? ranks * (ranks + 1) / 2
                                                : (int)(i / (size_t)trial->count) + 1;
        if (trial->output[i] != (float)expected) {
            counting_fail("%s gave wrong data at word %zu. Fix: report it.", names[operation], i);
        }
    }
}

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double latest(double us)
{
    MPI_Allreduce(MPI_IN_PLACE, &us, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return us;
}

/* The slowest rank's mean, over calls in a row. */
static double time_in_a_row(const struct trial *trial)
{
    for (int number = 0; number < trial->calls / 10 + 2; number++) {
        call(trial, number);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now_us();
    for (int number = 0; number < trial->calls; number++) {
        call(trial, number);
    }
    double mean = latest(now_us() - start) / trial->calls;
    check_output(trial, (trial->calls - 1) % ranks);
    return mean;
}

/* The least time from a start that all ranks share to the last one's return. */
static double time_together(const struct trial *trial, int margin_us)
{
    double least = 0;
    call(trial, 0);
    for (int number = 0; number < trial->calls; number++) {
        long long start = (long long)latest(latest(0) + now_us()) + margin_us;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){start / 1000000, start % 1000000 * 1000}, NULL);
        call(trial, 0);
        double us = latest(now_us()) - (double)start;
        least = number == 0 || us < least ? us : least;
    }
    check_output(trial, 0);
    return least;
}

static float *allocate_floats(size_t count, float value)
{
    float *floats = aligned_alloc(4096, (count * sizeof(float) / 4096 + 1) * 4096);
    if (!floats) {
        counting_fail("cannot allocate %zu bytes. Fix: give a smaller size.",
                      count * sizeof(float));
    }
    for (size_t i = 0; i < count; i++) {
        floats[i] = value;
    }
    return floats;
}

static struct trial parse_trial(char *text)
{
    const char *name = strsep(&text, ":");
    const char *size = strsep(&text, ":");
    struct trial trial = {0};
    while (trial.operation < OPERATIONS && strcmp(name, names[trial.operation]) != 0) {
        trial.operation++;
    }
    if (trial.operation == OPERATIONS || !text || counting_parse_positive(size) % 4 != 0) {
        counting_fail(USAGE);
    }
    trial.count = counting_parse_positive(size) / 4;
    trial.calls = counting_parse_positive(text);
    return trial;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    bool together = argc > 2 && strcmp(argv[1], "--together") == 0;
    int first = together ? 3 : 1;
    if (first == argc) {
        counting_fail(USAGE);
    }
    for (int i = first; i < argc; i++) {
        struct trial trial = parse_trial(argv[i]);
        trial.input = allocate_floats(floats_of(&trial, false), (float)rank + 1);
        trial.output = allocate_floats(floats_of(&trial, true), 0);
        double us = together ? time_together(&trial, counting_parse_positive(argv[2]))
                             : time_in_a_row(&trial);
        if (rank == 0) {
            printf("%s:%d %.*f\n", names[trial.operation], 4 * trial.count, figure_decimals(us),
                   us);
            fflush(stdout);
        }
        free(trial.input);
        free(trial.output);
    }
    MPI_Finalize();
    return 0;
}
