/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/util/pool.h"

#include "core/util/error.h"

#include <stdint.h>
#include <stdlib.h>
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

/* ---- Trimming ---- */

typedef struct slab_census {
    efac_pool_item *slab;
    efac_pool_item *free; /* the slab's own free items ... */
    efac_pool_item *last; /* ... and the end of that list */
    size_t free_count;
} slab_census;

static size_t items_per_slab(const efac_pool *pool)
{
    return (SLAB_SIZE - sizeof(efac_pool_item)) / pool->item_size;
}

static size_t free_bytes(const efac_pool *pool)
{
    return (pool->slab_count * items_per_slab(pool) - pool->in_use) * pool->item_size;
}

static int compare_address_to_slab(const void *address, const void *entry)
{
    uintptr_t start = (uintptr_t)((const slab_census *)entry)->slab;
    return (uintptr_t)address < start ? -1 : (uintptr_t)address >= start + SLAB_SIZE;
}

static int compare_slabs(const void *left, const void *right)
{
    return compare_address_to_slab(((const slab_census *)left)->slab, right);
}

/* Returns the link that it replaces. */
static efac_pool_item *relink_free_item(efac_pool_item *item, efac_pool_item *next)
{
    EFAC_UNPOISON(item, sizeof *item);
    efac_pool_item *old = item->next;
    item->next = next;
    EFAC_POISON(item, sizeof *item);
    return old;
}

/* Takes the pool's slabs and free items apart, into an array that is sorted by address. */
static slab_census *take_census(efac_pool *pool)
{
    slab_census *census = efac_alloc_zeroed(pool->slab_count * sizeof *census);
    for (slab_census *entry = census; pool->slabs; pool->slabs = pool->slabs->next) {
        entry++->slab = pool->slabs;
    }
    qsort(census, pool->slab_count, sizeof *census, compare_slabs);
    for (slab_census *entry = census; pool->free;) {
        efac_pool_item *item = pool->free;
        if (compare_address_to_slab(item, entry) != 0) {
            entry =
                bsearch(item, census, pool->slab_count, sizeof *census, compare_address_to_slab);
        }
        pool->free = relink_free_item(item, entry->free);
        entry->free = item;
        entry->last = entry->free_count++ ? entry->last : item;
    }
    return census;
}

static void release_slab(efac_pool_item *slab)
{
    EFAC_UNPOISON(slab, SLAB_SIZE);
    munmap(slab, SLAB_SIZE);
}

static void keep_slab(efac_pool *pool, const slab_census *entry)
{
    entry->slab->next = pool->slabs;
    pool->slabs = entry->slab;
    if (entry->free) {
        relink_free_item(entry->last, pool->free);
        pool->free = entry->free;
    }
}

void efac_pool_trim(efac_pool *pool, size_t worthwhile)
{
    if (pool->slab_count <= EFAC_POOL_SLABS_KEPT) {
        return;
    }
    pool->untrimmable = efac_min(pool->untrimmable, free_bytes(pool));
    if (free_bytes(pool) - pool->untrimmable < efac_max(worthwhile, SLAB_SIZE)) {
        return;
    }
    slab_census *census = take_census(pool);
    for (const slab_census *entry = census, *end = census + pool->slab_count; entry < end;
         entry++) {
        if (entry->free_count == items_per_slab(pool)) {
            release_slab(entry->slab);
            pool->slab_count--;
        } else {
            keep_slab(pool, entry);
        }
    }
    free(census);
    pool->untrimmable = free_bytes(pool);
}

void efac_pool_clear(efac_pool *pool)
{
    while (pool->slabs) {
        efac_pool_item *slab = pool->slabs;
        pool->slabs = slab->next;
        release_slab(slab);
    }
    efac_pool_init(pool, pool->item_size);
}
