/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending link control packets. No copy is kept: each is built from the state when it is due. */
#include "core/rdm/path/multirail.h"

static const efac_body no_body;

static bool send_on_path(efac_endpoint *endpoint, efac_peer *peer, unsigned rail,
                         efac_header header, efac_body body)
{
    bool has_conn_header = efac_needs_conn_header(peer);
    size_t size = efac_headers_size(endpoint, has_conn_header) + body.size;
    efac_srd_tx *tx = efac_path_reserve(endpoint, peer, rail, size, true);
    if (tx) {
        efac_path_post_packet(endpoint, peer, rail, tx, has_conn_header, header, body);
    }
    return tx;
}

static bool send_on_home_path(efac_endpoint *endpoint, efac_peer *peer, efac_header header,
                              efac_body body)
{
    return peer->multirail->live &&
           send_on_path(endpoint, peer, efac_multirail_home(peer->multirail), header, body);
}

static efac_header ack_header(const efac_peer *peer, bool wants_answer)
{
    return (efac_header){.kind = EFAC_PACKET_ACK, .ack = {peer->receive_sequence, wants_answer}};
}

/* Failed paths with nothing in flight. Only then is it known whether a write may still land. */
static uint8_t drained_paths(const efac_multirail *paths)
{
    uint8_t drained = 0;
    for (unsigned rail = 0; rail < paths->count; rail++) {
        drained |= paths->path[rail].in_flight == 0 ? efac_path_bit(rail) : 0;
    }
    return drained & paths->unpurged;
}

static void send_path_down(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_multirail *paths = peer->multirail;
    uint8_t drained = drained_paths(paths);
    efac_header header = {.kind = EFAC_PACKET_PATH_DOWN,
                          .path_down = {drained, drained & paths->doubtful}};
    if (drained & ~paths->path_down_sent && send_on_home_path(endpoint, peer, header, no_body)) {
        paths->path_down_sent = drained;
    }
}

static bool send_sack(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_header header = {.kind = EFAC_PACKET_SACK, .sack.paths = peer->multirail->down_by_peer};
    for (unsigned rail = 0; rail < peer->multirail->count; rail++) {
        header.sack.dead_rails |= endpoint->rail[rail].failure ? efac_path_bit(rail) : 0;
    }
    efac_sack sack = {.received = peer->receive_sequence};
    EFAC_LIST_FOREACH (link, &peer->work->ops[EFAC_OP_EARLY_PACKET]) {
        efac_sack_add(&sack, (uint32_t)EFAC_CONTAINER(link, efac_op, link)->node.id);
    }
    return send_on_home_path(endpoint, peer, header,
                             (efac_body){(const uint8_t *)&sack, sizeof sack});
}

/* A path with work in flight needs no keepalive: that work tests it. */
static void send_keepalives(efac_endpoint *endpoint, efac_peer *peer, unsigned paths)
{
    for (unsigned rail = 0; rail < efac_path_count(peer); rail++) {
        const efac_path *path = efac_path_of(peer, rail);
        if (paths & efac_live_paths(peer) & efac_path_bit(rail) &&
            (path ? path->in_flight : peer->in_flight) == 0) {
            endpoint->counters.probes +=
                send_on_path(endpoint, peer, rail, ack_header(peer, true), no_body);
        }
    }
}

bool efac_control_is_due(const efac_multirail *paths)
{
    return paths->ack_due || paths->sack_due || paths->keepalives_due ||
           drained_paths(paths) & ~paths->path_down_sent;
}

void efac_control_send_due(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_multirail *paths = peer->multirail;
    send_path_down(endpoint, peer);
    paths->sack_due = paths->sack_due && !send_sack(endpoint, peer);
    send_keepalives(endpoint, peer, paths->keepalives_due);
    paths->keepalives_due = 0;
    paths->ack_due =
        paths->ack_due && !send_on_home_path(endpoint, peer, ack_header(peer, false), no_body);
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
        peer->multirail->keepalives_due = peer->multirail->live;
        efac_schedule(endpoint, peer);
    } else {
        send_keepalives(endpoint, peer, efac_live_paths(peer));
    }
}

/* The peer would otherwise wait for ever. It has failed, so efac_path_reserve would refuse. */
void efac_send_given_up(efac_endpoint *endpoint, efac_peer *peer, unsigned rail)
{
    efac_srd_rail *nic = &endpoint->rail[rail];
    efac_srd_remote *remote = efac_path_destination(peer, efac_path_of(peer, rail))->remote;
    bool has_conn_header = efac_needs_conn_header(peer);
    efac_srd_tx *tx = !nic->failure && efac_srd_remote_try_connect(&nic->remotes, remote)
                          ? efac_srd_tx_get(nic, efac_headers_size(endpoint, has_conn_header), true)
                          : NULL;
    if (tx) {
        efac_path_post_packet(endpoint, peer, rail, tx, has_conn_header,
                              (efac_header){.kind = EFAC_PACKET_GIVEN_UP}, no_body);
        efac_srd_ring_doorbell(nic);
    }
}
