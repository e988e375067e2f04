/* SPDX-License-Identifier: BSD-3-Clause */
/* One-sided operations that the target's software carries out. */
#include "core/rdm/rma.h"
#include "core/util/copy.h"

static void await_reply(efac_peer *peer, efac_initiated *initiated)
{
    efac_list_detach(&initiated->transfer.link);
    initiated->awaits_reply = true;
    initiated->moved = 0;
    efac_map_add(&peer->work->rma, &initiated->node, &initiated->id, sizeof initiated->id);
}

static bool send_packet(efac_endpoint *endpoint, efac_peer *peer, efac_header header,
                        efac_body fixed, efac_body payload)
{
    efac_outgoing outgoing;
    if (!efac_begin_packet(endpoint, peer, fixed.size + payload.size, &outgoing)) {
        return false;
    }
    memcpy(outgoing.bytes, fixed.bytes, fixed.size);
    efac_copy(outgoing.bytes + fixed.size, payload.bytes, payload.size);
    efac_commit_packet(endpoint, peer, &outgoing, header);
    return true;
}

static void advance_put(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    efac_initiated *initiated = efac_initiated_of(transfer);
    const efac_rma *rma = initiated->rma;
    efac_header header = {.kind = EFAC_PACKET_PUT, .message.id = initiated->id};
    do {
        efac_put put = {efac_rma_target_of(rma), initiated->moved, rma->data,
                        !initiated->data_is_there};
        size_t size =
            efac_min(put.target.size - put.offset, efac_body_max(endpoint, peer) - sizeof put);
        efac_body payload = {size ? (const uint8_t *)rma->request.buffer + put.offset : NULL, size};
        if (!send_packet(endpoint, peer, header, (efac_body){(const uint8_t *)&put, sizeof put},
                         payload)) {
            return;
        }
        initiated->moved += size;
    } while (initiated->moved < rma->request.size);

    if (initiated->data_is_there) {
        efac_rma_finish(endpoint, peer, initiated, 0);
    } else {
        await_reply(peer, initiated);
    }
}

/* A GET is the first part of an ATOMIC. */
static void advance_request(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    efac_initiated *initiated = efac_initiated_of(transfer);
    bool is_get = initiated->rma->operation == EFAC_GET;
    efac_header header = {.kind = is_get ? EFAC_PACKET_GET : EFAC_PACKET_ATOMIC,
                          .message.id = initiated->id};
    efac_atomic atomic = efac_atomic_of(initiated->rma);
    efac_body fixed = {(const uint8_t *)&atomic, is_get ? sizeof atomic.target : sizeof atomic};
    if (send_packet(endpoint, peer, header, fixed, (efac_body){0})) {
        await_reply(peer, initiated);
    }
}

void efac_rma_start_in_packets(efac_endpoint *endpoint, efac_peer *peer, efac_initiated *initiated)
{
    static const efac_transfer_methods put = {.advance = advance_put, .fail = efac_rma_fail};
    static const efac_transfer_methods request = {.advance = advance_request,
                                                  .fail = efac_rma_fail};
    const efac_rma *rma = initiated->rma;
    do { /* ids wrap, and this peer may have left one unanswered since the last time round */
        initiated->id = endpoint->next_rma_id++;
    } while (peer->work && efac_map_find(&peer->work->rma, &initiated->id, sizeof initiated->id));
    initiated->moved = initiated->data_is_there ? rma->request.size : 0;
    endpoint->counters.rma_in_packets += rma->operation <= EFAC_GET && !initiated->data_is_there;
    efac_start_transfer(endpoint, peer, &initiated->transfer,
                        rma->operation < EFAC_GET ? &put : &request);
}

static bool handle_get_data(efac_endpoint *endpoint, efac_peer *peer, efac_initiated *initiated,
                            uint64_t offset, efac_body data)
{
    const efac_request *request = &initiated->rma->request;
    if (initiated->rma->operation != EFAC_GET || offset != initiated->moved ||
        data.size > request->size - offset) {
        return false;
    }
    efac_copy((uint8_t *)request->buffer + offset, data.bytes, data.size);
    initiated->moved += data.size;
    if (initiated->moved == request->size) {
        efac_rma_finish(endpoint, peer, initiated, 0);
    }
    return true;
}

bool efac_rma_handle_reply(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                           efac_body body)
{
    uint32_t id = header->message.id;
    efac_map_node *node = peer->work ? efac_map_find(&peer->work->rma, &id, sizeof id) : NULL;
    if (!node) {
        return efac_peer_failed(peer);
    }
    efac_initiated *initiated = EFAC_CONTAINER(node, efac_initiated, node);
    if (efac_header_type(header) == EFAC_PACKET_GET_DATA) {
        return handle_get_data(endpoint, peer, initiated, efac_chunk_offset(header), body);
    }
    efac_rma_done done;
    efac_rma_operation operation = initiated->rma->operation;
    if (!efac_body_take(&body, &done, sizeof done) || (operation == EFAC_GET && !done.refused)) {
        return false;
    }
    if (operation > EFAC_GET && !done.refused) {
        efac_rma_store_old_value(initiated->rma, done.old_value);
    }
    efac_rma_finish(endpoint, peer, initiated, done.refused ? -FI_EACCES : 0);
    return true;
}
