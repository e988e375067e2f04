/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory of any size. Freed blocks are kept for reuse, so steady traffic does not call malloc. */
#ifndef EFAC_UTIL_BLOCKS_H
#define EFAC_UTIL_BLOCKS_H

#include "core/util/pool.h"

/* At most 2^this bytes are kept. */
#define EFAC_BLOCKS_KEPT_BITS 22
/* Sizes are rounded up to one of 2^this for each power of two. */
#define EFAC_BLOCK_STEP_BITS 3

/* A zeroed cache is empty. */
typedef struct efac_blocks {
    size_t kept; /* bytes */
    efac_pool_item *free[EFAC_BLOCKS_KEPT_BITS << EFAC_BLOCK_STEP_BITS];
} efac_blocks;

/* What a block of `size` bytes really takes. */
size_t efac_block_cost(size_t size);
__attribute__((returns_nonnull)) void *efac_block_get(efac_blocks *blocks, size_t size);
/* `size` is the one that the block was got with. */
void efac_block_put(efac_blocks *blocks, void *block, size_t size);
/* Frees the blocks that are kept. */
void efac_blocks_clear(efac_blocks *blocks);

#endif
