/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts and gets as RDMA. */
#include "core/rdm/path/rdma.h"
#include "core/rdm/rma/parts.h"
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

EFAC_INLINE efac_rdma_order order_for(const efac_endpoint *endpoint, const efac_peer *peer,
                                      efac_rma_op *rma_op)
{
    const efac_rma *rma = rma_op->rma;
    /* CQ data must arrive once and last, so no write that may be replayed or split carries it. */
    bool may_carry_data = rma->operation == EFAC_WRITEDATA && !efac_is_multirail(peer) &&
                          rma->request.size <= endpoint->rail->device.max_rdma_size;
    return (efac_rdma_order){.local = rma->request.buffer,
                             .size = rma->request.size,
                             .remote = rma->address,
                             .keys = rma->key.device,
                             .writes = rma->operation != EFAC_GET,
                             .in_window = true,
                             .prepare = may_carry_data ? prepare_writedata : NULL,
                             .done = rdma_done,
                             .context = rma_op};
}

/* The last part ends the operation. If one was refused, all the data goes in packets. */
static void part_done(efac_endpoint *endpoint, efac_peer *peer, void *context, int status)
{
    efac_rma_op *rma_op = context;
    if (status != 0 && (rma_op->part_status == 0 || rma_op->part_status == -FI_EAGAIN)) {
        rma_op->part_status = (int16_t)status;
    }
    if (--rma_op->parts_left == 0) {
        rdma_done(endpoint, peer, rma_op, rma_op->part_status);
    }
}

/* Starts one RDMA for each part that the operation touches. None of them carries CQ data. */
static void start_across_parts(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op,
                               efac_rdma_order order)
{
    const efac_rma *rma = rma_op->rma;
    order.prepare = NULL;
    order.done = part_done;
    rma_op->parts_left = 1; /* for this loop, since an RDMA may end at once */
    for (size_t offset = 0; offset < rma->request.size; offset += order.size) {
        order.local = (uint8_t *)rma->request.buffer + offset;
        order.remote = rma->address + offset;
        order.size = efac_min(rma->request.size - offset, efac_part_room(&rma->key, order.remote));
        rma_op->parts_left++;
        if (!efac_part_find_keys(rma, order.remote, &order.keys) ||
            !efac_rdma_start(endpoint, peer, &order)) {
            part_done(endpoint, peer, rma_op, -FI_EAGAIN);
            break;
        }
    }
    part_done(endpoint, peer, rma_op, 0);
}

EFAC_NOINLINE static bool start_in_parts(efac_endpoint *endpoint, efac_peer *peer,
                                         efac_rma_op *rma_op)
{
    const efac_rma *rma = rma_op->rma;
    efac_rdma_order order = order_for(endpoint, peer, rma_op);
    if (!efac_part_find_keys(rma, rma->address, &order.keys)) {
        return false;
    }
    if (rma->request.size <= efac_part_room(&rma->key, rma->address)) {
        return efac_rdma_start(endpoint, peer, &order);
    }
    start_across_parts(endpoint, peer, rma_op, order);
    return true;
}

bool efac_rma_start_on_device(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op)
{
    const efac_rma *rma = rma_op->rma;
    unsigned access = efac_access_for(rma->operation);
    if (!(peer->capabilities & (rma->operation == EFAC_GET ? EFAC_SRD_READ : EFAC_SRD_WRITE))) {
        return false;
    }
    if (!(rma->key.device_access & access)) {
        return rma->key.part_access & access && start_in_parts(endpoint, peer, rma_op);
    }
    efac_rdma_order order = order_for(endpoint, peer, rma_op);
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

/* The fast path: a put of 1 to packet_max bytes that finds room needs no state but its slot. */
bool efac_rma_try_small_put(efac_endpoint *endpoint, efac_peer *peer, efac_rma *rma)
{
    static const efac_rdma_handler handler = {small_put_completed};
    size_t size = rma->request.size;
    efac_rma_range range = efac_rma_range_of(rma);
    if (rma->operation != EFAC_PUT || !(peer->capabilities & EFAC_SRD_WRITE) ||
        peer->obstacles & ~EFAC_OBSTACLE_NO_HANDLE || size - 1 >= peer->packet_max ||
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
