/* SPDX-License-Identifier: BSD-3-Clause */
/* A request is polled, since a callback cannot be added while another thread may complete it. */
#include "opal/mca/common/efa/common_efa_staged.h"
#include "opal/mca/common/efa/common_efa_threads.h"

#include "ompi/mca/coll/base/coll_base_util.h"
#include "opal/runtime/opal_progress.h"

#include <pthread.h>

typedef struct staged_request_t {
    ompi_coll_base_nbc_request_t super; /* a reduction keeps its operation and datatype here */
    ompi_request_t *inner;
    opal_common_efa_staged call;
    efac_list link;
} staged_request_t;

static pthread_mutex_t active_lock = PTHREAD_MUTEX_INITIALIZER;
static efac_list active = {&active, &active};
static atomic_int active_count;

void opal_common_efa_load_operands(const opal_common_efa_staged *call)
{
    opal_common_efa_load(&call->input);
    if (call->reads_output) {
        opal_common_efa_load(&call->output);
    }
}

static void store_result(const opal_common_efa_staged *call, int status)
{
    opal_common_efa_store(&call->output, status == MPI_SUCCESS ? call->result_count : 0);
}

static void free_copies(const opal_common_efa_staged *call)
{
    opal_common_efa_dismiss(&call->input);
    opal_common_efa_dismiss(&call->output);
}

int opal_common_efa_finish_staged(const opal_common_efa_staged *call, int status)
{
    store_result(call, status);
    free_copies(call);
    return status;
}

/* ---- Requests ---- */

static void activate(staged_request_t *request)
{
    request->super.super.req_status = ompi_status_empty;
    request->super.super.req_complete = REQUEST_PENDING;
    request->super.super.req_state = OMPI_REQUEST_ACTIVE;
    pthread_mutex_lock(&active_lock);
    efac_list_append(&active, &request->link);
    active_count++;
    pthread_mutex_unlock(&active_lock);
}

static staged_request_t *take_finished(void)
{
    staged_request_t *finished = NULL;
    pthread_mutex_lock(&active_lock);
    for (efac_list *link = active.next; link != &active && !finished; link = link->next) {
        staged_request_t *request = EFAC_CONTAINER(link, staged_request_t, link);
        if (REQUEST_COMPLETE(request->inner)) {
            finished = request;
            efac_list_remove(link);
            active_count--;
        }
    }
    pthread_mutex_unlock(&active_lock);
    return finished;
}

static int complete_finished(void)
{
    int count = 0;
    for (staged_request_t *request; active_count > 0 && (request = take_finished()); count++) {
        int status =
            ompi_request_test(&request->inner, &(int){0}, &request->super.super.req_status);
        store_result(&request->call, status);
        request->super.super.req_status.MPI_ERROR = status;
        opal_common_efa_hand_over();
        ompi_request_complete(&request->super.super, true);
    }
    return count;
}

static int start_staged(size_t count, ompi_request_t **handles)
{
    int status = OMPI_SUCCESS;
    for (size_t i = 0; i < count && status == OMPI_SUCCESS; i++) {
        staged_request_t *request = (staged_request_t *)handles[i];
        opal_common_efa_load_operands(&request->call);
        if (request->inner->req_type != OMPI_REQUEST_NOOP) {
            status = request->inner->req_start(1, &request->inner);
        }
        if (status == OMPI_SUCCESS) {
            activate(request);
        }
    }
    return status;
}

static int free_staged(ompi_request_t **handle)
{
    staged_request_t *request = (staged_request_t *)*handle;
    if (!REQUEST_COMPLETE(*handle)) {
        return MPI_ERR_REQUEST;
    }
    int status = ompi_request_free(&request->inner);
    free_copies(&request->call);
    OMPI_REQUEST_FINI(*handle);
    OBJ_RELEASE(request);
    *handle = MPI_REQUEST_NULL;
    return status;
}

static int refuse_to_cancel(IGNORED ompi_request_t *request, IGNORED int complete)
{
    return MPI_ERR_REQUEST;
}

static OBJ_CLASS_INSTANCE(staged_request_t, ompi_coll_base_nbc_request_t, NULL, NULL);

int opal_common_efa_follow_staged(const opal_common_efa_staged *call, int status,
                                  ompi_request_t **handle, ompi_request_type_t type,
                                  ompi_mpi_object_t owner)
{
    if (status != OMPI_SUCCESS || !(call->input.room || call->output.room)) {
        free_copies(call);
        return status;
    }
    staged_request_t *request = efac_alloc_zeroed(sizeof *request);
    OBJ_CONSTRUCT(request, staged_request_t);
    request->inner = *handle;
    request->call = *call;
    *handle = &request->super.super;
    OMPI_REQUEST_INIT(*handle, request->inner->req_persistent);
    (*handle)->req_type = type;
    (*handle)->req_mpi_object = owner;
    (*handle)->req_start = start_staged;
    (*handle)->req_free = free_staged;
    (*handle)->req_cancel = refuse_to_cancel;
    if (!request->inner->req_persistent) {
        activate(request);
    }
    return OMPI_SUCCESS;
}

void opal_common_efa_staged_open(void)
{
    if (opal_common_efa_has_gpu) {
        opal_progress_register(complete_finished);
    }
}

void opal_common_efa_staged_close(void)
{
    opal_progress_unregister(complete_finished);
}
