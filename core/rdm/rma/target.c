/* SPDX-License-Identifier: BSD-3-Clause */
/* The target's side of one-sided operations. */
#include "core/rdm/link/link.h"
#include "core/rdm/rma/rma.h"

typedef struct served_get {
    efac_transfer transfer;
    efac_rma_range range;
    size_t sent;
    uint32_t id;
} served_get;

void efac_report_writedata(efac_endpoint *endpoint, efac_peer *source, size_t length, uint32_t data)
{
    if (source) {
        efac_peer_promote(endpoint, source);
    }
    endpoint->counters.writedata_arrivals++;
    efac_events_push(endpoint, source ? source->entry.index : EFAC_NO_INDEX,
                     (efac_event){FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, length, data});
}

static efac_peer *find_writer(efac_endpoint *endpoint, const efac_srd_completion *completion)
{
    endpoint->counters.peer_lookups++;
    const efac_srd_remotes *remotes = &endpoint->rail->remotes;
    uint32_t handle =
        efac_srd_remotes_find_peer(remotes, completion->source_ah, completion->source_qpn);
    return handle == EFAC_NO_HANDLE ? NULL
                                    : efac_peer_of(efac_peer_map_slot(
                                          &endpoint->av.peers, handle & EFAC_HANDLE_SLOT_MASK));
}

void efac_writedata_arrived(efac_endpoint *endpoint, const efac_srd_completion *completion)
{
    endpoint->counters.receive_completions++;
    endpoint->counters.headerless_packets++;
    if (completion->context) {
        endpoint->counters.writedata_receives++;
    } else {
        endpoint->rma.credits_out -= endpoint->rma.credits_out > 0;
    }
    efac_report_writedata(endpoint, find_writer(endpoint, completion), completion->size,
                          completion->immediate);
}

static void send_rma_done(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, bool allowed,
                          uint64_t old_value)
{
    efac_rma_done done = {.old_value = old_value, .refused = !allowed};
    efac_send_reply(endpoint, peer, EFAC_PACKET_RMA_DONE, id, &done, sizeof done);
}

/* Every packet is checked against the whole range, so a bad put writes nothing at all. */
bool efac_serve_put(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, efac_body body)
{
    efac_put put;
    if (!efac_body_take(&body, &put, sizeof put) || put.range.operation > EFAC_WRITEDATA ||
        put.offset > put.range.size || body.size > put.range.size - put.offset) {
        return false;
    }
    bool allowed = efac_regions_allow(endpoint, &put.range);
    if (allowed) {
        efac_copy((void *)(uintptr_t)(put.range.address + put.offset), body.bytes, body.size);
    }
    if (put.offset + body.size < put.range.size) {
        return true;
    }
    if (allowed && put.range.operation == EFAC_WRITEDATA) {
        efac_report_writedata(endpoint, peer, put.range.size, put.data);
    }
    if (put.wants_reply) {
        send_rma_done(endpoint, peer, id, allowed, 0);
    }
    return true;
}

static void end_get(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer, int code)
{

    (void)peer;
    (void)code;
    efac_list_remove(&transfer->link);
    efac_block_put(&endpoint->blocks, EFAC_CONTAINER(transfer, served_get, transfer),
                   sizeof(served_get));
}

/* Checks the region each time, since it may be deregistered while the link is full. */
static void advance_get(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    served_get *get = EFAC_CONTAINER(transfer, served_get, transfer);
    bool allowed = efac_regions_allow(endpoint, &get->range);
    while (allowed && get->sent < get->range.size) {
        size_t size = efac_min(get->range.size - get->sent, efac_body_max(endpoint, peer));
        efac_outgoing outgoing;
        if (!efac_begin_packet(endpoint, peer, size, &outgoing)) {
            return;
        }
        efac_write_payload(peer->link, outgoing.bytes,
                           (const void *)(uintptr_t)(get->range.address + get->sent), size);
        efac_commit_packet(endpoint, peer, &outgoing,
                           efac_data_header(EFAC_PACKET_GET_DATA, get->id, get->sent));
        get->sent += size;
    }
    if (!allowed) {
        send_rma_done(endpoint, peer, get->id, false, 0);
    }
    end_get(endpoint, peer, transfer, 0);
}

bool efac_serve_get(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, efac_body body)
{
    static const efac_transfer_methods methods = {.advance = advance_get, .fail = end_get};
    efac_rma_range range;
    if (!efac_body_take(&body, &range, sizeof range) || range.operation != EFAC_GET ||
        range.size == 0) {
        return false;
    }
    served_get *get = efac_block_get(&endpoint->blocks, sizeof *get);
    *get = (served_get){.range = range, .id = id};
    efac_queue_transfer(endpoint, peer, &get->transfer, &methods);
    return true;
}

/* The packet is sequenced, so this runs exactly once. */
bool efac_serve_atomic(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, efac_body body)
{
    efac_atomic atomic;
    if (!efac_body_take(&body, &atomic, sizeof atomic) || !efac_atomic_is_valid(&atomic.range)) {
        return false;
    }
    bool allowed = efac_regions_allow(endpoint, &atomic.range);
    send_rma_done(endpoint, peer, id, allowed, allowed ? efac_atomic_apply(&atomic) : 0);
    return true;
}
