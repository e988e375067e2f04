/* SPDX-License-Identifier: BSD-3-Clause */
/* A hash table with keys of any size, wrapping uthash. Nodes and keys live inside the items. */
#ifndef EFAC_UTIL_MAP_H
#define EFAC_UTIL_MAP_H

#include "core/util/error.h"

#include <stdint.h>

#define EFAC_HASH_RUN 64

/* Keys are a whole number of 32-bit words. */
static inline unsigned efac_hash_words(const void *key, size_t size)
{
    uint64_t hash = 0;
    uint32_t word = 0;
    for (size_t offset = 0; offset < size; offset += sizeof word) {
        /* Tags and ids come in runs. Keeping a run in neighbouring buckets saves cache misses. */
        uint32_t place_in_run = word % EFAC_HASH_RUN;
        __builtin_memcpy(&word, (const char *)key + offset, sizeof word);
        hash =
            (hash ^ ((uint64_t)place_in_run << 32 | word / EFAC_HASH_RUN)) * 0x9e3779b97f4a7c15ULL;
        hash ^= hash >> 32;
    }
    return (unsigned)hash + word % EFAC_HASH_RUN;
}

#define HASH_FUNCTION(key, size, hash) ((hash) = efac_hash_words(key, size))
#define uthash_malloc(size) efac_alloc(size)
#include <uthash.h>

typedef struct efac_map_node {
    UT_hash_handle hh;
} efac_map_node;

/* A zeroed map is empty, and an empty map holds no memory. */
typedef struct efac_map {
    efac_map_node *first; /* the oldest */
} efac_map;

efac_map_node *efac_map_find(const efac_map *map, const void *key, unsigned key_size);
void efac_map_add(efac_map *map, efac_map_node *node, const void *key, unsigned key_size);
void efac_map_remove(efac_map *map, efac_map_node *node);

static inline bool efac_map_empty(const efac_map *map)
{
    return !map->first;
}

static inline efac_map_node *efac_map_next(const efac_map_node *node)
{
    return node->hh.next;
}

#endif
