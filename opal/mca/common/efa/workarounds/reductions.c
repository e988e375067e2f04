/* SPDX-License-Identifier: BSD-3-Clause */
/* Replaces those of Open MPI's reduction kernels that give wrong results. */
#include "opal/mca/common/efa/common_efa_compat.h"

#include "ompi/op/op.h"

/* Adds a vector at a time. Unsigned sums have the same bits as signed ones that wrap. */
#define DEFINE_SUMS(bits)                                                                         \
    static void sum3_##bits(const void *left, const void *right, void *result, int *count,        \
                            IGNORED ompi_datatype_t **type, IGNORED ompi_op_base_module_t *op)    \
    {                                                                                             \
        typedef uint##bits##_t element;                                                           \
        typedef element vector __attribute__((vector_size(16), aligned(1), may_alias));           \
        size_t lanes = sizeof(vector) / sizeof(element);                                          \
        size_t total = (size_t)*count;                                                            \
        for (size_t i = 0; i < total / lanes; i++) {                                              \
            ((vector *)result)[i] = ((const vector *)left)[i] + ((const vector *)right)[i];       \
        }                                                                                         \
        for (size_t i = total - total % lanes; i < total; i++) {                                  \
            ((element *)result)[i] = ((const element *)left)[i] + ((const element *)right)[i];    \
        }                                                                                         \
    }                                                                                             \
    static void sum_##bits(const void *operand, void *target, int *count, ompi_datatype_t **type, \
                           ompi_op_base_module_t *op)                                             \
    {                                                                                             \
        sum3_##bits(operand, target, target, count, type, op);                                    \
    }

DEFINE_SUMS(8)
DEFINE_SUMS(16)

static void replace_sums(int kernel, ompi_op_base_handler_fn_t sum,
                         ompi_op_base_3buff_handler_fn_t sum3)
{
    MPI_SUM->o_func.intrinsic.fns[kernel] = sum;
    MPI_SUM->o_3buff_intrinsic.fns[kernel] = sum3;
}

void opal_common_efa_mend_reductions(void)
{
    _Static_assert(sizeof(long) == sizeof(int64_t) && sizeof(MPI_Offset) == sizeof(int64_t),
                   "every host that has EFA is LP64");
    ompi_op_ddt_map[MPI_UNSIGNED_LONG->id] = OMPI_OP_BASE_TYPE_UINT64_T;
    ompi_op_ddt_map[MPI_OFFSET->id] = OMPI_OP_BASE_TYPE_INT64_T;
    replace_sums(OMPI_OP_BASE_TYPE_INT8_T, sum_8, sum3_8);
    replace_sums(OMPI_OP_BASE_TYPE_UINT8_T, sum_8, sum3_8);
    replace_sums(OMPI_OP_BASE_TYPE_INT16_T, sum_16, sum3_16);
    replace_sums(OMPI_OP_BASE_TYPE_UINT16_T, sum_16, sum3_16);
}
