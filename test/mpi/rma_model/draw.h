/* Random choices, each of which advances its seed, and allocation that cannot fail. */
#ifndef TEST_MPI_RMA_MODEL_DRAW_H
#define TEST_MPI_RMA_MODEL_DRAW_H

#include <stdlib.h>

#include "test/mpi/random_types.h"

#define DRAW_FROM(seed, array) ((array)[draw_below(seed, COUNT_OF(array))])

static inline bool draw_one_in(uint64_t *seed, int cases)
{
    return draw_below(seed, cases) == 0;
}

/* Both ends are included. */
static inline int draw_between(uint64_t *seed, int low, int high)
{
    return low + draw_below(seed, high - low + 1);
}

static inline uint64_t scramble(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

static inline uint64_t draw_bits(uint64_t *seed)
{
    draw_below(seed, 1);
    return scramble(*seed);
}

static inline void draw_bytes(uint64_t *seed, uint8_t *bytes, size_t length)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < length; i++) {
        bits = i % 8 ? bits >> 8 : draw_bits(seed);
        bytes[i] = (uint8_t)bits;
    }
}

/* Fills `order` with a permutation of 0 to count - 1. */
static inline void draw_order(uint64_t *seed, int *order, int count)
{
    for (int i = 0; i < count; i++) {
        int other = draw_below(seed, i + 1);
        order[i] = other == i ? i : order[other];
        order[other] = i;
    }
}

static inline void *allocate_zeroed(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    CHECK(memory);
    return memory;
}

#endif
