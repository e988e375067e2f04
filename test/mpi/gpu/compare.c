/* Runs a call on host buffers and then on GPU buffers, and compares what it leaves. */
#include <stdlib.h>
#include <string.h>

#include "test/mpi/gpu/gpu.h"

/* The datatype with gaps holds the second and third of every four integers. */
#define GAPPED_EXTENT 4

enum placement {
    IN_ON_GPU = 1 << 0,
    OUT_ON_GPU = 1 << 1,
};

/* NOLINTNEXTLINE(readability-non-const-parameter): an MPI_User_function */
static void sum_gapped(void *in, void *out, int *count, __attribute__((unused)) MPI_Datatype *type)
{
    for (size_t i = 0; i < (size_t)*count * GAPPED_EXTENT; i += GAPPED_EXTENT) {
        ((int *)out)[i + 1] += ((int *)in)[i + 1];
        ((int *)out)[i + 2] += ((int *)in)[i + 2];
    }
}

static int *place(const int *host, size_t size, bool on_gpu)
{
    int *copy = on_gpu ? gpu_allocate(size) : malloc(size);
    CHECK(copy);
    gpu_copy(copy, host, size);
    return copy;
}

static void take_back(int *host, int *copy, size_t size, bool on_gpu)
{
    gpu_copy(host, copy, size);
    (on_gpu ? gpu_free : free)(copy);
}

/* Returns both buffers as the call has left them, one after the other. */
static int *run_placed(const call *chosen, arguments with, size_t ints, unsigned placement)
{
    size_t size = ints * sizeof(int);
    int *both = malloc(2 * size);
    CHECK(both);
    for (size_t i = 0; i < 2 * ints; i++) {
        both[i] = (int)(i % 65521) * 64 + world_rank;
    }
    with.in = place(both, size, placement & IN_ON_GPU);
    with.out = place(both + ints, size, placement & OUT_ON_GPU);
    chosen->run(&with);
    take_back(both, with.in, size, placement & IN_ON_GPU);
    take_back(both + ints, with.out, size, placement & OUT_ON_GPU);
    return both;
}

/* First all buffers are on the GPU. Then the ranks differ, and every third has none there. */
static void compare_call(const call *chosen, arguments with, size_t extent)
{
    size_t ints = (size_t)with.count * extent * (size_t)world_size;
    const unsigned placements[] = {IN_ON_GPU | OUT_ON_GPU, (unsigned)(world_rank + 1) % 3};
    int *expected = run_placed(chosen, with, ints, 0);
    for (size_t i = 0; i < COUNT_OF(placements); i++) {
        check_set_step("%s, count %d, extent %zu, placement %u", chosen->name, with.count, extent,
                       placements[i]);
        int *found = run_placed(chosen, with, ints, placements[i]);
        CHECK(memcmp(found, expected, 2 * ints * sizeof(int)) == 0);
        free(found);
    }
    free(expected);
}

void compare_with_host(const call *calls, size_t count)
{
    MPI_Datatype pair, gapped;
    MPI_Op sum;
    MPI_Type_create_indexed_block(1, 2, (int[]){1}, MPI_INT, &pair);
    MPI_Type_create_resized(pair, 0, GAPPED_EXTENT * sizeof(int), &gapped);
    MPI_Type_commit(&gapped);
    MPI_Op_create(sum_gapped, true, &sum);
    /* The last of each is more than a bounce buffer's piece. */
    const struct {
        int count;
        bool has_gaps;
    } shapes[] = {{1, false}, {9000, false}, {140000, false}, {3, true}, {66000, true}};
    for (const call *chosen = calls; chosen < calls + count; chosen++) {
        for (size_t i = 0; i < COUNT_OF(shapes); i++) {
            bool has_gaps = shapes[i].has_gaps;
            arguments with = {.count = shapes[i].count,
                              .type = has_gaps ? gapped : MPI_INT,
                              .sum = has_gaps ? sum : MPI_SUM,
                              .left = (world_rank + world_size - 1) % world_size,
                              .right = (world_rank + 1) % world_size};
            compare_call(chosen, with, has_gaps ? GAPPED_EXTENT : 1);
        }
    }
    MPI_Op_free(&sum);
    MPI_Type_free(&gapped);
    MPI_Type_free(&pair);
}

MPI_Datatype at_addresses(const arguments *with, void *buffer, int *header, short *trailer)
{
    MPI_Aint addresses[3];
    MPI_Datatype made;
    MPI_Get_address(header, &addresses[0]);
    MPI_Get_address(buffer, &addresses[1]);
    MPI_Get_address(trailer, &addresses[2]);
    MPI_Type_create_struct(3, (int[]){1, with->count, 1}, addresses,
                           (MPI_Datatype[]){MPI_INT, with->type, MPI_SHORT}, &made);
    MPI_Type_commit(&made);
    return made;
}
