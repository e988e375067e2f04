/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory that peers may reach, and nothing else. */
#include "core/rdm/link/link.h"
#include "core/rdm/path/path.h"
#include "core/rdm/rma/rma.h"

/* A region's number is its slot, and above that a generation that makes old keys stale. */
#define SLOTS (UINT32_C(1) << 20)

static efac_region *find(const efac_regions *regions, uint32_t number)
{
    efac_region *region = number % SLOTS < regions->count ? &regions->slots[number % SLOTS] : NULL;
    return region && region->key.region == number ? region : NULL;
}

bool efac_regions_allow(const efac_regions *regions, const efac_rma_range *range)
{
    const efac_region *region = find(regions, range->region);
    return region && efac_key_allows(&region->key, range);
}

static efac_region *take_slot(efac_regions *regions)
{
    if (regions->first_free) {
        efac_region *region = &regions->slots[regions->first_free - 1];
        regions->first_free = region->next_free;
        return region;
    }
    if (regions->count == SLOTS) {
        return NULL;
    }
    if (regions->count == regions->capacity) {
        regions->slots = efac_grow(regions->slots, sizeof regions->slots[0], &regions->capacity,
                                   regions->count + 1);
    }
    regions->slots[regions->count].key.region = (uint32_t)regions->count;
    return &regions->slots[regions->count++];
}

static void register_with_device(efac_endpoint *endpoint, efac_region *region)
{
    efac_key *key = &region->key;
    unsigned served = (endpoint->address.capabilities & EFAC_SRD_READ ? EFAC_REMOTE_READ : 0) |
                      (endpoint->address.capabilities & EFAC_SRD_WRITE ? EFAC_REMOTE_WRITE : 0);
    served &= key->access;
    if (served == 0 || key->size == 0) {
        return;
    }
    unsigned access = served & EFAC_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0;
    access |= served & EFAC_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE : 0;
    key->device = efac_register_window(endpoint, &region->registration,
                                       (void *)(uintptr_t)key->base, key->size, access);
    key->device_access = key->device.rails ? served : 0;
}

int efac_register(efac_endpoint *endpoint, void *base, size_t size, unsigned access, efac_key *key)
{
    efac_lock(endpoint);
    efac_region *region = take_slot(&endpoint->regions);
    if (region) {
        *region = (efac_region){.key = {.base = (uintptr_t)base,
                                        .size = size,
                                        .region = region->key.region,
                                        .access = access}};
        if (endpoint->poll_device) {
            register_with_device(endpoint, region);
        }
        *key = region->key;
    }
    efac_unlock(endpoint);
    return region ? 0 : -FI_ENOSPC;
}

void efac_deregister(efac_endpoint *endpoint, const efac_key *key)
{
    efac_lock(endpoint);
    efac_regions *regions = &endpoint->regions;
    efac_region *region = find(regions, key->region);
    if (region) {
        efac_deregister_buffer(endpoint, &region->registration);
        *region =
            (efac_region){.key.region = key->region + SLOTS, .next_free = regions->first_free};
        regions->first_free = key->region % SLOTS + 1;
    }
    efac_unlock(endpoint);
}

void efac_admit(efac_endpoint *endpoint, fi_addr_t address)
{
    efac_lock(endpoint);
    efac_peer *peer = efac_peer_of(efac_av_resolve(&endpoint->av, address));
    bool has_rdma = peer && peer->capabilities & (EFAC_SRD_READ | EFAC_SRD_WRITE);
    if (has_rdma && efac_is_multirail(peer)) {
        efac_multirail_admit(endpoint, peer);
    } else if (has_rdma) {
        efac_srd_remote_try_connect(&endpoint->rail->remotes, peer->srd.remote);
    }
    efac_unlock(endpoint);
}
