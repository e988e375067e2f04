/* SPDX-License-Identifier: BSD-3-Clause */
/* A peer that is only waited for gives the device no chance to find it gone, so it is probed. */
#include "core/rdm/base/fault.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/link/link.h"
#include "core/rdm/path/multirail.h"
#include "core/rdm/tag/match.h"
#include "core/util/clock.h"

/* efac_request.awaits_match starts at 1, and each sweep adds one, up to this. */
#define WAITED_LONG 3

typedef struct search {
    efac_endpoint *endpoint;
    const efac_peer *peer;
    efac_request **found;
    size_t count;
    size_t capacity;
} search;

static uint64_t source_of(const efac_endpoint *endpoint, const efac_request *receive)
{
    return endpoint->config.callbacks.name_of_source(receive->envelope.context,
                                                     receive->envelope.rank);
}

static bool has_waited_long(const efac_request *receive)
{
    return receive->awaits_match == WAITED_LONG && receive->envelope.rank != EFAC_ANY_RANK;
}

static void age(void *context, efac_request *receive)
{
    efac_endpoint *endpoint = context;
    efac_watchdog *watchdog = &endpoint->watchdog;
    receive->awaits_match += receive->awaits_match < WAITED_LONG;
    if (!has_waited_long(receive)) {
        return;
    }
    uint64_t name = source_of(endpoint, receive);
    if (name == EFAC_NO_NAME ||
        (watchdog->count > 0 && watchdog->awaited[watchdog->count - 1] == name)) {
        return;
    }
    if (watchdog->count == watchdog->capacity) {
        watchdog->awaited =
            efac_grow(watchdog->awaited, sizeof name, &watchdog->capacity, watchdog->count + 1);
    }
    watchdog->awaited[watchdog->count++] = name;
    endpoint->unannounced |= EFAC_ANNOUNCE_WAITS;
}

void efac_watchdog_sweep(efac_endpoint *endpoint)
{
    efac_watchdog *watchdog = &endpoint->watchdog;
    uint64_t now = efac_now_us();
    if (now < watchdog->sweep_at_us) {
        return;
    }
    bool first = watchdog->sweep_at_us == 0;
    watchdog->sweep_at_us = now + UINT64_C(1000) * endpoint->config.keepalive_interval_ms;
    if (endpoint->config.callbacks.name_of_source) {
        watchdog->count = 0;
        efac_matcher_visit_posted(&endpoint->matcher, age, endpoint);
    }
    EFAC_LIST_FOREACH (link, &endpoint->working) {
        efac_peer *peer = EFAC_CONTAINER(link, efac_peer_work, all)->peer;
        if (!first && peer->link == EFAC_LINK_SRD && !efac_peer_is_idle(peer)) {
            efac_send_keepalive(endpoint, peer);
        }
    }
}

static void collect(void *context, efac_request *receive)
{
    search *state = context;
    if (!has_waited_long(receive) || source_of(state->endpoint, receive) != state->peer->name) {
        return;
    }
    if (state->count == state->capacity) {
        state->found = efac_grow(state->found, sizeof(void *), &state->capacity, state->count + 1);
    }
    state->found[state->count++] = receive;
}

void efac_watchdog_fail_receives(efac_endpoint *endpoint, efac_peer *peer)
{
    search state = {.endpoint = endpoint, .peer = peer};
    if (endpoint->config.callbacks.name_of_source) {
        efac_matcher_visit_posted(&endpoint->matcher, collect, &state);
    }
    for (size_t i = 0; i < state.count; i++) {
        efac_request *receive = state.found[i];
        efac_match_remove_posted(efac_match_queue_of(&endpoint->matcher, receive->envelope.context,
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
    efac_peer *peer = efac_peer_of(efac_av_resolve(&endpoint->av, address));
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
