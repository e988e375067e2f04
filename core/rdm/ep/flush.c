/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/base/queue.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/link/link.h"
#include "core/rdm/path/multirail.h"
#include "core/rdm/path/rdma.h"
#include "core/rdm/tag/tx_op.h"

/* Transfers on the device all wait for the same thing, so the first to stall speaks for all. */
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
    if (EFAC_UNLIKELY(efac_is_multirail(peer))) {
        efac_stripes_finish(endpoint, peer);
        efac_multirail_advance(endpoint, peer);
    }
    efac_flush_packets(endpoint, peer);
    if (!(peer->obstacles & EFAC_OBSTACLE_RESETTING)) {
        efac_flush_sends(endpoint, peer);
        flush_transfers(endpoint, peer);
    }
    if (efac_peer_failed(peer)) {
        efac_peer_fail_queued(endpoint, peer);
    }
    if (efac_list_empty(&work->packets) && efac_list_empty(&work->sends) &&
        efac_list_empty(&work->transfers) &&
        !(efac_is_multirail(peer) && efac_multirail_have_backlog(peer->paths))) {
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
    /* Whoever was first to the freed slots this time is last next time. */
    if (!efac_list_empty(waiting)) {
        efac_list_move_to_end(waiting, waiting->next);
    }
}
