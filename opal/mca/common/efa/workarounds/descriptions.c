/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Mends a derived datatype's description as Open MPI makes it. That also puts right the copies that
 * never reach us: MPI_Pack's, MPI_Sendrecv_replace's, pml/ob1's and those within a collective.
 */
#include "opal/mca/common/efa/common_efa_description.h"
#include "opal/mca/common/efa/common_efa_internal.h"

/* Only a vector passes a stride other than its block's extent, and it starts from an empty type. */
static int32_t add_mended(opal_datatype_t *type, const opal_datatype_t *block, size_t count,
                          ptrdiff_t displacement, ptrdiff_t stride)
{
    ptrdiff_t extent = block->ub - block->lb;
    if (stride != -1 || extent == -1 || count < 2) {
        return opal_datatype_add(type, block, count, displacement, stride);
    }
    int32_t status = opal_datatype_add(type, block, 1, displacement, extent);
    for (size_t i = 1; i < count && status == OPAL_SUCCESS; i++) {
        type->ub = displacement + block->ub; /* or each call's padding for alignment would add up */
        status = opal_datatype_add(type, block, 1, displacement - (ptrdiff_t)i, extent);
    }
    /* Committing writes one more entry, and leaves it to the constructor to have made room. */
    type->desc.desc = efac_grow(type->desc.desc, sizeof *type->desc.desc, &type->desc.length,
                                type->desc.used + 1);
    return status;
}

static bool is_copied_wrongly(const dt_elem_desc_t *run)
{
    unsigned type = run->elem.common.type;
    return type == OPAL_DATATYPE_FLOAT12 || type == OPAL_DATATYPE_FLOAT16 ||
           type == OPAL_DATATYPE_LONG_DOUBLE_COMPLEX ||
           run->elem.extent % (ptrdiff_t)opal_common_efa_unit_of(run) != 0;
}

/* The flag sends conversions, such as to external32, to the description that keeps its types. */
static void describe_as_bytes(opal_datatype_t *type, dt_elem_desc_t *run)
{
    run->elem.blocklen *= opal_common_efa_unit_of(run);
    run->elem.common.type = OPAL_DATATYPE_UINT1;
    type->flags |= OPAL_DATATYPE_OPTIMIZED_RESTRICTED;
}

static int32_t commit_mended(opal_datatype_t *type)
{
    if (opal_datatype_is_committed(type)) {
        return OPAL_SUCCESS;
    }
    if (type->ub - type->lb != (ptrdiff_t)type->size) {
        type->flags &= ~OPAL_DATATYPE_FLAG_NO_GAPS;
    }
    int32_t status = opal_datatype_commit(type);
    for (size_t i = 0; i < type->opt_desc.used; i++) {
        dt_elem_desc_t *run = &type->opt_desc.desc[i];
        if (run->elem.common.flags & OPAL_DATATYPE_FLAG_DATA && is_copied_wrongly(run)) {
            describe_as_bytes(type, run);
        }
    }
    return status;
}

bool opal_common_efa_mend_descriptions(void)
{
    return opal_common_efa_redirect_all("opal_datatype_add", (void *)add_mended) &&
           opal_common_efa_redirect_all("opal_datatype_commit", (void *)commit_mended);
}
