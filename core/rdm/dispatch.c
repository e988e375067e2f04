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

static efac_inbound *start_inbound(efac_endpoint *endpoint, efac_peer *peer,
                                   const efac_header *header, size_t size)
{
    return is_valid(efac_envelope_of(header))
               ? efac_inbound_new(endpoint, peer, header->sequence, size)
               : NULL;
}

/* Returns whether a receive was waiting. */
static bool match_inbound(efac_endpoint *endpoint, efac_inbound *inbound, const efac_header *header)
{
    efac_envelope envelope = efac_envelope_of(header);
    efac_match_queue *queue;
    efac_request *request = match(endpoint, inbound->peer, envelope, &queue);
    if (request) {
        efac_inbound_match(endpoint, inbound, request);
    } else {
        efac_unexpected_add_inbound(endpoint, inbound, queue, envelope);
    }
    return request;
}

static bool handle_first(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                         efac_body body)
{
    efac_first first;
    if (!efac_body_take(&body, &first, sizeof first) || first.size > EFAC_RENDEZVOUS_SIZE_MAX ||
        body.size > first.size) {
        return false;
    }
    efac_inbound *inbound = start_inbound(endpoint, peer, header, first.size);
    if (!inbound) {
        return false;
    }
    inbound->wants_receipt = first.wants_receipt;
    if (!match_inbound(endpoint, inbound, header)) {
        efac_inbound_stage(endpoint, inbound);
    }
    return efac_inbound_land(endpoint, inbound, 0, body);
}

static bool handle_offer(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                         efac_body body)
{
    efac_offer offer;
    bool whole =
        efac_body_take(&body, &offer, sizeof offer) &&
        (!efac_has_paths(peer) || body.size >= sizeof(efac_device_keys)) &&
        (!offer.eager || (peer->link == EFAC_LINK_SHM && offer.size <= EFAC_RENDEZVOUS_SIZE_MAX));
    efac_inbound *inbound = whole ? start_inbound(endpoint, peer, header, offer.size) : NULL;
    if (!inbound) {
        return false;
    }
    inbound->phase = EFAC_INBOUND_OFFERED;
    inbound->offer = offer;
    if (efac_has_paths(peer)) {
        efac_body_take(&body, &inbound->keys, sizeof inbound->keys);
    }
    /* Offers take no room in a ring, so nothing else bounds what a throttled sender has queued. */
    if (!match_inbound(endpoint, inbound, header) && offer.eager && !peer->told_to_throttle) {
        efac_rendezvous_stage(endpoint, inbound);
    }
    return true;
}

static bool handle_chunk(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                         efac_body body)
{
    efac_inbound *inbound = efac_inbound_find(peer, header->message.id);
    return inbound && inbound->phase == EFAC_INBOUND_CHUNKS &&
           efac_inbound_land(endpoint, inbound, efac_chunk_offset(header), body);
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
    case EFAC_PACKET_FIRST:
        return handle_first(endpoint, peer, header, body);
    case EFAC_PACKET_OFFER:
        return handle_offer(endpoint, peer, header, body);
    case EFAC_PACKET_CHUNK:
        return handle_chunk(endpoint, peer, header, body);
    case EFAC_PACKET_HELLO:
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
    case EFAC_PACKET_RECEIPT:
    case EFAC_PACKET_READ_DONE:
    case EFAC_PACKET_PULL:
    case EFAC_PACKET_ASSIST:
        return efac_outbound_handle_reply(endpoint, peer, header, body);
    case EFAC_PACKET_RESET:
        efac_handle_reset(endpoint, peer, header);
        return true;
    case EFAC_PACKET_RESET_REPLY:
        efac_handle_reset_reply(endpoint, peer, header->yes);
        return true;
    default:
        return efac_is_signal(efac_header_type(header)) &&
               efac_handle_signal(endpoint, peer, header, body);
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
