/* SPDX-License-Identifier: BSD-3-Clause */
/* Fetching an RTS's data: by RDMA read, by CMA, or by asking for packets with a CTS. */
#include "core/rdm/base/fault.h"
#include "core/rdm/path/rdma.h"
#include "core/rdm/tag/rx_op.h"
#include "core/rdm/tag/tx_op.h"
#include "core/rdm/tag/window.h"

#define STREAM_CHUNKS (UINT32_C(1) << EFAC_STREAM_CHUNK_BITS)
#define STREAM_GENERATIONS (UINT32_C(1) << EFAC_STREAM_GENERATION_BITS)
/* Below this, a second system call costs more than a second core saves. */
#define SHARED_COPY_SIZE_MIN (32 * EFAC_KIB)

/* Takes a free slot, searching from `start`. Returns `count` when there is none. */
static uint32_t take_slot(bool *taken, uint32_t count, uint32_t start)
{
    for (uint32_t step = 0; step < count; step++) {
        uint32_t slot = (start + step) % count;
        if (!taken[slot]) {
            taken[slot] = true;
            return slot;
        }
    }
    return count;
}

/* ---- Streaming ---- */

/* Enters the STREAMING phase, unless the data must come in DATA packets. */
static void open_stream(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    efac_streams *streams = &endpoint->tag.streams;
    size_t chunks = efac_divide_up(efac_rx_tail_size(rx_op), rx_op->peer->packet_max);
    if (efac_is_multirail(rx_op->peer) || rx_op->request->packer || chunks > STREAM_CHUNKS) {
        return;
    }
    uint32_t slot = take_slot(streams->taken, EFAC_STREAM_SLOTS, streams->opened);
    if (slot == EFAC_STREAM_SLOTS) {
        return;
    }
    uint32_t generation = streams->opened++ / EFAC_STREAM_SLOTS % STREAM_GENERATIONS;
    streams->receives[slot] = rx_op;
    rx_op->phase = EFAC_RX_STREAMING;
    rx_op->stream.seen_size = (uint32_t)efac_divide_up(chunks, 8);
    rx_op->stream.seen = efac_block_get(&endpoint->blocks, rx_op->stream.seen_size);
    memset(rx_op->stream.seen, 0, rx_op->stream.seen_size);
    rx_op->stream.immediate =
        EFAC_IMMEDIATE_HEADERLESS | (slot * STREAM_GENERATIONS + generation) * STREAM_CHUNKS;
}

static void send_cts(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    efac_rx_leave_phase(endpoint, rx_op, 0);
    if (rx_op->peer->link == EFAC_LINK_SRD) {
        open_stream(endpoint, rx_op);
        efac_window_join(endpoint, rx_op);
        return;
    }
    efac_cts cts = {.size = rx_op->expected, .granted = EFAC_GRANT_ALL};
    efac_send_reply(endpoint, rx_op->peer, EFAC_PACKET_CTS, rx_op->id, &cts, sizeof cts);
}

bool efac_handle_headerless(efac_endpoint *endpoint, const efac_packet *packet)
{
    uint32_t chunk = packet->immediate % STREAM_CHUNKS;
    efac_rx_op *rx_op = endpoint->tag.streams.receives[efac_stream_slot(packet->immediate)];
    endpoint->counters.headerless_packets++;
    if (!rx_op || rx_op->stream.immediate != packet->immediate - chunk) {
        endpoint->counters.stale_packets++;
        return true;
    }
    size_t chunk_size = rx_op->peer->packet_max;
    size_t offset = rx_op->rts.head + chunk * chunk_size;
    if (offset >= rx_op->expected ||
        packet->size != efac_min(chunk_size, rx_op->expected - offset)) {
        return false;
    }
    uint8_t *seen = &rx_op->stream.seen[chunk / 8];
    if (*seen & 1U << chunk % 8) {
        endpoint->counters.duplicate_packets++;
        return true;
    }
    *seen |= 1U << chunk % 8;
    return efac_rx_land(endpoint, rx_op, offset, (efac_body){packet->bytes, packet->size});
}

/* ---- Fetching ---- */

static void finish_fetch(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    efac_send_reply(endpoint, rx_op->peer, EFAC_PACKET_FIN, rx_op->id, NULL, 0);
    efac_rx_leave_phase(endpoint, rx_op, 0);
    rx_op->arrived += efac_rx_tail_size(rx_op);
    efac_rx_settle(endpoint, rx_op);
}

static void read_done(efac_endpoint *endpoint, efac_peer *peer, void *context, int status)
{
    efac_rx_op *rx_op = context;
    if (status == 0) {
        finish_fetch(endpoint, rx_op);
    } else if (status == -FI_EAGAIN) {
        send_cts(endpoint, rx_op);
    } else if (status != -FI_ECANCELED) { /* a closing endpoint leaves the receive alone */
        efac_peer_report_failure(endpoint, peer);
        efac_rx_finish(endpoint, rx_op, status);
    }
}

/* A use of our buffer counts even if the sender's is new, so that both are known next time. */
static bool start_read(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    uint8_t *buffer = rx_op->request->buffer;
    bool pays = rx_op->peer->capabilities & EFAC_SRD_READ &&
                (rx_op->rts.wants_read || efac_registering_pays(endpoint, buffer, rx_op->expected));
    if (!pays || rx_op->rts.address == 0) {
        return false;
    }
    efac_rdma_order order = {.local = buffer + rx_op->rts.head,
                             .size = efac_rx_tail_size(rx_op),
                             .lead = rx_op->rts.head,
                             .remote = rx_op->rts.address + rx_op->rts.head,
                             .keys = rx_op->rts.keys,
                             .done = read_done,
                             .context = rx_op};
    rx_op->phase = EFAC_RX_READING;
    return efac_rdma_start(endpoint, rx_op->peer, &order);
}

static efac_cma_span span_of(const efac_rx_op *rx_op)
{
    return (efac_cma_span){rx_op->request->buffer, rx_op->rts.address, rx_op->expected};
}

static void advance_copy(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    efac_rx_op *rx_op = EFAC_CONTAINER(transfer, efac_rx_op, transfer);
    efac_cma_outcome outcome = efac_cma_job_advance(&rx_op->copy, peer->shm.writer, span_of(rx_op),
                                                    &endpoint->counters.cma_bytes);
    if (outcome == EFAC_CMA_DONE) {
        finish_fetch(endpoint, rx_op);
    } else if (outcome == EFAC_CMA_FAILED) {
        send_cts(endpoint, rx_op);
    }
}

static bool start_shared_copy(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    static const efac_transfer_methods methods = {.advance = advance_copy, .needs_no_room = true};

    uint32_t job =
        take_slot(endpoint->tag.cma_job_taken, EFAC_SHM_JOBS, endpoint->tag.cma_jobs_started);
    if (job == EFAC_SHM_JOBS) {
        return false;
    }
    efac_assist assist = {rx_op->expected, (uintptr_t)rx_op->request->buffer, job,
                          ++endpoint->tag.cma_jobs_started};
    rx_op->phase = EFAC_RX_COPYING;
    efac_cma_job_start(&rx_op->copy, &endpoint->inbox->jobs[job], assist.serial, assist.size);
    efac_send_reply(endpoint, rx_op->peer, EFAC_PACKET_ASSIST, rx_op->id, &assist, sizeof assist);
    efac_queue_transfer(endpoint, rx_op->peer, &rx_op->transfer, &methods);
    return true;
}

/* Only an idle sender helps. A rank that is sending too takes it that its peers are as busy. */
static bool wants_help(const efac_endpoint *endpoint, const efac_rx_op *rx_op)
{
    return rx_op->expected >= SHARED_COPY_SIZE_MIN &&
           endpoint->tag.heads.unfinished[EFAC_LINK_SHM] == 0;
}

static bool start_copy(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    efac_shm_writer *sender = rx_op->peer->shm.writer;
    if (rx_op->rts.address == 0 || !endpoint->config.cma || !sender || !efac_cma_usable(sender)) {
        return false;
    }
    if (wants_help(endpoint, rx_op) && start_shared_copy(endpoint, rx_op)) {
        return true;
    }
    if (!efac_cma_read(sender, span_of(rx_op), &endpoint->counters.cma_bytes)) {
        return false;
    }
    finish_fetch(endpoint, rx_op);
    return true;
}

/* Takes the address from our own send, and does not trust the packet. */
static bool copy_from_self(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    const efac_request *send = efac_tx_awaiting_rendezvous(endpoint, rx_op->peer, rx_op->id);
    if (!send || send->packer || send->size < rx_op->expected) {
        return false;
    }
    memmove(rx_op->request->buffer, send->buffer, rx_op->expected);
    finish_fetch(endpoint, rx_op);
    return true;
}

/* Returns false if the data must come in packets. */
static bool start_fetch(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    if (rx_op->request->packer) {
        return false;
    }
    switch (rx_op->peer->link) {
    case EFAC_LINK_SRD:
        return start_read(endpoint, rx_op);
    case EFAC_LINK_SHM:
        return start_copy(endpoint, rx_op);
    default:
        return copy_from_self(endpoint, rx_op);
    }
}

/* The head comes whole, however little of it the receive can hold. */
static void start_rendezvous(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    rx_op->expected = efac_max(efac_min(rx_op->size, rx_op->request->size), rx_op->rts.head);
    if (rx_op->staging) {
        efac_rx_unstage(endpoint, rx_op);
    }
    if (efac_rx_tail_size(rx_op) == 0) {
        finish_fetch(endpoint, rx_op);
    } else if (!start_fetch(endpoint, rx_op)) {
        send_cts(endpoint, rx_op);
    }
}

void efac_rx_match(efac_endpoint *endpoint, efac_rx_op *rx_op, efac_request *request)
{
    efac_peer *peer = rx_op->peer;
    assert(!rx_op->request);
    rx_op->request = request;
    efac_peer_promote(endpoint, peer);
    if (rx_op->phase == EFAC_RX_FAILED) {
        efac_peer_report_failure(endpoint, peer);
        efac_rx_finish(endpoint, rx_op, peer->failure);
        return;
    }
    if (rx_op->phase == EFAC_RX_RTS) {
        start_rendezvous(endpoint, rx_op);
        return;
    }
    if (rx_op->wants_ack) {
        efac_send_reply(endpoint, peer, EFAC_PACKET_SYNC_ACK, rx_op->id, NULL, 0);
    }
    if (rx_op->staging) {
        efac_rx_settle(endpoint, rx_op);
    }
}
