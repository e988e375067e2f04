/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/av/peer_map.h"

#define ONE_GENERATION (UINT32_C(1) << EFAC_HANDLE_SLOT_BITS)
#define BLOCK_SLOTS ((size_t)1 << EFAC_PEER_BLOCK_BITS)

void efac_peer_map_init(efac_peer_map *map, size_t entry_size)
{
    *map = (efac_peer_map){.entry_size = entry_size};
    efac_list_init(&map->free_slots);
}

void efac_peer_map_clear(efac_peer_map *map)
{
    free(map->buckets);
    for (size_t block = 0; block < map->block_capacity; block++) {
        free(map->blocks[block]);
    }
    free(map->blocks);
    efac_peer_map_init(map, map->entry_size);
}

static efac_peer_entry **bucket_of(const efac_peer_map *map, uint64_t incarnation)
{
    unsigned hash = efac_hash_words(&incarnation, sizeof incarnation);
    return &map->buckets[hash & (map->bucket_count - 1)];
}

/* The link that points to the incarnation's entry, or the NULL that ends its bucket. */
static efac_peer_entry **link_to(const efac_peer_map *map, uint64_t incarnation)
{
    efac_peer_entry **link = bucket_of(map, incarnation);
    while (*link && (*link)->incarnation != incarnation) {
        link = &(*link)->next_in_bucket;
    }
    return link;
}

efac_peer_entry *efac_peer_map_find(const efac_peer_map *map, uint64_t incarnation)
{
    return map->buckets ? *link_to(map, incarnation) : NULL;
}

efac_peer_entry *efac_peer_map_next(const efac_peer_map *map, const efac_peer_entry *entry)
{
    uint32_t slot = entry ? (entry->handle & EFAC_HANDLE_SLOT_MASK) + 1 : 0;
    while (slot < map->slot_count && efac_peer_map_slot(map, slot)->handle >= EFAC_HANDLE_LIMIT) {
        slot++;
    }
    return slot < map->slot_count ? efac_peer_map_slot(map, slot) : NULL;
}

static void add_to_bucket(efac_peer_map *map, efac_peer_entry *entry)
{
    efac_peer_entry **bucket = bucket_of(map, entry->incarnation);
    entry->next_in_bucket = *bucket;
    *bucket = entry;
}

static void double_buckets(efac_peer_map *map)
{
    free(map->buckets);
    map->bucket_count = efac_max(2 * map->bucket_count, BLOCK_SLOTS);
    map->buckets = efac_alloc_zeroed(map->bucket_count * sizeof(void *));
    for (efac_peer_entry *entry = NULL; (entry = efac_peer_map_next(map, entry));) {
        add_to_bucket(map, entry);
    }
}

static efac_peer_entry *new_slot(efac_peer_map *map)
{
    uint32_t slot = map->slot_count;
    if (slot > EFAC_HANDLE_SLOT_MASK) {
        efac_fatal("more than %u peers have been in contact. Fix: run a smaller job.", slot);
    }
    if (slot == map->bucket_count) {
        double_buckets(map);
    }
    size_t block = slot >> EFAC_PEER_BLOCK_BITS;
    if (block >= map->block_capacity) {
        map->blocks = efac_grow(map->blocks, sizeof(char *), &map->block_capacity, block + 1);
    }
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
    entry->index = EFAC_NO_INDEX;
    entry->incarnation = incarnation;
    efac_list_init(&entry->link);
    add_to_bucket(map, entry);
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
    *link_to(map, entry->incarnation) = entry->next_in_bucket;
    /* A slot is retired unless its next tenant could have a handle and renew it. */
    if (entry->handle + 2 * ONE_GENERATION < EFAC_HANDLE_LIMIT) {
        efac_list_append(&map->free_slots, &entry->link);
    }
    entry->handle |= EFAC_HANDLE_LIMIT;
}
