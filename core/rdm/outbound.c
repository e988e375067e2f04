/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/outbound.h"

#include "core/rdm/budget.h"
#include "core/rdm/paths.h"
#include "core/shm/cma.h"

static efac_outbound *create(efac_endpoint *endpoint, efac_request *request)
{
    efac_outbound *outbound = efac_pool_get(&endpoint->outbounds);
    *outbound = (efac_outbound){.request = request};
    efac_list_init(&outbound->transfer.link);
    request->outbound = outbound;
    return outbound;
}

static bool was_offered(const efac_outbound *outbound)
{
    return outbound->reason != EFAC_NOT_OFFERED;
}

static size_t take_carried(efac_outbound *outbound, uint8_t *to, size_t size)
{
    size = efac_min(size, outbound->carried);
    memcpy(to, outbound->carry, size);
    outbound->carried -= size;
    memmove(outbound->carry, outbound->carry + size, outbound->carried);
    return size;
}

/* Chunks have exact sizes, wherever the packer's elements end. */
static void pack_exactly(const efac_endpoint *endpoint, efac_outbound *outbound, uint8_t *to,
                         size_t size)
{
    size_t (*pack)(void *, void *, size_t) = endpoint->config.callbacks.pack;
    void *packer = outbound->request->packer;
    size_t done = take_carried(outbound, to, size);
    done += done < size ? pack(packer, to + done, size - done) : 0;
    while (done < size) {
        outbound->carried = (uint8_t)pack(packer, outbound->carry, sizeof outbound->carry);
        if (outbound->carried == 0) {
            efac_fatal(
                "a datatype ended before its stated size. Fix: look for a stray write in the "
                "application, or a datatype that was freed twice.");
        }
        done += take_carried(outbound, to + done, size - done);
    }
}

static void read_next(const efac_endpoint *endpoint, efac_outbound *outbound, uint8_t *to,
                      size_t size)
{
    if (outbound->request->packer) {
        efac_claim_lines(to, size);
        pack_exactly(endpoint, outbound, to, size);
    } else if (size > 0) {
        efac_copy(to, (const uint8_t *)outbound->request->buffer + outbound->sent, size);
    }
}

static void await_reply(efac_peer *peer, efac_outbound *outbound)
{
    outbound->mapped = true;
    outbound->awaits_reply = true;
    efac_map_add(&peer->work->outbound, &outbound->node, &outbound->id, sizeof outbound->id);
}

static void release_registration(efac_endpoint *endpoint, efac_outbound *outbound)
{
    if (outbound->mr) {
        efac_mr_release(&endpoint->rail->registrations, outbound->mr);
        outbound->mr = NULL;
    } else if (outbound->exposure) {
        efac_conceal(endpoint, outbound->exposure);
        free(outbound->exposure);
        outbound->exposure = NULL;
    }
}

/* The buffer goes back to the user, and a peer that we have given up on may still try to read it.
 */
EFAC_COLD static void revoke_offer(efac_endpoint *endpoint, const efac_outbound *outbound)
{
    if (outbound->mr) {
        efac_mr_revoke(&endpoint->rail->registrations, outbound->mr);
    }
    for (unsigned rail = 0; outbound->exposure && rail < endpoint->rail_count; rail++) {
        if (outbound->exposure->on_rail[rail]) {
            efac_mr_revoke(&endpoint->rail[rail].registrations, outbound->exposure->on_rail[rail]);
        }
    }
}

void efac_outbound_finish(efac_endpoint *endpoint, efac_peer *peer, efac_outbound *outbound,
                          int status)
{
    if (outbound->mapped) {
        efac_map_remove(&peer->work->outbound, &outbound->node);
    }
    if (outbound->reason == EFAC_OFFER_THROTTLED) {
        efac_budget_send_released(endpoint);
    }
    if (EFAC_UNLIKELY(status != 0)) {
        revoke_offer(endpoint, outbound);
    }
    efac_list_remove(&outbound->transfer.link);
    release_registration(endpoint, outbound);
    efac_complete_send(endpoint, outbound->request, status);
    efac_pool_put(&endpoint->outbounds, outbound);
}

static efac_outbound *find(const efac_peer *peer, uint32_t id)
{
    efac_map_node *node = peer->work ? efac_map_find(&peer->work->outbound, &id, sizeof id) : NULL;
    return node ? EFAC_CONTAINER(node, efac_outbound, node) : NULL;
}

/* A message's id is its sequence number, which wraps. A HELLO uses up one that is still taken. */
static void skip_ids_in_use(efac_endpoint *endpoint, efac_peer *peer)
{
    while (EFAC_UNLIKELY(find(peer, peer->send_sequence))) {
        efac_send_control(endpoint, peer, (efac_header){.kind = EFAC_PACKET_HELLO}, NULL, 0);
    }
}

bool efac_outbound_start_eager(efac_endpoint *endpoint, efac_peer *peer, efac_request *request)
{
    skip_ids_in_use(endpoint, peer);
    efac_first first = {(uint32_t)request->size, (request->envelope.flags & EFAC_SEND_SYNC) != 0};
    size_t room = peer->link == EFAC_LINK_SHM ? EFAC_SHM_SHORT_CHUNK
                                              : efac_body_max(endpoint, peer) - sizeof first;
    /* A journal takes the whole message, and cuts it into packets itself. */
    size_t size = efac_has_paths(peer) ? request->size : efac_min(request->size, room);
    efac_outgoing outgoing;
    if (!efac_begin_packet(endpoint, peer, sizeof first + size, &outgoing)) {
        return false;
    }
    memcpy(outgoing.bytes, &first, sizeof first);
    efac_outbound *outbound = create(endpoint, request);
    read_next(endpoint, outbound, outgoing.bytes + sizeof first, size);
    efac_header header = efac_envelope_header(EFAC_PACKET_FIRST, request->envelope);
    outbound->id = efac_commit_packet(endpoint, peer, &outgoing, header);
    outbound->sent = efac_has_paths(peer) ? 0 : size;
    outbound->size = request->size;
    if (first.wants_receipt) {
        await_reply(peer, outbound);
    }
    return true;
}

static bool can_be_read(const efac_endpoint *endpoint, const efac_peer *peer,
                        const efac_request *request)
{
    return !request->packer && peer->capabilities & EFAC_SRD_READ &&
           request->size >= endpoint->config.rendezvous_size;
}

static void expose_on_paths(efac_endpoint *endpoint, efac_peer *peer, efac_outbound *outbound,
                            efac_offer *offer, uint8_t *after_offer)
{
    const efac_request *request = outbound->request;
    efac_device_keys keys = {0};
    if (can_be_read(endpoint, peer, request)) {
        outbound->exposure = efac_alloc(sizeof *outbound->exposure);
        keys = efac_expose(endpoint, outbound->exposure, efac_paths_admit(endpoint, peer),
                           request->buffer, request->size, IBV_ACCESS_REMOTE_READ);
    }
    offer->address = keys.rails ? (uintptr_t)request->buffer : 0;
    memcpy(after_offer, &keys, sizeof keys);
}

/*
 * Lets the receiver fetch the data itself, if it can. Its reads need our AH for it, but that is not
 * pinned: ranks short of AHs would deadlock on each other's offers. A refused read is pulled.
 */
static void expose(efac_endpoint *endpoint, efac_peer *peer, efac_outbound *outbound,
                   efac_offer *offer)
{
    const efac_request *request = outbound->request;
    if (peer->link != EFAC_LINK_SRD) {
        offer->address = request->packer || request->size == 0 ? 0 : (uintptr_t)request->buffer;
        return;
    }
    if (!can_be_read(endpoint, peer, request)) {
        return;
    }
    outbound->mr = efac_mr_acquire(&endpoint->rail->registrations, request->buffer, request->size,
                                   IBV_ACCESS_REMOTE_READ);
    if (!outbound->mr) {
        endpoint->counters.rdma_fallbacks++;
        return;
    }
    offer->address = (uintptr_t)request->buffer;
    offer->key = outbound->mr->remote_key;
}

bool efac_outbound_start_offer(efac_endpoint *endpoint, efac_peer *peer, efac_request *request,
                               efac_offer_reason reason)
{
    skip_ids_in_use(endpoint, peer);
    efac_offer offer = {.size = request->size, .eager = reason == EFAC_OFFER_SLOW_RING};
    efac_outgoing outgoing;
    size_t size = sizeof offer + (efac_has_paths(peer) ? sizeof(efac_device_keys) : 0);
    if (!efac_begin_packet(endpoint, peer, size, &outgoing)) {
        return false;
    }
    efac_outbound *outbound = create(endpoint, request);
    if (efac_has_paths(peer)) {
        expose_on_paths(endpoint, peer, outbound, &offer, outgoing.bytes + sizeof offer);
    } else {
        expose(endpoint, peer, outbound, &offer);
    }
    memcpy(outgoing.bytes, &offer, sizeof offer);
    efac_header header = efac_envelope_header(EFAC_PACKET_OFFER, request->envelope);
    outbound->id = efac_commit_packet(endpoint, peer, &outgoing, header);
    outbound->reason = reason;
    await_reply(peer, outbound);
    if (outbound->reason == EFAC_OFFER_THROTTLED) {
        efac_budget_send_held(endpoint);
    }
    endpoint->counters.rendezvous_sends += !offer.eager;
    return true;
}

static size_t send_headerless_chunk(efac_endpoint *endpoint, efac_peer *peer,
                                    efac_outbound *outbound)
{
    size_t size = efac_min(outbound->size - outbound->sent, peer->packet_max);
    efac_outgoing outgoing;
    if (!efac_begin_raw(endpoint, peer, size, false, &outgoing)) {
        return 0;
    }
    read_next(endpoint, outbound, outgoing.bytes, size);
    uint32_t chunk = (uint32_t)(outbound->sent / peer->packet_max);
    efac_commit_raw(endpoint, peer, &outgoing, outbound->stream | chunk);
    return size;
}

/* In shared memory whole cache lines, which are copied faster. */
static size_t chunk_size(const efac_endpoint *endpoint, const efac_peer *peer,
                         const efac_request *request)
{
    if (peer->link != EFAC_LINK_SHM) {
        return efac_body_max(endpoint, peer);
    }
    bool few_and_slow = request->packer && request->size <= 4 * EFAC_SHM_SHORT_CHUNK;
    return few_and_slow ? EFAC_SHM_SHORT_CHUNK : 2 * EFAC_SHM_SHORT_CHUNK;
}

static size_t send_sequenced_chunk(efac_endpoint *endpoint, efac_peer *peer,
                                   efac_outbound *outbound)
{
    size_t size =
        efac_min(outbound->size - outbound->sent, chunk_size(endpoint, peer, outbound->request));
    efac_outgoing outgoing;
    if (!efac_begin_packet(endpoint, peer, size, &outgoing)) {
        return 0;
    }
    read_next(endpoint, outbound, outgoing.bytes, size);
    efac_commit_packet(endpoint, peer, &outgoing,
                       efac_chunk_header(EFAC_PACKET_CHUNK, outbound->id, outbound->sent));
    return size;
}

bool efac_outbound_send_chunks(efac_endpoint *endpoint, efac_peer *peer, efac_outbound *outbound)
{
    if (EFAC_UNLIKELY(efac_has_paths(peer)) && !was_offered(outbound)) {
        bool posted = outbound->size == 0 || efac_journal_is_posted(&peer->paths->journal);
        outbound->sent = posted ? outbound->size : 0;
        return posted;
    }
    while (outbound->sent < outbound->size) {
        size_t size = outbound->stream ? send_headerless_chunk(endpoint, peer, outbound)
                                       : send_sequenced_chunk(endpoint, peer, outbound);
        if (size == 0) {
            return false;
        }
        outbound->sent += size;
        endpoint->counters.streamed_bytes += was_offered(outbound) ? size : 0;
    }
    return true;
}

static void advance_stream(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    efac_outbound *outbound = EFAC_CONTAINER(transfer, efac_outbound, transfer);
    if (efac_outbound_send_chunks(endpoint, peer, outbound)) {
        efac_outbound_finish(endpoint, peer, outbound, 0);
    }
}

static bool is_valid_stream(const efac_peer *peer, const efac_pull *pull)
{
    uint32_t chunks = UINT32_C(1) << EFAC_STREAM_CHUNK_BITS;
    return peer->link == EFAC_LINK_SRD && !efac_has_paths(peer) &&
           pull->stream & EFAC_IMMEDIATE_HEADERLESS && pull->stream % chunks == 0 &&
           efac_divide_up(pull->size, peer->packet_max) <= chunks;
}

static bool handle_pull(efac_endpoint *endpoint, efac_peer *peer, efac_outbound *outbound,
                        efac_body body)
{
    static const efac_transfer_methods methods = {.advance = advance_stream};
    efac_pull pull;
    if (!efac_body_take(&body, &pull, sizeof pull) || pull.size > outbound->request->size ||
        (pull.stream && !is_valid_stream(peer, &pull))) {
        return false;
    }
    release_registration(endpoint, outbound);
    if (outbound->reason == EFAC_OFFER_SLOW_RING) {
        peer->shm.writer->route.pulled = true;
    }
    outbound->awaits_reply = false;
    outbound->size = pull.size;
    outbound->stream = pull.stream;
    efac_queue_transfer(endpoint, peer, &outbound->transfer, &methods);
    return true;
}

static bool handle_assist(efac_endpoint *endpoint, efac_peer *peer, const efac_request *request,
                          efac_body body)
{
    efac_assist assist;
    if (!efac_body_take(&body, &assist, sizeof assist) || peer->link != EFAC_LINK_SHM ||
        request->packer || assist.size == 0 || assist.size > request->size ||
        assist.job >= EFAC_SHM_JOBS) {
        return false;
    }
    if (endpoint->config.cma && efac_cma_usable(peer->shm.writer)) {
        efac_cma_span span = {request->buffer, assist.address, assist.size};
        efac_cma_job_help(peer->shm.writer, assist.job, assist.serial, span,
                          &endpoint->counters.cma_bytes);
    }
    return true;
}

static efac_outbound *find_awaiting(const efac_peer *peer, uint32_t id)
{
    efac_outbound *outbound = find(peer, id);
    return outbound && outbound->awaits_reply ? outbound : NULL;
}

const efac_request *efac_outbound_offered(const efac_peer *peer, uint32_t id)
{
    const efac_outbound *outbound = find_awaiting(peer, id);
    return outbound && was_offered(outbound) ? outbound->request : NULL;
}

bool efac_outbound_handle_reply(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                                efac_body body)
{
    efac_outbound *outbound = find_awaiting(peer, header->message.id);
    efac_packet_type type = efac_header_type(header);
    if (!outbound) {
        /* An ASSIST may be overtaken by its own READ_DONE. */
        endpoint->counters.duplicate_packets += type != EFAC_PACKET_ASSIST;
        return true;
    }
    if (was_offered(outbound) == (type == EFAC_PACKET_RECEIPT)) {
        return false;
    }
    if (type == EFAC_PACKET_PULL) {
        return handle_pull(endpoint, peer, outbound, body);
    }
    if (type == EFAC_PACKET_ASSIST) {
        return handle_assist(endpoint, peer, outbound->request, body);
    }
    outbound->awaits_reply = false;
    if (outbound->sent == outbound->size) {
        efac_outbound_finish(endpoint, peer, outbound, 0);
    }
    return true;
}
