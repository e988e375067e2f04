/* SPDX-License-Identifier: BSD-3-Clause */
/* Workarounds for the windows that osc/sm carries; workarounds.h lists the faults. */
#include "ompi/mca/osc/efa/osc_efa.h"

#include "opal/runtime/opal_progress.h"

#define FRAGMENT_SIZE (4 * EFAC_KIB)

static _Atomic ompi_osc_base_module_accumulate_fn_t sm_accumulate;
static _Atomic ompi_osc_base_module_get_accumulate_fn_t sm_get_accumulate;

static _Atomic ompi_osc_base_module_post_fn_t sm_post;
static _Atomic ompi_osc_base_module_start_fn_t sm_start;
static _Atomic ompi_osc_base_module_test_fn_t sm_test;

/* ---- Derived types of padded pairs ---- */

static bool is_garbled(const ompi_op_t *op, const ompi_datatype_t *type,
                       ompi_datatype_t *target_type)
{
    if ((op != MPI_MAXLOC && op != MPI_MINLOC) ||
        (type == target_type && ompi_datatype_is_predefined(type))) {
        return false;
    }
    const ompi_datatype_t *pair = ompi_datatype_get_single_predefined_type_from_args(target_type);
    return pair && ompi_osc_efa_is_padded(pair);
}

/* An MPI_User_function, whose "operand" is the ompi_osc_efa_operation. */
static void reduce_in_place(void *argument, void *address, IGNORED int *count,
                            IGNORED MPI_Datatype *type)
{
    const ompi_osc_efa_operation *operation = argument;
    ompi_osc_efa_buffer target = {(uintptr_t)address, operation->target.layout};
    ompi_osc_efa_bounds anywhere = {.size = SIZE_MAX};
    ompi_osc_efa_access access = {.op = operation->op, .element = operation->element};
    size_t most = FRAGMENT_SIZE - FRAGMENT_SIZE % operation->element_size;
    uint8_t packed[FRAGMENT_SIZE];
    for (size_t position = 0; position < operation->size; position += most) {
        access.size = (uint32_t)efac_min(most, operation->size - position);
        if (operation->fetches) {
            ompi_osc_efa_gather(packed, target, position, access.size, NULL);
            ompi_osc_efa_scatter(operation->result, packed, position, access.size, NULL);
        }
        ompi_osc_efa_gather(packed, operation->operand, position, access.size, NULL);
        ompi_osc_efa_reduce(&access, packed, target, position, &anywhere);
    }
}

static ompi_osc_efa_buffer with_layout(const void *base, const ompi_datatype_t *type)
{
    return (ompi_osc_efa_buffer){(uintptr_t)base,
                                 type ? ompi_osc_efa_layout_of(&type->super) : NULL};
}

/*
 * Gives osc/sm an operation of our own on one byte, which it calls under its accumulate lock with
 * the target's address. Fetches if there is a `result_type`. Our lock guards the kernels' buffers.
 */
static int get_accumulate_pairs(const void *origin, opal_common_efa_count count,
                                ompi_datatype_t *type, void *result,
                                opal_common_efa_count result_count, ompi_datatype_t *result_type,
                                int rank, ptrdiff_t displacement,
                                opal_common_efa_count target_count, ompi_datatype_t *target_type,
                                ompi_op_t *op, ompi_win_t *win)
{
    static ompi_op_t ours = {.o_func.c_fn = (ompi_op_c_handler_fn_t *)reduce_in_place};
    ompi_osc_efa_operation operation = {.size = (size_t)count * type->super.size,
                                        .fetches = result_type};
    if (operation.size > (size_t)target_count * target_type->super.size ||
        (result_type && operation.size > (size_t)result_count * result_type->super.size)) {
        return MPI_ERR_TRUNCATE;
    }
    int status = ompi_osc_efa_choose_reduction(&operation, op, target_type);
    if (status != MPI_SUCCESS || operation.size == 0) {
        return status;
    }
    operation.operand = with_layout(origin, type);
    operation.result = with_layout(result, result_type);
    operation.target = with_layout(NULL, target_type);
    ompi_osc_efa_lock();
    status = sm_accumulate(&operation, 1, MPI_BYTE, rank, displacement, 1, MPI_BYTE, &ours, win);
    ompi_osc_efa_drop_layouts(&operation);
    return ompi_osc_efa_leave(status);
}

static int sm_get_accumulate_mended(const void *origin, opal_common_efa_count count,
                                    ompi_datatype_t *type, void *result,
                                    opal_common_efa_count result_count,
                                    ompi_datatype_t *result_type, int rank, ptrdiff_t displacement,
                                    opal_common_efa_count target_count,
                                    ompi_datatype_t *target_type, ompi_op_t *op, ompi_win_t *win)
{
    return (is_garbled(op, type, target_type) ? get_accumulate_pairs : sm_get_accumulate)(
        origin, count, type, result, result_count, result_type, rank, displacement, target_count,
        target_type, op, win);
}

static int sm_accumulate_mended(const void *origin, opal_common_efa_count count,
                                ompi_datatype_t *type, int rank, ptrdiff_t displacement,
                                opal_common_efa_count target_count, ompi_datatype_t *target_type,
                                ompi_op_t *op, ompi_win_t *win)
{
    return is_garbled(op, type, target_type)
               ? get_accumulate_pairs(origin, count, type, NULL, 0, NULL, rank, displacement,
                                      target_count, target_type, op, win)
               : sm_accumulate(origin, count, type, rank, displacement, target_count, target_type,
                               op, win);
}

/* osc/sm completes every operation in its call. */
static int sm_rget_accumulate_mended(const void *origin, opal_common_efa_count count,
                                     ompi_datatype_t *type, void *result,
                                     opal_common_efa_count result_count,
                                     ompi_datatype_t *result_type, int rank, ptrdiff_t displacement,
                                     opal_common_efa_count target_count,
                                     ompi_datatype_t *target_type, ompi_op_t *op, ompi_win_t *win,
                                     ompi_request_t **request)
{
    *request = &ompi_request_empty;
    return sm_get_accumulate_mended(origin, count, type, result, result_count, result_type, rank,
                                    displacement, target_count, target_type, op, win);
}

static int sm_raccumulate_mended(const void *origin, opal_common_efa_count count,
                                 ompi_datatype_t *type, int rank, ptrdiff_t displacement,
                                 opal_common_efa_count target_count, ompi_datatype_t *target_type,
                                 ompi_op_t *op, ompi_win_t *win, ompi_request_t **request)
{
    *request = &ompi_request_empty;
    return sm_accumulate_mended(origin, count, type, rank, displacement, target_count, target_type,
                                op, win);
}

/* ---- Post, start and test ---- */

static int sm_post_mended(ompi_group_t *group, int assertions, ompi_win_t *win)
{
    return sm_post(group, assertions & ~MPI_MODE_NOCHECK, win);
}

static int sm_start_mended(ompi_group_t *group, int assertions, ompi_win_t *win)
{
    return sm_start(group, assertions & ~MPI_MODE_NOCHECK, win);
}

static int sm_test_mended(ompi_win_t *win, int *is_over)
{
    opal_progress();
    return sm_test(win, is_over);
}

void ompi_osc_efa_mend_sm(ompi_osc_base_module_t *module)
{
    sm_post = module->osc_post;
    sm_start = module->osc_start;
    sm_test = module->osc_test;
    module->osc_post = sm_post_mended;
    module->osc_start = sm_start_mended;
    module->osc_test = sm_test_mended;
    sm_accumulate = module->osc_accumulate;
    sm_get_accumulate = module->osc_get_accumulate;
    module->osc_accumulate = sm_accumulate_mended;
    module->osc_get_accumulate = sm_get_accumulate_mended;
    module->osc_raccumulate = sm_raccumulate_mended;
    module->osc_rget_accumulate = sm_rget_accumulate_mended;
}
