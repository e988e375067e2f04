/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/av/peer_map.h"

#include <string.h>

#define ONE_GENERATION (UINT32_C(1) << EFAC_HANDLE_SLOT_BITS)
#define BLOCK_SLOTS ((size_t)1 << EFAC_PEER_BLOCK_BITS)

void efac_peer_map_init(efac_peer_map *map, size_t entry_size)
{
    *map = (efac_peer_map){.entry_size = entry_size};
    efac_list_init(&map->free_slots);
}

void efac_peer_map_clear(efac_peer_map *map)
{
    efac_id_table_clear(&map->by_incarnation);
    for (size_t block = 0; block < map->block_capacity; block++) {
        free(map->blocks[block]);
    }
    free(map->blocks);
    efac_peer_map_init(map, map->entry_size);
}

efac_peer_entry *efac_peer_map_find(const efac_peer_map *map, uint64_t incarnation)
{
    return (efac_peer_entry *)efac_id_find(&map->by_incarnation, incarnation);
}

efac_peer_entry *efac_peer_map_next(const efac_peer_map *map, const efac_peer_entry *entry)
{
    uint32_t slot = entry ? (entry->handle & EFAC_HANDLE_SLOT_MASK) + 1 : 0;
    while (slot < map->slot_count && efac_peer_map_slot(map, slot)->handle >= EFAC_HANDLE_LIMIT) {
        slot++;
    }
    return slot < map->slot_count ? efac_peer_map_slot(map, slot) : NULL;
}

static efac_peer_entry *new_slot(efac_peer_map *map)
{
    uint32_t slot = map->slot_count;
    if (slot > EFAC_HANDLE_SLOT_MASK) {
        efac_fatal("more than %u peers have been in contact. Fix: run a smaller job.", slot);
    }
    size_t block = slot >> EFAC_PEER_BLOCK_BITS;
    map->blocks = efac_grow(map->blocks, sizeof(char *), &map->block_capacity, block + 1);
    if (!map->blocks[block]) {
        map->blocks[block] = efac_alloc(BLOCK_SLOTS * map->entry_size);
    }
    map->slot_count++;
    efac_peer_entry *entry = efac_peer_map_slot(map, slot);
    entry->handle = slot;
    return entry;
}

efac_peer_entry *efac_peer_map_add(efac_peer_map *map, uint64_t incarnation)
{
    efac_peer_entry *entry =
        efac_list_empty(&map->free_slots)
            ? new_slot(map)
            : EFAC_CONTAINER(efac_list_pop(&map->free_slots), efac_peer_entry, link);
    uint32_t last_handle = entry->handle & (EFAC_HANDLE_LIMIT - 1);
    memset(entry, 0, map->entry_size);
    entry->handle = last_handle + ONE_GENERATION;
    efac_id_add(&map->by_incarnation, &entry->node, incarnation);
    return entry;
}

bool efac_peer_map_can_renew(uint32_t handle)
{
    return handle + ONE_GENERATION < EFAC_HANDLE_LIMIT;
}

void efac_peer_map_renew(efac_peer_entry *entry)
{
    entry->handle += ONE_GENERATION;
}

void efac_peer_map_remove(efac_peer_map *map, efac_peer_entry *entry)
{
    efac_id_remove(&map->by_incarnation, &entry->node);
    /* Reuse the slot only if two generations are left: one for the next peer, one to renew. */
    if (entry->handle + 2 * ONE_GENERATION < EFAC_HANDLE_LIMIT) {
        efac_list_append(&map->free_slots, &entry->link);
    }
    entry->handle |= EFAC_HANDLE_LIMIT;
}
