/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi/mca/mtl/efa/mtl_efa.h"

unsigned ompi_mtl_efa_polls;

/* Returns the destination's address. */
EFAC_INLINE fi_addr_t describe(efac_request *core, ompi_communicator_t *comm, int destination,
                               int tag, opal_convertor_t *convertor, mca_pml_base_send_mode_t mode,
                               bool waits)
{
    /* A buffered send is reported complete at once, so nothing may hold it back. */
    uint32_t flags = waits || mode == MCA_PML_BASE_SEND_BUFFERED ? 0 : EFAC_SEND_MAY_HOLD;
    flags |= mode == MCA_PML_BASE_SEND_SYNCHRONOUS ? EFAC_SEND_SYNC : 0;
    ompi_mtl_efa_route route = ompi_mtl_efa_route_to(comm, destination);
    core->envelope = ompi_mtl_efa_envelope(comm, route, tag, flags);
    core->awaits_match = false;
    opal_common_efa_describe(convertor, core);
    return route.address;
}

static bool try_send(fi_addr_t address, const efac_request *core)
{
    return !core->packer && !(core->envelope.flags & EFAC_SEND_SYNC) &&
           efac_try_send(opal_common_efa_endpoint, address, core->envelope, core->buffer,
                         core->size);
}

void ompi_mtl_efa_blocking_complete(efac_request *core)
{
    ompi_mtl_efa_hand_over();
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

int ompi_mtl_efa_send(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm, int destination,
                      int tag, opal_convertor_t *convertor, mca_pml_base_send_mode_t mode)
{
    (void)mtl;
    ompi_mtl_efa_blocking request;
    fi_addr_t address = describe(&request.core, comm, destination, tag, convertor, mode, true);
    return try_send(address, &request.core) ? OMPI_SUCCESS
                                            : ompi_mtl_efa_send_and_wait(address, &request);
}

static void send_complete(efac_request *core)
{
    mca_mtl_request_t *request = &EFAC_CONTAINER(core, ompi_mtl_efa_request, core)->super;
    request->ompi_req->req_status.MPI_ERROR = ompi_mtl_efa_result(core->status);
    ompi_mtl_efa_hand_over();
    request->completion_callback(request);
}

int ompi_mtl_efa_isend(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm, int destination,
                       int tag, opal_convertor_t *convertor, mca_pml_base_send_mode_t mode,
                       bool blocking, mca_mtl_request_t *mtl_request)
{
    (void)mtl;
    efac_request *core = &((ompi_mtl_efa_request *)mtl_request)->core;
    ompi_mtl_efa_take_over();
    fi_addr_t address = describe(core, comm, destination, tag, convertor, mode, blocking);
    if (try_send(address, core)) {
        core->status = 0;
        send_complete(core);
        return OMPI_SUCCESS;
    }
    /* cm releases a restarted buffered request without a call that we could hold back. */
    bool buffered = mode == MCA_PML_BASE_SEND_BUFFERED;
    if (EFAC_UNLIKELY(opal_using_threads()) &&
        !(buffered && mtl_request->ompi_req->req_persistent)) {
        return ompi_mtl_efa_result(
            ompi_mtl_efa_send_held(address, (ompi_mtl_efa_request *)mtl_request, buffered));
    }
    core->complete = send_complete;
    return ompi_mtl_efa_result(efac_send(opal_common_efa_endpoint, address, core));
}
