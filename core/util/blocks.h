/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory of any size. Freed blocks are kept for reuse, so steady traffic does not call malloc. */
#ifndef EFAC_UTIL_BLOCKS_H
#define EFAC_UTIL_BLOCKS_H

#include "core/util/pool.h"

/* log2 of the most bytes that are kept for reuse. */
#define EFAC_BLOCKS_KEPT_BITS 22
/* The most blocks of one size that are kept, so that a burst of small ones is given back. */
#define EFAC_BLOCKS_KEPT_PER_SIZE 512
/* log2 of the number of block sizes from one power of two to the next. */
#define EFAC_BLOCK_STEP_BITS 3

/* A zeroed cache is empty. */
typedef struct efac_blocks {
    size_t kept; /* bytes */
    struct efac_free_block *free[EFAC_BLOCKS_KEPT_BITS << EFAC_BLOCK_STEP_BITS];
} efac_blocks;

/* The bytes that a block of `size` takes, after rounding. */
size_t efac_block_cost(size_t size);
__attribute__((returns_nonnull)) void *efac_block_get(efac_blocks *blocks, size_t size);
/* `size` must be the size that was passed to efac_block_get. */
void efac_block_put(efac_blocks *blocks, void *block, size_t size);
/* Frees the blocks that are kept. */
void efac_blocks_clear(efac_blocks *blocks);

#endif
