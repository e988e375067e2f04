/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/ep/arrival.h"

#include "core/rdm/base/fault.h"
#include "core/rdm/base/queue.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/link/link.h"
#include "core/rdm/path/multirail.h"

static efac_packet_copy *find_early(const efac_peer *peer, uint32_t sequence)
{
    efac_map_node *node = peer->has_early_packets
                              ? efac_map_find(&peer->work->early, &sequence, sizeof sequence)
                              : NULL;
    return node ? EFAC_CONTAINER(node, efac_packet_copy, node) : NULL;
}

/* Keeps a copy, or an empty parcel for a packet that has been acted on and only holds a place. */
static void keep_early(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                       efac_body body)
{
    efac_packet_copy *copy;
    if (efac_can_land_early(peer, header)) {
        efac_dispatch(endpoint, peer, header, body);
        copy = efac_packet_copy_new(0);
    } else {
        copy = efac_packet_copy_new(sizeof *header + body.size);
        memcpy(copy->bytes, header, sizeof *header);
        efac_copy(copy->bytes + sizeof *header, body.bytes, body.size);
    }
    copy->sequence = header->sequence;
    efac_map_add(&efac_peer_work_of(endpoint, peer)->early, &copy->node, &copy->sequence,
                 sizeof copy->sequence);
    peer->has_early_packets = true;
    endpoint->counters.reordered_packets++;
}

static void catch_up(efac_endpoint *endpoint, efac_peer *peer)
{
    for (efac_packet_copy *copy; (copy = find_early(peer, peer->receive_sequence));) {
        efac_map_remove(&peer->work->early, &copy->node);
        peer->has_early_packets = !efac_map_empty(&peer->work->early);
        peer->receive_sequence++;
        efac_header header;
        efac_body body = {copy->bytes, copy->size};
        if (efac_body_take(&body, &header, sizeof header)) {
            efac_dispatch(endpoint, peer, &header, body);
        }
        free(copy);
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

/* Over several rails nearly every type is sequenced, and nonsense must not take a packet's turn. */
static bool suits_paths(const efac_endpoint *endpoint, const efac_peer *peer, efac_packet_type type)
{
    return endpoint->arrival_rail < peer->paths->count && type != EFAC_PACKET_HEADERLESS &&
           (type <= EFAC_PACKET_RESET_REPLY || efac_is_link_control(type));
}

void efac_arrive_from(efac_endpoint *endpoint, efac_peer *peer, const uint8_t *bytes, size_t size)
{
    if (!peer) {
        endpoint->counters.stale_packets++;
        return;
    }
    if (efac_av_is_implicit(&peer->entry)) {
        efac_av_touch_implicit(&endpoint->av, &peer->entry);
    }
    efac_header header;
    memcpy(&header, bytes, sizeof header);
    efac_body body = {bytes + sizeof header, size - sizeof header};
    efac_packet_type type = efac_header_type(&header);
    if (EFAC_UNLIKELY(efac_is_multirail(peer)) && !suits_paths(endpoint, peer, type)) {
        efac_drop_malformed(endpoint);
    } else if (EFAC_UNLIKELY(efac_is_multirail(peer)) && !efac_is_link_control(type)) {
        if (!efac_multirail_arrival_is_late(endpoint, peer)) {
            put_in_order(endpoint, peer, &header, body);
            efac_multirail_owe_ack(endpoint, peer);
        }
    } else if (efac_is_sequenced(type)) {
        put_in_order(endpoint, peer, &header, body);
    } else {
        efac_dispatch(endpoint, peer, &header, body);
    }
}

static bool arrive_with_conn_header(efac_endpoint *endpoint, const efac_packet *packet)
{
    efac_conn_header conn_header;
    memcpy(&conn_header, packet->bytes, sizeof conn_header);
    efac_whole_address address = {.first = conn_header.address};
    if (address.first.version != EFAC_WIRE_VERSION || address.first.more_rails >= EFAC_RAILS_MAX ||
        conn_header.handle == EFAC_NO_HANDLE || conn_header.handle >= EFAC_HANDLE_LIMIT) {
        return false;
    }
    size_t offset = efac_packet_header_offset(packet);
    memcpy(address.more, packet->bytes + sizeof conn_header, offset - sizeof conn_header);
    endpoint->counters.peer_lookups++;
    endpoint->counters.peer_hash_lookups++;
    efac_packet_type type = efac_packet_type_of(packet);
    efac_peer *peer;
    efac_error unreachable;
    /* A PATH_DOWN may be all that arrives of a session whose first packets were lost. */
    if (!efac_is_sequenced(type) && type != EFAC_PACKET_PATH_DOWN) {
        peer = efac_sender_of_unsequenced(endpoint, &conn_header, type);
    } else if (efac_peer_for_address(endpoint, &address.first, &peer, &unreachable)) {
        return false;
    } else if (!efac_join_connection(endpoint, peer, conn_header.handle)) {
        peer = NULL;
    }
    efac_arrive_from(endpoint, peer, packet->bytes + offset, packet->size - offset);
    return true;
}

void efac_arrive_without_handle(efac_endpoint *endpoint, const efac_packet *packet)
{
    efac_packet_type type = efac_packet_type_of(packet);
    bool understood =
        type == EFAC_PACKET_HEADERLESS
            ? efac_rendezvous_handle_headerless(endpoint, packet)
            : type != EFAC_PACKET_INVALID && arrive_with_conn_header(endpoint, packet);
    if (!understood) {
        efac_drop_malformed(endpoint);
    }
}
