/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Operations whose origin or result is GPU memory, on our windows and osc/sm's. Each runs on host
 * copies and completes locally within its call, so the helper thread sees only host memory.
 */
#include "ompi/mca/osc/efa/osc_efa.h"
#include "opal/mca/common/efa/common_efa_gpu.h"

typedef opal_common_efa_count count_t;

/* The operations that we wrap. All windows of a kind have the same. */
static ompi_osc_base_module_t own_calls;
static ompi_osc_base_module_t sm_calls;

typedef struct staged_call {
    const ompi_osc_base_module_t *calls;
    ompi_win_t *win;
    int rank;
    opal_common_efa_stand_in origin;
    opal_common_efa_stand_in result;
    size_t fetched; /* bytes */
} staged_call;

#define TYPED(base, count, type) ((opal_common_efa_typed){base, (size_t)(count), type})
#define NOTHING TYPED(NULL, 0, MPI_BYTE)

static bool is_own(const ompi_osc_base_module_t *module)
{
    return module->osc_free == ompi_osc_efa_free;
}

static staged_call stage(ompi_win_t *win, int rank, opal_common_efa_typed origin,
                         opal_common_efa_typed result, opal_common_efa_typed target)
{
    staged_call call = {is_own(win->w_osc_module) ? &own_calls : &sm_calls,
                        win,
                        rank,
                        opal_common_efa_dense_stand_in_for(origin, true),
                        opal_common_efa_dense_stand_in_for(result, true),
                        opal_common_efa_size_of(target)};
    opal_common_efa_load(&call.origin);
    if (call.fetched != opal_common_efa_size_of(result)) {
        opal_common_efa_load(&call.result); /* what is not fetched must stay as it is */
    }
    return call;
}

/* osc/sm completes every operation in its call. */
static int await_local_completion(const staged_call *call)
{
    if (call->calls != &own_calls) {
        return MPI_SUCCESS;
    }
    ompi_osc_efa_peer *peer = ompi_osc_efa_peer_of(ompi_osc_efa_enter(call->win), call->rank);
    return ompi_osc_efa_leave(ompi_osc_efa_flush_peer_locally(peer));
}

static int finish(const staged_call *call, int status)
{
    if (call->origin.room || call->result.room) {
        status = ompi_osc_efa_worse(status, await_local_completion(call));
    }
    if (status == MPI_SUCCESS) {
        opal_common_efa_store(&call->result, call->result.original.count);
    }
    opal_common_efa_dismiss(&call->origin);
    opal_common_efa_dismiss(&call->result);
    return status;
}

/* Defines a call and its form with a request. `...` are the arguments that the wrapped call gets.
 */
#define UNWRAP(...) __VA_ARGS__
#define DEFINE_BOTH(name, parameters, origin, result, ...)                                  \
    static int staged_##name(UNWRAP parameters, ompi_win_t *win)                            \
    {                                                                                       \
        staged_call call =                                                                  \
            stage(win, rank, origin, result, TYPED(NULL, target_count, target_type));       \
        return finish(&call, call.calls->osc_##name(__VA_ARGS__, win));                     \
    }                                                                                       \
    static int staged_r##name(UNWRAP parameters, ompi_win_t *win, ompi_request_t **request) \
    {                                                                                       \
        staged_call call =                                                                  \
            stage(win, rank, origin, result, TYPED(NULL, target_count, target_type));       \
        return finish(&call, call.calls->osc_r##name(__VA_ARGS__, win, request));           \
    }

#define TARGET_PARAMETERS \
    int rank, ptrdiff_t displacement, count_t target_count, ompi_datatype_t *target_type
#define TARGET rank, displacement, target_count, target_type
#define ORIGIN OPAL_COMMON_EFA_STANDING_IN(call.origin)
#define RESULT OPAL_COMMON_EFA_STANDING_IN(call.result)

DEFINE_BOTH(put, (const void *base, count_t count, ompi_datatype_t *type, TARGET_PARAMETERS),
            TYPED(base, count, type), NOTHING, ORIGIN, TARGET)

DEFINE_BOTH(get, (void *base, count_t count, ompi_datatype_t *type, TARGET_PARAMETERS), NOTHING,
            TYPED(base, count, type), RESULT, TARGET)

DEFINE_BOTH(accumulate,
            (const void *base, count_t count, ompi_datatype_t *type, TARGET_PARAMETERS,
             ompi_op_t *op),
            TYPED(base, count, type), NOTHING, ORIGIN, TARGET, op)

DEFINE_BOTH(get_accumulate,
            (const void *base, count_t count, ompi_datatype_t *type, void *old, count_t old_count,
             ompi_datatype_t *old_type, TARGET_PARAMETERS, ompi_op_t *op),
            op == MPI_NO_OP ? NOTHING : TYPED(base, count, type), TYPED(old, old_count, old_type),
            ORIGIN, RESULT, TARGET, op)

static int staged_fetch_and_op(const void *base, void *old, ompi_datatype_t *type, int rank,
                               ptrdiff_t displacement, ompi_op_t *op, ompi_win_t *win)
{
    staged_call call = stage(win, rank, op == MPI_NO_OP ? NOTHING : TYPED(base, 1, type),
                             TYPED(old, 1, type), TYPED(NULL, 1, type));
    return finish(&call, call.calls->osc_fetch_and_op(call.origin.base, call.result.base, type,
                                                      rank, displacement, op, win));
}

/* Both components copy the value to compare with before they return. */
static int staged_compare_and_swap(const void *base, const void *expected, void *old,
                                   ompi_datatype_t *type, int rank, ptrdiff_t displacement,
                                   ompi_win_t *win)
{
    opal_common_efa_stand_in compared = opal_common_efa_stand_in_for(TYPED(expected, 1, type));
    opal_common_efa_load(&compared);
    staged_call call =
        stage(win, rank, TYPED(base, 1, type), TYPED(old, 1, type), TYPED(NULL, 1, type));
    int status = call.calls->osc_compare_and_swap(call.origin.base, compared.base, call.result.base,
                                                  type, rank, displacement, win);
    opal_common_efa_dismiss(&compared);
    return finish(&call, status);
}

void ompi_osc_efa_stage_gpu_buffers(ompi_osc_base_module_t *module)
{
    ompi_osc_base_module_t *calls = is_own(module) ? &own_calls : &sm_calls;
    ompi_osc_efa_lock();
    if (!calls->osc_put) {
        *calls = *module;
    }
    ompi_osc_efa_unlock();
    module->osc_put = staged_put;
    module->osc_rput = staged_rput;
    module->osc_get = staged_get;
    module->osc_rget = staged_rget;
    module->osc_accumulate = staged_accumulate;
    module->osc_raccumulate = staged_raccumulate;
    module->osc_get_accumulate = staged_get_accumulate;
    module->osc_rget_accumulate = staged_rget_accumulate;
    module->osc_fetch_and_op = staged_fetch_and_op;
    module->osc_compare_and_swap = staged_compare_and_swap;
}
