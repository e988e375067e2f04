/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes packets without regard to their type, so that new types need nothing here. */
#include "test/fuzz/world.h"

#include "core/rdm/ep/arrival.h"
#include "core/rdm/path/path.h"

typedef struct draft {
    uint8_t *bytes;
    size_t size;
} draft;

static void add_at(draft packet, size_t offset, uint64_t value, size_t width)
{
    uint64_t field = 0;
    if (offset + width <= packet.size) {
        memcpy(&field, packet.bytes + offset, width);
        field += value;
        memcpy(packet.bytes + offset, &field, width);
    }
}

static efac_peer *peer_for(efac_endpoint *at, const efac_endpoint *about)
{
    return efac_peer_of(efac_peer_map_find(&at->av.peers, about->address.incarnation));
}

/* The id of the chosen operation of that kind, or of the last if there are fewer. */
static bool choose_id(const efac_peer *peer, efac_op_kind kind, unsigned choice, uint32_t *id)
{
    EFAC_LIST_FOREACH (link, &peer->work->ops[kind]) {
        *id = (uint32_t)EFAC_CONTAINER(link, efac_op, link)->node.id;
        if (choice-- == 0) {
            break;
        }
    }
    return !efac_list_empty(&peer->work->ops[kind]);
}

static uint32_t live_id(const efac_peer *peer, const fuzz_step *step)
{
    uint32_t id = 0;
    bool found = (step->flags & FUZZ_RX_ID && choose_id(peer, EFAC_OP_RX, step->choice, &id)) ||
                 (step->flags & FUZZ_TX_ID && choose_id(peer, EFAC_OP_TX, step->choice, &id)) ||
                 (step->flags & FUZZ_RMA_ID && choose_id(peer, EFAC_OP_RMA, step->choice, &id));
    return found ? id : 0;
}

static void add_live_values(draft packet, size_t header, const efac_peer *peer,
                            const fuzz_step *step)
{
    if (peer && step->flags & FUZZ_NEXT_SEQUENCE) {
        add_at(packet, header + offsetof(efac_header, sequence), peer->receive_sequence,
               sizeof(uint32_t));
    }
    if (peer && peer->work) {
        add_at(packet, header + offsetof(efac_header, message.id), live_id(peer, step),
               sizeof(uint32_t));
    }
    if (peer && efac_is_multirail(peer) && step->flags & FUZZ_ACKNOWLEDGED) {
        uint32_t acknowledged = peer->multirail->rtx.acknowledged;
        add_at(packet, header + offsetof(efac_header, ack.received), acknowledged,
               sizeof acknowledged);
    }
    if (peer && efac_is_multirail(peer) && step->flags & FUZZ_SACK_BASE) {
        uint32_t acknowledged = peer->multirail->rtx.acknowledged;
        add_at(packet, header + sizeof(efac_header), acknowledged, sizeof acknowledged);
    }
    if (step->flags & FUZZ_REGION) {
        add_at(packet, header + sizeof(efac_header), world_region_address(step->side),
               sizeof(uint64_t));
    }
    if (step->flags & FUZZ_ADDRESS) {
        add_at(packet, header + sizeof(efac_header) + step->address_at,
               world_buffer_address(step->choice), sizeof(uint64_t));
    }
}

/* Returns the size of a true connection header. */
static size_t add_conn_header(draft packet, unsigned side)
{
    const efac_peer *us = peer_for(world_other(side), world_endpoint(side));
    efac_conn_header conn_header = {world_other(side)->address,
                                    us ? us->entry.handle : UINT32_C(1) << EFAC_HANDLE_SLOT_BITS,
                                    0};
    uint8_t bytes[sizeof conn_header + sizeof world_other(side)->more_rails];
    memcpy(bytes, &conn_header, sizeof conn_header);
    memcpy(bytes + sizeof conn_header, world_other(side)->more_rails,
           sizeof bytes - sizeof conn_header);
    size_t size = efac_conn_header_size(conn_header.address.more_rails);
    for (size_t i = 0; i < efac_min(size, packet.size); i++) {
        packet.bytes[i] ^= bytes[i];
    }
    return size;
}

static uint32_t stream_immediate(const efac_endpoint *endpoint, unsigned choice)
{
    for (unsigned i = 0; i < EFAC_STREAM_SLOTS; i++) {
        const efac_rx_op *rx_op = endpoint->tag.streams.receives[(choice + i) % EFAC_STREAM_SLOTS];
        if (rx_op) {
            return rx_op->stream.immediate;
        }
    }
    return EFAC_IMMEDIATE_HEADERLESS;
}

/* Returns the immediate. */
static uint32_t route(draft packet, const fuzz_step *step)
{
    efac_endpoint *endpoint = world_endpoint(step->side);
    const efac_peer *peer = peer_for(endpoint, world_other(step->side));
    switch (step->route % FUZZ_ROUTES) {
    case FUZZ_FROM_PEER:
        add_live_values(packet, 0, peer, step);
        return peer ? peer->entry.handle : EFAC_IMMEDIATE_LONG;
    case FUZZ_CONN_HEADER:
        add_live_values(packet, add_conn_header(packet, step->side), peer, step);
        return EFAC_IMMEDIATE_LONG;
    case FUZZ_IN_STREAM:
        return stream_immediate(endpoint, step->choice) + step->value;
    default:
        return step->value;
    }
}

static uint64_t dropped(const efac_endpoint *endpoint)
{
    return endpoint->counters.malformed_packets + endpoint->counters.stale_packets;
}

void forge_packet(const fuzz_step *step, const uint8_t *given, size_t given_size)
{
    efac_endpoint *endpoint = world_endpoint(step->side);
    size_t size = step->size % (efac_max(endpoint->address.mtu, EFAC_SHM_PACKET_MAX) + 1);
    draft packet = {efac_alloc_zeroed(size), size};
    memcpy(packet.bytes, given, efac_min(given_size, size));
    efac_packet sent = efac_packet_of(packet.bytes, (uint32_t)size, route(packet, step));
    uint64_t dropped_before = dropped(endpoint);

    efac_lock(endpoint);
    efac_arrive_on(endpoint, step->value % endpoint->rail_count, sent.bytes, sent.size,
                   sent.immediate, endpoint->rail_count > 1);
    FUZZ_REQUIRE(efac_packet_type_of(&sent) != EFAC_PACKET_INVALID ||
                 dropped(endpoint) == dropped_before + 1);
    free(packet.bytes);
    efac_leave(endpoint);
}
