/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Packs and unpacks through Open MPI's convertor, which we give whole elements only. The core keeps
 * the rest of a cut element for the next packet.
 */
#include "opal/mca/common/efa/common_efa_compat.h"

#include "opal/datatype/opal_datatype_internal.h"

typedef int32_t convert_call(opal_convertor_t *, struct iovec *, uint32_t *, size_t *);

#if OMPI_MAJOR_VERSION > 4

static void *copy_on_host(void *to, const void *from, size_t size,
                          IGNORED opal_convertor_t *convertor)
{
    return memcpy(to, from, size);
}

static bool is_copied_as_long_double(unsigned type)
{
    return type == OPAL_DATATYPE_FLOAT12 || type == OPAL_DATATYPE_FLOAT16 ||
           type == OPAL_DATATYPE_LONG_DOUBLE_COMPLEX;
}

/* Does the datatype have a run that the unrolled loops would copy wrongly? */
static bool trips_unrolled_loops(const dt_type_desc_t *description)
{
    for (size_t i = 0; i < description->used; i++) {
        const ddt_elem_desc_t *run = &description->desc[i].elem;
        if (run->common.flags & OPAL_DATATYPE_FLAG_DATA &&
            (is_copied_as_long_double(run->common.type) ||
             run->extent % (ptrdiff_t)opal_datatype_basicDatatypes[run->common.type]->size)) {
            return true;
        }
    }
    return false;
}

/* The convertor does not unroll for GPU memory, so we mark such a type as that, with memcpy. */
static uint32_t flags_against_unrolling(opal_convertor_t *convertor)
{
    if (convertor->bConverted == 0 && convertor->use_desc &&
        !(convertor->flags & (CONVERTOR_NO_OP | CONVERTOR_ACCELERATOR)) &&
        trips_unrolled_loops(convertor->use_desc)) {
        convertor->cbmemcpy = copy_on_host;
    }
    return convertor->cbmemcpy == copy_on_host ? CONVERTOR_ACCELERATOR : 0;
}

#else
#define flags_against_unrolling(convertor) 0U
#endif

static size_t convert(convert_call *call, opal_convertor_t *convertor, void *packed, size_t size)
{
    if (size == 0) {
        return 0;
    }
    struct iovec piece = {packed, size};
    uint32_t pieces = 1;
    uint32_t added = flags_against_unrolling(convertor);
    convertor->flags |= added;
    int32_t status = call(convertor, &piece, &pieces, &size);
    convertor->flags &= ~added;
    return status < 0 ? 0 : size;
}

size_t opal_common_efa_convertor_pack(void *packer, void *to, size_t size)
{
    return convert(opal_convertor_pack, packer, to, size);
}

/* The elements of a run, or the rounds of a loop. */
static size_t repeats_of(const dt_elem_desc_t *entry)
{
    return entry->elem.common.flags & OPAL_DATATYPE_FLAG_DATA
               ? (size_t)entry->elem.count * entry->elem.blocklen
               : entry->loop.loops;
}

/*
 * How far into an element the next `size` bytes end. Follows the datatype's description, a list of
 * runs and nested loops, from where the convertor's stack stands, and skips whole rounds of a loop.
 */
static size_t bytes_of_cut_element(const opal_convertor_t *convertor, size_t size)
{
    const dt_elem_desc_t *description = convertor->use_desc->desc;
    const dt_stack_t *loop = &convertor->pStack[convertor->stack_pos];
    const dt_elem_desc_t *entry = &description[loop->index];
    for (size_t repeats = loop->count; size > 0; repeats = repeats_of(entry)) {
        const dt_elem_desc_t *body = entry + 1;
        const dt_elem_desc_t *after = entry + 1;
        size_t unit;
        if (entry->elem.common.type == OPAL_DATATYPE_LOOP) {
            unit = entry[entry->loop.items].end_loop.size;
            after += entry->loop.items;
        } else if (entry->elem.common.type == OPAL_DATATYPE_END_LOOP) {
            unit = entry->end_loop.size;
            repeats = (--loop)->count - 1;
            body = &description[loop->index + 1];
        } else {
            unit = opal_datatype_basicDatatypes[entry->elem.common.type]->size;
            body = NULL;
        }
        if (size >= repeats * unit) {
            size -= repeats * unit;
            entry = after;
        } else if (body) {
            size %= unit;
            entry = body;
        } else {
            return size % unit;
        }
    }
    return 0;
}

/* Stores the end of a message that stops inside an element, as one sent as MPI_BYTE may. */
static void unpack_last_bytes(opal_convertor_t *convertor, const void *from, size_t size)
{
    const dt_stack_t *place = &convertor->pStack[convertor->stack_pos];
    const dt_elem_desc_t *run = &convertor->use_desc->desc[place->index];
    ptrdiff_t offset = place->disp;
    if (convertor->bConverted == 0) { /* the convertor has not entered any loop yet */
        while (run->elem.common.type == OPAL_DATATYPE_LOOP) {
            run++;
        }
    }
    opal_common_efa_copy_in(
        convertor, (void *)((uintptr_t)convertor->pBaseBuf + offset + run->elem.disp), from, size);
}

size_t opal_common_efa_convertor_unpack(void *packer, const void *from, size_t size, bool last)
{
    opal_convertor_t *convertor = packer;
    bool copies_bytes = convertor->flags & (CONVERTOR_NO_OP | OPAL_DATATYPE_FLAG_CONTIGUOUS);
    bool fills = size == convertor->local_size - convertor->bConverted;
    size_t cut = copies_bytes || fills ? 0 : bytes_of_cut_element(convertor, size);
    convert(opal_convertor_unpack, convertor, (void *)from, size - cut);
    if (last && cut > 0) {
        unpack_last_bytes(convertor, (const uint8_t *)from + size - cut, cut);
    }
    return last ? size : size - cut;
}
