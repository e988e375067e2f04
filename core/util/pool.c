/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/util/pool.h"

#include "core/util/error.h"

#include <sys/mman.h>

#define SLAB_SIZE (64 * EFAC_KIB)

void efac_pool_init(efac_pool *pool, size_t item_size)
{
    *pool = (efac_pool){.item_size = efac_align_up(item_size, sizeof(void *))};
}

void efac_pool_grow(efac_pool *pool)
{
    char *slab = efac_alloc_pages(SLAB_SIZE);
    efac_pool_item *header = (efac_pool_item *)slab;
    header->next = pool->slabs;
    pool->slabs = header;
    pool->slab_count++;

    /* Backwards, so that items are handed out in address order. */
    size_t offset = SLAB_SIZE;
    do {
        offset -= pool->item_size;
        efac_pool_item *item = (efac_pool_item *)(slab + offset);
        item->next = pool->free;
        pool->free = item;
        EFAC_POISON(item, pool->item_size);
    } while (offset >= sizeof *header + pool->item_size);
}

void efac_pool_clear(efac_pool *pool)
{
    while (pool->slabs) {
        efac_pool_item *slab = pool->slabs;
        pool->slabs = slab->next;
        EFAC_UNPOISON(slab, SLAB_SIZE);
        munmap(slab, SLAB_SIZE);
    }
    efac_pool_init(pool, pool->item_size);
}
