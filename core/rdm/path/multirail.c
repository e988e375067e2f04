/* SPDX-License-Identifier: BSD-3-Clause */
/* Putting packets into the retransmit queue, and posting from it. */
#include "core/rdm/path/multirail.h"

#include "core/rdm/path/rdma.h"

/* From this size, operations take the paths in turn. */
#define BULK_SIZE (4 * EFAC_KIB)

static efac_header header_of_next_packet(const efac_rtx_entry *entry)
{
    if (entry->posted == 0) {
        return entry->header;
    }
    size_t offset = (size_t)entry->posted * entry->room - sizeof(efac_eager_first);
    efac_header header = efac_data_header(EFAC_PACKET_DATA, entry->header.sequence, offset);
    header.sequence = entry->header.sequence + entry->posted;
    return header;
}

static bool post_packet(efac_endpoint *endpoint, efac_peer *peer, efac_rtx_entry *entry)
{
    efac_header header = header_of_next_packet(entry);
    size_t offset = (size_t)entry->posted * entry->room;
    efac_body body = {entry->body + offset, efac_min(entry->size - offset, entry->room)};
    size_t size = efac_headers_size(endpoint, entry->has_conn_header) + body.size;
    efac_srd_tx *tx = efac_rtx_may_post(&peer->multirail->rtx, header.sequence)
                          ? efac_path_reserve(endpoint, peer, entry->path, size, true)
                          : NULL;
    if (tx) {
        efac_path_post_packet(endpoint, peer, entry->path, tx, entry->has_conn_header, header,
                              body);
        entry->posted++;
    }
    return tx;
}

static bool post_piece(efac_endpoint *endpoint, efac_peer *peer, efac_rtx_entry *entry)
{
    efac_piece *piece = &entry->piece;
    if (!efac_piece_post(endpoint, peer, piece)) {
        return false;
    }
    entry->posted = 1;
    if (efac_piece_is_over(piece)) { /* it could not be registered */
        if (efac_piece_end(endpoint, piece, 0)) {
            efac_rdma_finish_later(endpoint, peer, piece->rdma);
        }
        efac_rtx_release(&peer->multirail->rtx, entry);
    }
    return true;
}

static uint8_t choose_path(efac_multirail *paths, size_t size)
{
    return size >= BULK_SIZE ? efac_multirail_take_turn(paths, paths->live)
                             : efac_multirail_home(paths);
}

/* Returns false when out of room. An entry on a failed path is skipped, to await its purge. */
static bool post_entry(efac_endpoint *endpoint, efac_peer *peer, efac_rtx_entry *entry)
{
    efac_multirail *paths = peer->multirail;
    if (entry->posted == entry->requests) {
        return true;
    }
    if (entry->path == EFAC_NO_PATH) {
        entry->path = choose_path(paths, entry->size);
    }
    if (!(paths->live & efac_path_bit(entry->path))) {
        return true;
    }
    if (entry->kind == EFAC_RTX_RDMA) {
        return post_piece(endpoint, peer, entry);
    }
    while (entry->posted < entry->requests) {
        if (!post_packet(endpoint, peer, entry)) {
            return false;
        }
    }
    return true;
}

static void post_rtx_queue(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_rtx_queue *rtx = &peer->multirail->rtx;
    while (!efac_rtx_is_posted(rtx) && !efac_peer_failed(peer)) {
        efac_list *link = rtx->unposted;
        rtx->unposted = link->next; /* before post_entry, which may free the entry */
        if (!post_entry(endpoint, peer, efac_rtx_entry_at(link))) {
            rtx->unposted = link;
            return;
        }
    }
}

static void ring_and_schedule(efac_endpoint *endpoint, efac_peer *peer)
{
    for (unsigned path = 0; path < peer->multirail->count; path++) {
        efac_srd_ring_doorbell(&endpoint->rail[path]);
    }
    if (efac_multirail_has_backlog(peer)) {
        efac_schedule(endpoint, peer);
    }
}

/* Packets that met RNR go first, from the peer's queue. */
static bool has_refused_packets(const efac_peer *peer)
{
    return peer->work && !efac_list_empty(&peer->work->packets);
}

void efac_multirail_advance(efac_endpoint *endpoint, efac_peer *peer)
{
    if (efac_peer_failed(peer)) {
        return;
    }
    efac_control_send_due(endpoint, peer);
    if (!has_refused_packets(peer)) {
        post_rtx_queue(endpoint, peer);
    }
    ring_and_schedule(endpoint, peer);
}

bool efac_multirail_has_backlog(const efac_peer *peer)
{
    const efac_multirail *paths = efac_is_multirail(peer) ? peer->multirail : NULL;
    return paths && paths->live && (efac_control_is_due(paths) || !efac_rtx_is_posted(&paths->rtx));
}

/* A committed send counts as complete, so it gets a path only if it can be posted at once. */
static uint8_t path_with_room(efac_endpoint *endpoint, efac_peer *peer, size_t body_size)
{
    efac_multirail *paths = peer->multirail;
    if (efac_peer_failed(peer) || !efac_rtx_is_posted(&paths->rtx) || has_refused_packets(peer) ||
        !efac_rtx_may_post(&paths->rtx, peer->send_sequence)) {
        return EFAC_NO_PATH;
    }
    uint8_t turn = paths->turn;
    uint8_t path = choose_path(paths, body_size);
    efac_srd_tx *tx = efac_path_reserve(endpoint, peer, path, peer->packet_max, false);
    if (!tx) {
        paths->turn = turn;
        return EFAC_NO_PATH;
    }
    efac_srd_tx_put(&endpoint->rail[path], tx);
    return path;
}

bool efac_multirail_begin(efac_endpoint *endpoint, efac_peer *peer, size_t body_size, bool control,
                          efac_outgoing *outgoing)
{
    uint8_t path = control ? EFAC_NO_PATH : path_with_room(endpoint, peer, body_size);
    if (path == EFAC_NO_PATH && !control) {
        return false;
    }
    efac_rtx_entry *entry = efac_rtx_entry_new(&peer->multirail->rtx, EFAC_RTX_PACKETS, body_size);
    entry->path = path;
    *outgoing = (efac_outgoing){.bytes = entry->body, .slot = entry, .size = body_size};
    return true;
}

uint32_t efac_multirail_commit(efac_endpoint *endpoint, efac_peer *peer,
                               const efac_outgoing *outgoing, efac_header header)
{
    efac_rtx_entry *entry = outgoing->slot;
    entry->has_conn_header = efac_needs_conn_header(peer);
    entry->room = (uint32_t)efac_body_max(endpoint, peer);
    entry->requests = (uint32_t)efac_max(efac_divide_up(entry->size, entry->room), 1);
    header.sequence = peer->send_sequence;
    entry->header = header;
    peer->send_sequence += entry->requests;
    peer->handle_sent |= entry->has_conn_header;
    efac_peer_work_of(endpoint, peer);
    efac_rtx_append(&peer->multirail->rtx, entry);
    post_rtx_queue(endpoint, peer);
    ring_and_schedule(endpoint, peer);
    return header.sequence;
}
