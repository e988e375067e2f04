/* SPDX-License-Identifier: BSD-3-Clause */
/* The requests of MPI_Rput and its kin. */
#include "ompi/mca/osc/efa/osc_efa.h"
#include "opal/mca/common/efa/common_efa_threads.h"

/* MPI allows neither freeing nor cancelling one that is active. */
static int free_request(ompi_request_t **request)
{
    if (!REQUEST_COMPLETE(*request)) {
        return MPI_ERR_REQUEST;
    }
    opal_common_efa_take_over();
    OMPI_REQUEST_FINI(*request);
    OBJ_RELEASE(*request);
    *request = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}

static int cancel_request(IGNORED ompi_request_t *request, IGNORED int complete)
{
    return MPI_ERR_REQUEST;
}

static void complete_request(efac_request *deferred)
{
    ompi_request_t *request = &EFAC_CONTAINER(deferred, ompi_osc_efa_request_t, deferred)->super;
    request->req_status.MPI_ERROR = deferred->status;
    opal_common_efa_hand_over();
    ompi_request_complete(request, true);
}

static OBJ_CLASS_INSTANCE(ompi_osc_efa_request_t, ompi_request_t, NULL, NULL);

ompi_osc_efa_request_t *ompi_osc_efa_request_new(ompi_win_t *win)
{
    ompi_osc_efa_request_t *request = efac_alloc_zeroed(sizeof *request);
    OBJ_CONSTRUCT(request, ompi_osc_efa_request_t);
    OMPI_REQUEST_INIT(&request->super, false);
    request->super.req_type = OMPI_REQUEST_WIN;
    request->super.req_state = OMPI_REQUEST_ACTIVE;
    request->super.req_status = ompi_status_empty;
    request->super.req_mpi_object.win = win;
    request->super.req_free = free_request;
    request->super.req_cancel = cancel_request;
    request->deferred.complete = complete_request;
    return request;
}

void ompi_osc_efa_request_finish(ompi_osc_efa_request_t *request, int status)
{
    if (request) {
        request->deferred.status = ompi_osc_efa_worse(request->deferred.status, status);
        efac_am_complete_later(opal_common_efa_endpoint, &request->deferred);
    }
}
