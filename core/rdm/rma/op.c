/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The initiator's side of one-sided operations. A put or get is done by the device (rma_device.c)
 * or by CMA where it can be, and otherwise in packets (rma_packets.c), as every atomic is.
 */
#include "core/rdm/base/fault.h"
#include "core/rdm/rma/rma.h"

efac_rma_op *efac_rma_op_new(efac_endpoint *endpoint, efac_rma *rma)
{
    efac_rma_op *rma_op = efac_pool_get(&endpoint->rma_op);
    memset(rma_op, 0, offsetof(efac_rma_op, node));
    rma_op->rma = rma;
    efac_list_init(&rma_op->transfer.link);
    return rma_op;
}

void efac_rma_finish(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op, int status)
{
    if (rma_op->awaits_reply) {
        efac_map_remove(&peer->work->rma, &rma_op->node);
    }
    if (rma_op->mr) {
        efac_mr_release(&endpoint->rail->registrations, rma_op->mr);
    }
    if (EFAC_UNLIKELY(status != 0) && efac_peer_failed(peer)) {
        efac_peer_report_failure(endpoint, peer);
    }
    efac_list_remove(&rma_op->transfer.link);
    efac_complete_send(endpoint, &rma_op->rma->request, status);
    efac_pool_put(&endpoint->rma_op, rma_op);
}

void efac_rma_fail(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer, int code)
{
    efac_rma_op *rma_op = efac_rma_op_of(transfer);
    if (efac_peer_failed(peer)) {
        efac_peer_report_failure(endpoint, peer);
    }
    /* The device still has the buffer; the last completion will finish it. */
    if (rma_op->in_flight > 0) {
        efac_list_detach(&transfer->link);
    } else {
        efac_rma_finish(endpoint, peer, rma_op, code);
    }
}

void efac_rma_fail_unanswered(efac_endpoint *endpoint, efac_peer *peer, int code)
{
    while (!efac_map_empty(&peer->work->rma)) {
        efac_rma_op *rma_op = EFAC_CONTAINER(peer->work->rma.first, efac_rma_op, node);
        efac_rma_fail(endpoint, peer, &rma_op->transfer, code);
    }
}
