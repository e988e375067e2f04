/* SPDX-License-Identifier: BSD-3-Clause */
/* Ending a peer's operations, when it has failed or the endpoint closes; see base/fault.h. */
#include "core/rdm/base/fault.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/rma/rma.h"
#include "core/rdm/tag/rx_op.h"
#include "core/rdm/tag/tx_op.h"
#include "core/util/clock.h"

/* News that a peer has ended can overtake its last packets by up to this. */
#define DRAIN_US (EFAC_US_PER_SECOND / 2)

static void fail_packets_and_sends(efac_endpoint *endpoint, efac_peer *peer, int code)
{
    EFAC_LIST_FOREACH_SAFE (link, &peer->work->packets) {
        efac_lose_queued_packet(endpoint, peer, efac_op_at(link));
    }
    efac_fail_queued_sends(endpoint, peer, code);
}

void efac_peer_fail_queued(efac_endpoint *endpoint, efac_peer *peer, int code)
{
    fail_packets_and_sends(endpoint, peer, code);
    efac_fail_transfers(endpoint, peer, code);
}

static bool drain_time_is_over(efac_peer_work *work)
{
    if (work->drain_at_us == 0) {
        work->drain_at_us = efac_now_us() + DRAIN_US;
    }
    return efac_now_us() >= work->drain_at_us;
}

void efac_peer_check_on(efac_endpoint *endpoint, efac_peer *peer)
{
    if (!efac_peer_failed(peer)) {
        if (peer->link == EFAC_LINK_SHM && peer->shm.writer &&
            efac_shm_segment_is_closed(peer->shm.writer->segment)) {
            /* Its operations end later: it may have written since the links were empty. */
            efac_peer_fail(endpoint, peer, -FI_ENOENT, &efac_peer_ended);
        }
        return;
    }
    if (!peer->work->drained && drain_time_is_over(peer->work)) {
        peer->work->drained = true;
        efac_watchdog_fail_receives(endpoint, peer);
    }
    if (peer->link == EFAC_LINK_SRD && efac_may_have_ended(peer->failure) && !peer->work->drained) {
        return;
    }
    if (efac_is_multirail(peer) && peer->in_flight == 0) {
        efac_multirail_abandon(endpoint, peer, peer->failure);
    }
    efac_peer_fail_queued(endpoint, peer, peer->failure);
    efac_fail_unanswered_sends(endpoint, peer, peer->failure);
    efac_fail_receives(endpoint, peer);
    efac_rma_fail_unanswered(endpoint, peer, peer->failure);
}

void efac_peer_cancel_sends(efac_endpoint *endpoint, efac_peer *peer)
{
    if (efac_is_multirail(peer)) {
        efac_multirail_abandon(endpoint, peer, -FI_ECANCELED);
    }
    fail_packets_and_sends(endpoint, peer, -FI_ECANCELED);
    efac_fail_unanswered_sends(endpoint, peer, -FI_ECANCELED);
}

void efac_peer_abandon(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_fail_transfers(endpoint, peer, -FI_ECANCELED);
    efac_rma_fail_unanswered(endpoint, peer, -FI_ECANCELED);
    EFAC_LIST_FOREACH_SAFE (link, &peer->work->ops[EFAC_OP_RX]) {
        efac_rx_op *rx_op = efac_op_at(link);
        rx_op->request = NULL; /* the caller's, and perhaps gone */
        efac_rx_finish(endpoint, rx_op, -FI_ECANCELED);
    }
    EFAC_LIST_FOREACH_SAFE (link, &peer->work->ops[EFAC_OP_EARLY_PACKET]) {
        efac_packet_copy *copy = efac_op_at(link);
        efac_op_remove(endpoint, peer, &copy->op);
        efac_packet_copy_free(endpoint, copy);
    }
}
