/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Packs and unpacks through Open MPI's convertor, which we give whole elements only. The core keeps
 * the rest of a cut element for the next packet.
 */
#include "opal/mca/common/efa/common_efa_description.h"
#include "opal/mca/common/efa/common_efa_internal.h"

typedef int32_t convert_call(opal_convertor_t *, struct iovec *, uint32_t *, size_t *);

static size_t convert(convert_call *call, opal_convertor_t *convertor, void *packed, size_t size)
{
    if (size == 0) {
        return 0;
    }
    struct iovec piece = {packed, size};
    uint32_t pieces = 1;
    return call(convertor, &piece, &pieces, &size) < 0 ? 0 : size;
}

size_t opal_common_efa_convertor_pack(void *packer, void *to, size_t size)
{
    return convert(opal_convertor_pack, packer, to, size);
}

int32_t opal_common_efa_pack_and_trim(opal_convertor_t *convertor, struct iovec *pieces,
                                      uint32_t *count, size_t *size)
{
    bool has_one_piece = *count == 1;
    int32_t status = opal_convertor_pack(convertor, pieces, count, size);
    if (has_one_piece && status >= 0) {
        pieces->iov_len = *size;
    }
    return status;
}

bool opal_common_efa_mend_local_copies(void)
{
    return opal_common_efa_redirect(ompi_communicator_t_class.cls_name, "opal_convertor_pack",
                                    (void *)opal_common_efa_pack_and_trim);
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
    for (size_t repeats = loop->count; size > 0; repeats = opal_common_efa_repeats_of(entry)) {
        const dt_elem_desc_t *body = opal_common_efa_is_loop(entry) ? entry + 1 : NULL;
        size_t unit;
        if (entry->elem.common.type == OPAL_DATATYPE_END_LOOP) {
            unit = entry->end_loop.size;
            repeats = (--loop)->count - 1;
            body = &description[loop->index + 1];
        } else {
            unit = opal_common_efa_unit_of(entry);
        }
        if (size >= repeats * unit) {
            size -= repeats * unit;
            entry = opal_common_efa_next_entry(entry);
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
        while (opal_common_efa_is_loop(run)) {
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
