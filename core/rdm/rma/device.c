/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts and gets as RDMA. */
#include "core/rdm/path/rdma.h"
#include "core/rdm/rma/rma.h"

/* Decides whether the write carries the CQ data itself. Returns false while a credit is awaited. */
static bool prepare_writedata(efac_endpoint *endpoint, efac_peer *peer, efac_rdma_order *order)
{
    efac_rma_op *rma_op = order->context;
    if (peer->capabilities & EFAC_SRD_UNSOLICITED) {
        efac_credit_answer answer = efac_credits_take(endpoint, peer);
        if (answer == EFAC_CREDIT_COMING) {
            return false;
        }
        rma_op->carries_data = answer == EFAC_CREDIT_TAKEN;
    } else { /* two ends with different modes share neither capability */
        rma_op->carries_data = peer->capabilities & EFAC_SRD_WRITEDATA_CONSUMES;
    }
    order->cq_data = rma_op->carries_data ? &rma_op->rma->data : NULL;
    return true;
}

static void rdma_done(efac_endpoint *endpoint, efac_peer *peer, void *context, int status)
{
    efac_rma_op *rma_op = context;
    if (status == 0) {
        efac_rma_data_moved(endpoint, peer, rma_op);
    } else if (status == -FI_EAGAIN) {
        /* Packets make the target create a missing AH, or judge a bad key. */
        if (rma_op->carries_data && peer->capabilities & EFAC_SRD_UNSOLICITED) {
            efac_credits_put_back(peer);
        }
        efac_rma_start_in_packets(endpoint, peer, rma_op);
    } else {
        efac_rma_finish(endpoint, peer, rma_op, status);
    }
}

bool efac_rma_start_on_device(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op)
{
    const efac_rma *rma = rma_op->rma;
    bool writes = rma->operation != EFAC_GET;
    if (!(peer->capabilities & (writes ? EFAC_SRD_WRITE : EFAC_SRD_READ)) ||
        !(rma->key.device_access & efac_access_for(rma->operation))) {
        return false;
    }
    /* CQ data must arrive once and last, so no write that may be replayed or split carries it. */
    bool may_carry_data = rma->operation == EFAC_WRITEDATA && !efac_is_multirail(peer) &&
                          rma->request.size <= endpoint->rail->device.max_rdma_size;
    efac_rdma_order order = {.local = rma->request.buffer,
                             .size = rma->request.size,
                             .remote = rma->address,
                             .keys = rma->key.device,
                             .writes = writes,
                             .in_window = true,
                             .prepare = may_carry_data ? prepare_writedata : NULL,
                             .done = rdma_done,
                             .context = rma_op};
    return efac_rdma_start(endpoint, peer, &order);
}

static void small_put_completed(efac_endpoint *endpoint, efac_peer *peer, const efac_srd_tx *tx,
                                unsigned status)
{
    efac_rma *rma = tx->rdma_operation;
    if (EFAC_LIKELY(status == EFAC_SRD_OK)) {
        efac_complete_send(endpoint, &rma->request, 0);
        return;
    }
    /* If the peer has failed, the next flush fails the packets. */
    endpoint->counters.rdma_fallbacks += !efac_peer_failed(peer);
    efac_rma_start_in_packets(endpoint, peer, efac_rma_op_new(endpoint, rma));
}

/* The fast path: a put that fits a packet buffer and finds room needs no state but its slot. */
bool efac_rma_try_small_put(efac_endpoint *endpoint, efac_peer *peer, efac_rma *rma)
{
    static const efac_rdma_handler handler = {small_put_completed};
    size_t size = rma->request.size;
    efac_rma_range range = efac_rma_range_of(rma);
    if (rma->operation != EFAC_PUT || !(peer->capabilities & EFAC_SRD_WRITE) ||
        peer->obstacles & ~EFAC_OBSTACLE_NO_HANDLE || size == 0 || size > peer->packet_max ||
        !(rma->key.device_access & EFAC_REMOTE_WRITE) || !efac_key_allows(&rma->key, &range) ||
        peer->in_flight >= endpoint->path.in_flight_max || !peer->srd.remote->ah) {
        return false;
    }
    efac_srd_tx *tx = efac_srd_tx_get(endpoint->rail, peer->packet_max, false);
    if (!tx) {
        return false;
    }
    if (!tx->buffer) {
        __builtin_unreachable(); /* a whole packet is never inline */
    }
    tx->rdma_context = &handler;
    tx->rdma_operation = rma;

    efac_copy(efac_srd_buffer_bytes(tx->buffer), rma->request.buffer, size);
    efac_srd_rdma write = {{tx->buffer->memory.addr, (uint32_t)size, tx->buffer->memory.lkey},
                           rma->address,
                           rma->key.device.of_rail[0]};
    efac_srd_post_write(endpoint->rail, tx, efac_path_use(peer, NULL, tx), &write, NULL);
    return true;
}
