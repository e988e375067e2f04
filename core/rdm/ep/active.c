/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Active messages. A message goes straight into a packet, or into a *batch* that waits among the
 * peer's transfers for the next flush, and that later messages join. Throttling holds neither.
 */
#include "core/rdm/base/fault.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/link/link.h"
#include "core/rdm/rma/rma.h"
#include "core/util/clock.h"

/* Each further batch sends all that wait, so that messages to many peers do not pile up. */
#define HELD_BATCHES_MAX 64

typedef struct efac_am_batch {
    efac_transfer transfer;
    size_t size;
    uint8_t bytes[EFAC_AM_SIZE_MAX];
} efac_am_batch;

static const efac_header active_header = {.kind = EFAC_PACKET_ACTIVE};

/* Allows for the longest connection header, so that both ends find the same size. */
static size_t size_max_for(const efac_peer *peer)
{
    size_t headers = efac_conn_header_size(EFAC_RAILS_MAX - 1) + sizeof(efac_header);
    return efac_min(peer->packet_max - headers, EFAC_AM_SIZE_MAX) & ~(sizeof(uint64_t) - 1);
}

/* ---- Batches ---- */

static void end_batch(efac_endpoint *endpoint, efac_transfer *transfer)
{
    efac_list_remove(&transfer->link);
    efac_block_put(&endpoint->blocks, transfer, sizeof(efac_am_batch));
    endpoint->unfinished_sends--;
}

static void send_batch(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    const efac_am_batch *batch = (const efac_am_batch *)transfer;
    efac_outgoing outgoing;
    if (efac_begin_packet(endpoint, peer, batch->size, &outgoing)) {
        memcpy(outgoing.bytes, batch->bytes, batch->size);
        efac_commit_packet(endpoint, peer, &outgoing, active_header);
        endpoint->counters.am_packets++;
        end_batch(endpoint, transfer);
    }
}

/* The owner learns of the failure from efac_am_check_on, if it waits for an answer. */
static void fail_batch(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer, int code)
{
    (void)peer;
    (void)code;
    end_batch(endpoint, transfer);
}

static const efac_transfer_methods batch_methods = {.advance = send_batch, .fail = fail_batch};

static bool has_transfers(const efac_peer *peer)
{
    return peer->work && !efac_list_empty(&peer->work->transfers);
}

/* Returns the batch that a message may join, or NULL. */
static efac_am_batch *open_batch(const efac_peer *peer, size_t size)
{
    efac_transfer *last = EFAC_CONTAINER(peer->work->transfers.prev, efac_transfer, link);
    efac_am_batch *batch = last->methods == &batch_methods ? (efac_am_batch *)last : NULL;
    return batch && batch->size + size <= size_max_for(peer) ? batch : NULL;
}

static efac_am_batch *new_batch(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_am_state *am = &endpoint->ep.am;
    if (!am->is_handling && ++am->batches % HELD_BATCHES_MAX == 0 && endpoint->has_waiting) {
        efac_flush_waiting(endpoint);
    }
    efac_am_batch *batch = efac_block_get(&endpoint->blocks, sizeof *batch);
    batch->size = 0;
    endpoint->unfinished_sends++;
    efac_queue_transfer(endpoint, peer, &batch->transfer, &batch_methods);
    return batch;
}

/* ---- Sending ---- */

/* A handler runs in the middle of a poll, so its batches wait for the flush that follows. */
static void flush_unless_handling(efac_endpoint *endpoint, efac_peer *peer)
{
    if (!endpoint->ep.am.is_handling) {
        efac_flush_peer(endpoint, peer);
    }
}

static efac_peer *peer_for_message(efac_endpoint *endpoint, fi_addr_t address)
{
    efac_peer *peer = efac_peer_at(endpoint, address);
    if (EFAC_UNLIKELY(!peer)) {
        efac_fatal("a window names a rank that has been disconnected. Fix: free windows before "
                   "MPI_Comm_disconnect.");
    }
    return peer;
}

uint8_t *efac_am_begin(efac_endpoint *endpoint, fi_addr_t destination, size_t size, bool may_hold)
{
    efac_am_state *am = &endpoint->ep.am;
    efac_peer *peer = am->peer = peer_for_message(endpoint, destination);
    assert(size <= size_max_for(peer));
    efac_am_batch *batch = NULL;
    if (has_transfers(peer) && !(batch = open_batch(peer, size))) {
        flush_unless_handling(endpoint, peer);
    }
    am->may_hold = may_hold;
    am->is_packet = !may_hold && !has_transfers(peer) &&
                    !(peer->obstacles & (EFAC_OBSTACLE_RESETTING | EFAC_OBSTACLE_FAILED)) &&
                    efac_begin_packet(endpoint, peer, size, &am->packet);
    if (am->is_packet) {
        return am->packet.bytes;
    }
    batch = batch ? batch : new_batch(endpoint, peer);
    batch->size += size;
    return batch->bytes + batch->size - size;
}

void efac_am_commit(efac_endpoint *endpoint)
{
    efac_am_state *am = &endpoint->ep.am;
    if (am->is_packet) {
        efac_commit_packet(endpoint, am->peer, &am->packet, active_header);
        endpoint->counters.am_packets++;
    } else if (!am->may_hold) {
        flush_unless_handling(endpoint, am->peer);
    }
}

/* ---- Receiving ---- */

bool efac_am_handle(efac_endpoint *endpoint, efac_peer *peer, efac_body body)
{
    efac_am_state *am = &endpoint->ep.am;
    if (!am->handler) {
        return true; /* the last window is gone, and nobody waits for an answer from it */
    }
    efac_peer_promote(endpoint, peer); /* so that the handler can answer */
    am->is_handling = true;
    bool well_formed =
        am->handler(efac_av_translate(&endpoint->av, peer->entry.index), body.bytes, body.size);
    am->is_handling = false;
    return well_formed;
}

/* ---- The lock, and the other calls that are made under it ---- */

void efac_am_enter(efac_endpoint *endpoint)
{
    efac_lock(endpoint);
}

void efac_am_leave(efac_endpoint *endpoint)
{
    efac_leave(endpoint);
}

void efac_am_listen(efac_endpoint *endpoint, efac_am_handler *handler)
{
    endpoint->ep.am.handler = handler;
}

void efac_am_complete_later(efac_endpoint *endpoint, efac_request *request)
{
    efac_complete(endpoint, request, request->status);
}

efac_route efac_am_route(efac_endpoint *endpoint, fi_addr_t address)
{
    const efac_peer *peer = peer_for_message(endpoint, address);
    unsigned capabilities = peer->capabilities;
    bool writes = capabilities & EFAC_SRD_WRITE;
    return (efac_route){.message_max = (uint16_t)size_max_for(peer),
                        .device_access = (capabilities & EFAC_SRD_READ ? EFAC_REMOTE_READ : 0) |
                                         (writes ? EFAC_REMOTE_WRITE : 0),
                        .is_self = peer->link == EFAC_LINK_SELF,
                        .is_shm = peer->link == EFAC_LINK_SHM,
                        .writedata_is_one_trip =
                            writes && !efac_is_multirail(peer) &&
                            capabilities & (EFAC_SRD_UNSOLICITED | EFAC_SRD_WRITEDATA_CONSUMES)};
}

void efac_am_admit(efac_endpoint *endpoint, fi_addr_t address)
{
    efac_rma_admit(endpoint, peer_for_message(endpoint, address));
}

int efac_am_check_on(efac_endpoint *endpoint, fi_addr_t address, uint64_t *quiet_since_us)
{
    efac_peer *peer = peer_for_message(endpoint, address);
    if (efac_peer_failed(peer) && !efac_peer_is_awaited(peer)) {
        efac_peer_report_failure(endpoint, peer);
        return peer->failure;
    }
    uint64_t now = efac_now_us();
    if (now - *quiet_since_us >= UINT64_C(1000) * endpoint->config.keepalive_interval_ms) {
        *quiet_since_us = now;
        if (peer->link == EFAC_LINK_SRD) {
            efac_send_keepalive(endpoint, peer);
        }
    }
    return 0;
}
