/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/dispatch.h"

#include "core/rdm/budget.h"
#include "core/rdm/credits.h"
#include "core/rdm/eviction.h"
#include "core/rdm/outbound.h"
#include "core/rdm/rendezvous.h"
#include "core/rdm/rma.h"
#include "core/rdm/rma_target.h"
#include "core/rdm/signals.h"
#include "core/rdm/unexpected.h"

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

static bool handle_whole(efac_endpoint *endpoint, efac_peer *peer, efac_envelope envelope,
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

static bool handle_batch(efac_endpoint *endpoint, efac_peer *peer, efac_body body)
{
    efac_batch_entry entry;
    while (efac_body_take(&body, &entry, sizeof entry)) {
        efac_body data = {body.bytes, entry.context_and_size % (1U << EFAC_BATCH_SIZE_BITS)};
        efac_envelope envelope = {.context = entry.context_and_size >> EFAC_BATCH_SIZE_BITS,
                                  .rank = entry.rank,
                                  .tag = entry.tag};
        if (data.size > body.size || (!efac_deliver_to_head(endpoint, peer, envelope, data) &&
                                      !handle_whole(endpoint, peer, envelope, data))) {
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

static bool handle_eager_first(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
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

static bool handle_rts(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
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

static bool handle_data(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                        efac_body body)
{
    efac_rx_op *rx_op = efac_rx_find(peer, header->message.id);
    return rx_op && rx_op->phase == EFAC_RX_DATA &&
           efac_rx_land(endpoint, rx_op, efac_data_offset(header), body);
}

static void handle_throttle(efac_peer *peer, bool throttle)
{
    peer->obstacles &= ~EFAC_OBSTACLE_THROTTLED;
    peer->obstacles |= throttle ? EFAC_OBSTACLE_THROTTLED : 0;
}

static bool handle(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                   efac_body body)
{
    switch (efac_header_type(header)) {
    case EFAC_PACKET_EAGER:
        return handle_whole(endpoint, peer, efac_envelope_of(header), body);
    case EFAC_PACKET_BATCH:
        return handle_batch(endpoint, peer, body);
    case EFAC_PACKET_EAGER_FIRST:
        return handle_eager_first(endpoint, peer, header, body);
    case EFAC_PACKET_RTS:
        return handle_rts(endpoint, peer, header, body);
    case EFAC_PACKET_DATA:
        return handle_data(endpoint, peer, header, body);
    case EFAC_PACKET_HANDSHAKE:
        return true;
    case EFAC_PACKET_THROTTLE:
        handle_throttle(peer, header->yes);
        return true;
    case EFAC_PACKET_PUT:
        return efac_serve_put(endpoint, peer, header->message.id, body);
    case EFAC_PACKET_GET:
        return efac_serve_get(endpoint, peer, header->message.id, body);
    case EFAC_PACKET_ATOMIC:
        return efac_serve_atomic(endpoint, peer, header->message.id, body);
    case EFAC_PACKET_GET_DATA:
    case EFAC_PACKET_RMA_DONE:
        return efac_rma_handle_reply(endpoint, peer, header, body);
    case EFAC_PACKET_CREDIT_REQUEST:
        efac_credits_grant(endpoint, peer);
        return true;
    case EFAC_PACKET_CREDIT:
        return efac_credits_accept(peer, header->credits);
    case EFAC_PACKET_SYNC_ACK:
    case EFAC_PACKET_FIN:
    case EFAC_PACKET_CTS:
    case EFAC_PACKET_ASSIST:
        return efac_tx_handle_reply(endpoint, peer, header, body);
    case EFAC_PACKET_RESET:
        efac_handle_reset(endpoint, peer, header);
        return true;
    case EFAC_PACKET_RESET_REPLY:
        efac_handle_reset_reply(endpoint, peer, header->yes);
        return true;
    default:
        return efac_is_link_control(efac_header_type(header)) &&
               efac_handle_link_control(endpoint, peer, header, body);
    }
}

/* Whoever waits for what it carried will wait for ever, so the first one is mentioned. */
void efac_drop_malformed(efac_endpoint *endpoint)
{
    if (endpoint->counters.malformed_packets++ == 0 && endpoint->config.callbacks.notice) {
        endpoint->config.callbacks.notice(
            "dropped a packet that makes no sense, so a message may be lost. Fix: install the same "
            "release of ompi-efa on every node, and look for a stray write in the application.");
    }
}

void efac_dispatch(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                   efac_body body)
{
    if (!handle(endpoint, peer, header, body)) {
        efac_drop_malformed(endpoint);
    }
}
