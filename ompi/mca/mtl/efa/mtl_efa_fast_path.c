/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Serves contiguous standard sends and contiguous receives without pml/cm, which costs more
 * instructions than all the rest of a small message's path. Other calls still go to cm. Both ways
 * reach the same queues in the core, so messages stay in order.
 */
#include "ompi/mca/mtl/efa/mtl_efa.h"

#include "opal/mca/common/efa/common_efa_gpu.h"

typedef struct ompi_mtl_efa_fast_t {
    ompi_request_t super;
    efac_request core;
    int32_t holders; /* the user and the core; either may let go first */
    struct ompi_mtl_efa_fast_t *next_spare;
} ompi_mtl_efa_fast_t;

static mca_pml_base_module_t slow_path; /* pml/cm's entries, behind mtl_efa_own_send.c's */
static opal_free_list_t requests;
/* Without threads, freed requests are kept here, at a third of the free list's cost. */
static ompi_mtl_efa_fast_t *spares;

EFAC_NOINLINE static void recycle_fast_request(ompi_mtl_efa_fast_t *request)
{
    OBJ_RELEASE(request->super.req_mpi_object.comm);
    OMPI_REQUEST_FINI(&request->super);
    opal_common_efa_hand_over();
    opal_free_list_return(&requests, &request->super.super);
}

EFAC_INLINE void drop_fast_holder(ompi_mtl_efa_fast_t *request)
{
    /* Open MPI's own atomic addition orders nothing. */
    int32_t left = EFAC_UNLIKELY(opal_using_threads())
                       ? __atomic_sub_fetch(&request->holders, 1, __ATOMIC_ACQ_REL)
                       : --request->holders;
    if (left == 0) {
        recycle_fast_request(request);
    }
}

EFAC_NOINLINE static int free_fast_request_slowly(ompi_mtl_efa_fast_t *request)
{
    drop_fast_holder(request);
    return OMPI_SUCCESS;
}

/* In the usual case the request is complete, has no Fortran handle, and its communicator lives. */
static int free_fast_request(ompi_request_t **handle)
{
    ompi_mtl_efa_fast_t *request = (ompi_mtl_efa_fast_t *)*handle;
    opal_object_t *comm = (opal_object_t *)request->super.req_mpi_object.comm;
    *handle = MPI_REQUEST_NULL;
    if (EFAC_UNLIKELY(opal_using_threads() || request->holders > 1 ||
                      request->super.req_f_to_c_index != MPI_UNDEFINED ||
                      comm->obj_reference_count == 1)) {
        return free_fast_request_slowly(request);
    }
    comm->obj_reference_count--;
    request->super.req_state = OMPI_REQUEST_INVALID;
    request->next_spare = spares;
    spares = request;
    return OMPI_SUCCESS;
}

static int cancel_fast_request(ompi_request_t *request, IGNORED int flag)
{
    efac_cancel_receive(opal_common_efa_endpoint, &((ompi_mtl_efa_fast_t *)request)->core);
    return OMPI_SUCCESS;
}

static void complete_fast_request(efac_request *core)
{
    ompi_mtl_efa_fast_t *request = EFAC_CONTAINER(core, ompi_mtl_efa_fast_t, core);
    ompi_mtl_efa_fill_status(&request->super.req_status, core);
    request->super.req_status.MPI_ERROR = ompi_mtl_efa_result(core->status);
    opal_common_efa_hand_over();
    ompi_request_complete(&request->super, true);
    drop_fast_holder(request);
}

const ompi_request_t *ompi_mtl_efa_fast_request_of(const efac_request *core)
{
    return core->complete == complete_fast_request
               ? &EFAC_CONTAINER(core, ompi_mtl_efa_fast_t, core)->super
               : NULL;
}

static void construct_fast_request(ompi_mtl_efa_fast_t *request)
{
    request->super.req_type = OMPI_REQUEST_PML;
    request->super.req_free = free_fast_request;
    request->super.req_cancel = cancel_fast_request;
    request->core.complete = complete_fast_request;
    request->core.packer = NULL;
}

static OBJ_CLASS_INSTANCE(ompi_mtl_efa_fast_t, ompi_request_t, construct_fast_request, NULL);

EFAC_NOINLINE static ompi_mtl_efa_fast_t *take_from_free_list(ompi_communicator_t *comm)
{
    ompi_mtl_efa_fast_t *request = (ompi_mtl_efa_fast_t *)opal_free_list_get(&requests);
    if (request) {
        opal_common_efa_take_over();
        OBJ_RETAIN(comm);
    }
    return request;
}

EFAC_INLINE ompi_mtl_efa_fast_t *new_request(ompi_communicator_t *comm, efac_envelope envelope,
                                             void *buffer, size_t size)
{
    ompi_mtl_efa_fast_t *request = spares;
    if (EFAC_LIKELY(request && !opal_using_threads())) {
        spares = request->next_spare;
        ((opal_object_t *)comm)->obj_reference_count++;
    } else if (!(request = take_from_free_list(comm))) {
        return NULL;
    }
    request->super.req_mpi_object.comm = comm;
    request->super.req_complete = REQUEST_PENDING;
    request->super.req_complete_cb = NULL;
    request->super.req_state = OMPI_REQUEST_ACTIVE;
    ompi_mtl_efa_clear_error(&request->super);
    request->holders = 2;
    request->core.envelope = envelope;
    request->core.buffer = buffer;
    request->core.size = size;
    return request;
}

EFAC_INLINE bool is_contiguous(const ompi_datatype_t *datatype, size_t count)
{
    uint16_t flags = datatype->super.flags;
    return flags & OPAL_DATATYPE_FLAG_CONTIGUOUS &&
           (flags & OPAL_DATATYPE_FLAG_NO_GAPS || count == 1);
}

/* The address is FI_ADDR_NOTAVAIL if the send must go to cm, as the first to each rank does. */
EFAC_INLINE ompi_mtl_efa_route route_if_ours(const ompi_communicator_t *comm, int destination,
                                             const ompi_datatype_t *datatype, size_t count,
                                             mca_pml_base_send_mode_t mode)
{
    return mode == MCA_PML_BASE_SEND_STANDARD && is_contiguous(datatype, count)
               ? ompi_mtl_efa_known_route(comm, destination)
               : (ompi_mtl_efa_route){.address = FI_ADDR_NOTAVAIL};
}

EFAC_NOINLINE static int start_fast_send(fi_addr_t address, efac_envelope envelope, void *data,
                                         size_t size, ompi_communicator_t *comm,
                                         ompi_request_t **handle)
{
    ompi_mtl_efa_fast_t *request = new_request(comm, envelope, data, size);
    if (!request) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    request->core.received = size;
    *handle = &request->super;
    int status = efac_send(opal_common_efa_endpoint, address, &request->core);
    if (EFAC_UNLIKELY(status)) {
        *handle = MPI_REQUEST_NULL;
        recycle_fast_request(request);
    }
    return ompi_mtl_efa_result(status);
}

static int fast_isend(const void *buffer, size_t count, ompi_datatype_t *datatype, int destination,
                      int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                      ompi_request_t **handle)
{
    ompi_mtl_efa_route route = route_if_ours(comm, destination, datatype, count, mode);
    if (EFAC_UNLIKELY(route.address == FI_ADDR_NOTAVAIL)) {
        return slow_path.pml_isend(buffer, count, datatype, destination, tag, mode, comm, handle);
    }
    efac_envelope envelope = ompi_mtl_efa_envelope(comm, route, tag, EFAC_SEND_MAY_HOLD);
    void *data = opal_common_efa_first_byte(buffer, datatype);
    size_t size = count * datatype->super.size;
    if (efac_try_send(opal_common_efa_endpoint, route.address, envelope, data, size)) {
        *handle = &ompi_request_empty;
        return OMPI_SUCCESS;
    }
    return start_fast_send(route.address, envelope, data, size, comm, handle);
}

static int fast_send(const void *buffer, size_t count, ompi_datatype_t *datatype, int destination,
                     int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm)
{
    ompi_mtl_efa_route route = route_if_ours(comm, destination, datatype, count, mode);
    if (EFAC_UNLIKELY(route.address == FI_ADDR_NOTAVAIL)) {
        return slow_path.pml_send(buffer, count, datatype, destination, tag, mode, comm);
    }
    efac_envelope envelope = ompi_mtl_efa_envelope(comm, route, tag, 0);
    void *data = opal_common_efa_first_byte(buffer, datatype);
    size_t size = count * datatype->super.size;
    if (efac_try_send(opal_common_efa_endpoint, route.address, envelope, data, size)) {
        return OMPI_SUCCESS;
    }
    ompi_mtl_efa_blocking request;
    request.core = (efac_request){.envelope = envelope, .buffer = data, .size = size};
    return ompi_mtl_efa_send_and_wait(route.address, &request);
}

static int fast_irecv(void *buffer, size_t count, ompi_datatype_t *datatype, int source, int tag,
                      ompi_communicator_t *comm, ompi_request_t **handle)
{
    if (EFAC_UNLIKELY(!is_contiguous(datatype, count))) {
        return slow_path.pml_irecv(buffer, count, datatype, source, tag, comm, handle);
    }
    ompi_mtl_efa_fast_t *request =
        new_request(comm, ompi_mtl_efa_pattern(comm, source, tag),
                    opal_common_efa_first_byte(buffer, datatype), count * datatype->super.size);
    if (EFAC_UNLIKELY(!request)) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    *handle = &request->super;
    efac_receive(opal_common_efa_endpoint, &request->core);
    return OMPI_SUCCESS;
}

static int fast_recv(void *buffer, size_t count, ompi_datatype_t *datatype, int source, int tag,
                     ompi_communicator_t *comm, ompi_status_public_t *status)
{
    if (EFAC_UNLIKELY(!is_contiguous(datatype, count))) {
        return slow_path.pml_recv(buffer, count, datatype, source, tag, comm, status);
    }
    ompi_mtl_efa_blocking request;
    ompi_mtl_efa_blocking_init(&request);
    request.core.envelope = ompi_mtl_efa_pattern(comm, source, tag);
    request.core.buffer = opal_common_efa_first_byte(buffer, datatype);
    request.core.size = count * datatype->super.size;
    request.core.packer = NULL;
    efac_receive(opal_common_efa_endpoint, &request.core);
    ompi_mtl_efa_blocking_wait(&request);
    if (status != MPI_STATUS_IGNORE) {
        ompi_mtl_efa_fill_status(status, &request.core);
    }
    return ompi_mtl_efa_result(request.core.status);
}

/* ---- Beside a GPU, whose buffers go to cm. Only its convertor copies them. ---- */

EFAC_INLINE bool is_on_gpu(const void *buffer, size_t count, const ompi_datatype_t *datatype)
{
    return is_contiguous(datatype, count) &&
           opal_common_efa_find_on_gpu(buffer, count, &datatype->super);
}

static int checked_isend(const void *buffer, size_t count, ompi_datatype_t *datatype,
                         int destination, int tag, mca_pml_base_send_mode_t mode,
                         ompi_communicator_t *comm, ompi_request_t **handle)
{
    return (is_on_gpu(buffer, count, datatype) ? slow_path.pml_isend : fast_isend)(
        buffer, count, datatype, destination, tag, mode, comm, handle);
}

static int checked_send(const void *buffer, size_t count, ompi_datatype_t *datatype,
                        int destination, int tag, mca_pml_base_send_mode_t mode,
                        ompi_communicator_t *comm)
{
    return (is_on_gpu(buffer, count, datatype) ? slow_path.pml_send : fast_send)(
        buffer, count, datatype, destination, tag, mode, comm);
}

static int checked_irecv(void *buffer, size_t count, ompi_datatype_t *datatype, int source, int tag,
                         ompi_communicator_t *comm, ompi_request_t **handle)
{
    return (is_on_gpu(buffer, count, datatype) ? slow_path.pml_irecv : fast_irecv)(
        buffer, count, datatype, source, tag, comm, handle);
}

static int checked_recv(void *buffer, size_t count, ompi_datatype_t *datatype, int source, int tag,
                        ompi_communicator_t *comm, ompi_status_public_t *status)
{
    return (is_on_gpu(buffer, count, datatype) ? slow_path.pml_recv : fast_recv)(
        buffer, count, datatype, source, tag, comm, status);
}

void ompi_mtl_efa_fast_path_install(void)
{
    opal_common_efa_free_list_init(&requests, OBJ_CLASS(ompi_mtl_efa_fast_t), 0,
                                   OMPI_MTL_EFA_REQUESTS_PER_GROWTH);
    if (ompi_mtl_efa_wants_fast_path) {
        bool checks = opal_common_efa_has_gpu;
        slow_path = mca_pml;
        mca_pml.pml_send = checks ? checked_send : fast_send;
        mca_pml.pml_isend = checks ? checked_isend : fast_isend;
        mca_pml.pml_recv = checks ? checked_recv : fast_recv;
        mca_pml.pml_irecv = checks ? checked_irecv : fast_irecv;
    }
}

void ompi_mtl_efa_fast_path_close(void)
{
    for (; spares; spares = spares->next_spare) {
        opal_free_list_return(&requests, &spares->super.super);
    }
    OBJ_DESTRUCT(&requests);
}
