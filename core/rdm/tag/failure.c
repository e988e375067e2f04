/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/base/fault.h"
#include "core/rdm/tag/rx_op.h"
#include "core/rdm/tag/tx_op.h"

size_t efac_fail_queued_sends(efac_endpoint *endpoint, efac_peer *peer, int code)
{
    size_t count = 0;
    while (!efac_list_empty(&peer->work->sends)) {
        efac_request *request =
            EFAC_CONTAINER(efac_list_pop(&peer->work->sends), efac_request, link);
        count += efac_is_a_loss(peer, request->envelope.rank);
        if (request->tx_op) {
            peer->work->has_cut_send = true;
            peer->work->cut_send = request->tx_op->id;
            efac_tx_finish(endpoint, peer, request->tx_op, code);
        } else {
            efac_complete_send(endpoint, request, code);
        }
    }
    peer->obstacles &= ~EFAC_OBSTACLE_BACKLOG;
    return count;
}

size_t efac_fail_unanswered_sends(efac_endpoint *endpoint, efac_peer *peer, int code)
{
    size_t count = 0;
    for (; !efac_map_empty(&peer->work->tx_op); count++) {
        efac_tx_op *tx_op = EFAC_CONTAINER(peer->work->tx_op.first, efac_tx_op, node);
        efac_tx_finish(endpoint, peer, tx_op, code);
    }
    return count;
}

static bool needs_no_more_from_peer(const efac_rx_op *rx_op)
{
    if (rx_op->phase == EFAC_RX_READING) {
        return rx_op->read.in_flight > 0; /* their completions decide */
    }
    if (rx_op->phase == EFAC_RX_STRIPED) {
        return true; /* likewise */
    }
    return rx_op->phase == EFAC_RX_DATA && rx_op->arrived == rx_op->expected;
}

void efac_fail_receives(efac_endpoint *endpoint, efac_peer *peer)
{
    for (efac_map_node *node = peer->work->rx_op.first, *next; node; node = next) {
        next = efac_map_next(node);
        efac_rx_op *rx_op = EFAC_CONTAINER(node, efac_rx_op, node);
        if (needs_no_more_from_peer(rx_op)) {
            continue;
        }
        if (rx_op->request) {
            efac_peer_report_failure(endpoint, peer);
            efac_rx_finish(endpoint, rx_op, peer->failure);
        } else {
            rx_op->phase = EFAC_RX_FAILED;
        }
    }
}
