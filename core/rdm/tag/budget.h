/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The bound on unexpected bytes. Past it, each sender of another unexpected message is told to
 * send envelopes only, until half the budget is free again.
 */
#ifndef EFAC_RDM_TAG_BUDGET_H
#define EFAC_RDM_TAG_BUDGET_H

#include "core/rdm/base/endpoint.h"

void efac_budget_throttle(efac_endpoint *endpoint, efac_peer *peer);
void efac_budget_resume_all(efac_endpoint *endpoint);
/* Passes on the room that failed messages have left, and speaks up about sends held for long. */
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

/* Follows each delivery that made room: the user's next call may be a long way off. */
static inline void efac_budget_resume_if_room(efac_endpoint *endpoint)
{
    if (EFAC_UNLIKELY(endpoint->budget.throttled_count > 0) &&
        endpoint->budget.used <= endpoint->config.unexpected_budget / 2) {
        efac_budget_resume_all(endpoint);
    }
}
void efac_handle_throttle(efac_peer *peer, bool throttle);

#endif
