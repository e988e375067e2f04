/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * ACK, PATH_DOWN, SACK and GIVEN_UP: packets about a link rather than on it. They have no sequence
 * number and no copy is kept; each is made afresh from the present state when it is due.
 */
#include "core/rdm/base/queue.h"
#include "core/rdm/link/link.h"
#include "core/rdm/path/multirail.h"

static bool send_on_path(efac_endpoint *endpoint, efac_peer *peer, unsigned path,
                         efac_header header, efac_body body)
{
    size_t size = efac_framed_size(endpoint, has_conn_header(peer), body.size);
    efac_srd_tx *tx = efac_path_reserve(endpoint, peer, path, size, true);
    if (tx) {
        efac_frame(endpoint, peer, tx, has_conn_header(peer), header, body);
        efac_srd_post_send(&endpoint->rail[path], tx, &peer->paths->path[path].to);
    }
    return tx;
}

static bool send_home(efac_endpoint *endpoint, efac_peer *peer, efac_header header, efac_body body)
{
    return peer->paths->live &&
           send_on_path(endpoint, peer, efac_multirail_home(peer->paths), header, body);
}

/* Only when its last request is back is it known whether a path needs its keys revoked. */
static uint8_t drained_paths(const efac_multirail *paths)
{
    uint8_t drained = 0;
    for (unsigned path = 0; path < paths->count; path++) {
        drained |= paths->path[path].in_flight == 0 ? efac_path_bit(path) : 0;
    }
    return drained & paths->unpurged;
}

static void send_path_down(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_multirail *paths = peer->paths;
    uint8_t drained = drained_paths(paths);
    efac_header header = {.kind = EFAC_PACKET_PATH_DOWN,
                          .path_down = {drained, drained & paths->doubtful}};
    if (drained & ~paths->path_down_sent && send_home(endpoint, peer, header, no_body)) {
        paths->path_down_sent = drained;
    }
}

static efac_sack sack_for(const efac_peer *peer)
{
    efac_sack sack = {.received = peer->receive_sequence};
    for (efac_map_node *node = peer->work->early.first; node; node = efac_map_next(node)) {
        efac_sack_add(&sack, EFAC_CONTAINER(node, efac_packet_copy, node)->sequence);
    }
    return sack;
}

static bool send_sack(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_header header = {.kind = EFAC_PACKET_SACK, .sack.down = peer->paths->down_by_peer};
    for (unsigned path = 0; path < peer->paths->count; path++) {
        header.sack.dead_rails |= endpoint->rail[path].failure ? efac_path_bit(path) : 0;
    }
    efac_sack sack = sack_for(peer);
    return send_home(endpoint, peer, header, (efac_body){(const uint8_t *)&sack, sizeof sack});
}

/* A path with work in flight is being tested already. */
static void send_keepalives(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_multirail *paths = peer->paths;
    for (unsigned path = 0; path < paths->count; path++) {
        if (paths->keepalives_due & paths->live & efac_path_bit(path) &&
            paths->path[path].in_flight == 0) {
            endpoint->counters.probes +=
                send_on_path(endpoint, peer, path, efac_ack_header(peer, true), no_body);
        }
    }
    paths->keepalives_due = 0;
}

bool efac_control_is_due(const efac_multirail *paths)
{
    return paths->ack_due || paths->sack_due || paths->keepalives_due ||
           drained_paths(paths) & ~paths->path_down_sent;
}

void efac_control_send_due(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_multirail *paths = peer->paths;
    send_path_down(endpoint, peer);
    paths->sack_due = paths->sack_due && !send_sack(endpoint, peer);
    send_keepalives(endpoint, peer);
    paths->ack_due =
        paths->ack_due && !send_home(endpoint, peer, efac_ack_header(peer, false), no_body);
}

void efac_control_refused(efac_multirail *paths, efac_packet_type type)
{
    paths->ack_due |= type == EFAC_PACKET_ACK;
    paths->sack_due |= type == EFAC_PACKET_SACK;
    if (type == EFAC_PACKET_PATH_DOWN) {
        paths->path_down_sent = 0;
    }
}

void efac_send_keepalive(efac_endpoint *endpoint, efac_peer *peer)
{
    if (efac_is_multirail(peer)) {
        peer->paths->keepalives_due = peer->paths->live;
        efac_schedule(endpoint, peer);
        return;
    }
    efac_outgoing outgoing;
    size_t size = efac_framed_size(endpoint, has_conn_header(peer), 0);
    if (peer->in_flight == 0 && efac_begin_raw(endpoint, peer, size, true, &outgoing)) {
        efac_srd_tx *tx = outgoing.slot;
        efac_frame(endpoint, peer, tx, has_conn_header(peer), efac_ack_header(peer, true), no_body);
        efac_commit_raw(endpoint, peer, &outgoing, tx->immediate);
        endpoint->counters.probes++;
    }
}

void efac_send_given_up(efac_endpoint *endpoint, efac_peer *peer)
{
    unsigned index = efac_is_multirail(peer) ? endpoint->arrival_rail : 0;
    efac_srd_rail *rail = &endpoint->rail[index];
    efac_path *path = efac_is_multirail(peer) ? &peer->paths->path[index] : NULL;
    const efac_srd_destination *to = path ? &path->to : &peer->srd;
    if (rail->failure || !efac_srd_remote_try_connect(&rail->remotes, to->remote)) {
        return;
    }
    efac_srd_tx *tx =
        efac_srd_tx_get(rail, efac_framed_size(endpoint, has_conn_header(peer), 0), true);
    if (!tx) {
        return;
    }
    efac_frame(endpoint, peer, tx, has_conn_header(peer),
               (efac_header){.kind = EFAC_PACKET_GIVEN_UP}, no_body);
    efac_note_posted_to(peer, tx, to);
    if (path) {
        path->in_flight++;
    }
    efac_srd_post_send(rail, tx, to);
    efac_srd_ring_doorbell(rail);
}
