/* SPDX-License-Identifier: BSD-3-Clause */
/* A pool of items of one size, with no malloc header, in slabs that can go back to the system. */
#ifndef EFAC_UTIL_POOL_H
#define EFAC_UTIL_POOL_H

#include "core/util/compiler.h"

/* Free items are poisoned, or AddressSanitizer would miss their use. */
#if defined(__SANITIZE_ADDRESS__)
#define EFAC_POOL_POISONS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define EFAC_POOL_POISONS
#endif
#endif

#ifdef EFAC_POOL_POISONS
#include <sanitizer/asan_interface.h>
#define EFAC_POISON(start, size) __asan_poison_memory_region(start, size)
#define EFAC_UNPOISON(start, size) __asan_unpoison_memory_region(start, size)
#else
#define EFAC_POISON(start, size) ((void)0)
#define EFAC_UNPOISON(start, size) ((void)0)
#endif

typedef struct efac_pool_item {
    struct efac_pool_item *next;
} efac_pool_item;

typedef struct efac_pool {
    efac_pool_item *free;
    size_t in_use;
    efac_pool_item *slabs;
    size_t slab_count;
    size_t item_size;
    size_t untrimmable; /* free bytes that the last trim could not give back */
} efac_pool;

/* A pool that empties keeps up to this many slabs, so that ordinary bursts make no system call. */
#define EFAC_POOL_SLABS_KEPT 16

void efac_pool_init(efac_pool *pool, size_t item_size);
void efac_pool_grow(efac_pool *pool);
/* Frees every item. The pool stays usable. */
void efac_pool_clear(efac_pool *pool);
/*
 * Gives back the slabs that have no item in use. That takes a walk over the free items, so it is
 * done only if `worthwhile` bytes more are free than the last trim left.
 */
void efac_pool_trim(efac_pool *pool, size_t worthwhile);

static inline void *efac_pool_get(efac_pool *pool)
{
    if (EFAC_UNLIKELY(!pool->free)) {
        efac_pool_grow(pool);
    }
    efac_pool_item *item = pool->free;
    EFAC_UNPOISON(item, pool->item_size);
    pool->free = item->next;
    pool->in_use++;
    return item;
}

static inline void efac_pool_put(efac_pool *pool, void *memory)
{
    efac_pool_item *item = memory;
    item->next = pool->free;
    pool->free = item;
    EFAC_POISON(item, pool->item_size);
    if (--pool->in_use == 0 && EFAC_UNLIKELY(pool->slab_count > EFAC_POOL_SLABS_KEPT)) {
        efac_pool_clear(pool);
    }
}

#endif
