/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/path/multirail.h"

#include "core/rdm/base/queue.h"
#include "core/rdm/path/rdma.h"

/* From this size, operations take the paths in turn. */
#define BULK_SIZE (4 * EFAC_KIB)

/* ---- Slots ---- */

/* ---- Posting ---- */

static bool post_refused(efac_endpoint *endpoint, efac_peer *peer, unsigned index)
{
    efac_path *path = &peer->paths->path[index];
    EFAC_LIST_FOREACH_SAFE (link, &path->refused) {
        efac_packet_copy *copy = EFAC_CONTAINER(link, efac_packet_copy, link);
        efac_srd_tx *tx = efac_path_reserve(endpoint, peer, index, copy->size, true);
        if (!tx) {
            return false;
        }
        memcpy(efac_srd_tx_bytes(tx), copy->bytes, copy->size);
        tx->immediate = copy->immediate;
        efac_srd_post_send(&endpoint->rail[index], tx, &path->to);
        efac_list_remove(link);
        free(copy);
    }
    return true;
}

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
    size_t size = efac_framed_size(endpoint, entry->has_conn_header, body.size);
    efac_srd_tx *tx = efac_rtx_may_post(&peer->paths->rtx, header.sequence)
                          ? efac_path_reserve(endpoint, peer, entry->path, size, true)
                          : NULL;
    if (!tx) {
        return false;
    }
    efac_frame(endpoint, peer, tx, entry->has_conn_header, header, body);
    efac_srd_post_send(&endpoint->rail[entry->path], tx, &peer->paths->path[entry->path].to);
    entry->posted++;
    return true;
}

static uint8_t choose_path(efac_multirail *paths, size_t size)
{
    return size >= BULK_SIZE ? efac_multirail_take_turn(paths, paths->live)
                             : efac_multirail_home(paths);
}

/* Returns false when out of room. What lies on a failed path is passed over, to await its purge. */
static bool post_entry(efac_endpoint *endpoint, efac_peer *peer, efac_rtx_entry *entry)
{
    efac_multirail *paths = peer->paths;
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
        return efac_stripe_post_piece(endpoint, peer, entry);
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
    efac_rtx_queue *rtx = &peer->paths->rtx;
    while (!efac_rtx_is_posted(rtx) && !efac_peer_failed(peer)) {
        efac_list *link = rtx->unposted;
        rtx->unposted = link->next; /* first, since a piece may end instead of being posted */
        if (!post_entry(endpoint, peer, efac_rtx_entry_at(link))) {
            rtx->unposted = link;
            return;
        }
    }
}

static void ring_and_schedule(efac_endpoint *endpoint, efac_peer *peer)
{
    for (unsigned path = 0; path < peer->paths->count; path++) {
        efac_srd_ring_doorbell(&endpoint->rail[path]);
    }
    if (efac_multirail_have_backlog(peer->paths)) {
        efac_schedule(endpoint, peer);
    }
}

void efac_multirail_advance(efac_endpoint *endpoint, efac_peer *peer)
{
    if (efac_peer_failed(peer)) {
        return;
    }
    efac_control_send_due(endpoint, peer);
    bool room = true;
    for (unsigned path = 0; path < peer->paths->count; path++) {
        room &= post_refused(endpoint, peer, path);
    }
    if (room) {
        post_rtx_queue(endpoint, peer);
    }
    ring_and_schedule(endpoint, peer);
}

static bool has_refused(const efac_multirail *paths)
{
    for (unsigned path = 0; path < paths->count; path++) {
        if (!efac_list_empty(&paths->path[path].refused)) {
            return true;
        }
    }
    return false;
}

bool efac_multirail_have_backlog(const efac_multirail *paths)
{
    return !efac_list_empty(&paths->finished_stripes) ||
           (paths->live &&
            (efac_control_is_due(paths) || has_refused(paths) || !efac_rtx_is_posted(&paths->rtx)));
}

bool efac_multirail_are_idle(const efac_multirail *paths)
{
    return efac_list_empty(&paths->rtx.entries) && !efac_multirail_have_backlog(paths) &&
           !(paths->live && paths->unpurged);
}

/* ---- Entering the journal ---- */

/* A send that is reported complete must have reached the device, so its slot is tried first. */
static uint8_t path_with_room(efac_endpoint *endpoint, efac_peer *peer, size_t body_size)
{
    efac_multirail *paths = peer->paths;
    if (efac_peer_failed(peer) || !efac_rtx_is_posted(&paths->rtx) || has_refused(paths) ||
        !efac_rtx_may_post(&paths->rtx, peer->send_sequence)) {
        return EFAC_NO_PATH;
    }
    uint8_t turn = paths->turn;
    uint8_t path = choose_path(paths, body_size);
    efac_srd_tx *tx = efac_path_take_slot(endpoint, peer, path, peer->packet_max, false);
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
    efac_rtx_entry *entry = efac_rtx_entry_new(EFAC_RTX_PACKETS, body_size);
    entry->path = path;
    *outgoing = (efac_outgoing){entry->body, entry, body_size};
    return true;
}

uint32_t efac_multirail_commit(efac_endpoint *endpoint, efac_peer *peer,
                               const efac_outgoing *outgoing, efac_header header)
{
    efac_rtx_entry *entry = outgoing->slot;
    entry->has_conn_header = peer->obstacles & EFAC_OBSTACLE_NO_HANDLE;
    entry->room = (uint32_t)efac_body_max(endpoint, peer);
    entry->requests = (uint32_t)efac_max(efac_divide_up(entry->size, entry->room), 1);
    header.sequence = peer->send_sequence;
    entry->header = header;
    peer->send_sequence += entry->requests;
    peer->handle_sent |= entry->has_conn_header;
    efac_peer_work_of(endpoint, peer);
    efac_rtx_append(&peer->paths->rtx, entry);
    post_rtx_queue(endpoint, peer);
    ring_and_schedule(endpoint, peer);
    return header.sequence;
}

/* ---- Completions ---- */

static void handle_refusal(efac_endpoint *endpoint, efac_peer *peer, unsigned path, efac_srd_tx *tx)
{
    efac_packet packet = efac_packet_in(tx);
    efac_packet_type type = efac_packet_type_of(&packet);
    if (efac_is_link_control(type)) {
        efac_control_refused(peer->paths, type);
    } else if (peer->paths->live & efac_path_bit(path)) {
        efac_list_append(&peer->paths->path[path].refused, &efac_packet_copy_of(tx)->link);
        endpoint->counters.rnr_retries++;
    }
    efac_back_off(endpoint, peer);
}

void efac_path_completed(efac_endpoint *endpoint, unsigned path, efac_srd_tx *tx, unsigned status)
{
    efac_peer *peer = tx->owner;
    if (status == EFAC_SRD_OK && peer->obstacles & EFAC_OBSTACLE_BACKING_OFF) {
        efac_end_back_off(peer);
    }
    bool spared = tx->rdma_context ? efac_srd_status_spares_path(status) : status == EFAC_SRD_RNR;
    if (status != EFAC_SRD_OK && !spared) {
        efac_path_fail(endpoint, peer, path, status);
    }
    if (tx->rdma_context) {
        efac_stripe_piece_completed(endpoint, peer, tx, status);
    } else if (status == EFAC_SRD_RNR) {
        handle_refusal(endpoint, peer, path, tx);
    }
    efac_path_release(endpoint, peer, path, tx);
    endpoint->counters.send_completions++;
    if (efac_multirail_have_backlog(peer->paths)) {
        efac_schedule(endpoint, peer);
    }
}
