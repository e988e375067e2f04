/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeping the implicit address vector within its bound. A peer is freed only after a reset. */
#include "core/rdm/link/link.h"

#define CANDIDATES_PER_CALL 16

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

/* Peers whose connections have ended lead the list, so the walk may stop at the first other one. */
void efac_evict_implicit_peers(efac_endpoint *endpoint)
{
    efac_peer *ah_holder = efac_path_take_peer_to_reset(endpoint);
    if (ah_holder && efac_av_is_implicit(&ah_holder->entry)) {
        efac_start_reset(endpoint, ah_holder);
    }
    size_t left = efac_min(CANDIDATES_PER_CALL, endpoint->av.implicit_count);
    for (; left > 0 && endpoint->av.implicit_count > 0; left--) {
        efac_peer *peer =
            efac_peer_of(EFAC_CONTAINER(endpoint->av.implicit.next, efac_peer_entry, link));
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
        /* Before the reset, which may fail the peer; reporting that takes it off this list. */
        efac_av_touch_implicit(&endpoint->av, &peer->entry);
        if (efac_peer_is_quiet(peer) && efac_peer_can_reset(peer)) {
            efac_start_reset(endpoint, peer);
        }
    }
}
