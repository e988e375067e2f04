/* SPDX-License-Identifier: BSD-3-Clause */
/* Accumulates, with Open MPI's reduction kernels. */
#include "ompi/mca/osc/efa/osc_efa.h"

#include "ompi/datatype/ompi_datatype_internal.h"

/* A kernel wants arrays of whole, aligned elements. Padding at most doubles a fragment. */
typedef struct array {
    _Alignas(EFAC_CACHE_LINE) uint8_t bytes[2 * EFAC_AM_SIZE_MAX];
} array;

static ompi_op_t *const ops[OMPI_OP_REPLACE] = {
    [OMPI_OP_MAX] = MPI_MAX,   [OMPI_OP_MIN] = MPI_MIN,       [OMPI_OP_SUM] = MPI_SUM,
    [OMPI_OP_PROD] = MPI_PROD, [OMPI_OP_LAND] = MPI_LAND,     [OMPI_OP_BAND] = MPI_BAND,
    [OMPI_OP_LOR] = MPI_LOR,   [OMPI_OP_BOR] = MPI_BOR,       [OMPI_OP_LXOR] = MPI_LXOR,
    [OMPI_OP_BXOR] = MPI_BXOR, [OMPI_OP_MAXLOC] = MPI_MAXLOC, [OMPI_OP_MINLOC] = MPI_MINLOC};

static bool has_kernel(unsigned op, unsigned element)
{
    if (op >= EFAC_COUNT_OF(ops) || !ops[op] || element >= OMPI_DATATYPE_MPI_UNAVAILABLE) {
        return false;
    }
    const ompi_datatype_t *type = ompi_datatype_basicDatatypes[element];
    int kernel = type && type->super.size > 0 ? ompi_op_ddt_map[type->id] : -1;
    return kernel >= 0 && ops[op]->o_func.intrinsic.fns[kernel];
}

int ompi_osc_efa_choose_reduction(ompi_osc_efa_operation *operation, const ompi_op_t *op,
                                  ompi_datatype_t *type)
{
    const ompi_datatype_t *element = ompi_datatype_get_single_predefined_type_from_args(type);
    if (!element || element->super.size == 0 || element->super.size > UINT8_MAX) {
        return MPI_ERR_TYPE;
    }
    operation->element = (uint8_t)element->id;
    operation->element_size = (uint8_t)element->super.size;
    if (op == MPI_NO_OP || op == MPI_REPLACE) {
        operation->op = op == MPI_NO_OP ? OMPI_OSC_EFA_NO_OP : OMPI_OP_REPLACE;
        return MPI_SUCCESS;
    }
    if (!(op->o_flags & OMPI_OP_FLAGS_INTRINSIC) || !has_kernel(op->op_type, operation->element)) {
        return MPI_ERR_OP;
    }
    operation->op = (uint8_t)op->op_type;
    return MPI_SUCCESS;
}

bool ompi_osc_efa_reduction_is_valid(const ompi_osc_efa_access *access)
{
    return has_kernel(access->op, access->element) &&
           access->size % ompi_datatype_basicDatatypes[access->element]->super.size == 0;
}

/* Only pairs of a value and an int have padding, which lies before the int or after it. */
static void pad(array *to, const uint8_t *packed, size_t count, const opal_datatype_t *pair)
{
    size_t value_size = pair->size - sizeof(int);
    for (uint8_t *at = to->bytes; count-- > 0; at += pair->ub, packed += pair->size) {
        memcpy(at, packed, value_size);
        memcpy(at + pair->true_ub - sizeof(int), packed + value_size, sizeof(int));
    }
}

static void unpad(uint8_t *packed, const array *from, size_t count, const opal_datatype_t *pair)
{
    size_t value_size = pair->size - sizeof(int);
    for (const uint8_t *at = from->bytes; count-- > 0; at += pair->ub, packed += pair->size) {
        memcpy(packed, at, value_size);
        memcpy(packed + value_size, at + pair->true_ub - sizeof(int), sizeof(int));
    }
}

static bool is_aligned(uintptr_t address, const ompi_datatype_t *element)
{
    return address % efac_max(element->super.align, 1) == 0;
}

/* `values` is packed, and aligned for the element. */
static void reduce_packed(const ompi_osc_efa_access *access, const uint8_t *operand,
                          uint8_t *values)
{
    static array operands;
    static array results;
    ompi_datatype_t *element = (ompi_datatype_t *)ompi_datatype_basicDatatypes[access->element];
    size_t count = access->size / element->super.size;
    if (ompi_osc_efa_is_padded(element)) {
        pad(&operands, operand, count, &element->super);
        pad(&results, values, count, &element->super);
        ompi_op_reduce(ops[access->op], operands.bytes, results.bytes, count, element);
        unpad(values, &results, count, &element->super);
        return;
    }
    if (!is_aligned((uintptr_t)operand, element)) {
        operand = memcpy(operands.bytes, operand, access->size);
    }
    ompi_op_reduce(ops[access->op], (void *)operand, values, count, element);
}

bool ompi_osc_efa_reduce(const ompi_osc_efa_access *access, const uint8_t *operand,
                         ompi_osc_efa_buffer target, uint64_t position, ompi_osc_efa_bounds *bounds)
{
    static array values;
    if (!target.layout && is_aligned(target.base, ompi_datatype_basicDatatypes[access->element])) {
        bool allowed = ompi_osc_efa_bounds_allow(bounds, target.base, access->size);
        if (allowed) {
            reduce_packed(access, operand, (uint8_t *)target.base);
        }
        return allowed;
    }
    if (!ompi_osc_efa_gather(values.bytes, target, position, access->size, bounds)) {
        return false;
    }
    reduce_packed(access, operand, values.bytes);
    return ompi_osc_efa_scatter(target, values.bytes, position, access->size, bounds);
}
