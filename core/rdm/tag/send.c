/* SPDX-License-Identifier: BSD-3-Clause */
/* The peer's queue of sends: choosing each one's protocol, and sharing packets between them. */
#include "core/rdm/base/fault.h"
#include "core/rdm/tag/head.h"
#include "core/rdm/tag/tx_op.h"

static efac_request *request_at(efac_list *link)
{
    return EFAC_CONTAINER(link, efac_request, link);
}

static void dequeue_sent(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_count_send(endpoint, peer);
    efac_list_pop(&peer->work->sends);
}

static void pack_whole(const efac_endpoint *endpoint, const efac_request *request, void *to)
{
    efac_claim_lines(to, request->size);
    if (EFAC_UNLIKELY(request->memory == EFAC_MEMORY_GPU)) {
        efac_bounce_read(request, to, request->size);
        efac_bounce_free(request->bounce);
    } else {
        endpoint->config.callbacks.pack(request->packer, to, request->size);
    }
}

EFAC_INLINE void copy_whole(const efac_endpoint *endpoint, efac_link link,
                            const efac_request *request, void *to)
{
    if (request->packer) {
        pack_whole(endpoint, request, to);
    } else {
        efac_write_payload(link, to, request->buffer, request->size);
    }
}

static bool send_eager(efac_endpoint *endpoint, efac_peer *peer, efac_request *request)
{
    efac_outgoing outgoing;
    if (!efac_begin_packet(endpoint, peer, request->size, &outgoing)) {
        return false;
    }
    copy_whole(endpoint, peer->link, request, outgoing.bytes);
    efac_commit_packet(endpoint, peer, &outgoing,
                       efac_envelope_header(EFAC_PACKET_EAGER, request->envelope));
    dequeue_sent(endpoint, peer);
    efac_complete_send(endpoint, request, 0);
    return true;
}

/* Counts the sends at the head of the queue that fit one packet, and the bytes that they take. */
static uint32_t measure_batch(const efac_endpoint *endpoint, const efac_peer *peer, size_t *size)
{
    size_t room = efac_body_max(endpoint, peer);
    uint32_t count = 0;
    *size = 0;
    EFAC_LIST_FOREACH (link, &peer->work->sends) {
        const efac_request *request = request_at(link);
        size_t grown = *size + sizeof(efac_batch_entry) + request->size;
        if (!efac_can_coalesce(peer, request) || grown > room) {
            break;
        }
        *size = grown;
        count++;
    }
    return count;
}

EFAC_NOINLINE static bool send_batch(efac_endpoint *endpoint, efac_peer *peer, uint32_t count,
                                     size_t size)
{
    efac_outgoing outgoing;
    if (!efac_begin_packet(endpoint, peer, size, &outgoing)) {
        return false;
    }
    uint8_t *next = outgoing.bytes;
    for (uint32_t i = 0; i < count; i++) {
        efac_request *request = request_at(peer->work->sends.next);
        const efac_envelope *envelope = &request->envelope;
        efac_batch_entry entry = {envelope->context << EFAC_BATCH_SIZE_BITS |
                                      (uint32_t)request->size,
                                  envelope->rank, envelope->tag};
        memcpy(next, &entry, sizeof entry);
        copy_whole(endpoint, EFAC_LINK_SRD, request, next + sizeof entry);
        next += sizeof entry + request->size;
        dequeue_sent(endpoint, peer);
        efac_complete_send(endpoint, request, 0);
    }
    efac_commit_packet(endpoint, peer, &outgoing, (efac_header){.kind = EFAC_PACKET_BATCH});
    endpoint->counters.coalesced_sends += count;
    return true;
}

static bool send_small(efac_endpoint *endpoint, efac_peer *peer, efac_request *request)
{
    /* A full queue is common under load: learn of it before walking the list. */
    if (peer->link == EFAC_LINK_SRD && peer->in_flight >= endpoint->path.in_flight_max &&
        !efac_is_multirail(peer)) {
        return false;
    }
    size_t size;
    uint32_t count = measure_batch(endpoint, peer, &size);
    return count > 1 ? send_batch(endpoint, peer, count, size)
                     : send_eager(endpoint, peer, request);
}

static bool continue_send(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op)
{
    peer->work->partial_send = tx_op->id;
    peer->work->has_partial_send = !efac_tx_send_unasked(endpoint, peer, tx_op);
    if (peer->work->has_partial_send) {
        return false;
    }
    dequeue_sent(endpoint, peer);
    if (!tx_op->awaits_reply && tx_op->sent == tx_op->size) {
        efac_tx_finish(endpoint, peer, tx_op, 0);
    }
    return true;
}

static bool send_in_packets(efac_endpoint *endpoint, efac_peer *peer, efac_request *request)
{
    return efac_tx_start_eager(endpoint, peer, request) &&
           continue_send(endpoint, peer, request->tx_op);
}

static bool send_large(efac_endpoint *endpoint, efac_peer *peer, efac_request *request)
{
    size_t head = efac_head_size(endpoint, peer, request->size);
    if (efac_is_on_gpu(request) && head > request->bounce->packed) {
        head = 0; /* the helper must be able to send it, or later messages would wait */
    }
    if (head == request->size) {
        return send_in_packets(endpoint, peer, request);
    }
    return efac_tx_start_rendezvous(endpoint, peer, request, head) &&
           continue_send(endpoint, peer, request->tx_op);
}

/* Sends the first in the queue by the protocol for its size. Returns false if it must wait. */
static bool send_next(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_request *request = request_at(peer->work->sends.next);
    if (request->tx_op) {
        return continue_send(endpoint, peer, request->tx_op);
    }
    if (peer->obstacles & EFAC_OBSTACLE_THROTTLED) {
        return false;
    }
    if (request->size >= endpoint->config.rendezvous_size) {
        return send_large(endpoint, peer, request);
    }
    size_t whole_max = request->packer && peer->link == EFAC_LINK_SHM
                           ? EFAC_SHM_SHORT_CHUNK
                           : efac_body_max(endpoint, peer);
    if (request->size <= whole_max && !(request->envelope.flags & EFAC_SEND_SYNC)) {
        return send_small(endpoint, peer, request);
    }
    return send_in_packets(endpoint, peer, request);
}

void efac_flush_sends(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_peer_work *work = peer->work;
    work->held_bytes = 0;
    while (!efac_list_empty(&work->sends)) {
        if (!send_next(endpoint, peer)) {
            return;
        }
    }
    peer->obstacles &= ~EFAC_OBSTACLE_BACKLOG;
}

void efac_fail_queued_sends(efac_endpoint *endpoint, efac_peer *peer, int code)
{
    while (!efac_list_empty(&peer->work->sends)) {
        efac_request *request = request_at(efac_list_pop(&peer->work->sends));
        efac_lose_send(endpoint, peer, request->envelope, request->size, false);
        if (request->tx_op) {
            efac_tx_finish(endpoint, peer, request->tx_op, code);
        } else {
            efac_end_send(endpoint, request, code);
        }
    }
    peer->work->held_bytes = 0;
    peer->obstacles &= ~EFAC_OBSTACLE_BACKLOG;
}

void efac_fail_unanswered_sends(efac_endpoint *endpoint, efac_peer *peer, int code)
{
    EFAC_LIST_FOREACH_SAFE (link, &peer->work->ops[EFAC_OP_TX]) {
        efac_tx_op *tx_op = efac_op_at(link);
        const efac_request *request = tx_op->request;
        efac_lose_send(endpoint, peer, request->envelope, request->size, tx_op->awaits_reply);
        efac_tx_finish(endpoint, peer, tx_op, code);
    }
}
