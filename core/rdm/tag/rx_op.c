/* SPDX-License-Identifier: BSD-3-Clause */
/* Putting a message's data into its receive or its staging buffer. */
#include "core/rdm/tag/rx_op.h"

#include "core/rdm/base/fault.h"
#include "core/rdm/tag/budget.h"
#include "core/rdm/tag/window.h"

efac_rx_op *efac_rx_new(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, size_t size)
{
    /* Ids wrap. A message that is all here, but still unmatched, no longer needs its own. */
    efac_rx_op *holder = efac_rx_find(endpoint, peer, id);
    if (holder) {
        if (!holder->staging || holder->arrived < holder->expected) {
            return NULL;
        }
        efac_op_give_up_id(endpoint, &holder->op);
    }
    efac_rx_op *rx_op = efac_pool_get(&endpoint->tag.rx_ops);
    *rx_op = (efac_rx_op){.id = id, .peer = peer, .size = size, .expected = size};
    efac_list_init(&rx_op->transfer.link);
    efac_op_add(endpoint, peer, EFAC_OP_RX, id, &rx_op->op);
    return rx_op;
}

static size_t staging_size(const efac_rx_op *rx_op)
{
    return rx_op->rts.head ? rx_op->rts.head : rx_op->size;
}

void efac_rx_stage(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    assert(!rx_op->staging);
    efac_unexpected_trim_pools(endpoint);
    rx_op->staging = efac_block_get(&endpoint->blocks, staging_size(rx_op));
    efac_budget_charge(endpoint, rx_op->peer, efac_budget_block_cost(staging_size(rx_op)));
}

static void free_staging(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    efac_block_put(&endpoint->blocks, rx_op->staging, staging_size(rx_op));
    efac_budget_refund(endpoint, efac_budget_block_cost(staging_size(rx_op)));
    rx_op->staging = NULL;
}

void efac_rx_leave_phase(efac_endpoint *endpoint, efac_rx_op *rx_op, int status)
{
    if (rx_op->in_window) {
        efac_window_leave(endpoint, rx_op, status);
    }
    if (rx_op->phase == EFAC_RX_STREAMING) {
        uint32_t slot = efac_stream_slot(rx_op->stream.immediate);
        endpoint->tag.streams.receives[slot] = NULL;
        /* A failed stream's packets may come yet, so its slot is never given out again. */
        endpoint->tag.streams.taken[slot] = status != 0;
        efac_block_put(&endpoint->blocks, rx_op->stream.seen, rx_op->stream.seen_size);
    } else if (rx_op->phase == EFAC_RX_COPYING) {
        endpoint->tag.cma_job_taken[rx_op->copy.shared - endpoint->inbox->jobs] = false;
    }
    rx_op->phase = EFAC_RX_DATA;
    efac_list_detach(&rx_op->transfer.link);
}

void efac_rx_finish(efac_endpoint *endpoint, efac_rx_op *rx_op, int status)
{
    efac_request *request = rx_op->request;
    if (EFAC_UNLIKELY(rx_op->bounce)) {
        efac_bounce_end_receive(request, rx_op->bounce);
    }
    if (request && status == 0) {
        efac_complete_receive(endpoint, request, rx_op->size);
    } else if (request) {
        request->received = 0;
        efac_complete(endpoint, request, status);
    }
    if (rx_op->staging) {
        free_staging(endpoint, rx_op);
    }
    efac_rx_leave_phase(endpoint, rx_op, status);
    efac_op_remove(endpoint, rx_op->peer, &rx_op->op);
    efac_pool_put(&endpoint->tag.rx_ops, rx_op);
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

/* Gives the packer whole elements only, wherever the packets end. */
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

void efac_unpack_whole(const efac_endpoint *endpoint, efac_request *request, const void *from,
                       size_t size)
{
    efac_prefetch(from, size);
    if (EFAC_UNLIKELY(request->memory == EFAC_MEMORY_GPU)) {
        efac_bounce_write_whole(endpoint, request, from, size);
    } else {
        endpoint->config.callbacks.unpack(request->packer, from, size, true);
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
    if (EFAC_LIKELY(!request->packer)) {
        efac_copy((uint8_t *)request->buffer + offset, data.bytes, data.size);
    } else if (request->memory == EFAC_MEMORY_GPU) {
        efac_bounce_write(endpoint, request, &rx_op->bounce, data.bytes, data.size);
    } else {
        unpack_piece(endpoint, rx_op, data, offset + data.size == end);
    }
}

/*
 * Gaps in the staged data are copied too, and overwritten when their packets come. A packer must
 * wait until there are none.
 */
void efac_rx_unstage(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    if (efac_rx_takes_any_order(rx_op) || rx_op->arrived == rx_op->staged_end) {
        write_piece(endpoint, rx_op, 0, (efac_body){rx_op->staging, rx_op->staged_end});
        free_staging(endpoint, rx_op);
        efac_budget_resume_if_room(endpoint);
    }
}

void efac_rx_settle(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    if (rx_op->staging) {
        efac_rx_unstage(endpoint, rx_op);
    }
    if (rx_op->arrived == rx_op->expected) {
        efac_rx_finish(endpoint, rx_op, 0);
    } else if (rx_op->in_window) {
        efac_window_advance(endpoint, rx_op);
    }
}

/* The data must lie within the head or within the tail, and not exceed what that still lacks. */
static bool has_place(const efac_rx_op *rx_op, uint64_t offset, size_t size)
{
    size_t head = rx_op->rts.head;
    if (offset < head) {
        return size <= head - offset && size <= head - rx_op->head_arrived;
    }
    size_t end = rx_op->staging ? efac_min(staging_size(rx_op), rx_op->expected) : rx_op->expected;
    return offset <= end && size <= end - offset &&
           size <= efac_rx_tail_size(rx_op) - (rx_op->arrived - rx_op->head_arrived);
}

bool efac_rx_land(efac_endpoint *endpoint, efac_rx_op *rx_op, uint64_t offset, efac_body data)
{
    if (!has_place(rx_op, offset, data.size)) {
        return false;
    }
    if (rx_op->staging) {
        efac_copy(rx_op->staging + offset, data.bytes, data.size);
        rx_op->staged_end = (uint32_t)efac_max(rx_op->staged_end, offset + data.size);
    } else if (offset == rx_op->arrived || efac_rx_takes_any_order(rx_op)) {
        write_piece(endpoint, rx_op, offset, data);
    } else {
        return false;
    }
    rx_op->arrived += data.size;
    rx_op->head_arrived += offset < rx_op->rts.head ? (uint32_t)data.size : 0;
    if (rx_op->request) {
        efac_rx_settle(endpoint, rx_op);
    }
    return true;
}

void efac_fail_receives(efac_endpoint *endpoint, efac_peer *peer)
{
    EFAC_LIST_FOREACH_SAFE (link, &peer->work->ops[EFAC_OP_RX]) {
        efac_rx_op *rx_op = efac_op_at(link);
        bool is_whole = rx_op->phase == EFAC_RX_DATA && rx_op->arrived == rx_op->expected;
        if (is_whole || rx_op->phase == EFAC_RX_READING) { /* the RDMA engine ends a read */
            continue;
        }
        if (rx_op->request) {
            efac_peer_report_failure(endpoint, peer);
            efac_rx_finish(endpoint, rx_op, peer->failure);
        } else {
            rx_op->phase = EFAC_RX_FAILED;
        }
    }
}
