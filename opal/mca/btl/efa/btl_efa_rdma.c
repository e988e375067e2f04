/* SPDX-License-Identifier: BSD-3-Clause */
/* Registration, put, get, atomics and flush, in Open MPI's BTL interface. */
#include "opal/mca/btl/efa/btl_efa.h"

#include "opal/runtime/opal_progress.h"

#include <inttypes.h>

#define OPERATIONS_PER_GROWTH 64

typedef mca_btl_base_registration_handle_t handle_t;

/* What Open MPI wants back when an operation completes. */
typedef struct reply_to {
    mca_btl_base_rdma_completion_fn_t callback;
    void *context;
    void *data;
    handle_t *local_handle;
} reply_to;

typedef struct opal_btl_efa_operation_t {
    opal_free_list_item_t super;
    efac_rma core;
    opal_btl_efa_peer *peer;
    volatile int32_t *counted_in;
    reply_to reply;
    opal_btl_efa_deferred deferred;
} opal_btl_efa_operation_t;

static opal_free_list_t operations;
/* New operations are counted in `joined`, so a flush can drain the other count meanwhile. */
static volatile int32_t outstanding[2];
static volatile int32_t *_Atomic joined = outstanding;

static void count_as_outstanding(opal_btl_efa_operation_t *operation)
{
    operation->counted_in = atomic_load_explicit(&joined, memory_order_relaxed);
    OPAL_THREAD_ADD_FETCH32(operation->counted_in, 1);
}

static void recycle_rma(opal_btl_efa_operation_t *operation)
{
    volatile int32_t *count = operation->counted_in;
    opal_free_list_return(&operations, &operation->super);
    OPAL_THREAD_ADD_FETCH32(count, -1);
}

static void run_rma_callback(opal_btl_efa_deferred *deferred)
{
    opal_btl_efa_operation_t *operation =
        EFAC_CONTAINER(deferred, opal_btl_efa_operation_t, deferred);
    const reply_to *reply = &operation->reply;
    reply->callback(&opal_btl_efa_module, operation->peer, operation->core.request.buffer,
                    reply->local_handle, reply->context, reply->data,
                    operation->core.request.status == 0 ? OPAL_SUCCESS : OPAL_ERR_UNREACH);
    recycle_rma(operation);
}

/* Stops the job, since osc/rdma ignores a failed status and would carry on with wrong data. */
EFAC_COLD _Noreturn static void stop_for_failure(const opal_btl_efa_operation_t *operation,
                                                 int status)
{
    opal_common_efa_abort(
        "a one-sided operation on %zu bytes at 0x%" PRIx64 " of rank %u failed: %s",
        operation->core.request.size, operation->core.address, (unsigned)operation->peer->name.vpid,
        status == -FI_EACCES ? "that memory is in no window. Fix: stay inside the window, and "
                               "complete operations before it is freed or its memory detached."
                             : "that rank cannot be reached. Fix: find out why it stopped.");
}

/* Only pml/ob1 under ULFM handles failures. Its keys, unlike a window's, do not allow atomics. */
EFAC_COLD static bool failure_may_return(const opal_btl_efa_operation_t *operation)
{
    return opal_common_efa_has_ulfm() && !(operation->core.key.access & EFAC_REMOTE_ATOMIC);
}

static void complete_rma(efac_request *request)
{
    opal_btl_efa_operation_t *operation =
        EFAC_CONTAINER(request, opal_btl_efa_operation_t, core.request);
    if (EFAC_UNLIKELY(request->status != 0) && !failure_may_return(operation)) {
        stop_for_failure(operation, request->status);
    }
    if (operation->reply.callback) {
        opal_btl_efa_defer(&operation->deferred);
    } else {
        recycle_rma(operation);
    }
}

static void construct_rma(opal_btl_efa_operation_t *operation)
{
    operation->core = (efac_rma){.request.complete = complete_rma};
    operation->deferred.run = run_rma_callback;
}

static OBJ_CLASS_INSTANCE(opal_btl_efa_operation_t, opal_free_list_item_t, construct_rma, NULL);

EFAC_INLINE opal_btl_efa_operation_t *prepare_rma(opal_btl_efa_peer *peer, void *local, size_t size,
                                                  uint64_t address, const handle_t *remote,
                                                  reply_to reply)
{
    opal_btl_efa_operation_t *operation = opal_btl_efa_list_get(&operations);
    operation->peer = peer;
    operation->reply = reply;
    operation->core.request.buffer = local;
    operation->core.request.size = size;
    operation->core.address = address;
    /* Open MPI keeps handles in packed headers, with no regard for alignment. */
    memcpy(&operation->core.key, (const char *)remote + offsetof(handle_t, key),
           sizeof operation->core.key);
    operation->core.part_keys = (const char *)remote + offsetof(handle_t, part_keys);
    return operation;
}

EFAC_INLINE int start_rma(opal_btl_efa_operation_t *operation, efac_rma_operation what)
{
    operation->core.operation = what;
    count_as_outstanding(operation);
    int status =
        efac_rma_start(opal_common_efa_endpoint, operation->peer->address, &operation->core);
    if (EFAC_UNLIKELY(status != 0)) {
        stop_for_failure(operation, status);
    }
    return OPAL_SUCCESS;
}

static int put(IGNORED mca_btl_base_module_t *btl, opal_btl_efa_peer *peer, void *local,
               uint64_t address, handle_t *local_handle, handle_t *remote, size_t size,
               IGNORED int flags, IGNORED int order, mca_btl_base_rdma_completion_fn_t callback,
               void *context, void *data)
{
    opal_btl_efa_operation_t *operation = prepare_rma(
        peer, local, size, address, remote, (reply_to){callback, context, data, local_handle});
    if (!opal_btl_efa_put_notify) {
        return start_rma(operation, EFAC_PUT);
    }
    operation->core.data = OPAL_BTL_EFA_KIND_PUT;
    return start_rma(operation, EFAC_WRITEDATA);
}

static int get(IGNORED mca_btl_base_module_t *btl, opal_btl_efa_peer *peer, void *local,
               uint64_t address, handle_t *local_handle, handle_t *remote, size_t size,
               IGNORED int flags, IGNORED int order, mca_btl_base_rdma_completion_fn_t callback,
               void *context, void *data)
{
    return start_rma(prepare_rma(peer, local, size, address, remote,
                                 (reply_to){callback, context, data, local_handle}),
                     EFAC_GET);
}

static size_t width_of(int flags)
{
    return flags & MCA_BTL_ATOMIC_FLAG_32BIT ? sizeof(uint32_t) : sizeof(uint64_t);
}

/* We refuse an unaligned atomic, and osc/rdma then does a get and a put under its lock. */
static bool is_aligned(uint64_t address, int flags)
{
    return address % width_of(flags) == 0;
}

/* MIN and MAX are left out: the BTL interface does not say whether the integers are signed. */
static efac_rma_operation core_atomic_of(mca_btl_base_atomic_op_t op)
{
    switch (op) {
    case MCA_BTL_ATOMIC_ADD:
        return EFAC_ATOMIC_ADD;
    case MCA_BTL_ATOMIC_AND:
        return EFAC_ATOMIC_AND;
    case MCA_BTL_ATOMIC_OR:
        return EFAC_ATOMIC_OR;
    case MCA_BTL_ATOMIC_XOR:
        return EFAC_ATOMIC_XOR;
    case MCA_BTL_ATOMIC_LAND:
        return EFAC_ATOMIC_LOGICAL_AND;
    case MCA_BTL_ATOMIC_LOR:
        return EFAC_ATOMIC_LOGICAL_OR;
    case MCA_BTL_ATOMIC_LXOR:
        return EFAC_ATOMIC_LOGICAL_XOR;
    case MCA_BTL_ATOMIC_SWAP:
        return EFAC_ATOMIC_SWAP;
    default:
        return EFAC_RMA_OPERATIONS;
    }
}

static int fetch_and_op(IGNORED mca_btl_base_module_t *btl, opal_btl_efa_peer *peer, void *local,
                        uint64_t address, handle_t *local_handle, handle_t *remote,
                        mca_btl_base_atomic_op_t op, uint64_t operand, int flags, IGNORED int order,
                        mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    efac_rma_operation what = core_atomic_of(op);
    if (what == EFAC_RMA_OPERATIONS || flags & MCA_BTL_ATOMIC_FLAG_FLOAT ||
        !is_aligned(address, flags)) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    opal_btl_efa_operation_t *operation =
        prepare_rma(peer, local, width_of(flags), address, remote,
                    (reply_to){callback, context, data, local_handle});
    operation->core.operand = operand;
    return start_rma(operation, what);
}

static int op_without_fetch(mca_btl_base_module_t *btl, opal_btl_efa_peer *peer, uint64_t address,
                            handle_t *remote, mca_btl_base_atomic_op_t op, uint64_t operand,
                            int flags, int order, mca_btl_base_rdma_completion_fn_t callback,
                            void *context, void *data)
{
    return fetch_and_op(btl, peer, NULL, address, NULL, remote, op, operand, flags, order, callback,
                        context, data);
}

/* The callback is queued: if we completed at once, osc/rdma would store 8 bytes for any width. */
static int swap_in_own_memory(opal_btl_efa_operation_t *operation)
{
    efac_rma *rma = &operation->core;
    void *word = (void *)(uintptr_t)rma->address;
    if (rma->request.size == sizeof(uint32_t)) {
        uint32_t old = (uint32_t)rma->compare;
        atomic_compare_exchange_strong((_Atomic uint32_t *)word, &old, (uint32_t)rma->operand);
        memcpy(rma->request.buffer, &old, sizeof old);
    } else {
        uint64_t old = rma->compare;
        atomic_compare_exchange_strong((_Atomic uint64_t *)word, &old, rma->operand);
        memcpy(rma->request.buffer, &old, sizeof old);
    }
    rma->request.status = 0;
    count_as_outstanding(operation);
    opal_btl_efa_defer(&operation->deferred);
    return OPAL_SUCCESS;
}

/* For memory mapped into this process, osc/rdma passes a local address and no handle. */
static int compare_and_swap(IGNORED mca_btl_base_module_t *btl, opal_btl_efa_peer *peer,
                            void *local, uint64_t address, handle_t *local_handle, handle_t *remote,
                            uint64_t compare, uint64_t value, int flags, IGNORED int order,
                            mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    static const handle_t no_handle;
    if (!is_aligned(address, flags)) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    opal_btl_efa_operation_t *operation =
        prepare_rma(peer, local, width_of(flags), address, remote ? remote : &no_handle,
                    (reply_to){callback, context, data, local_handle});
    operation->core.compare = compare;
    operation->core.operand = value;
    return remote ? start_rma(operation, EFAC_ATOMIC_COMPARE_SWAP) : swap_in_own_memory(operation);
}

/* Waits for every peer's operations: osc/rdma never names one. */
static int flush(IGNORED mca_btl_base_module_t *btl, IGNORED opal_btl_efa_peer *peer)
{
    opal_progress();
    for (unsigned drained = 0; drained < EFAC_COUNT_OF(outstanding); drained++) {
        while (outstanding[drained] > 0) {
            atomic_store_explicit(&joined, &outstanding[!drained], memory_order_relaxed);
            opal_progress();
        }
    }
    return OPAL_SUCCESS;
}

static handle_t *register_memory(IGNORED mca_btl_base_module_t *btl, opal_btl_efa_peer *peer,
                                 void *base, size_t size, uint32_t flags)
{
    unsigned access = (flags & MCA_BTL_REG_FLAG_REMOTE_READ ? EFAC_REMOTE_READ : 0) |
                      (flags & MCA_BTL_REG_FLAG_REMOTE_WRITE ? EFAC_REMOTE_WRITE : 0) |
                      (flags & MCA_BTL_REG_FLAG_REMOTE_ATOMIC ? EFAC_REMOTE_ATOMIC : 0);
    handle_t *handle = malloc(sizeof *handle);
    if (!handle || !opal_btl_efa_register(base, size, access, handle)) {
        free(handle);
        return NULL;
    }
    if (peer == MCA_BTL_ENDPOINT_ANY) {
        opal_common_efa_admit_job();
    }
    return handle;
}

static int deregister_memory(IGNORED mca_btl_base_module_t *btl, handle_t *handle)
{
    if (opal_common_efa_endpoint) {
        efac_deregister(opal_common_efa_endpoint, &handle->key);
    }
    free(handle);
    return OPAL_SUCCESS;
}

void opal_btl_efa_rdma_open(mca_btl_base_module_t *module, bool threaded)
{
    opal_common_efa_free_list_init(&operations, OBJ_CLASS(opal_btl_efa_operation_t), 0,
                                   OPERATIONS_PER_GROWTH);
    module->btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_AND |
                               MCA_BTL_ATOMIC_SUPPORTS_OR | MCA_BTL_ATOMIC_SUPPORTS_XOR |
                               MCA_BTL_ATOMIC_SUPPORTS_LAND | MCA_BTL_ATOMIC_SUPPORTS_LOR |
                               MCA_BTL_ATOMIC_SUPPORTS_LXOR | MCA_BTL_ATOMIC_SUPPORTS_SWAP |
                               MCA_BTL_ATOMIC_SUPPORTS_CSWAP | MCA_BTL_ATOMIC_SUPPORTS_32BIT |
                               MCA_BTL_ATOMIC_SUPPORTS_GLOB;
    /* osc/rdma looks for the last two here, though they are atomic flags. */
    module->btl_flags = MCA_BTL_FLAGS_RDMA | OPAL_COMMON_EFA_BTL_REMOTE_COMPLETION |
                        MCA_BTL_FLAGS_ATOMIC_OPS | MCA_BTL_FLAGS_ATOMIC_FOPS |
                        MCA_BTL_ATOMIC_SUPPORTS_GLOB | MCA_BTL_ATOMIC_SUPPORTS_32BIT;
    module->btl_registration_handle_size = sizeof(handle_t);
    /* The core splits, and registers or copies local buffers, by itself. */
    module->btl_put_limit = module->btl_get_limit = SIZE_MAX;
    module->btl_put_local_registration_threshold = SIZE_MAX;
    module->btl_get_local_registration_threshold = SIZE_MAX;
    module->btl_put = put;
    module->btl_get = get;
    module->btl_atomic_op = op_without_fetch;
    module->btl_atomic_fop = fetch_and_op;
    module->btl_atomic_cswap = compare_and_swap;
    module->btl_register_mem = register_memory;
    module->btl_deregister_mem = deregister_memory;
    /*
     * With threads we offer no flush. osc/rdma then counts operations by window, so that no thread
     * waits for another's.
     */
    module->btl_flush = threaded ? NULL : flush;
    module->btl_flags |= threaded ? 0 : MCA_BTL_FLAGS_RDMA_FLUSH;
}

void opal_btl_efa_rdma_close(void)
{
    outstanding[0] = outstanding[1] = 0;
    OBJ_DESTRUCT(&operations);
}
