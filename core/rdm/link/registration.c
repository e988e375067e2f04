/* SPDX-License-Identifier: BSD-3-Clause */
/* One buffer registered for peers' RDMA on each rail. */
#include "core/rdm/link/link.h"

#include <limits.h>

/* A new key could equal one that was revoked, and let a late write in after all. */
static bool may_register(const efac_srd_rail *rail, unsigned access)
{
    return !rail->failure && !(rail->registrations.revoked & access);
}

static efac_device_keys expose(efac_endpoint *endpoint, efac_registration *registration,
                               unsigned rails, const void *base, size_t size, unsigned access)
{
    efac_device_keys keys = {0};
    __typeof__(&efac_mr_acquire) acquire =
        registration->of_window ? efac_mr_acquire_window : efac_mr_acquire;
    for (unsigned index = 0; index < endpoint->rail_count; index++) {
        efac_srd_rail *rail = &endpoint->rail[index];
        efac_mr *mr = rails & 1U << index && may_register(rail, access)
                          ? acquire(&rail->registrations, base, size, access)
                          : NULL;
        if (mr) {
            registration->on_rail[index] = mr;
            keys.rails |= 1U << index;
            keys.of_rail[index] = mr->remote_key;
        }
    }
    endpoint->counters.rdma_fallbacks += keys.rails == 0;
    return keys;
}

efac_device_keys efac_register_buffer(efac_endpoint *endpoint, efac_registration *registration,
                                      unsigned rails, const void *base, size_t size,
                                      unsigned access)
{
    *registration = (efac_registration){0};
    return expose(endpoint, registration, rails, base, size, access);
}

efac_device_keys efac_register_window(efac_endpoint *endpoint, efac_registration *registration,
                                      const void *base, size_t size, unsigned access)
{
    *registration = (efac_registration){.of_window = true};
    return expose(endpoint, registration, UINT_MAX, base, size, access);
}

void efac_deregister_buffer(efac_endpoint *endpoint, efac_registration *registration)
{
    __typeof__(&efac_mr_release) release =
        registration->of_window ? efac_mr_release_window : efac_mr_release;
    for (unsigned index = 0; index < endpoint->rail_count; index++) {
        if (registration->on_rail[index]) {
            release(&endpoint->rail[index].registrations, registration->on_rail[index]);
            registration->on_rail[index] = NULL;
        }
    }
}
