/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/tag/rx_op.h"

#include "core/rdm/base/fault.h"
#include "core/rdm/link/link.h"
#include "core/rdm/tag/budget.h"

efac_rx_op *efac_rx_find(const efac_peer *peer, uint32_t id)
{
    efac_map_node *node = peer->work ? efac_map_find(&peer->work->rx_op, &id, sizeof id) : NULL;
    return node ? EFAC_CONTAINER(node, efac_rx_op, node) : NULL;
}

/*
 * Ids wrap, and a sender reuses that of a send which is complete. Such a message may still wait
 * here for its receive. No packet will name it again, so it is filed under its buffer's address.
 */
static bool vacate_id(efac_rx_op *holder)
{
    if (!holder->staging || holder->arrived < holder->expected) {
        return false;
    }
    efac_map *map = &holder->peer->work->rx_op;
    efac_map_remove(map, &holder->node);
    efac_map_add(map, &holder->node, &holder->staging, sizeof holder->staging);
    return true;
}

efac_rx_op *efac_rx_new(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, size_t size)
{
    efac_rx_op *holder = efac_rx_find(peer, id);
    if (holder && !vacate_id(holder)) {
        return NULL;
    }
    efac_rx_op *rx_op = efac_pool_get(&endpoint->rx_ops);
    *rx_op = (efac_rx_op){.id = id, .peer = peer, .size = size, .expected = size};
    efac_list_init(&rx_op->transfer.link);
    efac_map_add(&efac_peer_work_of(endpoint, peer)->rx_op, &rx_op->node, &rx_op->id, sizeof id);
    return rx_op;
}

void efac_rx_stage(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    rx_op->staging = efac_alloc(rx_op->size);
    efac_budget_charge(endpoint, rx_op->peer, rx_op->size);
}

void efac_rx_finish(efac_endpoint *endpoint, efac_rx_op *rx_op, int status)
{
    efac_request *request = rx_op->request;
    bool makes_room = rx_op->staging && status == 0;
    if (request && status == 0) {
        if (rx_op->staging) {
            efac_write_whole(endpoint, request, rx_op->staging, rx_op->size);
        }
        efac_complete_receive(endpoint, request, rx_op->size);
    } else if (request) {
        request->received = 0;
        efac_complete(endpoint, request, status);
    }
    if (rx_op->staging) {
        free(rx_op->staging);
        efac_budget_refund(endpoint, rx_op->size);
    }
    efac_rendezvous_release(endpoint, rx_op, status);
    efac_list_remove(&rx_op->transfer.link);
    efac_map_remove(&rx_op->peer->work->rx_op, &rx_op->node);
    efac_pool_put(&endpoint->rx_ops, rx_op);
    if (makes_room) {
        efac_budget_resume_if_room(endpoint);
    }
}

static void finish_if_whole(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    if (rx_op->request && rx_op->arrived == rx_op->expected) {
        efac_rx_finish(endpoint, rx_op, 0);
    }
}

/* Completes the element that the last packet cut, if `data` has the rest. Returns what is left. */
static efac_body unpack_carried(const efac_endpoint *endpoint, efac_rx_op *rx_op, efac_body data,
                                bool last)
{
    size_t carried = rx_op->carried;
    size_t added = efac_min(data.size, sizeof rx_op->carry - carried);
    memcpy(rx_op->carry + carried, data.bytes, added);
    size_t used = endpoint->config.callbacks.unpack(rx_op->request->packer, rx_op->carry,
                                                    carried + added, last && added == data.size);
    rx_op->carried = (uint8_t)(used ? 0 : carried + added);
    size_t taken = used ? used - carried : added;
    return (efac_body){data.bytes + taken, data.size - taken};
}

/* A packer gets whole elements only, wherever the packets end. */
static void unpack_piece(const efac_endpoint *endpoint, efac_rx_op *rx_op, efac_body data,
                         bool last)
{
    efac_prefetch(data.bytes, data.size);
    if (rx_op->carried) {
        data = unpack_carried(endpoint, rx_op, data, last);
    }
    if (data.size > 0) {
        size_t used =
            endpoint->config.callbacks.unpack(rx_op->request->packer, data.bytes, data.size, last);
        rx_op->carried = (uint8_t)(data.size - used);
        memcpy(rx_op->carry, data.bytes + used, rx_op->carried);
    }
}

/* Copies data into the receive's buffer, as much as fits. */
static void write_piece(const efac_endpoint *endpoint, efac_rx_op *rx_op, size_t offset,
                        efac_body data)
{
    const efac_request *request = rx_op->request;
    size_t end = efac_min(rx_op->expected, request->size);
    if (EFAC_UNLIKELY(offset >= end)) {
        return;
    }
    data.size = efac_min(data.size, end - offset);
    if (EFAC_UNLIKELY(request->packer)) {
        unpack_piece(endpoint, rx_op, data, offset + data.size == end);
    } else {
        efac_copy((uint8_t *)request->buffer + offset, data.bytes, data.size);
    }
}

bool efac_rx_land(efac_endpoint *endpoint, efac_rx_op *rx_op, uint64_t offset, efac_body data)
{
    if (offset > rx_op->expected || data.size > rx_op->expected - offset ||
        data.size > rx_op->expected - rx_op->arrived ||
        (offset != rx_op->arrived && !efac_rx_takes_any_order(rx_op))) {
        return false;
    }
    if (rx_op->staging) {
        efac_copy(rx_op->staging + offset, data.bytes, data.size);
    } else {
        write_piece(endpoint, rx_op, offset, data);
    }
    rx_op->arrived += data.size;
    finish_if_whole(endpoint, rx_op);
    return true;
}

void efac_rx_match(efac_endpoint *endpoint, efac_rx_op *rx_op, efac_request *request)
{
    efac_peer *peer = rx_op->peer;
    rx_op->request = request;
    efac_peer_promote(endpoint, peer);
    if (rx_op->phase == EFAC_RX_FAILED) {
        efac_peer_report_failure(endpoint, peer);
        efac_rx_finish(endpoint, rx_op, peer->failure);
        return;
    }
    if (rx_op->phase == EFAC_RX_RTS) {
        efac_rendezvous_start(endpoint, rx_op);
        return;
    }
    if (rx_op->wants_ack) {
        efac_send_reply(endpoint, peer, EFAC_PACKET_SYNC_ACK, rx_op->id, NULL, 0);
    }
    if (rx_op->staging) {
        finish_if_whole(endpoint, rx_op);
    }
}
