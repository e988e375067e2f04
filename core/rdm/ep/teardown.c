/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A peer that cannot be sent to. What it has sent is still delivered. The user hears of it once,
 * and only when something is lost: a peer that finalizes before our HANDSHAKE arrives is no error.
 */
#include "core/rdm/base/fault.h"
#include "core/rdm/base/queue.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/path/multirail.h"
#include "core/rdm/rma/rma.h"
#include "core/rdm/tag/rx_op.h"
#include "core/util/clock.h"

/* News that a peer has ended can overtake what it sent before. */
#define LAST_WORDS_US (EFAC_US_PER_SECOND / 2)

static void count_lost_sends(efac_endpoint *endpoint, efac_peer *peer, size_t count)
{
    if (count > 0) {
        endpoint->lost_sends += count;
        efac_peer_report_failure(endpoint, peer);
    }
}

void efac_peer_fail_queued(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_drop_queued_packets(endpoint, peer);
    efac_fail_transfers(endpoint, peer, peer->failure);
    count_lost_sends(endpoint, peer, efac_fail_queued_sends(endpoint, peer, peer->failure));
}

static bool has_had_time_for_last_words(efac_peer *peer)
{
    efac_peer_work *work = peer->work;
    if (work->give_up_at_us == 0) {
        work->give_up_at_us = efac_now_us() + LAST_WORDS_US;
    }
    return efac_now_us() >= work->give_up_at_us;
}

void efac_peer_check_on(efac_endpoint *endpoint, efac_peer *peer)
{
    if (efac_peer_failed(peer) && !peer->work->drained && has_had_time_for_last_words(peer)) {
        peer->work->drained = true;
        efac_watchdog_fail_receives(endpoint, peer);
    }
    bool may_say_more =
        peer->link == EFAC_LINK_SRD && efac_may_have_ended(peer->failure) && !peer->work->drained;
    if (efac_peer_failed(peer) && !may_say_more) {
        efac_peer_fail_queued(endpoint, peer);
        if (efac_is_multirail(peer) && peer->in_flight == 0) {
            efac_multirail_abandon(endpoint, peer, peer->failure);
        }
        count_lost_sends(endpoint, peer, efac_fail_unanswered_sends(endpoint, peer, peer->failure));
        efac_fail_receives(endpoint, peer);
        efac_rma_fail_unanswered(endpoint, peer, peer->failure);
    } else if (peer->link == EFAC_LINK_SHM && peer->shm.writer &&
               efac_shm_segment_is_closed(peer->shm.writer->segment)) {
        /* Only marked: it may have written once more since the links were seen empty. */
        efac_peer_fail(endpoint, peer, -FI_ENOENT, &efac_ended);
    }
}

/* Failing the peer first keeps the stripes that end here from sending anything. */
static void abandon_paths(efac_endpoint *endpoint, efac_peer *peer)
{
    peer->obstacles |= EFAC_OBSTACLE_FAILED;
    peer->failure_reported = true;
    efac_fail_transfers(endpoint, peer, -FI_ECANCELED);
    efac_multirail_abandon(endpoint, peer, -FI_ECANCELED);
}

void efac_peer_abandon(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_peer_work *work = peer->work;
    if (!work) {
        return;
    }
    efac_drop_queued_packets(endpoint, peer);
    efac_fail_queued_sends(endpoint, peer, -FI_ECANCELED);
    efac_fail_unanswered_sends(endpoint, peer, -FI_ECANCELED);
    if (efac_is_multirail(peer)) {
        abandon_paths(endpoint, peer);
    }
    efac_fail_transfers(endpoint, peer, -FI_ECANCELED);
    efac_rma_fail_unanswered(endpoint, peer, -FI_ECANCELED);
    while (!efac_map_empty(&work->rx_op)) {
        efac_rx_op *rx_op = EFAC_CONTAINER(work->rx_op.first, efac_rx_op, node);
        rx_op->request = NULL;
        efac_rx_finish(endpoint, rx_op, -FI_ECANCELED);
    }
    for (efac_map_node *node = work->early.first, *next; node; node = next) {
        next = efac_map_next(node);
        efac_map_remove(&work->early, node);
        free(EFAC_CONTAINER(node, efac_packet_copy, node));
    }
}
