/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * MPI_Bsend_init. When pml/cm starts such a request it points the convertor at its packed copy and
 * never points it back, so every later start sends freed memory. Here each start is an MPI_Bsend.
 */
#include "ompi/mca/mtl/efa/mtl_efa.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/pml/pml.h"

typedef struct ompi_mtl_efa_buffered_t {
    ompi_request_t super;
    const void *buffer;
    size_t count;
    ompi_datatype_t *datatype;
    int destination;
    int tag;
} ompi_mtl_efa_buffered_t;

static OBJ_CLASS_INSTANCE(ompi_mtl_efa_buffered_t, ompi_request_t, NULL, NULL);

static mca_pml_base_module_isend_init_fn_t cm_isend_init;

static int start(size_t count, ompi_request_t **requests)
{
    int result = OMPI_SUCCESS;
    for (size_t i = 0; i < count && result == OMPI_SUCCESS; i++) {
        ompi_mtl_efa_buffered_t *request = (ompi_mtl_efa_buffered_t *)requests[i];
        result = mca_pml.pml_send(request->buffer, request->count, request->datatype,
                                  request->destination, request->tag, MCA_PML_BASE_SEND_BUFFERED,
                                  request->super.req_mpi_object.comm);
        request->super.req_state =
            result == OMPI_SUCCESS ? OMPI_REQUEST_ACTIVE : OMPI_REQUEST_INACTIVE;
    }
    return result;
}

static int release(ompi_request_t **handle)
{
    ompi_mtl_efa_buffered_t *request = (ompi_mtl_efa_buffered_t *)*handle;
    *handle = MPI_REQUEST_NULL;
    OMPI_DATATYPE_RELEASE(request->datatype);
    OBJ_RELEASE(request->super.req_mpi_object.comm);
    OMPI_REQUEST_FINI(&request->super);
    OBJ_RELEASE(request);
    return OMPI_SUCCESS;
}

static int isend_init(const void *buffer, size_t count, ompi_datatype_t *datatype, int destination,
                      int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                      ompi_request_t **handle)
{
    if (mode != MCA_PML_BASE_SEND_BUFFERED) {
        return cm_isend_init(buffer, count, datatype, destination, tag, mode, comm, handle);
    }
    ompi_mtl_efa_buffered_t *request = OBJ_NEW(ompi_mtl_efa_buffered_t);
    if (!request) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    OBJ_RETAIN(comm);
    OMPI_DATATYPE_RETAIN(datatype);
    OMPI_REQUEST_INIT(&request->super, true);
    request->super.req_type = OMPI_REQUEST_PML;
    request->super.req_status = ompi_status_empty;
    request->super.req_start = start;
    request->super.req_free = release;
    request->super.req_mpi_object.comm = comm;
    request->buffer = buffer;
    request->count = count;
    request->datatype = datatype;
    request->destination = destination;
    request->tag = tag;
    *handle = &request->super;
    return OMPI_SUCCESS;
}

void ompi_mtl_efa_buffered_install(void)
{
    if (opal_common_efa_may_replace((void *)mca_pml.pml_isend_init)) {
        cm_isend_init = mca_pml.pml_isend_init;
        mca_pml.pml_isend_init = isend_init;
    }
}
