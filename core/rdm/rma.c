/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/rma.h"

#include "core/rdm/atomics.h"
#include "core/rdm/failure.h"
#include "core/rdm/outbound.h"
#include "core/rdm/rma_target.h"
#include "core/shm/cma.h"

efac_initiated *efac_initiated_new(efac_endpoint *endpoint, efac_rma *rma)
{
    efac_initiated *initiated = efac_pool_get(&endpoint->initiated);
    memset(initiated, 0, offsetof(efac_initiated, node));
    initiated->rma = rma;
    efac_list_init(&initiated->transfer.link);
    return initiated;
}

void efac_rma_finish(efac_endpoint *endpoint, efac_peer *peer, efac_initiated *initiated,
                     int status)
{
    if (initiated->awaits_reply) {
        efac_map_remove(&peer->work->rma, &initiated->node);
    }
    if (initiated->mr) {
        efac_mr_release(&endpoint->rail->registrations, initiated->mr);
    }
    if (EFAC_UNLIKELY(status != 0) && efac_peer_failed(peer)) {
        efac_peer_report_failure(endpoint, peer);
    }
    efac_list_remove(&initiated->transfer.link);
    efac_complete_send(endpoint, &initiated->rma->request, status);
    efac_pool_put(&endpoint->initiated, initiated);
}

void efac_rma_fail(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer, int code)
{
    efac_initiated *initiated = efac_initiated_of(transfer);
    if (efac_peer_failed(peer)) {
        efac_peer_report_failure(endpoint, peer);
    }
    /* The device still has the buffer; the last completion will finish it. */
    if (initiated->in_flight > 0) {
        efac_list_detach(&transfer->link);
    } else {
        efac_rma_finish(endpoint, peer, initiated, code);
    }
}

void efac_rma_fail_unanswered(efac_endpoint *endpoint, efac_peer *peer, int code)
{
    while (!efac_map_empty(&peer->work->rma)) {
        efac_initiated *initiated = EFAC_CONTAINER(peer->work->rma.first, efac_initiated, node);
        efac_rma_fail(endpoint, peer, &initiated->transfer, code);
    }
}

void efac_rma_data_moved(efac_endpoint *endpoint, efac_peer *peer, efac_initiated *initiated)
{
    if (initiated->rma->operation == EFAC_WRITEDATA && !initiated->carries_data) {
        initiated->data_is_there = true;
        efac_rma_start_in_packets(endpoint, peer, initiated);
    } else {
        efac_rma_finish(endpoint, peer, initiated, 0);
    }
}

static int do_to_self(efac_endpoint *endpoint, efac_peer *self, const efac_rma *rma)
{
    efac_atomic atomic = efac_atomic_of(rma);
    if (!efac_regions_allow(&endpoint->regions, &atomic.target)) {
        return -FI_EACCES;
    }
    void *target = (void *)(uintptr_t)rma->address;
    size_t size = rma->request.size;
    if (rma->operation > EFAC_GET) {
        efac_rma_store_old_value(rma, efac_atomic_apply(&atomic));
    } else if (size > 0 && rma->operation == EFAC_GET) {
        memmove(rma->request.buffer, target, size);
    } else if (size > 0) {
        memmove(target, rma->request.buffer, size);
    }
    if (rma->operation == EFAC_WRITEDATA) {
        efac_report_writedata(endpoint, self, size, rma->data);
    }
    return 0;
}

/* The process of a peer that has closed may live on, with other things in that memory. */
static bool copy_across(efac_endpoint *endpoint, efac_peer *peer, const efac_rma *rma)
{
    if (!endpoint->config.cma || !efac_attach(endpoint, peer) ||
        efac_shm_segment_is_closed(peer->shm.writer->segment) ||
        !efac_cma_usable(peer->shm.writer)) {
        return false;
    }
    efac_cma_span span = {rma->request.buffer, rma->address, rma->request.size};
    return (rma->operation == EFAC_GET ? efac_cma_read : efac_cma_write)(
        peer->shm.writer, span, &endpoint->counters.cma_bytes);
}

EFAC_NOINLINE static void start(efac_endpoint *endpoint, efac_peer *peer, efac_initiated *initiated)
{
    const efac_rma *rma = initiated->rma;
    efac_rma_target target = efac_rma_target_of(rma);
    bool moves_data = rma->operation <= EFAC_GET;
    if (!efac_key_allows(&rma->key, &target)) {
        efac_rma_finish(endpoint, peer, initiated, -FI_EACCES);
    } else if (peer->link == EFAC_LINK_SELF) {
        efac_rma_finish(endpoint, peer, initiated, do_to_self(endpoint, peer, rma));
    } else if (target.size == 0 && rma->operation != EFAC_WRITEDATA) {
        efac_rma_finish(endpoint, peer, initiated, 0);
    } else if (moves_data && peer->link == EFAC_LINK_SHM && copy_across(endpoint, peer, rma)) {
        efac_rma_data_moved(endpoint, peer, initiated);
    } else if (!moves_data || !efac_rma_start_on_device(endpoint, peer, initiated)) {
        efac_rma_start_in_packets(endpoint, peer, initiated);
    }
}

static void count(efac_counters *counters, efac_rma_operation operation)
{
    if (operation < EFAC_GET) {
        counters->rma_puts++;
    } else if (operation == EFAC_GET) {
        counters->rma_gets++;
    } else {
        counters->rma_atomics++;
    }
}

int efac_rma_start(efac_endpoint *endpoint, fi_addr_t target, efac_rma *rma)
{
    efac_rma_target touched = efac_rma_target_of(rma);
    if (!endpoint->config.rma || (rma->operation > EFAC_GET && !efac_atomic_is_valid(&touched))) {
        return -FI_EINVAL;
    }
    efac_lock(endpoint);
    efac_peer *peer = efac_peer_of(efac_av_resolve(&endpoint->av, target));
    if (peer) {
        endpoint->unfinished_sends++;
        count(&endpoint->counters, rma->operation);
        if (!efac_rma_try_small_put(endpoint, peer, rma)) {
            start(endpoint, peer, efac_initiated_new(endpoint, rma));
        }
    }
    efac_leave(endpoint);
    return peer ? 0 : -FI_EINVAL;
}
