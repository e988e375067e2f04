/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding an operation's epoch, and choosing between RDMA and messages. */
#include "ompi/mca/osc/efa/osc_efa.h"

/* Up to this, copying into a shared packet costs less than a work request or a system call. */
#define SMALL_SIZE_MAX (2 * EFAC_KIB)
/* Up to this, messages are done sooner than a round trip for the lock or the key and then RDMA. */
#define UNPREPARED_SIZE_MAX (32 * EFAC_KIB)
/* In an active epoch, small operations behind this many RDMAs share packets. */
#define RDMAS_BEFORE_SHARING 8

static int find_epoch(ompi_osc_efa_peer *peer, ompi_osc_efa_epoch *epoch)
{
    ompi_osc_efa_window *window = peer->window;
    *epoch = OMPI_OSC_EFA_PASSIVE;
    if (peer->origin.lock != OMPI_OSC_EFA_UNLOCKED) {
        return MPI_SUCCESS;
    }
    if (window->lock_all != OMPI_OSC_EFA_UNLOCKED) {
        ompi_osc_efa_request_lock(peer, window->lock_all, OMPI_OSC_EFA_INSISTS);
        return MPI_SUCCESS;
    }
    if (peer->origin.is_started) {
        *epoch = OMPI_OSC_EFA_STARTED;
        return ompi_osc_efa_await_post(peer);
    }
    if (!window->is_fenced || window->started.is_open || !efac_list_empty(&window->locked)) {
        return MPI_ERR_RMA_SYNC;
    }
    *epoch = OMPI_OSC_EFA_FENCED;
    window->has_issued = true;
    return MPI_SUCCESS;
}

int ompi_osc_efa_admit(ompi_osc_efa_window *window, int rank, ompi_osc_efa_peer **peer,
                       ompi_osc_efa_epoch *epoch)
{
    *peer = ompi_osc_efa_peer_of(window, rank);
    if (EFAC_UNLIKELY((*peer)->is_lost)) {
        return OMPI_OSC_EFA_ERR_LOST;
    }
    ompi_osc_efa.counters->osc_operations++;
    ompi_osc_efa_introduce(*peer);
    return find_epoch(*peer, epoch);
}

/* RDMA is done without the target's CPU, so between nodes it is given up only for a gain. */
static bool is_better_as_message(ompi_osc_efa_peer *peer, const ompi_osc_efa_operation *operation)
{
    ompi_osc_efa_origin *origin = &peer->origin;
    if (operation->size > SMALL_SIZE_MAX || peer->route.is_self ||
        ompi_osc_efa_is_notified(operation)) {
        return false;
    }
    if (peer->route.is_shm) {
        bool was_slow = origin->direct_operations > 0;
        origin->direct_operations -= was_slow;
        return !was_slow;
    }
    unsigned access = operation->fetches ? EFAC_REMOTE_READ : EFAC_REMOTE_WRITE;
    return !(peer->route.device_access & access) ||
           !ompi_osc_efa_is_answered(peer, origin->operation_mark) ||
           (operation->epoch != OMPI_OSC_EFA_PASSIVE && origin->rdma_count >= RDMAS_BEFORE_SHARING);
}

/* Returns the region to reach by RDMA, or NULL for messages. May wait for the lock and the key. */
static const ompi_osc_efa_region *prepare_rdma(ompi_osc_efa_peer *peer,
                                               const ompi_osc_efa_operation *operation)
{
    ompi_osc_efa_origin *origin = &peer->origin;
    ompi_osc_efa_span span = {operation->target.base, operation->size};
    bool waits = operation->size > UNPREPARED_SIZE_MAX || ompi_osc_efa_is_notified(operation);
    if (peer->window->is_dynamic && !ompi_osc_efa_key_for(peer, span)) {
        if (waits) {
            ompi_osc_efa_await_answer(peer, origin->lookup_mark);
        }
        ompi_osc_efa_look_up(peer, span);
    }
    if (waits) {
        uint64_t key_mark = ompi_osc_efa_key_for(peer, span) ? 0 : origin->lookup_mark;
        ompi_osc_efa_await_answer(peer, efac_max(origin->lock_mark, key_mark));
    }
    const ompi_osc_efa_region *region = ompi_osc_efa_key_for(peer, span);
    return region && region->is_exposed && ompi_osc_efa_is_answered(peer, origin->lock_mark)
               ? region
               : NULL;
}

int ompi_osc_efa_start(ompi_osc_efa_peer *peer, const ompi_osc_efa_operation *operation)
{
    bool may_be_rdma = !operation->is_atomic && !operation->target.layout &&
                       !operation->operand.layout && !operation->result.layout &&
                       !is_better_as_message(peer, operation);
    const ompi_osc_efa_region *region = may_be_rdma ? prepare_rdma(peer, operation) : NULL;
    if (region) {
        return ompi_osc_efa_start_rdma(peer, operation, region);
    }
    int status = ompi_osc_efa_send_operation(peer, operation);
    if (peer->route.is_self) { /* programs count on these to complete in their call */
        ompi_osc_efa_await_answer(peer, peer->origin.operation_mark);
    }
    return status;
}
