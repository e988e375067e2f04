/* SPDX-License-Identifier: BSD-3-Clause */
/* Keepalives for peers that are only waited for: the device notices a lost peer only by sending. */
#include "core/rdm/base/fault.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/link/link.h"
#include "core/rdm/tag/match.h"
#include "core/util/clock.h"

/* efac_request.awaits_match starts at 1, and each sweep adds one, up to this. */
#define WAITED_LONG 3

typedef struct receive_search {
    efac_endpoint *endpoint;
    const efac_peer *peer;
    efac_request **found;
    size_t count;
    size_t capacity;
} receive_search;

static uint64_t source_of(const efac_endpoint *endpoint, const efac_request *receive)
{
    return endpoint->config.callbacks.name_of_source(receive->envelope.context,
                                                     receive->envelope.rank);
}

static bool has_waited_long(const efac_request *receive)
{
    return receive->awaits_match == WAITED_LONG && receive->envelope.rank != EFAC_ANY_RANK;
}

static void age_receive(void *context, efac_request *receive)
{
    efac_endpoint *endpoint = context;
    receive->awaits_match += receive->awaits_match < WAITED_LONG;
    uint64_t name = has_waited_long(receive) ? source_of(endpoint, receive) : EFAC_NO_NAME;
    if (name != EFAC_NO_NAME) {
        efac_events_push_wait(endpoint, name);
    }
}

void efac_watchdog_sweep(efac_endpoint *endpoint)
{

    uint64_t now = efac_now_us();
    if (now < endpoint->ep.sweep_at_us) {
        return;
    }
    bool first = endpoint->ep.sweep_at_us == 0;
    endpoint->ep.sweep_at_us = now + UINT64_C(1000) * endpoint->config.keepalive_interval_ms;
    if (endpoint->config.callbacks.name_of_source) {
        endpoint->events.awaited.count = 0;
        efac_matcher_visit_posted(&endpoint->tag.matcher, age_receive, endpoint);
    }
    EFAC_LIST_FOREACH (link, &endpoint->working) {
        efac_peer *peer = EFAC_CONTAINER(link, efac_peer_work, all)->peer;
        if (!first && peer->link == EFAC_LINK_SRD && !efac_peer_is_idle(peer)) {
            efac_send_keepalive(endpoint, peer);
        }
    }
}

static void collect_receive(void *context, efac_request *receive)
{
    receive_search *state = context;
    if (!has_waited_long(receive) || source_of(state->endpoint, receive) != state->peer->name) {
        return;
    }
    state->found = efac_grow(state->found, sizeof(void *), &state->capacity, state->count + 1);
    state->found[state->count++] = receive;
}

void efac_watchdog_fail_receives(efac_endpoint *endpoint, efac_peer *peer)
{
    receive_search state = {.endpoint = endpoint, .peer = peer};
    if (endpoint->config.callbacks.name_of_source) {
        efac_matcher_visit_posted(&endpoint->tag.matcher, collect_receive, &state);
    }
    for (size_t i = 0; i < state.count; i++) {
        efac_request *receive = state.found[i];
        efac_match_remove_posted(efac_match_queue_of(&endpoint->tag.matcher,
                                                     receive->envelope.context,
                                                     receive->envelope.tag),
                                 receive);
        receive->received = 0;
        efac_peer_report_failure(endpoint, peer);
        efac_complete(endpoint, receive, peer->failure);
    }
    free(state.found);
}

int efac_check_on(efac_endpoint *endpoint, fi_addr_t address)
{
    efac_lock(endpoint);
    efac_peer *peer = efac_peer_at(endpoint, address);
    int status = peer ? 0 : -FI_EINVAL;
    if (peer && efac_peer_failed(peer) && !efac_peer_is_awaited(peer)) {
        efac_watchdog_fail_receives(endpoint, peer);
        status = peer->failure;
    } else if (peer && peer->link == EFAC_LINK_SRD) {
        efac_send_keepalive(endpoint, peer);
    }
    efac_leave(endpoint);
    return status;
}
