/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/rma/parts.h"

#include <stdlib.h>

#define PART_KEYS (sizeof(efac_part_keys) / sizeof(uint32_t))
#define ALL_RAILS ((1U << EFAC_RAILS_MAX) - 1)

static size_t part_size(const efac_key *key)
{
    return key->part_mib * EFAC_MIB;
}

/* Where in efac_part_keys a part after the first has its key for one of `rails`. */
static size_t key_index(size_t part, unsigned rails, unsigned rail)
{
    return (part - 1) * (size_t)__builtin_popcount(rails) +
           (size_t)__builtin_popcount(rails & ((1U << rail) - 1));
}

/* Undoes the first `count` parts' registrations on one rail. */
static void withdraw_from_rail(efac_endpoint *endpoint, efac_rma_parts *parts, size_t count,
                               unsigned rail)
{
    for (efac_registration *part = parts->part; part < parts->part + count; part++) {
        efac_mr_release_window(&endpoint->rail[rail].registrations, part->on_rail[rail]);
        part->on_rail[rail] = NULL;
    }
}

/* Registers every part on one rail, or none. */
static bool register_on_rail(efac_endpoint *endpoint, const efac_key *key, efac_rma_parts *parts,
                             unsigned rail, unsigned access)
{
    for (size_t part = 0; part < parts->count; part++) {
        size_t offset = part * part_size(key);
        parts->part[part].of_window = true;
        if (!efac_register_on_rail(endpoint, &parts->part[part], rail,
                                   (void *)(uintptr_t)(key->base + offset),
                                   efac_min(key->size - offset, part_size(key)), access)) {
            withdraw_from_rail(endpoint, parts, part, rail);
            return false;
        }
    }
    return true;
}

static void publish_keys(efac_key *key, efac_rma_parts *parts)
{
    for (unsigned rails = key->device.rails; rails; rails &= rails - 1) {
        unsigned rail = (unsigned)__builtin_ctz(rails);
        key->device.of_rail[rail] = parts->part[0].on_rail[rail]->remote_key;
        for (size_t part = 1; part < parts->count; part++) {
            parts->keys.key[key_index(part, key->device.rails, rail)] =
                parts->part[part].on_rail[rail]->remote_key;
        }
    }
}

efac_rma_parts *efac_parts_register(efac_endpoint *endpoint, efac_key *key, unsigned access)
{
    key->part_mib = (uint16_t)(endpoint->rail->device.max_writable_size / EFAC_MIB);
    size_t count = efac_divide_up(key->size, part_size(key));
    assert(count > 1);
    size_t rails_left = PART_KEYS / (count - 1);
    efac_rma_parts *parts =
        efac_alloc_zeroed(sizeof *parts + (rails_left ? count : 0) * sizeof parts->part[0]);
    parts->count = count;
    for (unsigned rail = 0; rail < endpoint->rail_count && rails_left > 0; rail++) {
        if (register_on_rail(endpoint, key, parts, rail, access)) {
            key->device.rails |= 1U << rail;
            rails_left--;
        }
    }
    if (!key->device.rails) {
        endpoint->counters.rdma_fallbacks++;
        free(parts);
        return NULL;
    }
    publish_keys(key, parts);
    return parts;
}

void efac_parts_deregister(efac_endpoint *endpoint, efac_rma_parts *parts)
{
    for (size_t part = 0; part < parts->count; part++) {
        efac_deregister_buffer(endpoint, &parts->part[part], false);
    }
    free(parts);
}

/* The key comes from a peer, so every index is checked. */
bool efac_part_find_keys(const efac_rma *rma, uint64_t address, efac_device_keys *keys)
{
    const efac_key *key = &rma->key;
    if (!rma->part_keys || key->part_mib == 0 || !(key->device.rails & ALL_RAILS)) {
        return false;
    }
    /* An empty writedata may point just past the last part. */
    size_t part = efac_min(address - key->base, key->size - 1) / part_size(key);
    *keys = key->device;
    for (unsigned rails = keys->rails & ALL_RAILS; rails && part > 0; rails &= rails - 1) {
        unsigned rail = (unsigned)__builtin_ctz(rails);
        size_t index = key_index(part, keys->rails, rail);
        if (index >= PART_KEYS) {
            return false;
        }
        memcpy(&keys->of_rail[rail], (const char *)rma->part_keys + index * sizeof(uint32_t),
               sizeof(uint32_t));
    }
    return true;
}

size_t efac_part_room(const efac_key *key, uint64_t address)
{
    return part_size(key) - (address - key->base) % part_size(key);
}
