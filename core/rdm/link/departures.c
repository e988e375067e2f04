/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The ranks of disconnected jobs. Such a rank may connect again and go on where it stopped, so it
 * is kept while it lives, and checked on until it has ended.
 */
#include "core/rdm/link/link.h"
#include "core/util/clock.h"

/* Most such ranks end soon. The interval doubles from here to the keepalive interval. */
#define FIRST_INTERVAL_US 10000

static efac_peer *find_peer(const efac_endpoint *endpoint, uint64_t incarnation)
{
    return efac_peer_of(efac_peer_map_find(&endpoint->av.peers, incarnation));
}

/* On the device this sends a keepalive, whose result a later call sees. */
static bool has_ended(efac_endpoint *endpoint, efac_peer *peer)
{
    if (peer->link != EFAC_LINK_SRD) {
        return !efac_attach(endpoint, peer) || !efac_shm_owner_reads(peer->shm.writer->segment);
    }
    if (!efac_peer_failed(peer)) {
        efac_send_keepalive(endpoint, peer);
    }
    return efac_peer_failed(peer);
}

/* Returns whether the peer is gone. */
static bool forget_if_ended(efac_endpoint *endpoint, efac_peer *peer)
{
    if (!has_ended(endpoint, peer) || peer->in_flight > 0 || !efac_peer_is_idle(peer) ||
        peer->obstacles & EFAC_OBSTACLE_RESETTING) {
        return false;
    }
    if (!efac_av_is_implicit(&peer->entry)) {
        efac_av_demote(&endpoint->av, &peer->entry);
    }
    efac_evict_peer(endpoint, peer);
    return true;
}

void efac_departures_review(efac_endpoint *endpoint)
{
    efac_departures *departures = &endpoint->link.departures;
    if (efac_now_us() < departures->review_at_us) {
        return;
    }
    for (size_t i = departures->count; i-- > 0;) {
        efac_peer *peer = find_peer(endpoint, departures->incarnations[i]);
        if (!peer || forget_if_ended(endpoint, peer)) {
            departures->incarnations[i] = departures->incarnations[--departures->count];
        }
    }
    departures->review_at_us = efac_now_us() + departures->interval_us;
    departures->interval_us = efac_min(2 * departures->interval_us,
                                       UINT64_C(1000) * endpoint->config.keepalive_interval_ms);
}

static void remove_named(efac_endpoint *endpoint, uint64_t first, uint64_t last)
{
    efac_departures *departures = &endpoint->link.departures;
    for (size_t i = departures->count; i-- > 0;) {
        const efac_peer *peer = find_peer(endpoint, departures->incarnations[i]);
        if (peer && first <= peer->name && peer->name <= last) {
            departures->incarnations[i] = departures->incarnations[--departures->count];
        }
    }
}

static void add_named(efac_endpoint *endpoint, uint64_t first, uint64_t last)
{
    efac_departures *departures = &endpoint->link.departures;
    EFAC_FOREACH_PEER (peer, endpoint) {
        if (peer->name < first || peer->name > last) {
            continue;
        }
        departures->incarnations = efac_grow(departures->incarnations, sizeof(uint64_t),
                                             &departures->capacity, departures->count + 1);
        departures->incarnations[departures->count++] = peer->entry.node.id;
    }
}

void efac_av_set_needed(efac_endpoint *endpoint, uint64_t first, uint64_t last, bool needed)
{
    efac_lock(endpoint);
    remove_named(endpoint, first, last);
    if (!needed) {
        add_named(endpoint, first, last);
    }
    endpoint->link.departures.review_at_us = 0;
    endpoint->link.departures.interval_us = FIRST_INTERVAL_US;
    efac_departures_review(endpoint);
    efac_ring_doorbell(endpoint);
    efac_unlock(endpoint);
}
