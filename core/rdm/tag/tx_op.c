/* SPDX-License-Identifier: BSD-3-Clause */
/* Sends of several packets, rendezvous sends, and the replies to them. */
#include "core/rdm/tag/tx_op.h"

#include "core/rdm/tag/window.h"
#include "core/shm/cma.h"

#define STAGE_SIZE (16 * EFAC_KIB) /* stays in the first-level cache */

static bool is_large(const efac_endpoint *endpoint, const efac_request *request)
{
    return request->size >= endpoint->config.rendezvous_size;
}

static efac_tx_op *new_tx_op(efac_endpoint *endpoint, efac_peer *peer, efac_request *request,
                             size_t unasked)
{
    efac_tx_op *tx_op = efac_pool_get(&endpoint->tag.tx_ops);
    *tx_op = (efac_tx_op){
        .peer = peer, .request = request, .unasked = unasked, .size = unasked, .granted = unasked};
    efac_list_init(&tx_op->transfer.link);
    request->tx_op = tx_op;
    if (is_large(endpoint, request)) {
        endpoint->tag.heads.unfinished[peer->link] += request->size;
        endpoint->counters.rendezvous_sends++;
        endpoint->counters.head_bytes += unasked;
    }
    return tx_op;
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
            efac_report_short_datatype();
        }
        done += take_carried(tx_op, to + done, size - done);
    }
}

/* A packer's stores would fetch the ring's lines from the reader's cache; a copy does not. */
EFAC_NOINLINE static void pack_and_overwrite(const efac_endpoint *endpoint, efac_tx_op *tx_op,
                                             uint8_t *to, size_t size)
{
    _Alignas(EFAC_CACHE_LINE) uint8_t stage[STAGE_SIZE];
    for (size_t done = 0, part; done < size; done += part) {
        part = efac_min(size - done, sizeof stage);
        pack_exactly(endpoint, tx_op, stage, part);
        efac_overwrite(to + done, stage, part);
    }
}

static void read_next(const efac_endpoint *endpoint, const efac_peer *peer, efac_tx_op *tx_op,
                      uint8_t *to, size_t size)
{
    if (efac_is_on_gpu(tx_op->request)) {
        efac_bounce_read(tx_op->request, to, size);
    } else if (tx_op->request->packer && size >= STAGE_SIZE && peer->link == EFAC_LINK_SHM &&
               endpoint->config.fast_overwrite) {
        pack_and_overwrite(endpoint, tx_op, to, size);
    } else if (tx_op->request->packer) {
        efac_claim_lines(to, size);
        pack_exactly(endpoint, tx_op, to, size);
    } else if (size > 0) {
        efac_write_payload(peer->link, to, (const uint8_t *)tx_op->request->buffer + tx_op->sent,
                           size);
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
    if (is_large(endpoint, tx_op->request)) {
        endpoint->tag.heads.unfinished[peer->link] -= tx_op->request->size;
    }
    efac_list_remove(&tx_op->transfer.link);
    /* After a failure the peer may still try to read the buffer, which the user gets back. */
    release_registration(endpoint, tx_op, status != 0);
    efac_end_send(endpoint, tx_op->request, status);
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
    efac_eager_first first = {(uint32_t)request->size, request->envelope.flags & EFAC_SEND_SYNC ||
                                                           is_large(endpoint, request)};
    size_t shm_room = request->packer ? EFAC_SHM_SHORT_CHUNK : EFAC_SHM_CHUNK;
    size_t room =
        peer->link == EFAC_LINK_SHM ? shm_room : efac_body_max(endpoint, peer) - sizeof first;
    /* The retransmit queue takes the whole message, and cuts it into packets itself. */
    size_t size = efac_is_multirail(peer) ? request->size : efac_min(request->size, room);
    efac_outgoing outgoing;
    if (!efac_begin_packet(endpoint, peer, sizeof first + size, &outgoing)) {
        return false;
    }
    memcpy(outgoing.bytes, &first, sizeof first);
    efac_tx_op *tx_op = new_tx_op(endpoint, peer, request, request->size);
    read_next(endpoint, peer, tx_op, outgoing.bytes + sizeof first, size);
    efac_header header = efac_envelope_header(EFAC_PACKET_EAGER_FIRST, request->envelope);
    tx_op->id = efac_commit_packet(endpoint, peer, &outgoing, header);
    tx_op->sent = efac_is_multirail(peer) ? 0 : size;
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
    if (!(peer->capabilities & EFAC_SRD_READ)) {
        return false;
    }
    if (!efac_registers_at_once(endpoint, request->size)) {
        /* If either buffer is new a CTS comes, perhaps while the program computes. */
        endpoint->tag.sends_expecting_cts++;
        efac_alert_helper(&endpoint->lock, EFAC_HELPER_WATCHFUL);
    }
    if (!efac_registering_pays(endpoint, request->buffer, request->size)) {
        return false;
    }
    tx_op->registration = efac_block_get(&endpoint->blocks, sizeof *tx_op->registration);
    tx_op->registration->of_window = false;
    *keys = efac_register_buffer(endpoint, tx_op->registration, efac_paths_admit(endpoint, peer),
                                 request->buffer, request->size, IBV_ACCESS_REMOTE_READ);
    return keys->rails;
}

bool efac_tx_start_rendezvous(efac_endpoint *endpoint, efac_peer *peer, efac_request *request,
                              size_t head)
{
    skip_ids_in_use(endpoint, peer);
    efac_rts rts = {
        .size = request->size, .head = (uint32_t)head, .wants_read = efac_shuns_copies(endpoint)};
    efac_outgoing outgoing;
    if (!efac_begin_packet(endpoint, peer, sizeof rts, &outgoing)) {
        return false;
    }
    efac_tx_op *tx_op = new_tx_op(endpoint, peer, request, head);
    rts.address = make_fetchable(endpoint, peer, tx_op, &rts.keys) ? (uintptr_t)request->buffer : 0;
    memcpy(outgoing.bytes, &rts, sizeof rts);
    efac_header header = efac_envelope_header(EFAC_PACKET_RTS, request->envelope);
    tx_op->id = efac_commit_packet(endpoint, peer, &outgoing, header);
    tx_op->sent_rts = true;
    await_reply(endpoint, peer, tx_op);
    return true;
}

static size_t send_headerless_chunk(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op)
{
    size_t size = efac_min(tx_op->size - tx_op->sent, peer->packet_max);
    efac_outgoing outgoing;
    if (!efac_begin_raw(endpoint, peer, size, &outgoing)) {
        return 0;
    }
    read_next(endpoint, peer, tx_op, outgoing.bytes, size);
    uint32_t chunk = (uint32_t)((tx_op->sent - tx_op->unasked) / peer->packet_max);
    efac_commit_raw(endpoint, peer, &outgoing, tx_op->stream | chunk);
    return size;
}

/*
 * Each packet has a fixed cost, and the last is unpacked after all the packing. Their sum is least
 * for a length that grows with the root of the message's.
 */
static size_t packed_chunk_size(size_t size)
{
    size_t chunk = EFAC_SHM_SHORT_CHUNK;
    for (size_t left = size / EFAC_SHM_SHORT_CHUNK; left >= 4; left /= 4) {
        chunk *= 2;
    }
    return chunk;
}

/* In shared memory each packet makes both cores wait for the other's cache, so there are few. */
static size_t chunk_size(const efac_endpoint *endpoint, const efac_peer *peer,
                         const efac_request *request)
{
    if (peer->link != EFAC_LINK_SHM) {
        return efac_body_max(endpoint, peer);
    }
    size_t wanted = request->packer ? packed_chunk_size(request->size)
                                    : efac_align_up(request->size / 2, EFAC_SHM_CHUNK);
    return efac_min(wanted, efac_shm_chunk_max(peer->shm.writer));
}

static size_t send_sequenced_chunk(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op,
                                   size_t end)
{
    size_t size = efac_min(end - tx_op->sent, chunk_size(endpoint, peer, tx_op->request));
    efac_outgoing outgoing;
    if (!efac_begin_packet(endpoint, peer, size, &outgoing)) {
        return 0;
    }
    read_next(endpoint, peer, tx_op, outgoing.bytes, size);
    efac_commit_packet(endpoint, peer, &outgoing,
                       efac_data_header(EFAC_PACKET_DATA, tx_op->id, tx_op->sent));
    return size;
}

bool efac_tx_send_unasked(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op)
{
    if (EFAC_UNLIKELY(efac_is_multirail(peer)) && !tx_op->sent_rts) {
        bool posted = tx_op->size == 0 || efac_rtx_is_posted(&peer->multirail->rtx);
        tx_op->sent = posted ? tx_op->size : 0;
        return posted;
    }
    while (tx_op->sent < tx_op->unasked) {
        size_t size = send_sequenced_chunk(endpoint, peer, tx_op, tx_op->unasked);
        if (size == 0) {
            return false;
        }
        tx_op->sent += size;
    }
    return true;
}

/* Returns true once the last packet that has been granted is out. The head goes first. */
static bool send_granted(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op)
{
    assert(tx_op->sent <= tx_op->granted && tx_op->granted <= tx_op->size);
    if (tx_op->sent < tx_op->unasked) {
        return false;
    }
    while (tx_op->sent < tx_op->granted) {
        size_t size = tx_op->stream ? send_headerless_chunk(endpoint, peer, tx_op)
                                    : send_sequenced_chunk(endpoint, peer, tx_op, tx_op->granted);
        if (size == 0) {
            return false;
        }
        tx_op->sent += size;
        endpoint->counters.streamed_bytes += size;
    }
    return true;
}

static bool needs_caller(const efac_endpoint *endpoint, const efac_tx_op *tx_op)
{
    return efac_is_on_gpu(tx_op->request) && endpoint->caller_is_away &&
           tx_op->request->bounce->packed < tx_op->granted;
}

void efac_tx_resume_for_caller(efac_endpoint *endpoint)
{
    while (!efac_list_empty(&endpoint->tag.awaiting_caller)) {
        efac_tx_op *tx_op = EFAC_CONTAINER(efac_list_pop(&endpoint->tag.awaiting_caller),
                                           efac_tx_op, transfer.link);
        efac_queue_transfer(endpoint, tx_op->peer, &tx_op->transfer, tx_op->transfer.methods);
    }
}

static void advance_stream(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    efac_tx_op *tx_op = EFAC_CONTAINER(transfer, efac_tx_op, transfer);
    if (EFAC_UNLIKELY(needs_caller(endpoint, tx_op))) { /* and makes way for the peer's others */
        efac_list_move_to_end(&endpoint->tag.awaiting_caller, &transfer->link);
        endpoint->calls_until_periodic_work = 1;
        return;
    }
    if (!send_granted(endpoint, peer, tx_op)) {
        return;
    }
    if (tx_op->sent == tx_op->size) {
        efac_tx_finish(endpoint, peer, tx_op, 0);
    } else {
        efac_list_detach(&transfer->link); /* until the next CTS */
    }
}

static bool is_valid_stream(const efac_peer *peer, const efac_tx_op *tx_op, const efac_cts *cts)
{
    uint32_t chunks = UINT32_C(1) << EFAC_STREAM_CHUNK_BITS;
    return peer->link == EFAC_LINK_SRD && !efac_is_multirail(peer) &&
           cts->stream & EFAC_IMMEDIATE_HEADERLESS && cts->stream % chunks == 0 &&
           efac_divide_up(cts->size - tx_op->unasked, peer->packet_max) <= chunks;
}

static bool accept_first_cts(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op,
                             const efac_cts *cts)
{
    if (cts->size > tx_op->request->size || cts->size <= tx_op->unasked ||
        (cts->stream && !is_valid_stream(peer, tx_op, cts))) {
        return false;
    }
    release_registration(endpoint, tx_op, false);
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
    size_t granted =
        efac_min(tx_op->unasked + cts.granted * efac_grant_unit(peer, cts.stream), tx_op->size);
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
    return tx_op && tx_op->awaits_reply && tx_op->sent_rts ? tx_op->request : NULL;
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
    if (tx_op->sent_rts == (type == EFAC_PACKET_SYNC_ACK)) {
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
