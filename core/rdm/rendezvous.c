/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/rendezvous.h"

#include "core/rdm/failure.h"
#include "core/rdm/outbound.h"
#include "core/rdm/stripe.h"

#define STREAM_CHUNKS (UINT32_C(1) << EFAC_STREAM_CHUNK_BITS)
#define STREAM_GENERATIONS (UINT32_C(1) << EFAC_STREAM_GENERATION_BITS)
/* Below this, a second system call costs more than a second core saves. */
#define SHARED_COPY_SIZE_MIN (32 * EFAC_KIB)

static efac_inbound *inbound_of(efac_transfer *transfer)
{
    return EFAC_CONTAINER(transfer, efac_inbound, transfer);
}

static uint32_t stream_slot(uint32_t immediate)
{
    return immediate / (STREAM_CHUNKS * STREAM_GENERATIONS) % EFAC_STREAM_SLOTS;
}

void efac_rendezvous_release(efac_endpoint *endpoint, efac_inbound *inbound, int status)
{
    if (inbound->phase == EFAC_INBOUND_STREAMING) {
        uint32_t slot = stream_slot(inbound->stream.immediate);
        endpoint->streams.receives[slot] = NULL;
        /* A failed stream's chunks may come yet, so its slot is never given out again. */
        endpoint->streams.taken[slot] = status != 0;
        free(inbound->stream.seen);
    } else if (inbound->phase == EFAC_INBOUND_READING) {
        efac_mr_release(&endpoint->rail->registrations, inbound->read.mr);
    } else if (inbound->phase == EFAC_INBOUND_COPYING) {
        endpoint->inbox.job_in_use[inbound->copy.shared - endpoint->inbox.segment->jobs] = false;
    }
    inbound->phase = EFAC_INBOUND_CHUNKS;
}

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

/* Returns the stream's immediate, or 0 if the data must come in CHUNK packets. */
static uint32_t open_stream(efac_endpoint *endpoint, efac_inbound *inbound)
{
    efac_streams *streams = &endpoint->streams;
    size_t chunks = efac_divide_up(inbound->expected, inbound->peer->packet_max);
    if (inbound->peer->link != EFAC_LINK_SRD || efac_has_paths(inbound->peer) ||
        inbound->request->packer || chunks > STREAM_CHUNKS) {
        return 0;
    }
    uint32_t slot = take_slot(streams->taken, EFAC_STREAM_SLOTS, streams->opened);
    if (slot == EFAC_STREAM_SLOTS) {
        return 0;
    }
    uint32_t generation = streams->opened++ / EFAC_STREAM_SLOTS % STREAM_GENERATIONS;
    streams->receives[slot] = inbound;
    inbound->phase = EFAC_INBOUND_STREAMING;
    inbound->stream.seen = efac_alloc_zeroed(efac_divide_up(chunks, 8));
    inbound->stream.immediate =
        EFAC_IMMEDIATE_HEADERLESS | (slot * STREAM_GENERATIONS + generation) * STREAM_CHUNKS;
    return inbound->stream.immediate;
}

static void pull(efac_endpoint *endpoint, efac_inbound *inbound)
{
    efac_list_detach(&inbound->transfer.link);
    efac_rendezvous_release(endpoint, inbound, 0);
    efac_pull request = {.size = inbound->expected, .stream = open_stream(endpoint, inbound)};
    efac_send_reply(endpoint, inbound->peer, EFAC_PACKET_PULL, inbound->id, &request,
                    sizeof request);
}

bool efac_rendezvous_handle_headerless(efac_endpoint *endpoint, const efac_packet *packet)
{
    uint32_t chunk = packet->immediate % STREAM_CHUNKS;
    efac_inbound *inbound = endpoint->streams.receives[stream_slot(packet->immediate)];
    endpoint->counters.headerless_packets++;
    if (!inbound || inbound->stream.immediate != packet->immediate - chunk) {
        endpoint->counters.stale_packets++;
        return true;
    }
    size_t chunk_size = inbound->peer->packet_max;
    size_t offset = chunk * chunk_size;
    if (offset >= inbound->expected ||
        packet->size != efac_min(chunk_size, inbound->expected - offset)) {
        return false;
    }
    uint8_t *seen = &inbound->stream.seen[chunk / 8];
    if (*seen & 1U << chunk % 8) {
        endpoint->counters.duplicate_packets++;
        return true;
    }
    *seen |= 1U << chunk % 8;
    return efac_inbound_land(endpoint, inbound, offset, (efac_body){packet->bytes, packet->size});
}

/* ---- Fetching ---- */

static void finish_fetch(efac_endpoint *endpoint, efac_inbound *inbound)
{
    efac_send_reply(endpoint, inbound->peer, EFAC_PACKET_READ_DONE, inbound->id, NULL, 0);
    efac_inbound_finish(endpoint, inbound, 0);
}

static void advance_reads(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    efac_inbound *inbound = inbound_of(transfer);
    while (inbound->read.posted < inbound->expected) {
        efac_srd_tx *tx = efac_begin_rdma(endpoint, peer, transfer, false);
        if (!tx) {
            return;
        }
        size_t offset = inbound->read.posted;
        size_t size = efac_min(inbound->expected - offset, endpoint->rail->device.max_rdma_size);
        efac_srd_rdma read = {.local = {(uintptr_t)inbound->request->buffer + offset,
                                        (uint32_t)size, inbound->read.mr->local_key},
                              .remote_address = inbound->offer.address + offset,
                              .remote_key = inbound->offer.key};
        efac_srd_post_read(endpoint->rail, tx, &peer->srd, &read);
        inbound->read.posted += size;
        inbound->read.in_flight++;
    }
    efac_list_detach(&transfer->link);
}

static void read_completed(efac_endpoint *endpoint, efac_peer *peer, const efac_srd_tx *tx,
                           unsigned status)
{
    efac_transfer *transfer = tx->rdma_context;
    efac_inbound *inbound = inbound_of(transfer);
    if (status != EFAC_SRD_OK && inbound->read.status == EFAC_SRD_OK) {
        inbound->read.status = status;
        efac_list_detach(&transfer->link);
    }
    if (--inbound->read.in_flight > 0) {
        return;
    }
    if (inbound->read.status == EFAC_SRD_OK && inbound->read.posted == inbound->expected) {
        finish_fetch(endpoint, inbound);
    } else if (efac_peer_failed(peer)) {
        efac_peer_report_failure(endpoint, peer);
        efac_inbound_finish(endpoint, inbound, peer->failure);
    } else if (inbound->read.status != EFAC_SRD_OK) {
        endpoint->counters.rdma_fallbacks++;
        pull(endpoint, inbound);
    }
}

static void stripe_done(efac_endpoint *endpoint, efac_peer *peer, void *context, int status)
{
    efac_inbound *inbound = context;
    if (status == 0) {
        finish_fetch(endpoint, inbound);
    } else if (status == -FI_EAGAIN) {
        pull(endpoint, inbound);
    } else if (status != -FI_ECANCELED) { /* a closing endpoint leaves the receive alone */
        efac_peer_report_failure(endpoint, peer);
        efac_inbound_finish(endpoint, inbound, status);
    }
}

static bool start_stripe(efac_endpoint *endpoint, efac_inbound *inbound)
{
    efac_stripe_order order = {.local = inbound->request->buffer,
                               .size = inbound->expected,
                               .remote = inbound->offer.address,
                               .keys = inbound->keys,
                               .done = stripe_done,
                               .context = inbound};
    inbound->phase = EFAC_INBOUND_STRIPED;
    return efac_stripe_start(endpoint, inbound->peer, &order);
}

static bool start_reads(efac_endpoint *endpoint, efac_inbound *inbound)
{
    static const efac_transfer_methods methods = {.advance = advance_reads,
                                                  .rdma_completed = read_completed};
    if (!(inbound->peer->capabilities & EFAC_SRD_READ)) {
        return false;
    }
    if (efac_has_paths(inbound->peer)) {
        return start_stripe(endpoint, inbound);
    }
    efac_mr *mr = efac_mr_acquire(&endpoint->rail->registrations, inbound->request->buffer,
                                  inbound->expected, IBV_ACCESS_LOCAL_WRITE);
    if (!mr) {
        endpoint->counters.rdma_fallbacks++;
        return false;
    }
    inbound->phase = EFAC_INBOUND_READING;
    inbound->read.mr = mr;
    efac_queue_transfer(endpoint, inbound->peer, &inbound->transfer, &methods);
    return true;
}

static efac_cma_span span_of(const efac_inbound *inbound)
{
    return (efac_cma_span){inbound->request->buffer, inbound->offer.address, inbound->expected};
}

static void advance_copy(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    efac_inbound *inbound = inbound_of(transfer);
    efac_cma_outcome outcome = efac_cma_job_advance(
        &inbound->copy, peer->shm.writer, span_of(inbound), &endpoint->counters.cma_bytes);
    if (outcome == EFAC_CMA_DONE) {
        finish_fetch(endpoint, inbound);
    } else if (outcome == EFAC_CMA_FAILED) {
        pull(endpoint, inbound);
    }
}

static bool start_shared_copy(efac_endpoint *endpoint, efac_inbound *inbound)
{
    static const efac_transfer_methods methods = {.advance = advance_copy};
    efac_inbox *inbox = &endpoint->inbox;
    uint32_t job = take_slot(inbox->job_in_use, EFAC_SHM_JOBS, inbox->job_serial);
    if (job == EFAC_SHM_JOBS) {
        return false;
    }
    efac_assist assist = {inbound->expected, (uintptr_t)inbound->request->buffer, job,
                          ++inbox->job_serial};
    inbound->phase = EFAC_INBOUND_COPYING;
    efac_cma_job_start(&inbound->copy, &inbox->segment->jobs[job], assist.serial, assist.size);
    efac_send_reply(endpoint, inbound->peer, EFAC_PACKET_ASSIST, inbound->id, &assist,
                    sizeof assist);
    efac_queue_transfer(endpoint, inbound->peer, &inbound->transfer, &methods);
    return true;
}

static bool may_copy_from(const efac_endpoint *endpoint, efac_shm_writer *sender)
{
    return endpoint->config.cma && sender && efac_cma_usable(sender);
}

static bool start_copy(efac_endpoint *endpoint, efac_inbound *inbound)
{
    efac_shm_writer *sender = inbound->peer->shm.writer;
    if (!may_copy_from(endpoint, sender)) {
        return false;
    }
    if (inbound->expected >= SHARED_COPY_SIZE_MIN && start_shared_copy(endpoint, inbound)) {
        return true;
    }
    if (!efac_cma_read(sender, span_of(inbound), &endpoint->counters.cma_bytes)) {
        return false;
    }
    finish_fetch(endpoint, inbound);
    return true;
}

/* The address comes from our own send, which is checked rather than the packet. */
static bool copy_from_self(efac_endpoint *endpoint, efac_inbound *inbound)
{
    const efac_request *send = efac_outbound_offered(inbound->peer, inbound->id);
    if (!send || send->packer || send->size < inbound->expected) {
        return false;
    }
    memmove(inbound->request->buffer, send->buffer, inbound->expected);
    finish_fetch(endpoint, inbound);
    return true;
}

static bool fetch(efac_endpoint *endpoint, efac_inbound *inbound)
{
    if (inbound->offer.address == 0 || inbound->request->packer) {
        return false;
    }
    switch (inbound->peer->link) {
    case EFAC_LINK_SRD:
        return start_reads(endpoint, inbound);
    case EFAC_LINK_SHM:
        return start_copy(endpoint, inbound);
    default:
        return copy_from_self(endpoint, inbound);
    }
}

/* If the copy fails, packets fill the same buffer. */
void efac_rendezvous_stage(efac_endpoint *endpoint, efac_inbound *inbound)
{
    efac_inbound_stage(endpoint, inbound);
    efac_shm_writer *sender = inbound->peer->shm.writer;
    efac_cma_span span = {inbound->staging, inbound->offer.address, inbound->expected};
    if (!may_copy_from(endpoint, sender) ||
        !efac_cma_read(sender, span, &endpoint->counters.cma_bytes)) {
        pull(endpoint, inbound);
    } else if (inbound->request) {
        finish_fetch(endpoint, inbound);
    } else {
        inbound->phase = EFAC_INBOUND_CHUNKS;
        inbound->arrived = inbound->size;
        efac_send_reply(endpoint, inbound->peer, EFAC_PACKET_READ_DONE, inbound->id, NULL, 0);
    }
}

void efac_rendezvous_start(efac_endpoint *endpoint, efac_inbound *inbound)
{
    inbound->expected = efac_min(inbound->size, inbound->request->size);
    if (inbound->expected == 0) {
        finish_fetch(endpoint, inbound);
    } else if (inbound->offer.eager && inbound->request->packer) {
        efac_rendezvous_stage(endpoint, inbound); /* a pull would wait for the sender's next call */
    } else if (!fetch(endpoint, inbound)) {
        pull(endpoint, inbound);
    }
}
