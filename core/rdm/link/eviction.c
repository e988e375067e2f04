/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeping the implicit AV within its bound, and finding room for an address handle. MPI cannot
 * drop a peer's packets, so a stranger goes only after a reset that both ends agree on.
 */
#include "core/rdm/link/link.h"

#define CANDIDATES_PER_CALL 16

static efac_peer *implicit_peer_at(efac_list *link)
{
    return efac_peer_of(EFAC_CONTAINER(link, efac_peer_entry, link));
}

void efac_evict_peer(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_peer_release(endpoint, peer);
    efac_av_evict_implicit(&endpoint->av, &peer->entry);
    endpoint->counters.peer_evictions++;
}

static bool is_over_bound(const efac_endpoint *endpoint)
{
    return endpoint->av.implicit_count >
           endpoint->config.implicit_av_size + endpoint->resets_pending;
}

/* Strangers whose sessions have ended are the oldest, so the walk may stop at any other. */
void efac_evict_implicit_peers(efac_endpoint *endpoint)
{
    size_t left = efac_min(CANDIDATES_PER_CALL, endpoint->av.implicit_count);
    for (; left > 0 && endpoint->av.implicit_count > 0; left--) {
        efac_peer *peer = implicit_peer_at(endpoint->av.implicit.next);
        bool over = is_over_bound(endpoint);
        if (efac_peer_has_connection(peer) && !over) {
            return;
        }
        if (efac_peer_is_quiet(peer) &&
            (!efac_peer_has_connection(peer) || efac_peer_failed(peer))) {
            efac_evict_peer(endpoint, peer);
            continue;
        }
        if (!over) {
            return;
        }
        /* First, since a reset that cannot be sent fails the peer, and the report promotes it. */
        efac_av_touch_implicit(&endpoint->av, &peer->entry);
        if (efac_peer_is_quiet(peer) && efac_can_reset(peer)) {
            efac_start_reset(endpoint, peer);
        }
    }
}

static bool alone_holds_address_handle(const efac_peer *peer)
{
    return peer->link == EFAC_LINK_SRD && !efac_is_multirail(peer) && peer->srd.remote->ah &&
           peer->srd.remote->peers == 1;
}

static bool start_reset_for_address_handle(efac_endpoint *endpoint)
{
    EFAC_LIST_FOREACH (link, &endpoint->av.implicit) {
        efac_peer *peer = implicit_peer_at(link);
        if (alone_holds_address_handle(peer) && efac_peer_is_quiet(peer) && efac_can_reset(peer)) {
            efac_start_reset(endpoint, peer);
            return true;
        }
    }
    return false;
}

/*
 * A stranger goes first. Its answer may never come, since it may be computing, so the next attempt
 * takes the handle of whichever host has been idle longest; its peers keep their sessions and get
 * a new handle with their next packet.
 */
bool efac_free_an_address_handle(efac_endpoint *endpoint)
{
    if (!endpoint->ah_eviction_tried && start_reset_for_address_handle(endpoint)) {
        endpoint->ah_eviction_tried = true;
        return false;
    }
    bool freed = efac_srd_remotes_disconnect_idlest(&endpoint->rail->remotes);
    endpoint->counters.ah_evictions += freed;
    return freed;
}
