/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Serves buffered sends, and nonblocking or persistent sends of derived datatypes, on requests of
 * our own. workarounds.h lists the faults of pml/cm that this avoids.
 */
#include "ompi/mca/mtl/efa/mtl_efa.h"

#include "core/util/clock.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/pml/base/pml_base_bsend.h"

/* How long a buffered send waits for earlier ones to leave the attached buffer. */
#define BSEND_WAIT_US EFAC_US_PER_SECOND

typedef struct send_arguments {
    const void *buffer;
    size_t count;
    ompi_datatype_t *datatype;
    int destination;
    int tag;
    mca_pml_base_send_mode_t mode;
    ompi_communicator_t *comm;
} send_arguments;

typedef struct ompi_mtl_efa_send_t {
    ompi_request_t super;
    efac_request core;
    opal_convertor_t convertor;
    send_arguments arguments;
    atomic_int holders; /* the user and the core; either may let go first */
} ompi_mtl_efa_send_t;

static opal_free_list_t requests;
static atomic_int buffered_under_way;

static void drop_own_holder(ompi_mtl_efa_send_t *send)
{
    if (opal_common_efa_add(&send->holders, -1) > 0) {
        return;
    }
    opal_convertor_cleanup(&send->convertor);
    OMPI_DATATYPE_RELEASE(send->arguments.datatype);
    OBJ_RELEASE(send->arguments.comm);
    OMPI_REQUEST_FINI(&send->super);
    opal_common_efa_hand_over();
    opal_free_list_return(&requests, &send->super.super);
}

static ompi_mtl_efa_send_t *new_send(const send_arguments *with, bool persistent)
{
    ompi_mtl_efa_send_t *send = (ompi_mtl_efa_send_t *)opal_free_list_get(&requests);
    if (!send) {
        return NULL;
    }
    opal_common_efa_take_over();
    send->arguments = *with;
    atomic_store_explicit(&send->holders, 1, memory_order_relaxed);
    OBJ_RETAIN(with->comm);
    OMPI_DATATYPE_RETAIN(with->datatype);
    OMPI_REQUEST_INIT(&send->super, persistent);
    send->super.req_complete_cb = NULL;
    send->super.req_mpi_object.comm = with->comm;
    send->super.req_status = ompi_status_empty;
    return send;
}

/* Points the core's request at the user's data, and returns the destination's address. */
static fi_addr_t prepare_own_send(ompi_mtl_efa_send_t *send)
{
    const send_arguments *with = &send->arguments;
    opal_convertor_cleanup(&send->convertor);
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &with->datatype->super,
                                             with->count, with->buffer, 0, &send->convertor);
    return ompi_mtl_efa_describe_send(&send->core, with->comm, with->destination, with->tag,
                                      &send->convertor, with->mode, false);
}

/* Starts the send. `complete` is always called, at once if the send is done or has failed. */
static void post_own_send(ompi_mtl_efa_send_t *send, fi_addr_t address,
                          void (*complete)(efac_request *))
{
    send->core.complete = complete;
    int status = 0;
    if (ompi_mtl_efa_try_send(address, &send->core) ||
        (status = efac_send(opal_common_efa_endpoint, address, &send->core)) != 0) {
        send->core.status = status;
        complete(&send->core);
    }
}

/* ---- Buffered sends ---- */

static void complete_own_bsend(efac_request *core)
{
    ompi_mtl_efa_send_t *send = EFAC_CONTAINER(core, ompi_mtl_efa_send_t, core);
    if (core->size > 0) {
        opal_common_efa_bsend_free(send->arguments.comm, core->buffer);
    }
    opal_common_efa_add(&buffered_under_way, -1);
    drop_own_holder(send);
}

/* Waits for room in the attached buffer while earlier sends hold some. Each try makes progress. */
static void *take_attached_space(ompi_communicator_t *comm, size_t size)
{
    for (uint64_t give_up_us = 0;;) {
        bool may_free_some = buffered_under_way > 0;
        void *space = opal_common_efa_bsend_alloc(comm, size);
        if (space || !may_free_some) {
            return space;
        }
        give_up_us = give_up_us ? give_up_us : efac_now_us() + BSEND_WAIT_US;
        if (efac_now_us() > give_up_us) {
            return NULL;
        }
    }
}

static int send_buffered(const send_arguments *with)
{
    ompi_mtl_efa_send_t *send = new_send(with, false);
    if (!send) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    fi_addr_t address = prepare_own_send(send);
    size_t size = send->core.size;
    void *space = size > 0 ? take_attached_space(with->comm, size) : NULL;
    if (size > 0 && !space) {
        drop_own_holder(send);
        return MPI_ERR_BUFFER;
    }
    opal_common_efa_pack(&send->convertor, space, size);
    send->core.buffer = space;
    send->core.packer = NULL;
    opal_common_efa_add(&buffered_under_way, 1);
    post_own_send(send, address, complete_own_bsend);
    return OMPI_SUCCESS;
}

/* ---- Requests that the user holds ---- */

static void complete_own_send(efac_request *core)
{
    ompi_mtl_efa_send_t *send = EFAC_CONTAINER(core, ompi_mtl_efa_send_t, core);
    send->super.req_status.MPI_ERROR = ompi_mtl_efa_result(core->status);
    opal_common_efa_hand_over();
    ompi_request_complete(&send->super, true);
    drop_own_holder(send);
}

const ompi_request_t *ompi_mtl_efa_own_send_of(const efac_request *core)
{
    return core->complete == complete_own_send
               ? &EFAC_CONTAINER(core, ompi_mtl_efa_send_t, core)->super
               : NULL;
}

static int start_own_send(ompi_mtl_efa_send_t *send)
{
    if (send->arguments.mode == MCA_PML_BASE_SEND_BUFFERED) {
        int result = send_buffered(&send->arguments);
        send->super.req_state =
            result == OMPI_SUCCESS ? OMPI_REQUEST_ACTIVE : OMPI_REQUEST_INACTIVE;
        return result;
    }
    opal_common_efa_take_over();
    ompi_mtl_efa_clear_error(&send->super);
    send->super.req_complete = REQUEST_PENDING;
    send->super.req_state = OMPI_REQUEST_ACTIVE;
    opal_common_efa_add(&send->holders, 1);
    post_own_send(send, prepare_own_send(send), complete_own_send);
    return OMPI_SUCCESS;
}

static int start_own_sends(size_t count, ompi_request_t **handles)
{
    int result = OMPI_SUCCESS;
    for (size_t i = 0; i < count && result == OMPI_SUCCESS; i++) {
        result = start_own_send((ompi_mtl_efa_send_t *)handles[i]);
    }
    return result;
}

static int free_own_send(ompi_request_t **handle)
{
    ompi_mtl_efa_send_t *send = (ompi_mtl_efa_send_t *)*handle;
    *handle = MPI_REQUEST_NULL;
    drop_own_holder(send);
    return OMPI_SUCCESS;
}

static void construct_own_send(ompi_mtl_efa_send_t *send)
{
    send->super.req_type = OMPI_REQUEST_PML;
    send->super.req_start = start_own_sends;
    send->super.req_free = free_own_send;
    OBJ_CONSTRUCT(&send->convertor, opal_convertor_t);
}

static OBJ_CLASS_INSTANCE(ompi_mtl_efa_send_t, ompi_request_t, construct_own_send, NULL);

/* ---- The PML's entries ---- */

static int own_send(const void *buffer, size_t count, ompi_datatype_t *datatype, int destination,
                    int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm)
{
    if (mode != MCA_PML_BASE_SEND_BUFFERED) {
        return ompi_mtl_efa_cm.pml_send(buffer, count, datatype, destination, tag, mode, comm);
    }
    return send_buffered(&(send_arguments){buffer, count, datatype, destination, tag, mode, comm});
}

static int own_isend(const void *buffer, size_t count, ompi_datatype_t *datatype, int destination,
                     int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                     ompi_request_t **handle)
{
    send_arguments with = {buffer, count, datatype, destination, tag, mode, comm};
    if (mode == MCA_PML_BASE_SEND_BUFFERED) {
        *handle = &ompi_request_empty;
        return send_buffered(&with);
    }
    if (ompi_datatype_is_predefined(datatype)) {
        return ompi_mtl_efa_cm.pml_isend(buffer, count, datatype, destination, tag, mode, comm,
                                         handle);
    }
    ompi_mtl_efa_send_t *send = new_send(&with, false);
    *handle = (ompi_request_t *)send;
    return send ? start_own_send(send) : OMPI_ERR_OUT_OF_RESOURCE;
}

static int own_isend_init(const void *buffer, size_t count, ompi_datatype_t *datatype,
                          int destination, int tag, mca_pml_base_send_mode_t mode,
                          ompi_communicator_t *comm, ompi_request_t **handle)
{
    if (mode != MCA_PML_BASE_SEND_BUFFERED && ompi_datatype_is_predefined(datatype)) {
        return ompi_mtl_efa_cm.pml_isend_init(buffer, count, datatype, destination, tag, mode, comm,
                                              handle);
    }
    send_arguments with = {buffer, count, datatype, destination, tag, mode, comm};
    *handle = (ompi_request_t *)new_send(&with, true);
    return *handle ? OMPI_SUCCESS : OMPI_ERR_OUT_OF_RESOURCE;
}

/* Collectives start their requests by this entry, where cm would take ours for its own. */
static int start_any(size_t count, ompi_request_t **handles)
{
    int result = OMPI_SUCCESS;
    for (size_t i = 0; i < count && result == OMPI_SUCCESS; i++) {
        bool is_own = handles[i] && handles[i]->req_start == start_own_sends;
        result = (is_own ? start_own_sends : ompi_mtl_efa_cm.pml_start)(1, &handles[i]);
    }
    return result;
}

void ompi_mtl_efa_own_sends_install(void)
{
    opal_common_efa_free_list_init(&requests, OBJ_CLASS(ompi_mtl_efa_send_t), 0,
                                   OMPI_MTL_EFA_REQUESTS_PER_GROWTH);
    mca_pml.pml_send = own_send;
    mca_pml.pml_isend = own_isend;
    mca_pml.pml_isend_init = own_isend_init;
    mca_pml.pml_start = start_any;
}

void ompi_mtl_efa_own_sends_close(void)
{
    buffered_under_way = 0;
    OBJ_DESTRUCT(&requests);
}
