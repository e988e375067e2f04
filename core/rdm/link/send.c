/* SPDX-License-Identifier: BSD-3-Clause */
/* Putting packets on a peer's link, whichever it is. */
#include "core/rdm/base/fault.h"
#include "core/rdm/base/queue.h"
#include "core/rdm/link/link.h"
#include "core/rdm/path/multirail.h"

/* From this size the device should start on a packet while the next is being copied. */
#define RING_AT_ONCE_SIZE (4 * EFAC_KIB)

static bool window_is_open(const efac_endpoint *endpoint, efac_peer *peer, bool control)
{
    return peer->obstacles & EFAC_OBSTACLE_BACKING_OFF
               ? efac_pause_is_over(peer)
               : peer->in_flight < (control ? 2 : 1) * endpoint->in_flight_max;
}

static bool connect_srd(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_srd_remotes *remotes = &endpoint->rail->remotes;
    efac_error error;
    int status;
    while ((status = efac_srd_remote_connect(remotes, peer->srd.remote, &error)) == -FI_ENOSPC &&
           !efac_list_empty(&remotes->connected)) {
        if (!efac_free_an_address_handle(endpoint)) {
            efac_back_off(endpoint, peer);
            return false;
        }
    }
    endpoint->ah_eviction_tried = false;
    if (status) {
        efac_peer_fail(endpoint, peer, status, &error);
    }
    return status == 0;
}

static bool connect_shm(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_shm_segment *segment = endpoint->inbox.segment;
    efac_error error;
    int status =
        peer->link == EFAC_LINK_SELF
            ? 0
            : efac_shm_segment_attach(peer->shm.segment, peer->entry.incarnation, &segment, &error);
    if (status) {
        efac_peer_fail(endpoint, peer, status, &error);
        return false;
    }
    peer->shm.writer = efac_alloc(sizeof *peer->shm.writer);
    efac_shm_writer_init(peer->shm.writer, segment);
    peer->obstacles &= ~EFAC_OBSTACLE_UNATTACHED;
    return true;
}

static efac_srd_tx *reserve_srd(efac_endpoint *endpoint, efac_peer *peer, size_t size, bool control)
{
    if (efac_peer_failed(peer) || !window_is_open(endpoint, peer, control) ||
        (!peer->srd.remote->ah && !connect_srd(endpoint, peer))) {
        return NULL;
    }
    return efac_srd_tx_get(endpoint->rail, size, control);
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

bool efac_begin_raw(efac_endpoint *endpoint, efac_peer *peer, size_t size, bool control,
                    efac_outgoing *outgoing)
{
    if (peer->link == EFAC_LINK_SRD) {
        efac_srd_tx *tx = reserve_srd(endpoint, peer, size, control);
        *outgoing = (efac_outgoing){tx ? efac_srd_tx_bytes(tx) : NULL, tx, size};
    } else {
        efac_shm_record *record = reserve_shm(endpoint, peer, size);
        *outgoing = (efac_outgoing){record ? record->bytes : NULL, record, size};
    }
    return outgoing->slot;
}

void efac_commit_raw(efac_endpoint *endpoint, efac_peer *peer, const efac_outgoing *outgoing,
                     uint32_t immediate)
{
    if (peer->link != EFAC_LINK_SRD) {
        efac_shm_commit(outgoing->slot, immediate, outgoing->size);
        efac_shm_claim_ahead(peer->shm.writer, outgoing->size);
        return;
    }
    efac_srd_tx *tx = outgoing->slot;
    tx->immediate = immediate;
    efac_note_posted(peer, tx);
    efac_srd_post_send(endpoint->rail, tx, &peer->srd);
    if (outgoing->size >= RING_AT_ONCE_SIZE) {
        efac_srd_ring_doorbell(endpoint->rail);
    }
}

efac_srd_tx *efac_begin_rdma(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer,
                             bool bounce)
{
    efac_srd_tx *tx = reserve_srd(endpoint, peer, bounce ? peer->packet_max : 0, false);
    if (tx) {
        tx->rdma_context = transfer;
        efac_note_posted(peer, tx);
    }
    return tx;
}

/* Writes all that comes before `body`, and returns the packet's sequence number. */
static uint32_t write_headers(const efac_endpoint *endpoint, efac_peer *peer, uint8_t *body,
                              efac_header header)
{
    header.sequence = efac_is_sequenced(efac_header_type(&header)) ? peer->send_sequence++ : 0;
    memcpy(body - sizeof header, &header, sizeof header);
    if (peer->obstacles & EFAC_OBSTACLE_NO_HANDLE) {
        efac_write_conn_header(endpoint, peer, body - efac_headers_size(endpoint, peer));
        peer->handle_sent = true;
    }
    return header.sequence;
}

EFAC_INLINE bool begin(efac_endpoint *endpoint, efac_peer *peer, size_t body_size, bool control,
                       efac_outgoing *outgoing)
{
    if (EFAC_UNLIKELY(efac_is_multirail(peer))) {
        return efac_multirail_begin(endpoint, peer, body_size, control, outgoing);
    }
    size_t headers = efac_headers_size(endpoint, peer);
    if (!efac_begin_raw(endpoint, peer, headers + body_size, control, outgoing)) {
        return false;
    }
    outgoing->bytes += headers;
    return true;
}

bool efac_begin_packet(efac_endpoint *endpoint, efac_peer *peer, size_t body_size,
                       efac_outgoing *outgoing)
{
    return begin(endpoint, peer, body_size, false, outgoing);
}

_Static_assert(EFAC_NO_HANDLE == EFAC_IMMEDIATE_LONG, "remote_handle is always the immediate");

uint32_t efac_commit_packet(efac_endpoint *endpoint, efac_peer *peer, const efac_outgoing *outgoing,
                            efac_header header)
{
    if (EFAC_UNLIKELY(efac_is_multirail(peer))) {
        return efac_multirail_commit(endpoint, peer, outgoing, header);
    }
    uint32_t sequence = write_headers(endpoint, peer, outgoing->bytes, header);
    efac_commit_raw(endpoint, peer, outgoing, peer->remote_handle);
    return sequence;
}

void efac_send_control(efac_endpoint *endpoint, efac_peer *peer, efac_header header,
                       const void *body, size_t body_size)
{
    efac_outgoing outgoing;
    if (begin(endpoint, peer, body_size, true, &outgoing)) {
        efac_copy(outgoing.bytes, body, body_size);
        efac_commit_packet(endpoint, peer, &outgoing, header);
        return;
    }
    size_t headers = efac_headers_size(endpoint, peer);
    efac_packet_copy *copy = efac_packet_copy_new(headers + body_size);
    copy->immediate = peer->remote_handle;
    efac_copy(copy->bytes + headers, body, body_size);
    write_headers(endpoint, peer, copy->bytes + headers, header);
    efac_queue_packet(endpoint, peer, copy);
}

void efac_send_reply(efac_endpoint *endpoint, efac_peer *peer, efac_packet_type type,
                     uint32_t message_id, const void *body, size_t body_size)
{
    efac_header header = {.kind = type, .message.id = message_id};
    efac_send_control(endpoint, peer, header, body, body_size);
}

void efac_flush_packets(efac_endpoint *endpoint, efac_peer *peer)
{
    EFAC_LIST_FOREACH_SAFE (link, &peer->work->packets) {
        efac_packet_copy *copy = EFAC_CONTAINER(link, efac_packet_copy, link);
        efac_outgoing outgoing;
        if (!efac_begin_raw(endpoint, peer, copy->size, true, &outgoing)) {
            return;
        }
        memcpy(outgoing.bytes, copy->bytes, copy->size);
        efac_commit_raw(endpoint, peer, &outgoing, copy->immediate);
        efac_list_remove(link);
        free(copy);
    }
}
