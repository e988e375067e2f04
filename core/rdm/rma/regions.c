/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory that peers may reach. Region numbers count upward, so an old key is refused. */
#include "core/rdm/rma/parts.h"
#include "core/rdm/rma/rma.h"

#include <limits.h>
#include <stdlib.h>

#define REGIONS_MAX ((size_t)1 << 20)

typedef struct efac_region {
    efac_id_node node;
    efac_key key;
    efac_registration registration;
    efac_rma_parts *parts; /* in place of `registration`, or NULL */
} efac_region;

void efac_rma_init(efac_endpoint *endpoint)
{
    efac_pool_init(&endpoint->rma.ops, sizeof(efac_rma_op));
    efac_pool_init(&endpoint->rma.region_pool, sizeof(efac_region));
}

void efac_rma_clear(efac_endpoint *endpoint)
{
    const efac_id_table *regions = &endpoint->rma.regions;
    for (efac_id_node *node = NULL; (node = efac_id_next(regions, node));) {
        free(((efac_region *)node)->parts); /* closing the rails ends the registrations */
    }
    efac_pool_clear(&endpoint->rma.ops);
    efac_pool_clear(&endpoint->rma.region_pool);
    efac_id_table_clear(&endpoint->rma.regions);
}

static efac_region *find_region(const efac_endpoint *endpoint, uint32_t number)
{
    return (efac_region *)efac_id_find(&endpoint->rma.regions, number);
}

bool efac_regions_allow(const efac_endpoint *endpoint, const efac_rma_range *range)
{
    const efac_region *region = find_region(endpoint, range->region);
    return region && efac_key_allows(&region->key, range);
}

static void register_with_device(efac_endpoint *endpoint, efac_region *region)
{
    efac_key *key = &region->key;
    unsigned served = (endpoint->address.capabilities & EFAC_SRD_READ ? EFAC_REMOTE_READ : 0) |
                      (endpoint->address.capabilities & EFAC_SRD_WRITE ? EFAC_REMOTE_WRITE : 0);
    served &= key->access;
    if (served == 0 || key->size == 0 || endpoint->link.polling == EFAC_POLL_NO_RAIL) {
        return;
    }
    unsigned access = served & EFAC_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0;
    access |= served & EFAC_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE : 0;
    if (served & EFAC_REMOTE_WRITE && key->size > endpoint->rail->device.max_writable_size) {
        region->parts = efac_parts_register(endpoint, key, access);
        key->part_access = region->parts ? (uint8_t)served : 0;
        return;
    }
    /* pml/ob1 opens each large message's buffer as a region. Only windows allow atomics. */
    region->registration.of_window = key->access & EFAC_REMOTE_ATOMIC;
    key->device = efac_register_buffer(endpoint, &region->registration, UINT_MAX,
                                       (void *)(uintptr_t)key->base, key->size, access);
    key->device_access = key->device.rails ? (uint8_t)served : 0;
}

int efac_register(efac_endpoint *endpoint, void *base, size_t size, unsigned access, efac_key *key)
{
    efac_lock(endpoint);
    efac_rma_state *state = &endpoint->rma;
    efac_region *region =
        state->regions.count < REGIONS_MAX ? efac_pool_get(&state->region_pool) : NULL;
    if (region) {
        while (find_region(endpoint, state->next_region)) {
            state->next_region++;
        }
        *region = (efac_region){.key = {.base = (uintptr_t)base,
                                        .size = size,
                                        .region = state->next_region++,
                                        .access = access}};
        efac_id_add(&state->regions, &region->node, region->key.region);
        register_with_device(endpoint, region);
        *key = region->key;
        efac_alert_helper(&endpoint->lock, EFAC_HELPER_DOZING);
    }
    efac_unlock(endpoint);
    return region ? 0 : -FI_ENOSPC;
}

void efac_query_part_keys(efac_endpoint *endpoint, const efac_key *key, efac_part_keys *keys)
{
    efac_lock(endpoint);
    const efac_region *region = find_region(endpoint, key->region);
    *keys = region && region->parts ? region->parts->keys : (efac_part_keys){0};
    efac_unlock(endpoint);
}

void efac_deregister(efac_endpoint *endpoint, const efac_key *key)
{
    efac_lock(endpoint);
    efac_region *region = find_region(endpoint, key->region);
    if (region) {
        efac_deregister_buffer(endpoint, &region->registration, false);
        if (region->parts) {
            efac_parts_deregister(endpoint, region->parts);
        }
        efac_id_remove(&endpoint->rma.regions, &region->node);
        efac_pool_put(&endpoint->rma.region_pool, region);
    }
    efac_unlock(endpoint);
}

void efac_rma_admit(efac_endpoint *endpoint, efac_peer *peer)
{
    if (peer->capabilities & (EFAC_SRD_READ | EFAC_SRD_WRITE)) {
        efac_paths_admit(endpoint, peer);
    }
}

void efac_admit(efac_endpoint *endpoint, fi_addr_t address)
{
    efac_lock(endpoint);
    efac_peer *peer = efac_peer_at(endpoint, address);
    if (peer) {
        efac_rma_admit(endpoint, peer);
    }
    efac_unlock(endpoint);
}
