/* SPDX-License-Identifier: BSD-3-Clause */
/* Sends of several packets, rendezvous sends, and the replies to them. */
#include "core/rdm/tag/tx_op.h"

#include "core/rdm/tag/window.h"
#include "core/shm/cma.h"

static efac_tx_op *new_tx_op(efac_endpoint *endpoint, efac_request *request)
{
    efac_tx_op *tx_op = efac_pool_get(&endpoint->tag.tx_ops);
    *tx_op = (efac_tx_op){.request = request};
    efac_list_init(&tx_op->transfer.link);
    request->tx_op = tx_op;
    return tx_op;
}

static bool is_rendezvous(const efac_tx_op *tx_op)
{
    return tx_op->reason != EFAC_NO_RTS;
}

static size_t take_carried(efac_tx_op *tx_op, uint8_t *to, size_t size)
{
    size = efac_min(size, tx_op->carried);
    memcpy(to, tx_op->carry, size);
    tx_op->carried -= size;
    memmove(tx_op->carry, tx_op->carry + size, tx_op->carried);
    return size;
}

/* Packs exactly `size` bytes, wherever the packer's elements end. */
static void pack_exactly(const efac_endpoint *endpoint, efac_tx_op *tx_op, uint8_t *to, size_t size)
{
    size_t (*pack)(void *, void *, size_t) = endpoint->config.callbacks.pack;
    void *packer = tx_op->request->packer;
    size_t done = take_carried(tx_op, to, size);
    done += done < size ? pack(packer, to + done, size - done) : 0;
    while (done < size) {
        tx_op->carried = (uint8_t)pack(packer, tx_op->carry, sizeof tx_op->carry);
        if (tx_op->carried == 0) {
            efac_fatal(
                "a datatype ended before its stated size. Fix: look for a stray write in the "
                "application, or a datatype that was freed twice.");
        }
        done += take_carried(tx_op, to + done, size - done);
    }
}

static void read_next(const efac_endpoint *endpoint, efac_tx_op *tx_op, uint8_t *to, size_t size)
{
    if (tx_op->request->packer) {
        efac_claim_lines(to, size);
        pack_exactly(endpoint, tx_op, to, size);
    } else if (size > 0) {
        efac_copy(to, (const uint8_t *)tx_op->request->buffer + tx_op->sent, size);
    }
}

static void await_reply(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op)
{
    tx_op->listed = true;
    tx_op->awaits_reply = true;
    efac_op_add(endpoint, peer, EFAC_OP_TX, tx_op->id, &tx_op->op);
}

static void release_registration(efac_endpoint *endpoint, efac_tx_op *tx_op, bool revoke)
{
    if (tx_op->registration) {
        efac_deregister_buffer(endpoint, tx_op->registration, revoke);
        efac_block_put(&endpoint->blocks, tx_op->registration, sizeof *tx_op->registration);
        tx_op->registration = NULL;
    }
}

void efac_tx_finish(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op, int status)
{
    if (tx_op->listed) {
        efac_op_remove(endpoint, peer, &tx_op->op);
    }
    efac_list_remove(&tx_op->transfer.link);
    /* After a failure the peer may still try to read the buffer, which the user gets back. */
    release_registration(endpoint, tx_op, status != 0);
    efac_complete_send(endpoint, tx_op->request, status);
    efac_pool_put(&endpoint->tag.tx_ops, tx_op);
}

/* A message's id is its sequence number, which wraps. A HANDSHAKE uses up one that is taken. */
static void skip_ids_in_use(efac_endpoint *endpoint, efac_peer *peer)
{
    while (!efac_list_empty(&peer->work->ops[EFAC_OP_TX]) &&
           EFAC_UNLIKELY(efac_op_find(endpoint, peer, EFAC_OP_TX, peer->send_sequence))) {
        efac_send_control(endpoint, peer, (efac_header){.kind = EFAC_PACKET_HANDSHAKE}, NULL, 0);
    }
}

bool efac_tx_start_eager(efac_endpoint *endpoint, efac_peer *peer, efac_request *request)
{
    skip_ids_in_use(endpoint, peer);
    efac_eager_first first = {(uint32_t)request->size,
                              (request->envelope.flags & EFAC_SEND_SYNC) != 0};
    size_t room = peer->link == EFAC_LINK_SHM ? EFAC_SHM_SHORT_CHUNK
                                              : efac_body_max(endpoint, peer) - sizeof first;
    /* The retransmit queue takes the whole message, and cuts it into packets itself. */
    size_t size = efac_is_multirail(peer) ? request->size : efac_min(request->size, room);
    efac_outgoing outgoing;
    if (!efac_begin_packet(endpoint, peer, sizeof first + size, &outgoing)) {
        return false;
    }
    memcpy(outgoing.bytes, &first, sizeof first);
    efac_tx_op *tx_op = new_tx_op(endpoint, request);
    read_next(endpoint, tx_op, outgoing.bytes + sizeof first, size);
    efac_header header = efac_envelope_header(EFAC_PACKET_EAGER_FIRST, request->envelope);
    tx_op->id = efac_commit_packet(endpoint, peer, &outgoing, header);
    tx_op->sent = efac_is_multirail(peer) ? 0 : size;
    tx_op->size = request->size;
    tx_op->granted = request->size;
    if (first.wants_ack) {
        await_reply(endpoint, peer, tx_op);
    }
    return true;
}

/*
 * Lets the receiver fetch the data itself, if it can. Its reads need our AH for it, which we do not
 * pin: ranks short of AHs would deadlock on each other. A read that is refused ends in a CTS.
 */
static bool make_fetchable(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op,
                           efac_device_keys *keys)
{
    const efac_request *request = tx_op->request;
    if (request->packer || peer->link != EFAC_LINK_SRD) {
        return !request->packer && request->size > 0;
    }
    if (peer->capabilities & EFAC_SRD_READ && request->size >= endpoint->config.rendezvous_size) {
        tx_op->registration = efac_block_get(&endpoint->blocks, sizeof *tx_op->registration);
        tx_op->registration->of_window = false;
        *keys =
            efac_register_buffer(endpoint, tx_op->registration, efac_paths_admit(endpoint, peer),
                                 request->buffer, request->size, IBV_ACCESS_REMOTE_READ);
    }
    return keys->rails;
}

bool efac_tx_start_rendezvous(efac_endpoint *endpoint, efac_peer *peer, efac_request *request,
                              efac_rts_reason reason)
{
    skip_ids_in_use(endpoint, peer);
    efac_rts rts = {.size = request->size, .eager = reason == EFAC_RTS_SLOW_RING};
    efac_outgoing outgoing;
    if (!efac_begin_packet(endpoint, peer, sizeof rts, &outgoing)) {
        return false;
    }
    efac_tx_op *tx_op = new_tx_op(endpoint, request);
    rts.address = make_fetchable(endpoint, peer, tx_op, &rts.keys) ? (uintptr_t)request->buffer : 0;
    memcpy(outgoing.bytes, &rts, sizeof rts);
    efac_header header = efac_envelope_header(EFAC_PACKET_RTS, request->envelope);
    tx_op->id = efac_commit_packet(endpoint, peer, &outgoing, header);
    tx_op->reason = reason;
    await_reply(endpoint, peer, tx_op);
    endpoint->counters.rendezvous_sends += !rts.eager;
    return true;
}

static size_t send_headerless_chunk(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op)
{
    size_t size = efac_min(tx_op->size - tx_op->sent, peer->packet_max);
    efac_outgoing outgoing;
    if (!efac_begin_raw(endpoint, peer, size, &outgoing)) {
        return 0;
    }
    read_next(endpoint, tx_op, outgoing.bytes, size);
    uint32_t chunk = (uint32_t)(tx_op->sent / peer->packet_max);
    efac_commit_raw(endpoint, peer, &outgoing, tx_op->stream | chunk);
    return size;
}

/* Chunks in shared memory are whole cache lines, which are copied faster. */
static size_t chunk_size(const efac_endpoint *endpoint, const efac_peer *peer,
                         const efac_request *request)
{
    if (peer->link != EFAC_LINK_SHM) {
        return efac_body_max(endpoint, peer);
    }
    bool few_and_slow = request->packer && request->size <= 4 * EFAC_SHM_SHORT_CHUNK;
    return few_and_slow ? EFAC_SHM_SHORT_CHUNK : 2 * EFAC_SHM_SHORT_CHUNK;
}

static size_t send_sequenced_chunk(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op)
{
    size_t size =
        efac_min(tx_op->granted - tx_op->sent, chunk_size(endpoint, peer, tx_op->request));
    efac_outgoing outgoing;
    if (!efac_begin_packet(endpoint, peer, size, &outgoing)) {
        return 0;
    }
    read_next(endpoint, tx_op, outgoing.bytes, size);
    efac_commit_packet(endpoint, peer, &outgoing,
                       efac_data_header(EFAC_PACKET_DATA, tx_op->id, tx_op->sent));
    return size;
}

bool efac_tx_send_chunks(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op)
{
    if (EFAC_UNLIKELY(efac_is_multirail(peer)) && !is_rendezvous(tx_op)) {
        bool posted = tx_op->size == 0 || efac_rtx_is_posted(&peer->multirail->rtx);
        tx_op->sent = posted ? tx_op->size : 0;
        return posted;
    }
    assert(tx_op->sent <= tx_op->granted && tx_op->granted <= tx_op->size);
    while (tx_op->sent < tx_op->granted) {
        size_t size = tx_op->stream ? send_headerless_chunk(endpoint, peer, tx_op)
                                    : send_sequenced_chunk(endpoint, peer, tx_op);
        if (size == 0) {
            return false;
        }
        tx_op->sent += size;
        endpoint->counters.streamed_bytes += is_rendezvous(tx_op) ? size : 0;
    }
    return true;
}

static void advance_stream(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    efac_tx_op *tx_op = EFAC_CONTAINER(transfer, efac_tx_op, transfer);
    if (!efac_tx_send_chunks(endpoint, peer, tx_op)) {
        return;
    }
    if (tx_op->sent == tx_op->size) {
        efac_tx_finish(endpoint, peer, tx_op, 0);
    } else {
        efac_list_detach(&transfer->link); /* until the next CTS */
    }
}

static bool is_valid_stream(const efac_peer *peer, const efac_cts *cts)
{
    uint32_t chunks = UINT32_C(1) << EFAC_STREAM_CHUNK_BITS;
    return peer->link == EFAC_LINK_SRD && !efac_is_multirail(peer) &&
           cts->stream & EFAC_IMMEDIATE_HEADERLESS && cts->stream % chunks == 0 &&
           efac_divide_up(cts->size, peer->packet_max) <= chunks;
}

static bool accept_first_cts(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op,
                             const efac_cts *cts)
{
    if (cts->size > tx_op->request->size || (cts->stream && !is_valid_stream(peer, cts))) {
        return false;
    }
    release_registration(endpoint, tx_op, false);
    if (tx_op->reason == EFAC_RTS_SLOW_RING) {
        peer->shm.writer->route.lacks_cma = true;
    }
    tx_op->awaits_reply = false;
    tx_op->size = cts->size;
    tx_op->stream = cts->stream;
    return true;
}

/* A message's CTS packets differ only in their grants, so they may come in any order. */
static bool handle_cts(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op, efac_body body)
{
    static const efac_transfer_methods methods = {.advance = advance_stream};
    efac_cts cts;
    if (!efac_body_take(&body, &cts, sizeof cts) ||
        (tx_op->awaits_reply && !accept_first_cts(endpoint, peer, tx_op, &cts)) ||
        cts.size != tx_op->size || cts.stream != tx_op->stream) {
        return false;
    }
    size_t granted = efac_min(cts.granted * efac_grant_unit(peer, cts.stream), tx_op->size);
    tx_op->granted = efac_max(tx_op->granted, granted);
    if (efac_list_empty(&tx_op->transfer.link)) {
        efac_queue_transfer(endpoint, peer, &tx_op->transfer, &methods);
    }
    return true;
}

static bool handle_assist(efac_endpoint *endpoint, efac_peer *peer, const efac_request *request,
                          efac_body body)
{
    efac_assist assist;
    if (!efac_body_take(&body, &assist, sizeof assist) || peer->link != EFAC_LINK_SHM ||
        request->packer || assist.size == 0 || assist.size > request->size ||
        assist.job >= EFAC_SHM_JOBS) {
        return false;
    }
    if (endpoint->config.cma && efac_cma_usable(peer->shm.writer)) {
        efac_cma_span span = {request->buffer, assist.address, assist.size};
        efac_cma_job_help(peer->shm.writer, assist.job, assist.serial, span,
                          &endpoint->counters.cma_bytes);
    }
    return true;
}

const efac_request *efac_tx_awaiting_rendezvous(const efac_endpoint *endpoint,
                                                const efac_peer *peer, uint32_t id)
{
    const efac_tx_op *tx_op = efac_op_find(endpoint, peer, EFAC_OP_TX, id);
    return tx_op && tx_op->awaits_reply && is_rendezvous(tx_op) ? tx_op->request : NULL;
}

bool efac_tx_handle_reply(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                          efac_body body)
{
    efac_tx_op *tx_op = efac_op_find(endpoint, peer, EFAC_OP_TX, header->message.id);
    efac_packet_type type = efac_header_type(header);
    if (!tx_op || (!tx_op->awaits_reply && type != EFAC_PACKET_CTS)) {
        /* An ASSIST may be overtaken by its own FIN, and a CTS by a later one. */
        endpoint->counters.duplicate_packets +=
            type != EFAC_PACKET_ASSIST && type != EFAC_PACKET_CTS;
        return true;
    }
    if (is_rendezvous(tx_op) == (type == EFAC_PACKET_SYNC_ACK)) {
        return false;
    }
    if (type == EFAC_PACKET_CTS) {
        return handle_cts(endpoint, peer, tx_op, body);
    }
    if (type == EFAC_PACKET_ASSIST) {
        return handle_assist(endpoint, peer, tx_op->request, body);
    }
    tx_op->awaits_reply = false;
    if (tx_op->sent == tx_op->size) {
        efac_tx_finish(endpoint, peer, tx_op, 0);
    }
    return true;
}
