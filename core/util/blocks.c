/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/util/blocks.h"

#include "core/util/error.h"

#define BLOCK_MIN 64
#define KEPT_MAX ((size_t)1 << EFAC_BLOCKS_KEPT_BITS)

typedef struct efac_free_block {
    struct efac_free_block *next;
    size_t count; /* of this block and those after it */
} efac_free_block;

/* Returns n such that a block of `size` bytes is rounded up to a multiple of 2^n. */
static int step_bits(size_t size)
{
    return 63 - __builtin_clzll(size - 1) - EFAC_BLOCK_STEP_BITS;
}

size_t efac_block_cost(size_t size)
{
    size = efac_max(size, BLOCK_MIN);
    return size > KEPT_MAX ? size : efac_align_up(size, (size_t)1 << step_bits(size));
}

static efac_free_block **free_list(efac_blocks *blocks, size_t cost)
{
    int bits = step_bits(cost);
    return &blocks->free[((size_t)bits << EFAC_BLOCK_STEP_BITS) + (cost >> bits)];
}

void *efac_block_get(efac_blocks *blocks, size_t size)
{
    size_t cost = efac_block_cost(size);
    efac_free_block *block = cost > KEPT_MAX ? NULL : *free_list(blocks, cost);
    if (block) {
        *free_list(blocks, cost) = block->next;
        blocks->kept -= cost;
    } else {
        block = efac_alloc(cost);
    }
    EFAC_POISON(block, cost);
    EFAC_UNPOISON(block, size);
    return block;
}

void efac_block_put(efac_blocks *blocks, void *block, size_t size)
{
    size_t cost = efac_block_cost(size);
    const efac_free_block *last = cost > KEPT_MAX ? NULL : *free_list(blocks, cost);
    if (cost > KEPT_MAX || (last && last->count == EFAC_BLOCKS_KEPT_PER_SIZE)) {
        free(block);
        return;
    }
    if (blocks->kept + cost > KEPT_MAX) {
        efac_blocks_clear(blocks); /* or blocks of sizes no longer in use would stay for ever */
    }
    efac_free_block *item = block;
    EFAC_POISON(item, cost);
    EFAC_UNPOISON(item, sizeof *item);
    item->next = *free_list(blocks, cost);
    item->count = item->next ? item->next->count + 1 : 1;
    *free_list(blocks, cost) = item;
    blocks->kept += cost;
}

void efac_blocks_clear(efac_blocks *blocks)
{
    for (size_t i = 0; i < EFAC_COUNT_OF(blocks->free); i++) {
        for (efac_free_block *item; (item = blocks->free[i]); free(item)) {
            blocks->free[i] = item->next;
        }
    }
    blocks->kept = 0;
}
