/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The bound on the memory of unexpected messages. A receiver treats each sender so:
 *
 *             one of its messages is unexpected, and over the budget: THROTTLE 1
 *   eager ========================================================================> RTS only
 *         <------------------------------------------------------------------------
 *             half the budget is free again: THROTTLE 0
 */
#ifndef EFAC_RDM_TAG_BUDGET_H
#define EFAC_RDM_TAG_BUDGET_H

#include "core/rdm/base/endpoint.h"

void efac_budget_throttle(efac_endpoint *endpoint, efac_peer *peer);
void efac_budget_resume_all(efac_endpoint *endpoint);
/* Resumes senders if failed messages have left room, and warns of sends that are held for long. */
void efac_budget_review(efac_endpoint *endpoint);
/* These count our sends that a receiver's budget has turned into RTS packets. */
void efac_budget_send_held(efac_endpoint *endpoint);
void efac_budget_send_released(efac_endpoint *endpoint);

static inline void efac_budget_charge(efac_endpoint *endpoint, efac_peer *sender, size_t bytes)
{
    endpoint->tag.budget.used += bytes;
    if (EFAC_UNLIKELY(endpoint->tag.budget.used > endpoint->config.unexpected_budget)) {
        efac_budget_throttle(endpoint, sender);
    }
}

static inline void efac_budget_refund(efac_endpoint *endpoint, size_t bytes)
{
    assert(endpoint->tag.budget.used >= bytes);
    endpoint->tag.budget.used -= bytes;
}

/* Call after each delivery that made room: the user's next call may be a long way off. */
static inline void efac_budget_resume_if_room(efac_endpoint *endpoint)
{
    if (EFAC_UNLIKELY(endpoint->tag.budget.throttled_count > 0) &&
        endpoint->tag.budget.used <= endpoint->config.unexpected_budget / 2) {
        efac_budget_resume_all(endpoint);
    }
}
void efac_handle_throttle(efac_peer *peer, bool throttle);

#endif
