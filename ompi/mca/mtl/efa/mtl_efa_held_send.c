/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Under MPI_THREAD_MULTIPLE, holds back the completion of a pml/cm send until cm has finished with
 * the request, and the user's free until we have. Otherwise another thread could free or restart a
 * request that is still in use.
 */
#include "ompi/mca/mtl/efa/mtl_efa.h"

static void drop_holder(ompi_mtl_efa_request *send)
{
    ompi_request_t *request = send->super.ompi_req;
    if (atomic_fetch_sub(&send->holders, 1) == 1) {
        ompi_request_free_fn_t cm_free = send->cm_free;
        request->req_free = cm_free;
        opal_common_efa_hand_over();
        cm_free(&request);
    }
}

static int free_held_send(ompi_request_t **handle)
{
    ompi_mtl_efa_request *send = (*handle)->super.ptr;
    *handle = MPI_REQUEST_NULL;
    drop_holder(send);
    return OMPI_SUCCESS;
}

/* A callback that returns nonzero keeps its request incomplete. */
static int stay_incomplete(IGNORED ompi_request_t *request)
{
    return 1;
}

static void complete_held_send(efac_request *core)
{
    ompi_mtl_efa_request *send = EFAC_CONTAINER(core, ompi_mtl_efa_request, core);
    ompi_request_t *request = send->super.ompi_req;
    ompi_request_complete_fn_t callback = request->req_complete_cb;
    request->req_complete_cb = stay_incomplete;
    request->req_status.MPI_ERROR = ompi_mtl_efa_result(core->status);
    send->super.completion_callback(&send->super);
    request->req_complete_cb = callback;
    opal_common_efa_hand_over();
    ompi_request_complete(request, true);
    drop_holder(send);
}

const ompi_request_t *ompi_mtl_efa_held_send_of(const efac_request *core)
{
    return core->complete == complete_held_send ? ompi_mtl_efa_cm_request_of(core) : NULL;
}

static void complete_held_bsend(efac_request *core)
{
    ompi_mtl_efa_request *send = EFAC_CONTAINER(core, ompi_mtl_efa_request, core);
    send->super.completion_callback(&send->super);
    drop_holder(send);
}

int ompi_mtl_efa_send_held(fi_addr_t address, ompi_mtl_efa_request *send, bool buffered)
{
    ompi_request_t *request = send->super.ompi_req;
    if (request->req_free != free_held_send) {
        send->cm_free = request->req_free;
        request->req_free = free_held_send;
        request->super.ptr = send; /* a free list's payload, of which requests have none */
        atomic_store(&send->holders, 1);
    }
    atomic_fetch_add(&send->holders, 1);
    send->core.complete = buffered ? complete_held_bsend : complete_held_send;
    if (buffered) {
        /* Complete it now. cm would do so after we return, racing with its own callback. */
        ompi_request_complete(request, true);
    }
    int status = efac_send(opal_common_efa_endpoint, address, &send->core);
    /* If the send failed to start, cm may reuse the request without calling req_free. */
    if (status != 0 && atomic_fetch_sub(&send->holders, 1) == 2) {
        request->req_free = send->cm_free;
    }
    return status;
}
