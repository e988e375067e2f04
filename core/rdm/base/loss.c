/* SPDX-License-Identifier: BSD-3-Clause */
/* Counting the sends that are lost, and naming the first few. */
#include "core/rdm/base/fault.h"
#include "core/rdm/base/frame.h"

static void report_if_failed(efac_endpoint *endpoint, efac_peer *peer)
{
    if (efac_peer_failed(peer)) {
        efac_peer_report_failure(endpoint, peer);
    }
}

void efac_lose_send(efac_endpoint *endpoint, efac_peer *peer, efac_envelope envelope, size_t size,
                    bool may_have_arrived)
{
    bool has_ended = peer->link == EFAC_LINK_SHM || efac_failure_is_an_end(peer->failure);
    if (envelope.rank == EFAC_EXPENDABLE_RANK && has_ended) {
        return;
    }
    efac_losses *losses = &endpoint->losses;
    losses->count++;
    if (losses->named < EFAC_LOSSES_NAMED) {
        losses->first[losses->named++] =
            (efac_lost_send){peer->name, envelope.context, envelope.tag, size, may_have_arrived};
    }
    report_if_failed(endpoint, peer);
}

bool efac_begins_completed_send(const efac_peer *peer, const efac_header *header, efac_body body)
{
    if (efac_header_type(header) != EFAC_PACKET_EAGER_FIRST) {
        return efac_header_type(header) == EFAC_PACKET_EAGER;
    }
    const efac_peer_work *work = peer->work;
    efac_eager_first first;
    return efac_body_take(&body, &first, sizeof first) && !first.wants_ack &&
           !(work && work->has_partial_send && work->partial_send == header->sequence);
}

void efac_lose_payload(efac_endpoint *endpoint, efac_peer *peer, efac_packet_type type)
{
    if (type == EFAC_PACKET_EAGER_FIRST || type == EFAC_PACKET_DATA ||
        type == EFAC_PACKET_HEADERLESS) {
        endpoint->lost_data = true;
        report_if_failed(endpoint, peer);
    }
}

void efac_lose_packet(efac_endpoint *endpoint, efac_peer *peer, const efac_packet *packet,
                      bool may_have_arrived)
{
    efac_packet_type type = efac_packet_type_of(packet);
    efac_lose_payload(endpoint, peer, type);
    if (!efac_is_sequenced(type)) {
        return;
    }
    efac_header header;
    efac_body body = efac_packet_split(packet, &header);
    efac_envelope envelope = efac_envelope_of(&header);
    if (efac_begins_completed_send(peer, &header, body)) {
        efac_eager_first first = {.size = (uint32_t)body.size};
        if (type == EFAC_PACKET_EAGER_FIRST) {
            efac_body_take(&body, &first, sizeof first);
        }
        efac_lose_send(endpoint, peer, envelope, first.size, may_have_arrived);
    }
    for (efac_body data; type == EFAC_PACKET_BATCH && efac_batch_take(&body, &envelope, &data);) {
        efac_lose_send(endpoint, peer, envelope, data.size, may_have_arrived);
    }
}

/* Over several rails the retransmit queue has the packet too, and its purge counts the loss. */
void efac_lose_queued_packet(efac_endpoint *endpoint, efac_peer *peer, efac_packet_copy *copy)
{
    efac_packet packet = efac_packet_in_copy(copy);
    if (!efac_is_multirail(peer)) {
        efac_lose_packet(endpoint, peer, &packet, false);
    }
    efac_dequeue_packet(endpoint, copy);
}
