/* SPDX-License-Identifier: BSD-3-Clause */
/* Open MPI's reduction kernels, less those that give wrong results. */
#include "opal/mca/common/efa/common_efa_compat.h"

#include "ompi/op/op.h"

const ompi_datatype_t *opal_common_efa_reducible(const ompi_datatype_t *element)
{
    _Static_assert(sizeof(long) == sizeof(int64_t) && sizeof(MPI_Offset) == sizeof(int64_t),
                   "every host that has EFA is LP64");
    if (element->id == MPI_UNSIGNED_LONG->id) {
        return MPI_UINT64_T;
    }
    return element->id == MPI_OFFSET->id ? MPI_INT64_T : element;
}

/* Unsigned sums have the same bits as signed ones that wrap. */
static void add_8_bits(const uint8_t *restrict operand, uint8_t *restrict target, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        target[i] += operand[i];
    }
}

static void add_16_bits(const uint16_t *restrict operand, uint16_t *restrict target, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        target[i] += operand[i];
    }
}

void opal_common_efa_reduce(ompi_op_t *op, const void *operand, void *target, size_t count,
                            const ompi_datatype_t *element)
{
    int kernel = op == MPI_SUM ? ompi_op_ddt_map[element->id] : -1;
    if (kernel == OMPI_OP_BASE_TYPE_INT8_T || kernel == OMPI_OP_BASE_TYPE_UINT8_T) {
        add_8_bits(operand, target, count);
    } else if (kernel == OMPI_OP_BASE_TYPE_INT16_T || kernel == OMPI_OP_BASE_TYPE_UINT16_T) {
        add_16_bits(operand, target, count);
    } else {
        ompi_op_reduce(op, (void *)operand, target, count, (ompi_datatype_t *)element);
    }
}
