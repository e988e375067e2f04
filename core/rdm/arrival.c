/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/arrival.h"

#include "core/rdm/eviction.h"
#include "core/rdm/rendezvous.h"

static efac_parcel *find_early(const efac_peer *peer, uint32_t sequence)
{
    efac_map_node *node = peer->has_early_packets
                              ? efac_map_find(&peer->work->early, &sequence, sizeof sequence)
                              : NULL;
    return node ? EFAC_CONTAINER(node, efac_parcel, node) : NULL;
}

/* A chunk needs no turn once its message is known, unless a packer takes the data. */
static bool can_land_early(const efac_peer *peer, const efac_header *header)
{
    if (efac_header_type(header) != EFAC_PACKET_CHUNK) {
        return false;
    }
    const efac_inbound *inbound = efac_inbound_find(peer, header->message.id);
    return inbound && efac_inbound_takes_any_order(inbound);
}

/* Keeps a copy, or an empty parcel for a packet that has been acted on and only holds a place. */
static void keep_early(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                       efac_body body)
{
    efac_parcel *parcel;
    if (can_land_early(peer, header)) {
        efac_dispatch(endpoint, peer, header, body);
        parcel = efac_parcel_new(0);
    } else {
        parcel = efac_parcel_new(sizeof *header + body.size);
        memcpy(parcel->bytes, header, sizeof *header);
        efac_copy(parcel->bytes + sizeof *header, body.bytes, body.size);
    }
    parcel->sequence = header->sequence;
    efac_map_add(&efac_peer_work_of(endpoint, peer)->early, &parcel->node, &parcel->sequence,
                 sizeof parcel->sequence);
    peer->has_early_packets = true;
    endpoint->counters.reordered_packets++;
}

static void catch_up(efac_endpoint *endpoint, efac_peer *peer)
{
    for (efac_parcel *parcel; (parcel = find_early(peer, peer->receive_sequence));) {
        efac_map_remove(&peer->work->early, &parcel->node);
        peer->has_early_packets = !efac_map_empty(&peer->work->early);
        peer->receive_sequence++;
        efac_header header;
        efac_body body = {parcel->bytes, parcel->size};
        if (efac_body_take(&body, &header, sizeof header)) {
            efac_dispatch(endpoint, peer, &header, body);
        }
        free(parcel);
    }
}

static void put_in_order(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                         efac_body body)
{
    int32_t ahead = (int32_t)(header->sequence - peer->receive_sequence);
    if (ahead == 0) {
        peer->receive_sequence++;
        efac_dispatch(endpoint, peer, header, body);
        catch_up(endpoint, peer);
    } else if (ahead < 0 || find_early(peer, header->sequence)) {
        endpoint->counters.duplicate_packets++;
    } else {
        keep_early(endpoint, peer, header, body);
    }
}

void efac_arrive_from(efac_endpoint *endpoint, efac_peer *peer, const uint8_t *bytes, size_t size)
{
    if (!peer) {
        endpoint->counters.stale_packets++;
        return;
    }
    if (efac_av_is_stranger(&peer->entry)) {
        efac_av_touch_stranger(&endpoint->av, &peer->entry);
    }
    efac_header header;
    memcpy(&header, bytes, sizeof header);
    efac_body body = {bytes + sizeof header, size - sizeof header};
    if (efac_is_sequenced(efac_header_type(&header))) {
        put_in_order(endpoint, peer, &header, body);
    } else {
        efac_dispatch(endpoint, peer, &header, body);
    }
}

/* Any packet of ours that carries an introduction answers as well as a HELLO does. */
static void accept_handle(efac_endpoint *endpoint, efac_peer *peer, uint32_t handle)
{
    if (!peer->introduced) {
        efac_send_control(endpoint, peer, (efac_header){.kind = EFAC_PACKET_HELLO}, NULL, 0);
    }
    peer->remote_handle = handle;
    peer->obstacles &= ~EFAC_OBSTACLE_NO_HANDLE;
}

/* Returns false if the introduction is from a session that has ended. */
static bool join_session(efac_endpoint *endpoint, efac_peer *peer, uint32_t handle)
{
    if (handle == peer->remote_handle) {
        return true;
    }
    if (handle == peer->retired_handle) {
        return false;
    }
    /* Only a peer that agreed to our reset has a new handle; this packet overtook its reply. */
    if (peer->obstacles & EFAC_OBSTACLE_RESETTING) {
        efac_handle_reset_reply(endpoint, peer, true);
    }
    if (peer->remote_handle != EFAC_NO_HANDLE) {
        return false;
    }
    accept_handle(endpoint, peer, handle);
    return true;
}

static bool arrive_introduced(efac_endpoint *endpoint, const efac_packet *packet)
{
    efac_introduction introduction;
    memcpy(&introduction, packet->bytes, sizeof introduction);
    if (introduction.address.version != EFAC_WIRE_VERSION ||
        introduction.handle == EFAC_NO_HANDLE || introduction.handle >= EFAC_HANDLE_LIMIT) {
        return false;
    }
    endpoint->counters.peer_lookups++;
    endpoint->counters.peer_hash_lookups++;
    efac_peer *peer;
    efac_error unreachable;
    bool current;
    if (!efac_is_sequenced(efac_packet_type_of(packet))) {
        /* A reset does not wait for these, so one may outlive its session. It never starts one. */
        peer =
            efac_peer_of(efac_peer_map_find(&endpoint->av.peers, introduction.address.incarnation));
        current = peer && peer->remote_handle == introduction.handle;
    } else if (efac_peer_for_address(endpoint, &introduction.address, &peer, &unreachable)) {
        return false;
    } else {
        current = join_session(endpoint, peer, introduction.handle);
    }
    efac_arrive_from(endpoint, current ? peer : NULL, packet->bytes + sizeof introduction,
                     packet->size - sizeof introduction);
    return true;
}

void efac_arrive_without_handle(efac_endpoint *endpoint, const efac_packet *packet)
{
    efac_packet_type type = efac_packet_type_of(packet);
    bool understood = type == EFAC_PACKET_HEADERLESS
                          ? efac_rendezvous_handle_headerless(endpoint, packet)
                          : type != EFAC_PACKET_INVALID && arrive_introduced(endpoint, packet);
    if (!understood) {
        efac_drop_malformed(endpoint);
    }
}
