/* SPDX-License-Identifier: BSD-3-Clause */
/* Registering a buffer for peers' RDMA, on each rail. */
#include "core/rdm/link/link.h"

bool efac_registering_pays(efac_endpoint *endpoint, const void *base, size_t size)
{
    if (efac_registers_at_once(endpoint, size)) {
        return true;
    }
    EFAC_FOREACH_RAIL (rail, endpoint) {
        if (!rail->failure) {
            return efac_mr_is_reused(&rail->registrations, base, size);
        }
    }
    return false;
}

/* After a revocation a new key could equal an old one, and let a late write in after all. */
static bool may_register(const efac_srd_rail *rail, unsigned access)
{
    return !rail->failure && !(rail->registrations.revoked & access);
}

bool efac_register_on_rail(efac_endpoint *endpoint, efac_registration *registration, unsigned index,
                           const void *base, size_t size, unsigned access)
{
    efac_srd_rail *rail = &endpoint->rail[index];
    if (!may_register(rail, access)) {
        return false;
    }
    registration->on_rail[index] =
        (registration->of_window ? efac_mr_acquire_window : efac_mr_acquire)(&rail->registrations,
                                                                             base, size, access);
    return registration->on_rail[index];
}

efac_device_keys efac_register_buffer(efac_endpoint *endpoint, efac_registration *registration,
                                      unsigned rails, const void *base, size_t size,
                                      unsigned access)
{
    efac_device_keys keys = {0};
    for (unsigned index = 0; index < endpoint->rail_count; index++) {
        registration->on_rail[index] = NULL;
        if (rails & 1U << index &&
            efac_register_on_rail(endpoint, registration, index, base, size, access)) {
            keys.rails |= 1U << index;
            keys.of_rail[index] = registration->on_rail[index]->remote_key;
        }
    }
    endpoint->counters.rdma_fallbacks += keys.rails == 0;
    return keys;
}

void efac_deregister_buffer(efac_endpoint *endpoint, efac_registration *registration, bool revoke)
{
    for (unsigned index = 0; index < endpoint->rail_count; index++) {
        efac_mr_cache *cache = &endpoint->rail[index].registrations;
        efac_mr *mr = registration->on_rail[index];
        if (mr && revoke) {
            efac_mr_revoke(cache, mr);
        }
        if (mr) {
            (registration->of_window ? efac_mr_release_window : efac_mr_release)(cache, mr);
        }
    }
}
