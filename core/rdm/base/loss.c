/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/base/fault.h"
#include "core/rdm/tag/tx_op.h"

/* Does the send behind this EAGER_FIRST still wait, or has it failed, for a receipt or for room? */
static bool outlasts_its_first(const efac_peer *peer, const efac_header *header, efac_body body)
{
    efac_eager_first first;
    if (efac_body_take(&body, &first, sizeof first) && first.wants_ack) {
        return true;
    }
    const efac_peer_work *work = peer->work;
    if (work && !efac_list_empty(&work->sends)) {
        const efac_tx_op *next = EFAC_CONTAINER(work->sends.next, efac_request, link)->tx_op;
        if (next) {
            return next->id == header->sequence;
        }
    }
    return work && work->has_cut_send && work->cut_send == header->sequence;
}

bool efac_is_a_loss(const efac_peer *peer, int32_t rank)
{
    bool has_ended = peer->link == EFAC_LINK_SHM || efac_failure_is_an_end(peer->failure);
    return rank != EFAC_EXPENDABLE_RANK || !has_ended;
}

static size_t losses_in_batch(const efac_peer *peer, size_t count, efac_body body)
{
    for (efac_batch_entry entry; count > 0 && efac_body_take(&body, &entry, sizeof entry);) {
        size_t size = efac_min(entry.context_and_size % (1U << EFAC_BATCH_SIZE_BITS), body.size);
        body = (efac_body){body.bytes + size, body.size - size};
        count -= !efac_is_a_loss(peer, entry.rank);
    }
    return count;
}

/* How many sends, reported complete, a packet begins. The others are counted as requests. */
static size_t completed_sends_in(const efac_peer *peer, const efac_packet *packet)
{
    efac_packet_type type = efac_packet_type_of(packet);
    if (type != EFAC_PACKET_EAGER && type != EFAC_PACKET_BATCH && type != EFAC_PACKET_EAGER_FIRST) {
        return 0;
    }
    efac_header header;
    size_t offset = efac_packet_header_offset(packet);
    memcpy(&header, packet->bytes + offset, sizeof header);
    efac_body body = {packet->bytes + offset + sizeof header,
                      packet->size - offset - sizeof header};
    if (type == EFAC_PACKET_EAGER) {
        return efac_is_a_loss(peer, header.envelope.rank);
    }
    return type == EFAC_PACKET_BATCH ? losses_in_batch(peer, header.batch_count, body)
                                     : !outlasts_its_first(peer, &header, body);
}

void efac_packet_lost(efac_endpoint *endpoint, efac_peer *peer, const efac_packet *packet)
{
    efac_packet_type type = efac_packet_type_of(packet);
    size_t sends = completed_sends_in(peer, packet);
    if (sends == 0 && type != EFAC_PACKET_EAGER_FIRST && type != EFAC_PACKET_DATA &&
        type != EFAC_PACKET_HEADERLESS) {
        return;
    }
    endpoint->lost_sends += sends;
    endpoint->lost_data = true;
    if (efac_peer_failed(peer)) {
        efac_peer_report_failure(endpoint, peer);
    }
}

void efac_drop_queued_packet(efac_endpoint *endpoint, efac_peer *peer, efac_packet_copy *copy)
{
    efac_packet packet = efac_packet_in_copy(copy);
    efac_packet_lost(endpoint, peer, &packet);
    efac_list_remove(&copy->link);
    free(copy);
}

void efac_drop_queued_packets(efac_endpoint *endpoint, efac_peer *peer)
{
    EFAC_LIST_FOREACH_SAFE (link, &peer->work->packets) {
        efac_drop_queued_packet(endpoint, peer, EFAC_CONTAINER(link, efac_packet_copy, link));
    }
}
