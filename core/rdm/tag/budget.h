/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The bound on the memory of unexpected messages. A receiver treats each sender so:
 *
 *             one of its messages is unexpected, and over the limit: THROTTLE 1
 *   sending ======================================================================> its sends wait
 *           <----------------------------------------------------------------------  in its queue
 *             a quarter of the budget is free, or the receiver is starved: THROTTLE 0
 *
 * The limit is the budget, plus an overdraft for a receiver that is starved (see starvation.h).
 */
#ifndef EFAC_RDM_TAG_BUDGET_H
#define EFAC_RDM_TAG_BUDGET_H

#include "core/rdm/base/endpoint.h"

/* The most that malloc adds to a block. */
#define EFAC_MALLOC_OVERHEAD 16

/* ---- At the receiver ---- */

void efac_budget_init(efac_endpoint *endpoint);
void efac_budget_throttle(efac_endpoint *endpoint, efac_peer *sender);
/* Ends any overdraft, and resumes the senders. */
void efac_budget_restore(efac_endpoint *endpoint);
/*
 * Grants an overdraft if the application is starved. Call it each time that the application polls
 * while efac_budget_is_throttling, and never for a helper thread's polls.
 */
void efac_budget_review(efac_endpoint *endpoint);
/* For an endpoint that is closing: from now on it throttles no sender, and heeds no throttle. */
void efac_budget_lift(efac_endpoint *endpoint);

static inline bool efac_budget_is_throttling(const efac_endpoint *endpoint)
{
    return endpoint->tag.budget.throttled_count > 0;
}

/* What the budget is charged for a block of `size` bytes. */
static inline size_t efac_budget_block_cost(size_t size)
{
    return efac_block_cost(size) + EFAC_MALLOC_OVERHEAD;
}

/* All the memory that the budget counts. */
static inline size_t efac_budget_spent(const efac_endpoint *endpoint)
{
    return endpoint->tag.budget.used + endpoint->tag.matcher.index_bytes;
}

/*
 * What was on its way from a throttled sender raises the limit too. Otherwise it would get other
 * senders throttled for a single message.
 */
static inline void efac_budget_charge(efac_endpoint *endpoint, efac_peer *sender, size_t bytes)
{
    efac_budget *budget = &endpoint->tag.budget;
    budget->used += bytes;
    if (EFAC_UNLIKELY(sender->told_to_throttle)) {
        budget->limit += bytes;
    } else if (EFAC_UNLIKELY(efac_budget_spent(endpoint) > budget->limit)) {
        efac_budget_throttle(endpoint, sender);
    }
}

/* For memory that is held only until a late packet comes, and so throttles nobody by itself. */
static inline void efac_budget_charge_briefly(efac_endpoint *endpoint, size_t bytes)
{
    endpoint->tag.budget.used += bytes;
}

static inline void efac_budget_refund(efac_endpoint *endpoint, size_t bytes)
{
    assert(endpoint->tag.budget.used >= bytes);
    endpoint->tag.budget.used -= bytes;
}

/* Call after each delivery that made room: the user's next call may be a long way off. */
static inline void efac_budget_resume_if_room(efac_endpoint *endpoint)
{
    if (EFAC_UNLIKELY(efac_budget_spent(endpoint) < endpoint->tag.budget.restore_below)) {
        efac_budget_restore(endpoint);
    }
}

/* ---- At the sender ---- */

void efac_handle_throttle(efac_endpoint *endpoint, efac_peer *peer, bool throttle);

/*
 * Must the peer's queued sends wait for its THROTTLE 0, which schedules the peer? A message that
 * is partly out is finished first, since its receiver has already set its memory aside.
 */
static inline bool efac_sends_are_throttled(const efac_peer *peer)
{
    return peer->obstacles & EFAC_OBSTACLE_THROTTLED && !peer->work->has_partial_send;
}

#endif
