/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Finds every peer, inserted or implicit, by handle or by incarnation. A handle is a slot number
 * and the slot's generation. We give each peer its handle, and the peer puts the handle in its
 * packets, so that finding a packet's sender is an array access. Entries never move.
 */
#ifndef EFAC_AV_PEER_MAP_H
#define EFAC_AV_PEER_MAP_H

#include "core/util/error.h"
#include "core/util/id_table.h"
#include "core/util/list.h"

#define EFAC_HANDLE_SLOT_BITS 23
#define EFAC_HANDLE_SLOT_MASK ((UINT32_C(1) << EFAC_HANDLE_SLOT_BITS) - 1)
#define EFAC_HANDLE_LIMIT (UINT32_C(1) << 31)
/* Generation 0 is never issued. */
#define EFAC_NO_HANDLE UINT32_C(0)
#define EFAC_NO_INDEX UINT32_MAX
#define EFAC_PEER_BLOCK_BITS 6

/* The first member of the protocol's peer. */
typedef struct efac_peer_entry {
    efac_id_node node; /* its id is the peer's incarnation */
    efac_list link;    /* in the list of implicit peers, or of free slots */
    uint32_t index;    /* in the address vector; EFAC_NO_INDEX for an implicit peer */
    uint32_t handle;   /* in a free slot, with EFAC_HANDLE_LIMIT added so that nothing matches */
} efac_peer_entry;

typedef struct efac_peer_map {
    char **blocks;
    size_t entry_size;
    uint32_t slot_count;
    size_t block_capacity;
    efac_id_table by_incarnation;
    efac_list free_slots;
} efac_peer_map;

void efac_peer_map_init(efac_peer_map *map, size_t entry_size);
void efac_peer_map_clear(efac_peer_map *map);

efac_peer_entry *efac_peer_map_find(const efac_peer_map *map, uint64_t incarnation);
/* Returns a zeroed entry with a fresh handle. The caller sets `link` and `index`. */
efac_peer_entry *efac_peer_map_add(efac_peer_map *map, uint64_t incarnation);
void efac_peer_map_remove(efac_peer_map *map, efac_peer_entry *entry);

/* The entry in use that follows `entry`, or with NULL the first; NULL after the last. */
efac_peer_entry *efac_peer_map_next(const efac_peer_map *map, const efac_peer_entry *entry);

/* Has the handle's slot a generation left? No handle is ever issued twice. */
bool efac_peer_map_can_renew(uint32_t handle);
/* Gives the entry its slot's next handle, which makes the present one stale. */
void efac_peer_map_renew(efac_peer_entry *entry);

EFAC_INLINE efac_peer_entry *efac_peer_map_slot(const efac_peer_map *map, uint32_t slot)
{
    size_t within = slot & ((1U << EFAC_PEER_BLOCK_BITS) - 1);
    return (efac_peer_entry *)(map->blocks[slot >> EFAC_PEER_BLOCK_BITS] +
                               within * map->entry_size);
}

/* NULL for a handle that is stale or was never issued. `handle` is below EFAC_HANDLE_LIMIT. */
EFAC_INLINE efac_peer_entry *efac_peer_map_resolve(const efac_peer_map *map, uint32_t handle)
{
    uint32_t slot = handle & EFAC_HANDLE_SLOT_MASK;
    if (EFAC_UNLIKELY(slot >= map->slot_count)) {
        return NULL;
    }
    efac_peer_entry *entry = efac_peer_map_slot(map, slot);
    return EFAC_LIKELY(entry->handle == handle) ? entry : NULL;
}

#endif
