/* SPDX-License-Identifier: BSD-3-Clause */
/* Putting packets on a peer's link, whichever kind it is. */
#include "core/rdm/base/fault.h"
#include "core/rdm/link/link.h"

/* From this size the device should start on a packet while the next is being copied. */
#define RING_AT_ONCE_SIZE (4 * EFAC_KIB)

static bool connect_shm(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_shm_segment *segment = endpoint->inbox;
    efac_error error;
    int status =
        peer->link == EFAC_LINK_SELF
            ? 0
            : efac_shm_segment_attach(peer->shm.segment, peer->entry.node.id, &segment, &error);
    if (status) {
        efac_peer_fail(endpoint, peer, status, &error);
        return false;
    }
    peer->shm.writer = efac_alloc(sizeof *peer->shm.writer);
    efac_shm_writer_init(peer->shm.writer, segment);
    peer->obstacles &= ~EFAC_OBSTACLE_UNATTACHED;
    return true;
}

bool efac_attach(efac_endpoint *endpoint, efac_peer *peer)
{
    return !efac_peer_failed(peer) && (peer->shm.writer || connect_shm(endpoint, peer));
}

static efac_shm_record *reserve_shm(efac_endpoint *endpoint, efac_peer *peer, size_t size)
{
    if (!efac_attach(endpoint, peer)) {
        return NULL;
    }
    efac_shm_record *record = efac_shm_reserve(peer->shm.writer, size);
    if (record) {
        return record;
    }
    endpoint->poll_due = true;
    efac_shm_refresh(peer->shm.writer);
    return efac_shm_reserve(peer->shm.writer, size);
}

static bool reserve(efac_endpoint *endpoint, efac_peer *peer, unsigned rail, size_t size,
                    bool control, efac_outgoing *outgoing)
{
    if (peer->link == EFAC_LINK_SRD) {
        efac_srd_tx *tx = efac_path_reserve(endpoint, peer, rail, size, control);
        *outgoing = (efac_outgoing){tx ? efac_srd_tx_bytes(tx) : NULL, tx, size, rail};
    } else {
        efac_shm_record *record = reserve_shm(endpoint, peer, size);
        *outgoing = (efac_outgoing){record ? record->bytes : NULL, record, size, 0};
    }
    return outgoing->slot;
}

bool efac_begin_raw(efac_endpoint *endpoint, efac_peer *peer, size_t size, efac_outgoing *outgoing)
{
    assert(!efac_is_multirail(peer));
    return reserve(endpoint, peer, 0, size, false, outgoing);
}

void efac_commit_raw(efac_endpoint *endpoint, efac_peer *peer, const efac_outgoing *outgoing,
                     uint32_t immediate)
{
    if (peer->link != EFAC_LINK_SRD) {
        efac_shm_commit(outgoing->slot, immediate, outgoing->size);
        efac_shm_claim_ahead(peer->shm.writer, outgoing->size);
        return;
    }
    assert(outgoing->size <= peer->packet_max);
    efac_srd_rail *rail = &endpoint->rail[outgoing->rail];
    efac_srd_tx *tx = outgoing->slot;
    tx->immediate = immediate;
    efac_srd_post_send(rail, tx, efac_path_use(peer, efac_path_of(peer, outgoing->rail), tx));
    if (outgoing->size >= RING_AT_ONCE_SIZE) {
        efac_srd_ring_doorbell(rail);
    }
}

/* Returns the packet's sequence number. */
static uint32_t number_and_write_headers(const efac_endpoint *endpoint, efac_peer *peer,
                                         uint8_t *body, efac_header header)
{
    header.sequence = efac_is_sequenced(efac_header_type(&header)) ? peer->send_sequence++ : 0;
    efac_write_headers(endpoint, peer, efac_needs_conn_header(peer), &header, body);
    if (efac_needs_conn_header(peer)) {
        peer->handle_sent = true;
    }
    return header.sequence;
}

EFAC_INLINE bool begin_packet(efac_endpoint *endpoint, efac_peer *peer, size_t body_size,
                              bool control, efac_outgoing *outgoing)
{
    if (EFAC_UNLIKELY(efac_is_multirail(peer))) {
        return efac_multirail_begin(endpoint, peer, body_size, control, outgoing);
    }
    size_t headers = efac_headers_size(endpoint, efac_needs_conn_header(peer));
    if (!reserve(endpoint, peer, 0, headers + body_size, control, outgoing)) {
        return false;
    }
    outgoing->bytes += headers;
    return true;
}

bool efac_begin_packet(efac_endpoint *endpoint, efac_peer *peer, size_t body_size,
                       efac_outgoing *outgoing)
{
    return begin_packet(endpoint, peer, body_size, false, outgoing);
}

_Static_assert(EFAC_NO_HANDLE == EFAC_IMMEDIATE_LONG, "remote_handle is always the immediate");

uint32_t efac_commit_packet(efac_endpoint *endpoint, efac_peer *peer, const efac_outgoing *outgoing,
                            efac_header header)
{
    if (EFAC_UNLIKELY(efac_is_multirail(peer))) {
        return efac_multirail_commit(endpoint, peer, outgoing, header);
    }
    uint32_t sequence = number_and_write_headers(endpoint, peer, outgoing->bytes, header);
    efac_commit_raw(endpoint, peer, outgoing, peer->remote_handle);
    return sequence;
}

void efac_send_control(efac_endpoint *endpoint, efac_peer *peer, efac_header header,
                       const void *body, size_t body_size)
{
    efac_outgoing outgoing;
    if (begin_packet(endpoint, peer, body_size, true, &outgoing)) {
        efac_copy(outgoing.bytes, body, body_size);
        efac_commit_packet(endpoint, peer, &outgoing, header);
        return;
    }
    size_t headers = efac_headers_size(endpoint, efac_needs_conn_header(peer));
    uint8_t *to =
        efac_queue_packet(endpoint, peer, 0, headers + body_size, peer->remote_handle) + headers;
    efac_copy(to, body, body_size);
    number_and_write_headers(endpoint, peer, to, header);
}

void efac_send_reply(efac_endpoint *endpoint, efac_peer *peer, efac_packet_type type,
                     uint32_t message_id, const void *body, size_t body_size)
{
    efac_header header = {.kind = type, .message.id = message_id};
    efac_send_control(endpoint, peer, header, body, body_size);
}

void efac_flush_packets(efac_endpoint *endpoint, efac_peer *peer)
{
    while (!efac_list_empty(&peer->work->packets)) {
        efac_packet_copy *copy = efac_op_at(peer->work->packets.next);
        efac_outgoing outgoing;
        if (!reserve(endpoint, peer, copy->rail, copy->size, true, &outgoing)) {
            return; /* if the path has failed, `copy` is gone */
        }
        memcpy(outgoing.bytes, copy->bytes, copy->size);
        efac_commit_raw(endpoint, peer, &outgoing, copy->immediate);
        efac_dequeue_packet(endpoint, copy);
    }
}
