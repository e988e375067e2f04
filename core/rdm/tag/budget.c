/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/tag/budget.h"

#include "core/rdm/link/link.h"
#include "core/rdm/tag/starvation.h"

/* The Nth sender to be throttled leaves 1 / (N * this) of the budget to the senders that remain. */
#define HEADROOM_DIVISOR 128
/* The first overdraft is this share of the budget, and each further one twice the last. */
#define OVERDRAFT_DIVISOR 16
#define OVERDRAFT_MIN (16 * EFAC_KIB)
/* The user is warned when the excess is as large as the budget, and at least this. */
#define EXCESS_WARNED_MIN (64 * EFAC_MIB)

void efac_budget_init(efac_endpoint *endpoint)
{
    endpoint->tag.budget.limit = endpoint->config.unexpected_budget;
}

static void send_throttle(efac_endpoint *endpoint, efac_peer *peer, bool throttle)
{
    peer->told_to_throttle = throttle;
    efac_send_control(endpoint, peer, (efac_header){.kind = EFAC_PACKET_THROTTLE, .yes = throttle},
                      NULL, 0);
}

void efac_budget_throttle(efac_endpoint *endpoint, efac_peer *sender)
{
    efac_budget *budget = &endpoint->tag.budget;
    size_t allowed = endpoint->config.unexpected_budget;
    /* Holding a rank's sends to itself would save it no memory. */
    if (sender->link == EFAC_LINK_SELF || budget->lifted) {
        return;
    }
    budget->throttled = efac_grow(budget->throttled, sizeof budget->throttled[0],
                                  &budget->throttled_capacity, budget->throttled_count + 1);
    budget->throttled[budget->throttled_count++] = sender->entry.handle;
    budget->limit =
        efac_budget_spent(endpoint) + allowed / HEADROOM_DIVISOR / budget->throttled_count;
    budget->restore_below = allowed - allowed / 4 + 1;
    efac_starvation_restart(endpoint);
    endpoint->counters.throttled_peers++;
    send_throttle(endpoint, sender, true);
}

static void resume_senders(efac_endpoint *endpoint)
{
    efac_budget *budget = &endpoint->tag.budget;
    while (budget->throttled_count > 0) {
        uint32_t handle = budget->throttled[--budget->throttled_count];
        efac_peer_entry *entry = efac_peer_map_resolve(&endpoint->av.peers, handle);
        if (entry) {
            send_throttle(endpoint, efac_peer_of(entry), false);
        }
    }
}

void efac_budget_restore(efac_endpoint *endpoint)
{
    efac_budget *budget = &endpoint->tag.budget;
    budget->limit = endpoint->config.unexpected_budget;
    budget->last_overdraft = 0;
    budget->overdrafts = 0;
    budget->restore_below = 0;
    resume_senders(endpoint);
}

static void warn_if_far_over(efac_endpoint *endpoint)
{
    size_t allowed = endpoint->config.unexpected_budget;
    size_t spent = efac_budget_spent(endpoint);
    if (endpoint->tag.budget.warned || spent < allowed + efac_max(allowed, EXCESS_WARNED_MIN) ||
        !endpoint->config.callbacks.notice) {
        return;
    }
    endpoint->tag.budget.warned = true;
    efac_error warning;
    efac_error_set(&warning, 0,
                   "unexpected messages take %zu MiB, far more than their budget, because this "
                   "rank waits for long without receiving any, perhaps for something sent after "
                   "them. Fix: receive them sooner, "
                   "or raise mtl_efa_unexpected_budget (now %zu bytes).",
                   spent / EFAC_MIB, allowed);
    endpoint->config.callbacks.notice(warning.text);
}

static void grant_overdraft(efac_endpoint *endpoint)
{
    efac_budget *budget = &endpoint->tag.budget;
    size_t allowed = endpoint->config.unexpected_budget;
    size_t spent = efac_budget_spent(endpoint);
    size_t doubled = efac_min(2 * budget->last_overdraft, spent);
    budget->last_overdraft =
        efac_max(doubled, efac_max(allowed / OVERDRAFT_DIVISOR, OVERDRAFT_MIN));
    budget->limit = efac_max(allowed, spent + budget->last_overdraft);
    budget->overdrafts++;
    warn_if_far_over(endpoint);
    resume_senders(endpoint);
}

void efac_budget_review(efac_endpoint *endpoint)
{
    efac_budget_resume_if_room(endpoint); /* failed messages make room without a delivery */
    if (endpoint->tag.budget.throttled_count > 0 && efac_starvation_review(endpoint)) {
        grant_overdraft(endpoint);
    }
}

void efac_budget_lift(efac_endpoint *endpoint)
{
    efac_budget *budget = &endpoint->tag.budget;
    budget->lifted = true;
    budget->limit = SIZE_MAX / 2;
    budget->restore_below = 0;
    resume_senders(endpoint);
    EFAC_LIST_FOREACH (link, &endpoint->working) {
        efac_handle_throttle(endpoint, EFAC_CONTAINER(link, efac_peer_work, all)->peer, false);
    }
}

void efac_handle_throttle(efac_endpoint *endpoint, efac_peer *peer, bool throttle)
{
    if (throttle && !endpoint->tag.budget.lifted) {
        peer->obstacles |= EFAC_OBSTACLE_THROTTLED;
        return;
    }
    peer->obstacles &= ~EFAC_OBSTACLE_THROTTLED;
    if (peer->obstacles & EFAC_OBSTACLE_BACKLOG) {
        efac_schedule(endpoint, peer);
    }
}
