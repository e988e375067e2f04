/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The bound on unexpected bytes. Past it, each sender of another unexpected message is told to
 * send envelopes only, until half the budget is free again.
 */
#ifndef EFAC_RDM_BUDGET_H
#define EFAC_RDM_BUDGET_H

#include "core/rdm/endpoint.h"

void efac_budget_throttle(efac_endpoint *endpoint, efac_peer *peer);
/* Lets throttled peers resume if there is room, and speaks up about sends held for long. */
void efac_budget_review(efac_endpoint *endpoint);
void efac_budget_send_held(efac_endpoint *endpoint);
void efac_budget_send_released(efac_endpoint *endpoint);

static inline void efac_budget_charge(efac_endpoint *endpoint, efac_peer *sender, size_t bytes)
{
    endpoint->budget.used += bytes;
    if (EFAC_UNLIKELY(endpoint->budget.used > endpoint->config.unexpected_budget)) {
        efac_budget_throttle(endpoint, sender);
    }
}

static inline void efac_budget_refund(efac_endpoint *endpoint, size_t bytes)
{
    endpoint->budget.used -= bytes;
}

#endif
