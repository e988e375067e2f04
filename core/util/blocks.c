/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/util/blocks.h"

#include "core/util/error.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>

#define BLOCK_MIN 64

/* log2 of the step that `size` is rounded up to. */
static int step_bits(size_t size)
{
    return 63 - __builtin_clzll(size - 1) - EFAC_BLOCK_STEP_BITS;
}

size_t efac_block_cost(size_t size)
{
    size = efac_max(size, BLOCK_MIN);
    return size > EFAC_ARENA_SIZE ? size : efac_align_up(size, (size_t)1 << step_bits(size));
}

static efac_pool_item **free_list(efac_blocks *blocks, size_t cost)
{
    int bits = step_bits(cost);
    return &blocks->free[((size_t)bits << EFAC_BLOCK_STEP_BITS) + (cost >> bits)];
}

void *efac_block_get(efac_blocks *blocks, size_t size)
{
    size_t cost = efac_block_cost(size);
    efac_pool_item *block = cost > EFAC_ARENA_SIZE ? NULL : *free_list(blocks, cost);
    if (block) {
        *free_list(blocks, cost) = block->next;
    } else if (cost <= EFAC_ARENA_SIZE - blocks->cut) {
        blocks->arena = blocks->arena ? blocks->arena : efac_alloc_pages(EFAC_ARENA_SIZE);
        block = (efac_pool_item *)(blocks->arena + blocks->cut);
        blocks->cut += cost;
    } else {
        blocks->overflowed = true;
        blocks->heap.idle -= efac_min(blocks->heap.idle, size);
        return efac_alloc(size);
    }
    blocks->in_use++;
    EFAC_POISON(block, cost);
    EFAC_UNPOISON(block, size);
    return block;
}

static void free_overflow(efac_overflow *heap, void *block, size_t size)
{
    free(block);
    heap->idle += size;
    if (heap->trim_at && heap->idle >= heap->trim_at) {
        heap->idle = 0;
        malloc_trim(0);
    }
}

void efac_block_put(efac_blocks *blocks, void *block, size_t size)
{
    if ((uintptr_t)block - (uintptr_t)blocks->arena >= blocks->cut) {
        free_overflow(&blocks->heap, block, size);
        return;
    }
    size_t cost = efac_block_cost(size);
    efac_pool_item *item = block;
    EFAC_POISON(item, cost);
    EFAC_UNPOISON(item, sizeof *item);
    item->next = *free_list(blocks, cost);
    *free_list(blocks, cost) = item;
    /* The arena may be full of sizes that are no longer used, so it is cut afresh. */
    if (--blocks->in_use == 0 && blocks->overflowed) {
        *blocks = (efac_blocks){.arena = blocks->arena, .heap = blocks->heap};
    }
}

void efac_blocks_clear(efac_blocks *blocks)
{
    if (blocks->arena) {
        EFAC_UNPOISON(blocks->arena, EFAC_ARENA_SIZE);
        munmap(blocks->arena, EFAC_ARENA_SIZE);
    }
    *blocks = (efac_blocks){0};
}
