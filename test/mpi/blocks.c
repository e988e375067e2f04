/*
 * Two ranks exchange the blocks of two arrays, as an all-to-all would, for some rounds. Each prints
 * how many registrations it asked for in each round; registrations.tap runs it.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "perf/pattern.h"
#include "test/mpi/harness.h"

enum {
    ROUNDS = 6
};

static void exchange(int rank, uint8_t *out, uint8_t *in, size_t size, uint64_t seed)
{
    pattern_fill(out, size, seed + (uint64_t)rank, 0);
    MPI_Sendrecv(out, (int)size, MPI_BYTE, !rank, 0, in, (int)size, MPI_BYTE, !rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(pattern_match(in, size, seed + !rank, 0), size);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK_THAT(argc == 3, "Usage: blocks COUNT BYTES, on two ranks");
    size_t count = strtoull(argv[1], NULL, 10);
    size_t size = strtoull(argv[2], NULL, 10);
    uint8_t *out = calloc(count, size);
    uint8_t *in = calloc(count, size);
    CHECK(out && in);
    counters_open();
    uint64_t misses[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        uint64_t before = counter("mr_cache_misses");
        for (size_t block = 0; block < count; block++) {
            exchange(rank, out + block * size, in + block * size, size,
                     2 * (round * count + block));
        }
        misses[round] = counter("mr_cache_misses") - before;
    }
    printf("rank %d registered", rank);
    for (size_t round = 0; round < ROUNDS; round++) {
        printf(" %" PRIu64, misses[round]);
    }
    printf("\n");
    counters_close();
    free(out);
    free(in);
    MPI_Finalize();
    return 0;
}
