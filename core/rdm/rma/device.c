/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts and gets as RDMA. */
#include "core/rdm/base/queue.h"
#include "core/rdm/link/link.h"
#include "core/rdm/path/rdma.h"
#include "core/rdm/rma/rma.h"

static bool fits_one_request(const efac_endpoint *endpoint, const efac_rma *rma)
{
    return rma->request.size <= endpoint->rail->device.max_rdma_size;
}

/*
 * Decides whether a writedata's write brings the CQ data itself. If not, a packet follows the
 * write. Returns false while that cannot be said.
 */
static bool settle_cq_data(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op)
{
    const efac_rma *rma = rma_op->rma;
    if (rma->operation != EFAC_WRITEDATA || rma_op->cq_data_settled ||
        !fits_one_request(endpoint, rma)) {
        return true;
    }
    /* Ends that disagree have neither capability in common. */
    if (!(peer->capabilities & EFAC_SRD_UNSOLICITED)) {
        rma_op->carries_data = peer->capabilities & EFAC_SRD_WRITEDATA_CONSUMES;
        return true;
    }
    efac_credit_answer answer = efac_credits_take(endpoint, peer);
    rma_op->carries_data = answer == EFAC_CREDIT_TAKEN;
    rma_op->cq_data_settled = answer != EFAC_CREDIT_COMING;
    return rma_op->cq_data_settled;
}

static void post(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op, efac_srd_tx *tx)
{
    efac_srd_rail *rail = endpoint->rail;
    const efac_rma *rma = rma_op->rma;
    size_t offset = rma_op->moved;
    uint32_t size = (uint32_t)efac_min(rma->request.size - offset, rail->device.max_rdma_size);
    const void *data = (const void *)((uintptr_t)rma->request.buffer + offset);
    efac_srd_rdma rdma = {efac_srd_rdma_source(tx, rma_op->mr, data, size), rma->address + offset,
                          rma->key.device.of_rail[0]};
    if (rma->operation == EFAC_GET) {
        efac_srd_post_read(rail, tx, &peer->srd, &rdma);
    } else {
        if (!rma_op->mr) {
            efac_copy(efac_srd_buffer_bytes(tx->buffer), rma->request.buffer, size);
        }
        efac_srd_post_write(rail, tx, &peer->srd, &rdma, rma_op->carries_data ? &rma->data : NULL);
    }
    rma_op->moved += size;
    rma_op->in_flight++;
}

static void advance(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    efac_rma_op *rma_op = efac_rma_op_of(transfer);
    if (!settle_cq_data(endpoint, peer, rma_op)) {
        return;
    }
    do {
        efac_srd_tx *tx = efac_begin_rdma(endpoint, peer, transfer, !rma_op->mr);
        if (!tx) {
            return;
        }
        post(endpoint, peer, rma_op, tx);
    } while (rma_op->moved < rma_op->rma->request.size);
    efac_list_detach(&transfer->link);
}

/* RNR means that the target got no completion, so the write may be repeated. */
static void retry(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op)
{
    rma_op->moved = 0;
    rma_op->device_status = EFAC_SRD_OK;
    endpoint->counters.rnr_retries++;
    efac_back_off(endpoint, peer);
    efac_queue_transfer(endpoint, peer, &rma_op->transfer, rma_op->transfer.methods);
}

static void completed(efac_endpoint *endpoint, efac_peer *peer, const efac_srd_tx *tx,
                      unsigned status)
{
    efac_rma_op *rma_op = efac_rma_op_of(tx->rdma_context);
    const efac_rma *rma = rma_op->rma;
    if (status != EFAC_SRD_OK && rma_op->device_status == EFAC_SRD_OK) {
        rma_op->device_status = (uint8_t)status;
        efac_list_detach(&rma_op->transfer.link);
    }
    if (--rma_op->in_flight > 0) {
        return;
    }
    if (rma_op->device_status == EFAC_SRD_OK && rma_op->moved == rma->request.size) {
        if (rma->operation == EFAC_GET && !rma_op->mr) {
            efac_copy(rma->request.buffer, efac_srd_buffer_bytes(tx->buffer), rma->request.size);
        }
        efac_rma_data_moved(endpoint, peer, rma_op);
    } else if (efac_peer_failed(peer)) {
        efac_rma_fail(endpoint, peer, &rma_op->transfer, peer->failure);
    } else if (rma_op->device_status == EFAC_SRD_RNR) {
        retry(endpoint, peer, rma_op);
    } else if (rma_op->device_status != EFAC_SRD_OK) {
        /* Packets get a missing AH made, and a bad key judged by the target. */
        endpoint->counters.rdma_fallbacks++;
        if (rma_op->carries_data && peer->capabilities & EFAC_SRD_UNSOLICITED) {
            efac_credits_put_back(peer);
        }
        efac_rma_start_in_packets(endpoint, peer, rma_op);
    }
}

static void stripe_done(efac_endpoint *endpoint, efac_peer *peer, void *context, int status)
{
    efac_rma_op *rma_op = context;
    if (status == 0) {
        efac_rma_data_moved(endpoint, peer, rma_op);
    } else if (status == -FI_EAGAIN) {
        efac_rma_start_in_packets(endpoint, peer, rma_op);
    } else {
        efac_rma_fail(endpoint, peer, &rma_op->transfer, status);
    }
}

/* A write may be repeated, so a writedata's CQ data follows in a packet, which counts only once. */
static bool start_stripe(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op)
{
    const efac_rma *rma = rma_op->rma;
    efac_stripe_order order = {.writes = rma->operation != EFAC_GET,
                               .in_window = true,
                               .local = rma->request.buffer,
                               .size = rma->request.size,
                               .remote = rma->address,
                               .keys = rma->key.device,
                               .done = stripe_done,
                               .context = rma_op};
    return order.size > 0 && efac_stripe_start(endpoint, peer, &order);
}

bool efac_rma_start_on_device(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op)
{
    static const efac_transfer_methods methods = {advance, completed, efac_rma_fail};
    const efac_rma *rma = rma_op->rma;
    bool is_get = rma->operation == EFAC_GET;
    if (!(peer->capabilities & (is_get ? EFAC_SRD_READ : EFAC_SRD_WRITE)) ||
        !(rma->key.device_access & efac_access_for(rma->operation))) {
        return false;
    }
    if (efac_is_multirail(peer)) {
        return start_stripe(endpoint, peer, rma_op);
    }
    /* Copying a packet's worth is cheaper than even finding a registration. */
    if (rma->request.size > peer->packet_max || !fits_one_request(endpoint, rma)) {
        rma_op->mr = efac_mr_acquire(&endpoint->rail->registrations, rma->request.buffer,
                                     rma->request.size, is_get ? IBV_ACCESS_LOCAL_WRITE : 0);
        if (!rma_op->mr) {
            endpoint->counters.rdma_fallbacks++;
            return false;
        }
    }
    efac_start_transfer(endpoint, peer, &rma_op->transfer, &methods);
    return true;
}
