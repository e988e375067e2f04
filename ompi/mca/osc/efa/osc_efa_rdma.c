/* SPDX-License-Identifier: BSD-3-Clause */
/* Contiguous puts and gets, through the BTL. */
#include "ompi/mca/osc/efa/osc_efa.h"

/* Limits on outstanding operations. The first holds however busy other peers are. */
#define RDMAS_ALWAYS_ALLOWED 8
#define RDMAS_MAX 256
#define RDMAS_MAX_OF_ALL_PEERS 4096

typedef struct rdma_op {
    efac_list link; /* first, so that a spare one can be freed by it */
    efac_rma core;
    ompi_osc_efa_peer *peer;
    uint64_t serial;
    uint32_t notice;
    ompi_osc_efa_request_t *request;
} rdma_op;

static int mpi_error_of(int status)
{
    return status == 0            ? MPI_SUCCESS
           : status == -FI_EACCES ? MPI_ERR_RMA_RANGE
                                  : OMPI_OSC_EFA_ERR_LOST;
}

/* Runs without the lock. */
static void complete_rdma(efac_request *core)
{
    rdma_op *done = EFAC_CONTAINER(core, rdma_op, core.request);
    ompi_osc_efa_peer *peer = done->peer;
    int status = mpi_error_of(core->status);
    ompi_osc_efa_lock();
    if (done->notice == OPAL_BTL_EFA_NO_NOTICE) {
        peer->origin.unnoticed_rdmas--;
    } else if (status != MPI_SUCCESS) {
        uint8_t serial = (uint8_t)done->notice;
        ompi_osc_efa_send(peer, OMPI_OSC_EFA_NOTICE, 0, &serial, sizeof serial);
    }
    ompi_osc_efa_request_finish(done->request, status);
    peer->origin.error =
        ompi_osc_efa_worse(peer->origin.error, done->request ? MPI_SUCCESS : status);
    peer->origin.rdma_count--;
    ompi_osc_efa.rdma_count--;
    efac_list_move_to_end(&ompi_osc_efa.spare_rdmas, &done->link);
    ompi_osc_efa_unlock();
}

/* A put that tells its target of its arrival spares an active epoch the wait for its completion. */
static uint32_t notice_for(ompi_osc_efa_peer *peer, const ompi_osc_efa_operation *operation)
{
    ompi_osc_efa_origin *origin = &peer->origin;
    bool is_counted =
        operation->epoch == OMPI_OSC_EFA_STARTED ||
        (operation->epoch == OMPI_OSC_EFA_FENCED && ompi_osc_efa_fence_takes_notices(peer->window));
    if (!is_counted || operation->fetches || !peer->route.writedata_is_one_trip ||
        *ompi_osc_efa.btl->notifies_puts || origin->number >= OMPI_OSC_EFA_NUMBERS ||
        origin->notices == OMPI_OSC_EFA_NOTICES_PER_EPOCH) {
        origin->unnoticed_rdmas++;
        return OPAL_BTL_EFA_NO_NOTICE;
    }
    origin->notices++;
    return origin->number << OMPI_OSC_EFA_SERIAL_BITS | origin->notice_serial++;
}

static rdma_op *new_rdma(ompi_osc_efa_peer *peer, const ompi_osc_efa_operation *operation)
{
    rdma_op *made = efac_list_empty(&ompi_osc_efa.spare_rdmas)
                        ? efac_alloc_zeroed(sizeof *made)
                        : EFAC_CONTAINER(efac_list_pop(&ompi_osc_efa.spare_rdmas), rdma_op, link);
    made->peer = peer;
    made->serial = ++peer->origin.rdmas_started;
    made->notice = notice_for(peer, operation);
    made->request = NULL;
    if (operation->request) {
        made->request = *operation->request = ompi_osc_efa_request_new(peer->window->win);
    }
    efac_list_append(&peer->origin.rdmas, &made->link);
    peer->origin.rdma_count++;
    ompi_osc_efa.rdma_count++;
    ompi_osc_efa_mark_busy(peer);
    return made;
}

static bool has_room_for_rdma(const ompi_osc_efa_peer *peer)
{
    uint32_t count = peer->origin.rdma_count;
    return count < RDMAS_ALWAYS_ALLOWED ||
           (count < RDMAS_MAX && ompi_osc_efa.rdma_count < RDMAS_MAX_OF_ALL_PEERS);
}

int ompi_osc_efa_start_rdma(ompi_osc_efa_peer *peer, const ompi_osc_efa_operation *operation,
                            const ompi_osc_efa_region *region)
{
    /* A copy, since a FORGET may free the region once the lock is released. */
    mca_btl_base_registration_handle_t handle = region->handle;
    while (!has_room_for_rdma(peer)) {
        ompi_osc_efa_pause(peer);
    }
    rdma_op *made = new_rdma(peer, operation);
    efac_rma *rma = &made->core;
    rma->request.buffer =
        (void *)(operation->fetches ? operation->result : operation->operand).base;
    rma->request.size = operation->size;
    rma->request.complete = complete_rdma;
    rma->operation = operation->fetches ? EFAC_GET : EFAC_PUT;
    rma->address = operation->target.base + (peer->window->is_dynamic ? 0 : handle.key.base);
    rma->key = handle.key;
    rma->part_keys = &handle.part_keys;
    uint32_t notice = made->notice;
    ompi_osc_efa_unlock();
    ompi_osc_efa.btl->start(peer->address, rma, notice);
    ompi_osc_efa_lock();
    return MPI_SUCCESS;
}

/* Those that other threads start meanwhile are not waited for. */
void ompi_osc_efa_await_rdmas(ompi_osc_efa_peer *peer)
{
    const efac_list *rdmas = &peer->origin.rdmas;
    uint64_t last = peer->origin.rdmas_started;
    while (!efac_list_empty(rdmas) && EFAC_CONTAINER(rdmas->next, rdma_op, link)->serial <= last) {
        ompi_osc_efa_pause(peer);
    }
}

void ompi_osc_efa_await_unnoticed_rdmas(ompi_osc_efa_peer *peer)
{
    while (peer->origin.unnoticed_rdmas > 0) {
        ompi_osc_efa_pause(peer);
    }
}
