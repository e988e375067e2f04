/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Memory of any size, cut from one arena and kept for reuse, so that steady traffic does not call
 * malloc. What does not fit in the arena does come from malloc, so a burst is given back.
 */
#ifndef EFAC_UTIL_BLOCKS_H
#define EFAC_UTIL_BLOCKS_H

#include "core/util/pool.h"

#define EFAC_ARENA_BITS 22
#define EFAC_ARENA_SIZE ((size_t)1 << EFAC_ARENA_BITS)
/* log2 of the number of block sizes from one power of two to the next. */
#define EFAC_BLOCK_STEP_BITS 3

/* What overflowed into the heap, whose free pages serve neither pools nor other threads. */
typedef struct efac_overflow {
    size_t idle;    /* bytes freed since the last trim, less those taken again */
    size_t trim_at; /* that many go back to the system; 0 for never */
} efac_overflow;

/* A zeroed one is empty. */
typedef struct efac_blocks {
    char *arena;
    size_t cut;    /* bytes of the arena that have been made into blocks */
    size_t in_use; /* blocks of the arena */
    bool overflowed;
    efac_overflow heap;
    efac_pool_item *free[EFAC_ARENA_BITS << EFAC_BLOCK_STEP_BITS];
} efac_blocks;

/* The bytes that a block of `size` takes, after rounding. */
size_t efac_block_cost(size_t size);
__attribute__((returns_nonnull)) void *efac_block_get(efac_blocks *blocks, size_t size);
/* `size` must be the size that was passed to efac_block_get. */
void efac_block_put(efac_blocks *blocks, void *block, size_t size);
/* Frees the arena. */
void efac_blocks_clear(efac_blocks *blocks);

#endif
