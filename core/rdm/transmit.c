/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/transmit.h"

#include "core/rdm/eviction.h"
#include "core/rdm/failure.h"
#include "core/rdm/paths.h"
#include "core/util/clock.h"
#include "core/util/copy.h"

#define BACKOFF_FIRST_US 8
#define BACKOFF_MAX_US 1024
/* From this size the device should start on a packet while the next is being copied. */
#define RING_AT_ONCE_SIZE (4 * EFAC_KIB)

void efac_schedule(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_peer_work *work = efac_peer_work_of(endpoint, peer);
    if (efac_list_empty(&work->waiting)) {
        efac_list_append(&endpoint->waiting, &work->waiting);
    }
}

void efac_back_off(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_peer_work *work = efac_peer_work_of(endpoint, peer);
    if (work->resume_at_us == 0) {
        work->backoff_us =
            efac_min(efac_max(2 * work->backoff_us, BACKOFF_FIRST_US), BACKOFF_MAX_US);
        work->resume_at_us = efac_now_us() + work->backoff_us;
    }
    peer->obstacles |= EFAC_OBSTACLE_BACKING_OFF;
}

void efac_end_back_off(efac_peer *peer)
{
    if (peer->work->resume_at_us == 0) {
        peer->work->backoff_us = 0;
        peer->obstacles &= ~EFAC_OBSTACLE_BACKING_OFF;
    }
}

/* After a pause one packet goes alone, so that a peer that still sleeps costs one retry. */
bool efac_pause_is_over(efac_peer *peer)
{
    efac_peer_work *work = peer->work;
    if (work->resume_at_us != 0 && efac_now_us() < work->resume_at_us) {
        return false;
    }
    work->resume_at_us = 0;
    return peer->in_flight == 0;
}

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

static void write_conn_header(const efac_endpoint *endpoint, const efac_peer *peer, uint8_t *to)
{
    efac_conn_header conn_header = {endpoint->address, peer->entry.handle, 0};
    memcpy(to, &conn_header, sizeof conn_header);
    memcpy(to + sizeof conn_header, endpoint->more_rails,
           endpoint->address.more_rails * sizeof endpoint->more_rails[0]);
}

void efac_frame(const efac_endpoint *endpoint, const efac_peer *peer, efac_srd_tx *tx,
                bool has_conn_header, efac_header header, efac_body body)
{
    uint8_t *packet = efac_srd_tx_bytes(tx);
    if (has_conn_header) {
        write_conn_header(endpoint, peer, packet);
    }
    uint8_t *to = packet + efac_framed_size(endpoint, has_conn_header, 0);
    memcpy(to - sizeof header, &header, sizeof header);
    efac_copy(to, body.bytes, body.size);
    tx->immediate = has_conn_header ? EFAC_IMMEDIATE_LONG : peer->remote_handle;
}

/* Writes all that comes before `body`, and returns the packet's sequence number. */
static uint32_t write_headers(const efac_endpoint *endpoint, efac_peer *peer, uint8_t *body,
                              efac_header header)
{
    header.sequence = efac_is_sequenced(efac_header_type(&header)) ? peer->send_sequence++ : 0;
    memcpy(body - sizeof header, &header, sizeof header);
    if (peer->obstacles & EFAC_OBSTACLE_NO_HANDLE) {
        write_conn_header(endpoint, peer, body - efac_headers_size(endpoint, peer));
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

void efac_queue_packet(efac_endpoint *endpoint, efac_peer *peer, efac_packet_copy *copy)
{
    efac_schedule(endpoint, peer);
    efac_list_append(&peer->work->packets, &copy->link);
}

void efac_queue_transfer(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer,
                         const efac_transfer_methods *methods)
{
    efac_schedule(endpoint, peer);
    transfer->methods = methods;
    efac_list_append(&peer->work->transfers, &transfer->link);
}

void efac_start_transfer(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer,
                         const efac_transfer_methods *methods)
{
    efac_list *transfers = &efac_peer_work_of(endpoint, peer)->transfers;
    bool first = efac_list_empty(transfers);
    transfer->methods = methods;
    efac_list_append(transfers, &transfer->link);
    if (first && !(peer->obstacles & EFAC_OBSTACLE_RESETTING)) {
        methods->advance(endpoint, peer, transfer);
    }
    if (!efac_list_empty(transfers)) {
        efac_schedule(endpoint, peer);
    }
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
