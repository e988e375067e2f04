/* SPDX-License-Identifier: BSD-3-Clause */
/* Acting on a packet whose sender is known and whose turn has come. */
#include "core/rdm/tag/rx_op.h"

static bool is_valid(efac_envelope envelope)
{
    return envelope.context < EFAC_CONTEXT_LIMIT && efac_envelope_is_valid(envelope);
}

/* Counts the arrival and returns its receive, or NULL and the queue where it must wait. */
static efac_request *match(efac_endpoint *endpoint, efac_peer *peer, efac_envelope envelope,
                           efac_match_queue **queue)
{
    efac_count_arrival(endpoint, peer);
    *queue = efac_match_queue_of(&endpoint->matcher, envelope.context, envelope.tag);
    efac_request *request =
        efac_match_search_posted(&endpoint->matcher, *queue, envelope.rank, envelope.tag);
    if (request) {
        request->envelope.rank = envelope.rank;
        request->envelope.tag = envelope.tag;
        efac_peer_promote(endpoint, peer);
    }
    return request;
}

bool efac_handle_eager(efac_endpoint *endpoint, efac_peer *peer, efac_envelope envelope,
                       efac_body data)
{
    if (!is_valid(envelope)) {
        return false;
    }
    efac_match_queue *queue;
    efac_request *request = match(endpoint, peer, envelope, &queue);
    if (request) {
        efac_deliver_whole(endpoint, request, envelope.rank, envelope.tag, data);
    } else {
        efac_unexpected_add_whole(endpoint, peer, queue, envelope, data);
    }
    return true;
}

bool efac_handle_batch(efac_endpoint *endpoint, efac_peer *peer, efac_body body)
{
    efac_batch_entry entry;
    while (efac_body_take(&body, &entry, sizeof entry)) {
        efac_body data = {body.bytes, entry.context_and_size % (1U << EFAC_BATCH_SIZE_BITS)};
        efac_envelope envelope = {.context = entry.context_and_size >> EFAC_BATCH_SIZE_BITS,
                                  .rank = entry.rank,
                                  .tag = entry.tag};
        if (data.size > body.size || (!efac_deliver_to_head(endpoint, peer, envelope, data) &&
                                      !efac_handle_eager(endpoint, peer, envelope, data))) {
            return false;
        }
        body.bytes += data.size;
        body.size -= data.size;
    }
    return body.size == 0;
}

static efac_rx_op *start_rx_op(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                               size_t size)
{
    return is_valid(efac_envelope_of(header)) ? efac_rx_new(endpoint, peer, header->sequence, size)
                                              : NULL;
}

/* Returns whether a receive was waiting. */
static bool match_rx_op(efac_endpoint *endpoint, efac_rx_op *rx_op, const efac_header *header)
{
    efac_envelope envelope = efac_envelope_of(header);
    efac_match_queue *queue;
    efac_request *request = match(endpoint, rx_op->peer, envelope, &queue);
    if (request) {
        efac_rx_match(endpoint, rx_op, request);
    } else {
        efac_unexpected_add_rx_op(endpoint, rx_op, queue, envelope);
    }
    return request;
}

bool efac_handle_eager_first(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                             efac_body body)
{
    efac_eager_first first;
    if (!efac_body_take(&body, &first, sizeof first) || first.size > EFAC_RENDEZVOUS_SIZE_MAX ||
        body.size > first.size) {
        return false;
    }
    efac_rx_op *rx_op = start_rx_op(endpoint, peer, header, first.size);
    if (!rx_op) {
        return false;
    }
    rx_op->wants_ack = first.wants_ack;
    if (!match_rx_op(endpoint, rx_op, header)) {
        efac_rx_stage(endpoint, rx_op);
    }
    return efac_rx_land(endpoint, rx_op, 0, body);
}

bool efac_handle_rts(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                     efac_body body)
{
    efac_rts rts;
    bool whole =
        efac_body_take(&body, &rts, sizeof rts) &&
        (!efac_is_multirail(peer) || body.size >= sizeof(efac_device_keys)) &&
        (!rts.eager || (peer->link == EFAC_LINK_SHM && rts.size <= EFAC_RENDEZVOUS_SIZE_MAX));
    efac_rx_op *rx_op = whole ? start_rx_op(endpoint, peer, header, rts.size) : NULL;
    if (!rx_op) {
        return false;
    }
    rx_op->phase = EFAC_RX_RTS;
    rx_op->rts = rts;
    if (efac_is_multirail(peer)) {
        efac_body_take(&body, &rx_op->keys, sizeof rx_op->keys);
    }
    /* Offers take no room in a ring, so nothing else bounds what a throttled sender has queued. */
    if (!match_rx_op(endpoint, rx_op, header) && rts.eager && !peer->told_to_throttle) {
        efac_rendezvous_stage(endpoint, rx_op);
    }
    return true;
}

bool efac_handle_data(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                      efac_body body)
{
    efac_rx_op *rx_op = efac_rx_find(peer, header->message.id);
    return rx_op && rx_op->phase == EFAC_RX_DATA &&
           efac_rx_land(endpoint, rx_op, efac_data_offset(header), body);
}

bool efac_can_land_early(const efac_peer *peer, const efac_header *header)
{
    if (efac_header_type(header) != EFAC_PACKET_DATA) {
        return false;
    }
    const efac_rx_op *rx_op = efac_rx_find(peer, header->message.id);
    return rx_op && efac_rx_takes_any_order(rx_op);
}
