/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/tag/budget.h"

#include "core/rdm/link/link.h"
#include "core/util/clock.h"

#define HELD_LONG_SECONDS 5

static void send_throttle(efac_endpoint *endpoint, efac_peer *peer, bool throttle)
{
    peer->told_to_throttle = throttle;
    efac_send_control(endpoint, peer, (efac_header){.kind = EFAC_PACKET_THROTTLE, .yes = throttle},
                      NULL, 0);
}

void efac_budget_throttle(efac_endpoint *endpoint, efac_peer *peer)
{
    /* A rank that throttled itself could deadlock on a send to itself. */
    if (peer->told_to_throttle || peer->link == EFAC_LINK_SELF) {
        return;
    }
    efac_budget *budget = &endpoint->tag.budget;
    budget->throttled = efac_grow(budget->throttled, sizeof budget->throttled[0],
                                  &budget->throttled_capacity, budget->throttled_count + 1);
    budget->throttled[budget->throttled_count++] = peer->entry.handle;
    endpoint->counters.throttled_peers++;
    send_throttle(endpoint, peer, true);
}

void efac_budget_resume_all(efac_endpoint *endpoint)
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

static void notice_if_held_long(efac_endpoint *endpoint)
{
    efac_budget *budget = &endpoint->tag.budget;
    if (budget->held_sends == 0 || budget->held_noticed || !endpoint->config.callbacks.notice ||
        efac_now_us() - budget->held_since_us < HELD_LONG_SECONDS * EFAC_US_PER_SECOND) {
        return;
    }
    budget->held_noticed = true;
    efac_error notice;
    efac_error_set(&notice, 0,
                   "a send has waited %d s because its receiver holds as many unexpected messages "
                   "as it may. Fix: post the receives sooner, or raise mtl_efa_unexpected_budget "
                   "(now %zu bytes).",
                   HELD_LONG_SECONDS, endpoint->config.unexpected_budget);
    endpoint->config.callbacks.notice(notice.text);
}

void efac_budget_review(efac_endpoint *endpoint)
{
    efac_budget_resume_if_room(endpoint);
    notice_if_held_long(endpoint);
}

void efac_budget_send_held(efac_endpoint *endpoint)
{
    if (endpoint->tag.budget.held_sends++ == 0) {
        endpoint->tag.budget.held_since_us = efac_now_us();
    }
}

void efac_budget_send_released(efac_endpoint *endpoint)
{
    if (--endpoint->tag.budget.held_sends > 0) {
        endpoint->tag.budget.held_since_us = efac_now_us();
    }
}

void efac_handle_throttle(efac_peer *peer, bool throttle)
{
    peer->obstacles &= ~EFAC_OBSTACLE_THROTTLED;
    peer->obstacles |= throttle ? EFAC_OBSTACLE_THROTTLED : 0;
}
