/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI's communication calls: each becomes one ompi_osc_efa_operation, checked against the target's
 * window. */
#include "ompi/mca/osc/efa/osc_efa.h"

/* A buffer as MPI names it. For the target, `address` is the displacement. */
typedef struct typed {
    intptr_t address;
    opal_common_efa_count count;
    ompi_datatype_t *type;
} typed;

#define NO_BUFFER ((typed){0, 0, MPI_DATATYPE_NULL})

EFAC_INLINE size_t size_of(typed data)
{
    return (size_t)data.count * data.type->super.size;
}

EFAC_INLINE ompi_osc_efa_buffer buffer_of(typed data)
{
    const opal_datatype_t *type = &data.type->super;
    return opal_datatype_is_contiguous_memory_layout(type, data.count)
               ? (ompi_osc_efa_buffer){(uintptr_t)data.address + (uintptr_t)type->true_lb, NULL}
               : (ompi_osc_efa_buffer){(uintptr_t)data.address, ompi_osc_efa_layout_of(type)};
}

int ompi_osc_efa_out_of_range(const ompi_osc_efa_peer *peer)
{
    if (opal_common_efa_ends_job(peer->window->win->error_handler)) {
        opal_common_efa_say("a one-sided operation lies outside the memory of the window's rank "
                            "%d. Fix: check its displacement, count and datatype, and that the "
                            "memory is still attached.",
                            peer->rank);
    }
    return MPI_ERR_RMA_RANGE;
}

/* Finds the offset at which the target's bytes end. Returns false if any offset is negative. */
EFAC_INLINE bool find_end(typed target, int64_t offset, uint64_t *end)
{
    const opal_datatype_t *type = &target.type->super;
    int64_t last;
    int64_t low;
    int64_t high;
    bool overflows = __builtin_mul_overflow(type->ub - type->lb, target.count - 1, &last) ||
                     __builtin_add_overflow(offset, last, &last) ||
                     __builtin_add_overflow(last < offset ? last : offset, type->true_lb, &low) ||
                     __builtin_add_overflow(last < offset ? offset : last, type->true_ub, &high);
    *end = overflows ? 0 : (uint64_t)high;
    return !overflows && low >= 0;
}

/* Learns the size and displacement unit of the peer's memory, which come with its key. */
static int await_key(ompi_osc_efa_peer *peer)
{
    return peer->origin.region ? MPI_SUCCESS
                               : ompi_osc_efa_await_answer(peer, peer->origin.lookup_mark);
}

/* Turns the displacement into an offset. A dynamic window's target checks the range itself. */
EFAC_INLINE int locate(ompi_osc_efa_peer *peer, typed *target)
{
    const ompi_osc_efa_window *window = peer->window;
    if (window->is_dynamic) {
        return MPI_SUCCESS;
    }
    int status = window->common_unit ? MPI_SUCCESS : await_key(peer);
    int64_t unit = window->common_unit ? window->common_unit : peer->origin.displacement_unit;
    uint64_t end;
    if (__builtin_mul_overflow(target->address, unit, &target->address) ||
        !find_end(*target, target->address, &end)) {
        return ompi_osc_efa_out_of_range(peer);
    }
    if (status != MPI_SUCCESS || end <= window->smallest_size) {
        return status;
    }
    status = await_key(peer);
    return status != MPI_SUCCESS || end <= peer->origin.region->span.size
               ? status
               : ompi_osc_efa_out_of_range(peer);
}

EFAC_INLINE int start_typed(ompi_osc_efa_peer *peer, ompi_osc_efa_operation *operation,
                            typed operand, typed result, typed target)
{
    int status = locate(peer, &target);
    if (status != MPI_SUCCESS) {
        return status;
    }
    operation->operand =
        operation->operand_size > 0 ? buffer_of(operand) : (ompi_osc_efa_buffer){0};
    operation->result = operation->fetches ? buffer_of(result) : (ompi_osc_efa_buffer){0};
    operation->target = buffer_of(target);
    status = ompi_osc_efa_start(peer, operation);
    ompi_osc_efa_drop_layouts(operation);
    return status;
}

/* As with a send and its receive, the buffer that is written may be the larger. */
EFAC_INLINE int perform(ompi_win_t *win, int rank, ompi_osc_efa_operation *operation, typed operand,
                        typed result, typed target)
{
    operation->operand_size = size_of(operand);
    operation->size = operation->fetches ? size_of(target) : operation->operand_size;
    if (operation->operand_size > size_of(target) ||
        (operation->fetches && operation->size > size_of(result))) {
        return MPI_ERR_TRUNCATE;
    }
    if (operation->size == 0) {
        return MPI_SUCCESS;
    }
    ompi_osc_efa_peer *peer;
    int status = ompi_osc_efa_admit(ompi_osc_efa_enter(win), rank, &peer, &operation->epoch);
    if (status == MPI_SUCCESS) {
        status = start_typed(peer, operation, operand, result, target);
    }
    return ompi_osc_efa_leave(status);
}

/* `request` is NULL for the calls that have none. */
EFAC_INLINE int perform_with(ompi_request_t **request, ompi_win_t *win, int rank,
                             ompi_osc_efa_operation operation, typed operand, typed result,
                             typed target)
{
    ompi_osc_efa_request_t *made = NULL;
    operation.request = request ? &made : NULL;
    int status = perform(win, rank, &operation, operand, result, target);
    if (request) {
        *request = made ? &made->super : &ompi_request_empty;
    }
    return status;
}

static int rput(const void *origin, opal_common_efa_count count, ompi_datatype_t *type, int rank,
                ptrdiff_t displacement, opal_common_efa_count target_count,
                ompi_datatype_t *target_type, ompi_win_t *win, ompi_request_t **request)
{
    return perform_with(request, win, rank,
                        (ompi_osc_efa_operation){.op = OMPI_OP_REPLACE, .element_size = 1},
                        (typed){(intptr_t)origin, count, type}, NO_BUFFER,
                        (typed){displacement, target_count, target_type});
}

static int rget(void *origin, opal_common_efa_count count, ompi_datatype_t *type, int rank,
                ptrdiff_t displacement, opal_common_efa_count target_count,
                ompi_datatype_t *target_type, ompi_win_t *win, ompi_request_t **request)
{
    return perform_with(
        request, win, rank,
        (ompi_osc_efa_operation){.op = OMPI_OSC_EFA_NO_OP, .element_size = 1, .fetches = true},
        NO_BUFFER, (typed){(intptr_t)origin, count, type},
        (typed){displacement, target_count, target_type});
}

/* It fetches if `result` has a type. */
static int accumulate_typed(ompi_request_t **request, ompi_win_t *win, int rank,
                            const ompi_op_t *op, typed operand, typed result, typed target)
{
    ompi_osc_efa_operation operation = {.fetches = result.type != MPI_DATATYPE_NULL,
                                        .is_atomic = true};
    int status =
        size_of(target) ? ompi_osc_efa_choose_reduction(&operation, op, target.type) : MPI_SUCCESS;
    return status != MPI_SUCCESS
               ? status
               : perform_with(request, win, rank, operation, operand, result, target);
}

static int raccumulate(const void *origin, opal_common_efa_count count, ompi_datatype_t *type,
                       int rank, ptrdiff_t displacement, opal_common_efa_count target_count,
                       ompi_datatype_t *target_type, ompi_op_t *op, ompi_win_t *win,
                       ompi_request_t **request)
{
    if (op == MPI_NO_OP) {
        return MPI_ERR_OP;
    }
    return accumulate_typed(request, win, rank, op, (typed){(intptr_t)origin, count, type},
                            NO_BUFFER, (typed){displacement, target_count, target_type});
}

static int rget_accumulate(const void *origin, opal_common_efa_count count, ompi_datatype_t *type,
                           void *result, opal_common_efa_count result_count,
                           ompi_datatype_t *result_type, int rank, ptrdiff_t displacement,
                           opal_common_efa_count target_count, ompi_datatype_t *target_type,
                           ompi_op_t *op, ompi_win_t *win, ompi_request_t **request)
{
    typed operand = op == MPI_NO_OP ? NO_BUFFER : (typed){(intptr_t)origin, count, type};
    return accumulate_typed(request, win, rank, op, operand,
                            (typed){(intptr_t)result, result_count, result_type},
                            (typed){displacement, target_count, target_type});
}

static int put(const void *origin, opal_common_efa_count count, ompi_datatype_t *type, int rank,
               ptrdiff_t displacement, opal_common_efa_count target_count,
               ompi_datatype_t *target_type, ompi_win_t *win)
{
    return rput(origin, count, type, rank, displacement, target_count, target_type, win, NULL);
}

static int get(void *origin, opal_common_efa_count count, ompi_datatype_t *type, int rank,
               ptrdiff_t displacement, opal_common_efa_count target_count,
               ompi_datatype_t *target_type, ompi_win_t *win)
{
    return rget(origin, count, type, rank, displacement, target_count, target_type, win, NULL);
}

static int accumulate(const void *origin, opal_common_efa_count count, ompi_datatype_t *type,
                      int rank, ptrdiff_t displacement, opal_common_efa_count target_count,
                      ompi_datatype_t *target_type, ompi_op_t *op, ompi_win_t *win)
{
    return raccumulate(origin, count, type, rank, displacement, target_count, target_type, op, win,
                       NULL);
}

static int get_accumulate(const void *origin, opal_common_efa_count count, ompi_datatype_t *type,
                          void *result, opal_common_efa_count result_count,
                          ompi_datatype_t *result_type, int rank, ptrdiff_t displacement,
                          opal_common_efa_count target_count, ompi_datatype_t *target_type,
                          ompi_op_t *op, ompi_win_t *win)
{
    return rget_accumulate(origin, count, type, result, result_count, result_type, rank,
                           displacement, target_count, target_type, op, win, NULL);
}

static int fetch_and_op(const void *origin, void *result, ompi_datatype_t *type, int rank,
                        ptrdiff_t displacement, ompi_op_t *op, ompi_win_t *win)
{
    return rget_accumulate(origin, 1, type, result, 1, type, rank, displacement, 1, type, op, win,
                           NULL);
}

static int compare_and_swap(const void *origin, const void *expected, void *result,
                            ompi_datatype_t *type, int rank, ptrdiff_t displacement,
                            ompi_win_t *win)
{
    size_t size = type->super.size;
    if (size == 0 || size > EFAC_ELEMENT_SIZE_MAX ||
        !opal_datatype_is_contiguous_memory_layout(&type->super, 1)) {
        return MPI_ERR_TYPE;
    }
    ompi_osc_efa_operation operation = {.expected = (const uint8_t *)expected + type->super.true_lb,
                                        .op = OMPI_OSC_EFA_COMPARE_SWAP,
                                        .element_size = (uint8_t)size,
                                        .fetches = true,
                                        .is_atomic = true};
    return perform_with(NULL, win, rank, operation, (typed){(intptr_t)origin, 1, type},
                        (typed){(intptr_t)result, 1, type}, (typed){displacement, 1, type});
}

void ompi_osc_efa_set_operations(ompi_osc_base_module_t *module)
{
    module->osc_put = put;
    module->osc_get = get;
    module->osc_accumulate = accumulate;
    module->osc_get_accumulate = get_accumulate;
    module->osc_fetch_and_op = fetch_and_op;
    module->osc_compare_and_swap = compare_and_swap;
    module->osc_rput = rput;
    module->osc_rget = rget;
    module->osc_raccumulate = raccumulate;
    module->osc_rget_accumulate = rget_accumulate;
}
