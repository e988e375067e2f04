/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/common_efa_gpu.h"

#include "opal/mca/common/efa/common_efa_description.h"

#include <limits.h>

/* ---- Recognizing it ---- */

static bool is_gpu_at(const void *base, ptrdiff_t offset)
{
    return opal_common_efa_memory_at((void *)((uintptr_t)base + (uintptr_t)offset)) !=
           OPAL_COMMON_EFA_HOST_MEMORY;
}

/* A datatype of absolute addresses may join any allocations. */
static bool has_run_on_gpu(const opal_datatype_t *type)
{
    for (size_t i = 0; i < type->desc.used; i++) {
        const ddt_elem_desc_t *run = &type->desc.desc[i].elem;
        if (run->common.flags & OPAL_DATATYPE_FLAG_DATA && is_gpu_at(MPI_BOTTOM, run->disp)) {
            return true;
        }
    }
    return false;
}

bool opal_common_efa_find_on_gpu(const void *base, size_t count, const opal_datatype_t *type)
{
    if (count == 0 || type->size == 0) {
        return false;
    }
    if (type->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) {
        return is_gpu_at(base, type->true_lb);
    }
    return base == MPI_BOTTOM
               ? has_run_on_gpu(type)
               : is_gpu_at(base, type->true_lb) || is_gpu_at(base, type->true_ub - 1);
}

void opal_common_efa_mark_if_on_gpu(opal_convertor_t *convertor)
{
    const opal_datatype_t *type = convertor->pDesc;
    if (!opal_common_efa_has_gpu || opal_common_efa_is_on_gpu(convertor) ||
        (type->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS && type->true_lb == 0)) {
        return;
    }
    if (opal_common_efa_find_on_gpu(convertor->pBaseBuf, convertor->count, type)) {
        opal_common_efa_mark_as_gpu(convertor);
    }
}

bool opal_common_efa_refuse_gpu_memory(const void *base, size_t size, const char *use)
{
    if (!opal_common_efa_has_gpu || size == 0 ||
        opal_common_efa_memory_at(base) != OPAL_COMMON_EFA_GPU_MEMORY) {
        return false;
    }
    opal_common_efa_say("GPU memory cannot be %s. Fix: use host memory for it.", use);
    return true;
}

/* ---- Stand-ins ---- */

static void *allocate_for_copy(size_t size)
{
    void *memory = malloc(size);
    if (!memory) {
        opal_common_efa_abort("cannot allocate %zu bytes for a host copy of a GPU buffer. Fix: run "
                              "fewer ranks per node, or give the call a datatype without gaps.",
                              size);
    }
    return memory;
}

static opal_common_efa_stand_in as_it_is(opal_common_efa_typed data)
{
    return (opal_common_efa_stand_in){(void *)data.base, data.count, data.type, data, NULL};
}

static opal_common_efa_stand_in laid_out_as(opal_common_efa_typed data, opal_common_efa_typed copy)
{
    void *room = allocate_for_copy(opal_common_efa_room_for(copy));
    OMPI_DATATYPE_RETAIN(data.type);
    return (opal_common_efa_stand_in){(void *)opal_common_efa_place(copy, room).base, copy.count,
                                      copy.type, data, room};
}

opal_common_efa_stand_in opal_common_efa_stand_in_for(opal_common_efa_typed data)
{
    return opal_common_efa_lies_on_gpu(data) ? laid_out_as(data, data) : as_it_is(data);
}

opal_common_efa_stand_in opal_common_efa_dense_stand_in_for(opal_common_efa_typed data,
                                                            bool may_be_bytes)
{
    if (!opal_common_efa_lies_on_gpu(data)) {
        return as_it_is(data);
    }
    ompi_datatype_t *element = ompi_datatype_get_single_predefined_type_from_args(data.type);
    element = !element && may_be_bytes ? MPI_BYTE : element;
    size_t count = element ? opal_common_efa_size_of(data) / element->super.size : SIZE_MAX;
    return laid_out_as(data,
                       count <= INT_MAX ? (opal_common_efa_typed){NULL, count, element} : data);
}

/* `to` may be the shorter. */
static void copy_through_packed(opal_common_efa_typed to, opal_common_efa_typed from)
{
    void *packed = allocate_for_copy(opal_common_efa_size_of(from));
    opal_common_efa_pack_all(from, packed);
    opal_common_efa_unpack_all(to, packed, opal_common_efa_size_of(to));
    free(packed);
}

static opal_common_efa_typed host_copy(const opal_common_efa_stand_in *stand_in)
{
    return (opal_common_efa_typed){stand_in->base, stand_in->count, stand_in->type};
}

void opal_common_efa_load(const opal_common_efa_stand_in *stand_in)
{
    if (!stand_in->room) {
        return;
    }
    if (opal_common_efa_has_no_gaps(stand_in->type)) {
        opal_common_efa_pack_all(stand_in->original,
                                 opal_common_efa_first_byte(stand_in->base, stand_in->type));
    } else {
        copy_through_packed(host_copy(stand_in), stand_in->original);
    }
}

void opal_common_efa_store(const opal_common_efa_stand_in *stand_in, size_t count)
{
    opal_common_efa_typed to = {stand_in->original.base, count, stand_in->original.type};
    if (!stand_in->room || count == 0) {
        return;
    }
    if (opal_common_efa_has_no_gaps(stand_in->type)) {
        opal_common_efa_unpack_all(to, opal_common_efa_first_byte(stand_in->base, stand_in->type),
                                   opal_common_efa_size_of(to));
    } else {
        copy_through_packed(to, host_copy(stand_in));
    }
}

void opal_common_efa_dismiss(const opal_common_efa_stand_in *stand_in)
{
    if (stand_in->room) {
        ompi_datatype_t *type = stand_in->original.type;
        OMPI_DATATYPE_RELEASE(type);
        free(stand_in->room);
    }
}
