/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sequenced packets are acted on in the order sent. With `receive_sequence` at 5:
 *
 *      ... 3  4 |     5      |  6  7  8 ...
 *    duplicate: |  acted on, |  early: copied, and kept by
 *      dropped  |  then any  |  number until their turn
 *               |  kept next |
 */
#include "core/rdm/ep/arrival.h"

#include "core/rdm/base/fault.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/link/link.h"
#include "core/rdm/tag/budget.h"

static size_t early_packet_cost(const efac_packet_copy *copy)
{
    return efac_budget_block_cost(sizeof *copy + copy->size) + EFAC_ID_TABLE_BYTES_PER_NODE;
}

static efac_packet_copy *find_early(const efac_endpoint *endpoint, const efac_peer *peer,
                                    uint32_t sequence)
{
    return peer->has_early_packets ? efac_op_find(endpoint, peer, EFAC_OP_EARLY_PACKET, sequence)
                                   : NULL;
}

/* A packet that can be acted on at once leaves an empty copy, which only holds its number. */
static void keep_early(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                       efac_body body)
{
    efac_packet_copy *copy;
    if (efac_can_land_early(endpoint, peer, header)) {
        efac_dispatch(endpoint, peer, header, body);
        copy = efac_packet_copy_new(endpoint, 0);
    } else {
        copy = efac_packet_copy_new(endpoint, sizeof *header + body.size);
        memcpy(copy->bytes, header, sizeof *header);
        efac_copy(copy->bytes + sizeof *header, body.bytes, body.size);
    }
    efac_op_add(endpoint, peer, EFAC_OP_EARLY_PACKET, header->sequence, &copy->op);
    efac_budget_charge_briefly(endpoint, early_packet_cost(copy));
    peer->has_early_packets = true;
    endpoint->counters.reordered_packets++;
}

static void catch_up(efac_endpoint *endpoint, efac_peer *peer)
{
    for (efac_packet_copy *copy; (copy = find_early(endpoint, peer, peer->receive_sequence));) {
        efac_op_remove(endpoint, peer, &copy->op);
        peer->has_early_packets = !efac_list_empty(&peer->work->ops[EFAC_OP_EARLY_PACKET]);
        peer->receive_sequence++;
        efac_budget_refund(endpoint, early_packet_cost(copy));
        efac_header header;
        efac_body body = {copy->bytes, copy->size};
        if (efac_body_take(&body, &header, sizeof header)) {
            efac_dispatch(endpoint, peer, &header, body);
        }
        efac_packet_copy_free(endpoint, copy);
        efac_budget_resume_if_room(endpoint);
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
    } else if (ahead < 0 || find_early(endpoint, peer, header->sequence)) {
        endpoint->counters.duplicate_packets++;
    } else {
        keep_early(endpoint, peer, header, body);
    }
}

/* Over several rails every known type is sequenced. An unknown one must not take a turn. */
static bool arrive_on_multirail(efac_endpoint *endpoint, unsigned rail, efac_peer *peer,
                                const efac_header *header, efac_body body)
{
    efac_packet_type type = efac_header_type(header);
    if (type == EFAC_PACKET_HEADERLESS || type > EFAC_PACKET_RESET_REPLY) {
        return false;
    }
    if (peer->multirail->down_by_peer & efac_path_bit(rail)) {
        endpoint->counters.stale_packets++;
    } else {
        put_in_order(endpoint, peer, header, body);
        efac_multirail_owe_ack(endpoint, peer);
    }
    return true;
}

/* Returns false for a malformed packet. */
static bool route_packet(efac_endpoint *endpoint, unsigned rail, efac_peer *peer,
                         const efac_header *header, efac_body body)
{
    efac_packet_type type = efac_header_type(header);
    if (efac_is_multirail(peer) && rail >= peer->multirail->count) {
        return false;
    }
    if (efac_is_link_control(type)) {
        return efac_handle_link_control(endpoint, peer, rail, header, body);
    }
    if (efac_is_multirail(peer)) {
        return arrive_on_multirail(endpoint, rail, peer, header, body);
    }
    (efac_is_sequenced(type) ? put_in_order : efac_dispatch)(endpoint, peer, header, body);
    return true;
}

void efac_arrive_from(efac_endpoint *endpoint, unsigned rail, efac_peer *peer, const uint8_t *bytes,
                      size_t size)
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
    if (!route_packet(endpoint, rail, peer, &header, body)) {
        efac_drop_malformed(endpoint);
    }
}

void efac_arrive_without_handle(efac_endpoint *endpoint, unsigned rail, const efac_packet *packet)
{
    efac_packet_type type = efac_packet_type_of(packet);
    efac_peer *peer;
    if (type == EFAC_PACKET_HEADERLESS) {
        if (!efac_handle_headerless(endpoint, packet)) {
            efac_drop_malformed(endpoint);
        }
    } else if (type == EFAC_PACKET_DATAGRAM && packet->immediate == EFAC_IMMEDIATE_LONG) {
        efac_datagram_arrived(endpoint, packet);
    } else if (type != EFAC_PACKET_INVALID && efac_accept_conn_header(endpoint, packet, &peer)) {
        size_t offset = efac_packet_header_offset(packet);
        efac_arrive_from(endpoint, rail, peer, packet->bytes + offset, packet->size - offset);
    } else {
        efac_drop_malformed(endpoint);
    }
}
