/* SPDX-License-Identifier: BSD-3-Clause */
/* Giving the link to a peer's queues: packets first, then sends in their order, then transfers. */
#include "core/rdm/ep/ep.h"
#include "core/rdm/tag/tx_op.h"

/* Transfers on the device all wait for slots, so the walk stops at the first that stalls. */
static void flush_transfers(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_list *transfers = &peer->work->transfers;
    EFAC_LIST_FOREACH_SAFE (link, transfers) {
        efac_transfer *transfer = EFAC_CONTAINER(link, efac_transfer, link);
        transfer->methods->advance(endpoint, peer, transfer);
        if (peer->link == EFAC_LINK_SRD && transfers->next == link) {
            return;
        }
    }
}

void efac_flush_peer(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_peer_work *work = peer->work;
    if (!efac_list_empty(&work->packets)) {
        efac_flush_packets(endpoint, peer);
    }
    if (EFAC_UNLIKELY(efac_is_multirail(peer))) {
        efac_multirail_advance(endpoint, peer);
    }
    if (!(peer->obstacles & EFAC_OBSTACLE_RESETTING)) {
        efac_flush_sends(endpoint, peer);
        flush_transfers(endpoint, peer);
    }
    if (efac_peer_failed(peer)) {
        efac_peer_fail_queued(endpoint, peer, peer->failure);
    }
    assert(efac_list_empty(&work->sends) == !(peer->obstacles & EFAC_OBSTACLE_BACKLOG));
    if (efac_list_empty(&work->packets) && efac_list_empty(&work->sends) &&
        efac_list_empty(&work->transfers) &&
        !(efac_is_multirail(peer) && efac_multirail_has_backlog(peer))) {
        efac_list_detach(&work->waiting);
    } else {
        efac_schedule(endpoint, peer);
    }
}

void efac_flush_waiting(efac_endpoint *endpoint)
{
    efac_list *waiting = &endpoint->waiting;
    EFAC_LIST_FOREACH_SAFE (link, waiting) {
        efac_flush_peer(endpoint, EFAC_CONTAINER(link, efac_peer_work, waiting)->peer);
    }
    /* The peer that had the first pick of free slots has the last pick next time. */
    if (!efac_list_empty(waiting)) {
        efac_list_move_to_end(waiting, waiting->next);
    }
}
