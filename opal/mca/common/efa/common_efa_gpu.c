/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/common_efa_gpu.h"

#include "opal/mca/common/efa/common_efa_description.h"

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

opal_common_efa_stand_in opal_common_efa_stand_in_for(opal_common_efa_typed data)
{
    if (!opal_common_efa_lies_on_gpu(data)) {
        return (opal_common_efa_stand_in){(void *)data.base, data, NULL};
    }
    void *room = allocate_for_copy(opal_common_efa_room_for(data));
    OMPI_DATATYPE_RETAIN(data.type);
    return (opal_common_efa_stand_in){(void *)opal_common_efa_place(data, room).base, data, room};
}

/* Both have the same count and type. One is in host memory, and without gaps is its packed form. */
static void copy_typed(opal_common_efa_typed to, opal_common_efa_typed from, const void *host)
{
    size_t size = opal_common_efa_size_of(from);
    bool is_packed = opal_common_efa_has_no_gaps(from.type);
    void *packed =
        is_packed ? opal_common_efa_first_byte(host, from.type) : allocate_for_copy(size);
    if (!is_packed || host == to.base) {
        opal_common_efa_pack_all(from, packed);
    }
    if (!is_packed || host == from.base) {
        opal_common_efa_unpack_all(to, packed, size);
    }
    if (!is_packed) {
        free(packed);
    }
}

void opal_common_efa_load(const opal_common_efa_stand_in *stand_in)
{
    opal_common_efa_typed from = stand_in->original;
    if (stand_in->room) {
        copy_typed((opal_common_efa_typed){stand_in->base, from.count, from.type}, from,
                   stand_in->base);
    }
}

void opal_common_efa_store(const opal_common_efa_stand_in *stand_in, size_t count)
{
    opal_common_efa_typed to = {stand_in->original.base, count, stand_in->original.type};
    if (stand_in->room && count > 0) {
        copy_typed(to, (opal_common_efa_typed){stand_in->base, count, to.type}, stand_in->base);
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
