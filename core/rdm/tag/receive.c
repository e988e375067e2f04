/* SPDX-License-Identifier: BSD-3-Clause */
/* Acting on the packets that carry messages: matching them, or queuing them as unexpected. */
#include "core/rdm/base/frame.h"
#include "core/rdm/tag/head.h"
#include "core/rdm/tag/rx_op.h"

static bool is_valid_envelope(efac_envelope envelope)
{
    return envelope.context < EFAC_CONTEXT_LIMIT && efac_envelope_is_valid(envelope);
}

/* Counts the arrival and returns its receive, or NULL and the queue where it must wait. */
static efac_request *match_envelope(efac_endpoint *endpoint, efac_peer *peer,
                                    efac_envelope envelope, efac_match_queue **queue)
{
    efac_count_arrival(endpoint, peer);
    *queue = efac_match_queue_of(&endpoint->tag.matcher, envelope.context, envelope.tag);
    efac_request *request =
        efac_match_search_posted(&endpoint->tag.matcher, *queue, envelope.rank, envelope.tag);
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
    if (!is_valid_envelope(envelope)) {
        return false;
    }
    efac_match_queue *queue;
    efac_request *request = match_envelope(endpoint, peer, envelope, &queue);
    if (request) {
        efac_deliver_whole(endpoint, request, envelope.rank, envelope.tag, data);
    } else {
        efac_unexpected_add_whole(endpoint, peer, queue, envelope, data);
    }
    return true;
}

bool efac_handle_batch(efac_endpoint *endpoint, efac_peer *peer, efac_body body)
{
    efac_envelope envelope;
    efac_body data;
    while (efac_batch_take(&body, &envelope, &data)) {
        if (!efac_deliver_to_head(endpoint, peer, envelope, data) &&
            !efac_handle_eager(endpoint, peer, envelope, data)) {
            return false;
        }
    }
    return body.size == 0;
}

static efac_rx_op *start_rx_op(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                               size_t size)
{
    return is_valid_envelope(efac_envelope_of(header))
               ? efac_rx_new(endpoint, peer, header->sequence, size)
               : NULL;
}

/* Returns whether a receive was waiting. */
static bool match_rx_op(efac_endpoint *endpoint, efac_rx_op *rx_op, const efac_header *header)
{
    efac_envelope envelope = efac_envelope_of(header);
    efac_match_queue *queue;
    efac_request *request = match_envelope(endpoint, rx_op->peer, envelope, &queue);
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
    if (peer->link == EFAC_LINK_SRD && first.size >= endpoint->config.rendezvous_size) {
        efac_loan_offer(endpoint, peer);
    }
    if (!match_rx_op(endpoint, rx_op, header)) {
        efac_rx_stage(endpoint, rx_op);
    }
    return efac_rx_land(endpoint, rx_op, 0, body);
}

bool efac_handle_rts(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                     efac_body body)
{
    efac_rts rts;
    bool whole = efac_body_take(&body, &rts, sizeof rts) && rts.head < rts.size &&
                 rts.head <= (peer->link == EFAC_LINK_SRD ? EFAC_HEAD_SIZE_MAX : 0);
    efac_rx_op *rx_op = whole ? start_rx_op(endpoint, peer, header, rts.size) : NULL;
    if (!rx_op) {
        return false;
    }
    rx_op->phase = EFAC_RX_RTS;
    rx_op->rts = rts;
    if (!match_rx_op(endpoint, rx_op, header) && rts.head > 0) {
        efac_rx_stage(endpoint, rx_op);
    }
    if (peer->link == EFAC_LINK_SRD) {
        efac_loan_offer(endpoint, peer);
    }
    return true;
}

bool efac_handle_data(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                      efac_body body)
{
    efac_rx_op *rx_op = efac_rx_find(endpoint, peer, header->message.id);
    uint64_t offset = efac_data_offset(header);
    if (!rx_op) {
        /* A failed read may have ended the message before its head. */
        return efac_peer_failed(peer);
    }
    return (rx_op->phase == EFAC_RX_DATA || offset < rx_op->rts.head) &&
           efac_rx_land(endpoint, rx_op, offset, body);
}

/* A DATA packet can land as soon as its message is known, unless a packer takes the data. */
bool efac_can_land_early(const efac_endpoint *endpoint, const efac_peer *peer,
                         const efac_header *header)
{
    if (efac_header_type(header) != EFAC_PACKET_DATA) {
        return false;
    }
    const efac_rx_op *rx_op = efac_rx_find(endpoint, peer, header->message.id);
    return rx_op && efac_rx_takes_any_order(rx_op);
}
