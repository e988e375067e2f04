/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/inbound.h"

#include "core/rdm/budget.h"
#include "core/rdm/failure.h"
#include "core/rdm/rendezvous.h"

efac_inbound *efac_inbound_find(const efac_peer *peer, uint32_t id)
{
    efac_map_node *node = peer->work ? efac_map_find(&peer->work->inbound, &id, sizeof id) : NULL;
    return node ? EFAC_CONTAINER(node, efac_inbound, node) : NULL;
}

/*
 * Ids wrap, and a sender reuses that of a send which is complete. Such a message may still wait
 * here for its receive. No packet will name it again, so it is filed under its buffer's address.
 */
static bool vacate_id(efac_inbound *holder)
{
    if (!holder->staging || holder->arrived < holder->expected) {
        return false;
    }
    efac_map *map = &holder->peer->work->inbound;
    efac_map_remove(map, &holder->node);
    efac_map_add(map, &holder->node, &holder->staging, sizeof holder->staging);
    return true;
}

efac_inbound *efac_inbound_new(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, size_t size)
{
    efac_inbound *holder = efac_inbound_find(peer, id);
    if (holder && !vacate_id(holder)) {
        return NULL;
    }
    efac_inbound *inbound = efac_pool_get(&endpoint->inbounds);
    *inbound = (efac_inbound){.id = id, .peer = peer, .size = size, .expected = size};
    efac_list_init(&inbound->transfer.link);
    efac_map_add(&efac_peer_work_of(endpoint, peer)->inbound, &inbound->node, &inbound->id,
                 sizeof id);
    return inbound;
}

void efac_inbound_stage(efac_endpoint *endpoint, efac_inbound *inbound)
{
    inbound->staging = efac_alloc(inbound->size);
    efac_budget_charge(endpoint, inbound->peer, inbound->size);
}

void efac_inbound_finish(efac_endpoint *endpoint, efac_inbound *inbound, int status)
{
    efac_request *request = inbound->request;
    bool makes_room = inbound->staging && status == 0;
    if (request && status == 0) {
        if (inbound->staging) {
            efac_write_whole(endpoint, request, inbound->staging, inbound->size);
        }
        efac_complete_receive(endpoint, request, inbound->size);
    } else if (request) {
        request->received = 0;
        efac_complete(endpoint, request, status);
    }
    if (inbound->staging) {
        free(inbound->staging);
        efac_budget_refund(endpoint, inbound->size);
    }
    efac_rendezvous_release(endpoint, inbound, status);
    efac_list_remove(&inbound->transfer.link);
    efac_map_remove(&inbound->peer->work->inbound, &inbound->node);
    efac_pool_put(&endpoint->inbounds, inbound);
    if (makes_room) {
        efac_budget_resume_if_room(endpoint);
    }
}

static void finish_if_whole(efac_endpoint *endpoint, efac_inbound *inbound)
{
    if (inbound->request && inbound->arrived == inbound->expected) {
        efac_inbound_finish(endpoint, inbound, 0);
    }
}

/* Completes the element that the last packet cut, if `data` has the rest. Returns what is left. */
static efac_body unpack_carried(const efac_endpoint *endpoint, efac_inbound *inbound,
                                efac_body data, bool last)
{
    size_t carried = inbound->carried;
    size_t added = efac_min(data.size, sizeof inbound->carry - carried);
    memcpy(inbound->carry + carried, data.bytes, added);
    size_t used = endpoint->config.callbacks.unpack(inbound->request->packer, inbound->carry,
                                                    carried + added, last && added == data.size);
    inbound->carried = (uint8_t)(used ? 0 : carried + added);
    size_t taken = used ? used - carried : added;
    return (efac_body){data.bytes + taken, data.size - taken};
}

/* A packer gets whole elements only, wherever the packets end. */
static void unpack_piece(const efac_endpoint *endpoint, efac_inbound *inbound, efac_body data,
                         bool last)
{
    efac_prefetch(data.bytes, data.size);
    if (inbound->carried) {
        data = unpack_carried(endpoint, inbound, data, last);
    }
    if (data.size > 0) {
        size_t used = endpoint->config.callbacks.unpack(inbound->request->packer, data.bytes,
                                                        data.size, last);
        inbound->carried = (uint8_t)(data.size - used);
        memcpy(inbound->carry, data.bytes + used, inbound->carried);
    }
}

/* Copies data into the receive's buffer, as much as fits. */
static void write_piece(const efac_endpoint *endpoint, efac_inbound *inbound, size_t offset,
                        efac_body data)
{
    const efac_request *request = inbound->request;
    size_t end = efac_min(inbound->expected, request->size);
    if (EFAC_UNLIKELY(offset >= end)) {
        return;
    }
    data.size = efac_min(data.size, end - offset);
    if (EFAC_UNLIKELY(request->packer)) {
        unpack_piece(endpoint, inbound, data, offset + data.size == end);
    } else {
        efac_copy((uint8_t *)request->buffer + offset, data.bytes, data.size);
    }
}

bool efac_inbound_land(efac_endpoint *endpoint, efac_inbound *inbound, uint64_t offset,
                       efac_body data)
{
    if (offset > inbound->expected || data.size > inbound->expected - offset ||
        data.size > inbound->expected - inbound->arrived ||
        (offset != inbound->arrived && !efac_inbound_takes_any_order(inbound))) {
        return false;
    }
    if (inbound->staging) {
        efac_copy(inbound->staging + offset, data.bytes, data.size);
    } else {
        write_piece(endpoint, inbound, offset, data);
    }
    inbound->arrived += data.size;
    finish_if_whole(endpoint, inbound);
    return true;
}

void efac_inbound_match(efac_endpoint *endpoint, efac_inbound *inbound, efac_request *request)
{
    efac_peer *peer = inbound->peer;
    inbound->request = request;
    efac_peer_promote(endpoint, peer);
    if (inbound->phase == EFAC_INBOUND_FAILED) {
        efac_peer_report_failure(endpoint, peer);
        efac_inbound_finish(endpoint, inbound, peer->failure);
        return;
    }
    if (inbound->phase == EFAC_INBOUND_OFFERED) {
        efac_rendezvous_start(endpoint, inbound);
        return;
    }
    if (inbound->wants_receipt) {
        efac_send_reply(endpoint, peer, EFAC_PACKET_RECEIPT, inbound->id, NULL, 0);
    }
    if (inbound->staging) {
        finish_if_whole(endpoint, inbound);
    }
}
