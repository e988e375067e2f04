/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi/mca/mtl/efa/mtl_efa.h"

static void receive_complete(efac_request *core)
{
    mca_mtl_request_t *request = &EFAC_CONTAINER(core, ompi_mtl_efa_request, core)->super;
    ompi_status_public_t *status = &request->ompi_req->req_status;
    ompi_mtl_efa_fill_status(status, core);
    status->MPI_ERROR = ompi_mtl_efa_result(core->status);
    opal_common_efa_hand_over();
    request->completion_callback(request);
}

const ompi_request_t *ompi_mtl_efa_receive_of(const efac_request *core)
{
    return core->complete == receive_complete ? ompi_mtl_efa_cm_request_of(core) : NULL;
}

static efac_request *prepare_receive(mca_mtl_request_t *mtl_request, opal_convertor_t *convertor)
{
    efac_request *core = &((ompi_mtl_efa_request *)mtl_request)->core;
    opal_common_efa_take_over();
    ompi_mtl_efa_clear_error(mtl_request->ompi_req);
    core->complete = receive_complete;
    opal_common_efa_describe(convertor, core);
    return core;
}

int ompi_mtl_efa_irecv(IGNORED mca_mtl_base_module_t *mtl, ompi_communicator_t *comm, int source,
                       int tag, opal_convertor_t *convertor, mca_mtl_request_t *mtl_request)
{
    efac_request *core = prepare_receive(mtl_request, convertor);
    core->envelope = ompi_mtl_efa_pattern(comm, source, tag);
    efac_receive(opal_common_efa_endpoint, core);
    return OMPI_SUCCESS;
}

int ompi_mtl_efa_imrecv(IGNORED mca_mtl_base_module_t *mtl, opal_convertor_t *convertor,
                        ompi_message_t **message, mca_mtl_request_t *mtl_request)
{
    efac_message *claimed = (*message)->req_ptr;
    OBJ_RELEASE((*message)->comm); /* the request holds it from here */
    opal_common_efa_hand_over();
    ompi_message_return(*message);
    *message = MPI_MESSAGE_NULL;
    efac_receive_claimed(opal_common_efa_endpoint, claimed,
                         prepare_receive(mtl_request, convertor));
    return OMPI_SUCCESS;
}

/* Sends are never cancelled: they complete as they would have. */
int ompi_mtl_efa_cancel(IGNORED mca_mtl_base_module_t *mtl, mca_mtl_request_t *mtl_request,
                        IGNORED int flag)
{
    /* A persistent request that was never started reads as complete, and our part is not set. */
    if (!REQUEST_COMPLETE(mtl_request->ompi_req)) {
        efac_cancel_receive(opal_common_efa_endpoint, &((ompi_mtl_efa_request *)mtl_request)->core);
    }
    return OMPI_SUCCESS;
}
