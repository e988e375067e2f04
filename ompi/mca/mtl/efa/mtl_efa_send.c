/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi/mca/mtl/efa/mtl_efa.h"

unsigned ompi_mtl_efa_polls;

void ompi_mtl_efa_blocking_complete(efac_request *core)
{
    opal_common_efa_hand_over();
    ompi_request_complete(&EFAC_CONTAINER(core, ompi_mtl_efa_blocking, core)->waited_on, true);
}

int ompi_mtl_efa_send_and_wait(fi_addr_t address, ompi_mtl_efa_blocking *request)
{
    ompi_mtl_efa_blocking_init(request);
    int status = efac_send(opal_common_efa_endpoint, address, &request->core);
    if (status == 0) {
        ompi_mtl_efa_blocking_wait(request);
        status = request->core.status;
    }
    return ompi_mtl_efa_result(status);
}

int ompi_mtl_efa_send(IGNORED mca_mtl_base_module_t *mtl, ompi_communicator_t *comm,
                      int destination, int tag, opal_convertor_t *convertor,
                      mca_pml_base_send_mode_t mode)
{
    ompi_mtl_efa_blocking request;
    fi_addr_t address =
        ompi_mtl_efa_describe_send(&request.core, comm, destination, tag, convertor, mode, true);
    return ompi_mtl_efa_try_send(address, &request.core)
               ? OMPI_SUCCESS
               : ompi_mtl_efa_send_and_wait(address, &request);
}

static void send_complete(efac_request *core)
{
    mca_mtl_request_t *request = &EFAC_CONTAINER(core, ompi_mtl_efa_request, core)->super;
    request->ompi_req->req_status.MPI_ERROR = ompi_mtl_efa_result(core->status);
    opal_common_efa_hand_over();
    request->completion_callback(request);
}

/* A blocking receive has the same request as a blocking send. */
const ompi_request_t *ompi_mtl_efa_send_of(const efac_request *core)
{
    if (core->complete == ompi_mtl_efa_blocking_complete) {
        return &EFAC_CONTAINER(core, ompi_mtl_efa_blocking, core)->waited_on;
    }
    return core->complete == send_complete ? ompi_mtl_efa_cm_request_of(core) : NULL;
}

int ompi_mtl_efa_isend(IGNORED mca_mtl_base_module_t *mtl, ompi_communicator_t *comm,
                       int destination, int tag, opal_convertor_t *convertor,
                       mca_pml_base_send_mode_t mode, bool blocking, mca_mtl_request_t *mtl_request)
{
    efac_request *core = &((ompi_mtl_efa_request *)mtl_request)->core;
    opal_common_efa_take_over();
    ompi_mtl_efa_clear_error(mtl_request->ompi_req);
    fi_addr_t address =
        ompi_mtl_efa_describe_send(core, comm, destination, tag, convertor, mode, blocking);
    if (ompi_mtl_efa_try_send(address, core)) {
        core->status = 0;
        send_complete(core);
        return OMPI_SUCCESS;
    }
    /* A persistent buffered send cannot be held: on a restart, cm frees it without req_free. */
    bool buffered = mode == MCA_PML_BASE_SEND_BUFFERED;
    if (EFAC_UNLIKELY(opal_using_threads()) &&
        !(buffered && mtl_request->ompi_req->req_persistent)) {
        return ompi_mtl_efa_result(
            ompi_mtl_efa_send_held(address, (ompi_mtl_efa_request *)mtl_request, buffered));
    }
    core->complete = send_complete;
    return ompi_mtl_efa_result(efac_send(opal_common_efa_endpoint, address, core));
}
