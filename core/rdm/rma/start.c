/* SPDX-License-Identifier: BSD-3-Clause */
/* efac_rma_start: checking a one-sided operation, and choosing what carries it. */
#include "core/rdm/link/link.h"
#include "core/rdm/rma/rma.h"
#include "core/shm/cma.h"

static int apply_to_self(efac_endpoint *endpoint, efac_peer *self, const efac_rma *rma)
{
    efac_atomic atomic = efac_atomic_of(rma);
    if (!efac_regions_allow(endpoint, &atomic.range)) {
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

/* Not to a peer that has closed: its process may live on, with other things in that memory. */
static bool copy_by_cma(efac_endpoint *endpoint, efac_peer *peer, const efac_rma *rma)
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

EFAC_NOINLINE static void start_rma_op(efac_endpoint *endpoint, efac_peer *peer,
                                       efac_rma_op *rma_op)
{
    const efac_rma *rma = rma_op->rma;
    efac_rma_range range = efac_rma_range_of(rma);
    bool moves_data = rma->operation <= EFAC_GET;
    if (!efac_key_allows(&rma->key, &range)) {
        efac_rma_finish(endpoint, peer, rma_op, -FI_EACCES);
    } else if (peer->link == EFAC_LINK_SELF) {
        efac_rma_finish(endpoint, peer, rma_op, apply_to_self(endpoint, peer, rma));
    } else if (range.size == 0 && rma->operation != EFAC_WRITEDATA) {
        efac_rma_finish(endpoint, peer, rma_op, 0);
    } else if (moves_data && peer->link == EFAC_LINK_SHM && copy_by_cma(endpoint, peer, rma)) {
        efac_rma_data_moved(endpoint, peer, rma_op);
    } else if (!moves_data || !efac_rma_start_on_device(endpoint, peer, rma_op)) {
        efac_rma_start_in_packets(endpoint, peer, rma_op);
    }
}

static void count_rma(efac_counters *counters, efac_rma_operation operation)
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
    efac_rma_range touched = efac_rma_range_of(rma);
    if (!endpoint->config.rma || (rma->operation > EFAC_GET && !efac_atomic_is_valid(&touched))) {
        return -FI_EINVAL;
    }
    efac_lock(endpoint);
    efac_peer *peer = efac_peer_at(endpoint, target);
    if (peer) {
        endpoint->unfinished_sends++;
        count_rma(&endpoint->counters, rma->operation);
        if (!efac_rma_try_small_put(endpoint, peer, rma)) {
            start_rma_op(endpoint, peer, efac_rma_op_new(endpoint, rma));
        }
    }
    efac_leave(endpoint);
    return peer ? 0 : -FI_EINVAL;
}
