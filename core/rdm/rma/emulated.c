/* SPDX-License-Identifier: BSD-3-Clause */
/* One-sided operations that the target's software carries out. */
#include "core/rdm/link/link.h"
#include "core/rdm/rma/rma.h"

static efac_rma_op *rma_op_of(efac_transfer *transfer)
{
    return EFAC_CONTAINER(transfer, efac_rma_op, transfer);
}

static void await_reply(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op)
{
    efac_list_detach(&rma_op->transfer.link);
    rma_op->awaits_reply = true;
    rma_op->moved = 0;
    efac_op_add(endpoint, peer, EFAC_OP_RMA, rma_op->id, &rma_op->op);
}

static void fail_queued(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer, int code)
{
    efac_rma_finish(endpoint, peer, rma_op_of(transfer), code);
}

static bool send_packet(efac_endpoint *endpoint, efac_peer *peer, efac_header header,
                        efac_body fixed, efac_body payload)
{
    efac_outgoing outgoing;
    if (!efac_begin_packet(endpoint, peer, fixed.size + payload.size, &outgoing)) {
        return false;
    }
    memcpy(outgoing.bytes, fixed.bytes, fixed.size);
    efac_write_payload(peer->link, outgoing.bytes + fixed.size, payload.bytes, payload.size);
    efac_commit_packet(endpoint, peer, &outgoing, header);
    return true;
}

static void advance_put(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    efac_rma_op *rma_op = rma_op_of(transfer);
    const efac_rma *rma = rma_op->rma;
    efac_header header = {.kind = EFAC_PACKET_PUT, .message.id = rma_op->id};
    do {
        efac_put put = {efac_rma_range_of(rma), rma_op->moved, rma->data, !rma_op->data_is_there};
        size_t size =
            efac_min(put.range.size - put.offset, efac_body_max(endpoint, peer) - sizeof put);
        efac_body payload = {size ? (const uint8_t *)rma->request.buffer + put.offset : NULL, size};
        if (!send_packet(endpoint, peer, header, (efac_body){(const uint8_t *)&put, sizeof put},
                         payload)) {
            return;
        }
        rma_op->moved += size;
    } while (rma_op->moved < rma->request.size);

    if (rma_op->data_is_there) {
        efac_rma_finish(endpoint, peer, rma_op, 0);
    } else {
        await_reply(endpoint, peer, rma_op);
    }
}

/* Sends a GET or an ATOMIC. A GET's body is the first part of an ATOMIC's. */
static void advance_request(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    efac_rma_op *rma_op = rma_op_of(transfer);
    bool is_get = rma_op->rma->operation == EFAC_GET;
    efac_header header = {.kind = is_get ? EFAC_PACKET_GET : EFAC_PACKET_ATOMIC,
                          .message.id = rma_op->id};
    efac_atomic atomic = efac_atomic_of(rma_op->rma);
    efac_body fixed = {(const uint8_t *)&atomic, is_get ? sizeof atomic.range : sizeof atomic};
    if (send_packet(endpoint, peer, header, fixed, (efac_body){0})) {
        await_reply(endpoint, peer, rma_op);
    }
}

void efac_rma_start_in_packets(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op)
{
    static const efac_transfer_methods put = {.advance = advance_put, .fail = fail_queued};
    static const efac_transfer_methods request = {.advance = advance_request, .fail = fail_queued};
    const efac_rma *rma = rma_op->rma;
    do { /* ids wrap, and this peer may have left one unanswered since the last time round */
        rma_op->id = endpoint->rma.next_id++;
    } while (efac_op_find(endpoint, peer, EFAC_OP_RMA, rma_op->id));
    rma_op->moved = rma_op->data_is_there ? rma->request.size : 0;
    endpoint->counters.rma_in_packets += rma->operation <= EFAC_GET && !rma_op->data_is_there;
    efac_start_transfer(endpoint, peer, &rma_op->transfer,
                        rma->operation < EFAC_GET ? &put : &request);
}

static bool handle_get_data(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op,
                            uint64_t offset, efac_body data)
{
    const efac_request *request = &rma_op->rma->request;
    if (rma_op->rma->operation != EFAC_GET || offset != rma_op->moved ||
        data.size > request->size - offset) {
        return false;
    }
    efac_copy((uint8_t *)request->buffer + offset, data.bytes, data.size);
    rma_op->moved += data.size;
    if (rma_op->moved == request->size) {
        efac_rma_finish(endpoint, peer, rma_op, 0);
    }
    return true;
}

bool efac_rma_handle_reply(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                           efac_body body)
{
    efac_rma_op *rma_op = efac_op_find(endpoint, peer, EFAC_OP_RMA, header->message.id);
    if (!rma_op) {
        return efac_peer_failed(peer);
    }

    if (efac_header_type(header) == EFAC_PACKET_GET_DATA) {
        return handle_get_data(endpoint, peer, rma_op, efac_data_offset(header), body);
    }
    efac_rma_done done;
    efac_rma_operation operation = rma_op->rma->operation;
    if (!efac_body_take(&body, &done, sizeof done) || (operation == EFAC_GET && !done.refused)) {
        return false;
    }
    if (operation > EFAC_GET && !done.refused) {
        efac_rma_store_old_value(rma_op->rma, done.old_value);
    }
    efac_rma_finish(endpoint, peer, rma_op, done.refused ? -FI_EACCES : 0);
    return true;
}

void efac_rma_data_moved(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op)
{
    if (rma_op->rma->operation == EFAC_WRITEDATA && !rma_op->carries_data) {
        rma_op->data_is_there = true;
        efac_rma_start_in_packets(endpoint, peer, rma_op);
    } else {
        efac_rma_finish(endpoint, peer, rma_op, 0);
    }
}
