/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/exposure.h"

#include "core/rdm/endpoint.h"

/* A new key could equal one that was revoked, and let a late write in after all. */
static bool may_offer(const efac_srd_rail *rail, unsigned access)
{
    return !rail->failure && !(rail->registrations.revoked & access);
}

efac_device_keys efac_expose(efac_endpoint *endpoint, efac_exposure *exposure, unsigned rails,
                             const void *base, size_t size, unsigned access)
{
    efac_device_keys keys = {0};
    *exposure = (efac_exposure){0};
    for (unsigned index = 0; index < endpoint->rail_count; index++) {
        efac_srd_rail *rail = &endpoint->rail[index];
        efac_mr *mr = rails & 1U << index && may_offer(rail, access)
                          ? efac_mr_acquire(&rail->registrations, base, size, access)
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

void efac_conceal(efac_endpoint *endpoint, efac_exposure *exposure)
{
    for (unsigned index = 0; index < endpoint->rail_count; index++) {
        if (exposure->on_rail[index]) {
            efac_mr_release(&endpoint->rail[index].registrations, exposure->on_rail[index]);
            exposure->on_rail[index] = NULL;
        }
    }
}
