/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/exposure.h"

#include "core/rdm/endpoint.h"

#include <limits.h>

/* A new key could equal one that was revoked, and let a late write in after all. */
static bool may_offer(const efac_srd_rail *rail, unsigned access)
{
    return !rail->failure && !(rail->registrations.revoked & access);
}

static efac_device_keys expose(efac_endpoint *endpoint, efac_exposure *exposure, unsigned rails,
                               const void *base, size_t size, unsigned access)
{
    efac_device_keys keys = {0};
    __typeof__(&efac_mr_acquire) acquire =
        exposure->of_window ? efac_mr_acquire_window : efac_mr_acquire;
    for (unsigned index = 0; index < endpoint->rail_count; index++) {
        efac_srd_rail *rail = &endpoint->rail[index];
        efac_mr *mr = rails & 1U << index && may_offer(rail, access)
                          ? acquire(&rail->registrations, base, size, access)
                          : NULL;
        if (mr) {
            exposure->on_rail[index] = mr;
            keys.rails |= 1U << index;
            keys.of_rail[index] = mr->remote_key;
        }
    }
    endpoint->counters.rdma_fallbacks += keys.rails == 0;
    return keys;
}

efac_device_keys efac_expose(efac_endpoint *endpoint, efac_exposure *exposure, unsigned rails,
                             const void *base, size_t size, unsigned access)
{
    *exposure = (efac_exposure){0};
    return expose(endpoint, exposure, rails, base, size, access);
}

efac_device_keys efac_expose_window(efac_endpoint *endpoint, efac_exposure *exposure,
                                    const void *base, size_t size, unsigned access)
{
    *exposure = (efac_exposure){.of_window = true};
    return expose(endpoint, exposure, UINT_MAX, base, size, access);
}

void efac_conceal(efac_endpoint *endpoint, efac_exposure *exposure)
{
    __typeof__(&efac_mr_release) release =
        exposure->of_window ? efac_mr_release_window : efac_mr_release;
    for (unsigned index = 0; index < endpoint->rail_count; index++) {
        if (exposure->on_rail[index]) {
            release(&endpoint->rail[index].registrations, exposure->on_rail[index]);
            exposure->on_rail[index] = NULL;
        }
    }
}
