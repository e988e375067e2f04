/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Moves a convertor to a given byte of its message, as pml/ob1 does for a fragment that has
 * overtaken another. The convertor's stack is built afresh, from the outermost loop inwards.
 */
#include "opal/mca/common/efa/common_efa_description.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#if OMPI_MAJOR_VERSION < 6
#define SET_POSITION opal_convertor_set_position_nocheck
#define SET_POSITION_NAME "opal_convertor_set_position_nocheck"
#else
#define SET_POSITION opal_convertor_position_generic
#define SET_POSITION_NAME "opal_convertor_position_generic"
#endif

static size_t size_of(const dt_elem_desc_t *entry)
{
    return opal_common_efa_repeats_of(entry) * opal_common_efa_unit_of(entry);
}

static ptrdiff_t offset_of_unit(const dt_elem_desc_t *entry, size_t unit)
{
    const ddt_elem_desc_t *run = &entry->elem;
    return opal_common_efa_is_loop(entry)
               ? (ptrdiff_t)unit * entry->loop.extent
               : (ptrdiff_t)(unit / run->blocklen) * run->extent +
                     (ptrdiff_t)(unit % run->blocklen * opal_common_efa_unit_of(entry));
}

/* Returns how far `position` lies into its element. A frame counts unfinished repeats. */
static size_t build_stack(opal_convertor_t *convertor, size_t position)
{
    const opal_datatype_t *type = convertor->pDesc;
    const dt_elem_desc_t *entries = convertor->use_desc->desc;
    const dt_elem_desc_t *entry = entries;
    dt_stack_t *frame = convertor->pStack;
    *frame = (dt_stack_t){.index = -1,
                          .type = OPAL_DATATYPE_LOOP,
                          .count = convertor->count - position / type->size,
                          .disp = (ptrdiff_t)(position / type->size) * (type->ub - type->lb)};
    for (position %= type->size; frame->type == OPAL_DATATYPE_LOOP; entry++, frame++) {
        while (position >= size_of(entry)) {
            position -= size_of(entry);
            entry = opal_common_efa_next_entry(entry);
        }
        size_t unit = position / opal_common_efa_unit_of(entry);
        position %= opal_common_efa_unit_of(entry);
        frame[1] = (dt_stack_t){.index = (int32_t)(entry - entries),
                                .type = (int16_t)entry->elem.common.type,
                                .count = opal_common_efa_repeats_of(entry) - unit,
                                .disp = frame->disp + offset_of_unit(entry, unit)};
    }
    convertor->stack_pos = (uint32_t)(frame - convertor->pStack);
    return position;
}

/* A sender goes back to the start of a cut element. */
static int32_t set_position_mended(opal_convertor_t *convertor, size_t *position)
{
    if (convertor->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS ||
        !(convertor->flags & CONVERTOR_HOMOGENEOUS) || *position == 0) {
        return SET_POSITION(convertor, position);
    }
    size_t cut = build_stack(convertor, *position);
    bool sends = convertor->flags & CONVERTOR_SEND;
    convertor->partial_length = sends ? 0 : cut;
    *position -= sends ? cut : 0;
    convertor->bConverted = *position;
    return OPAL_SUCCESS;
}

bool opal_common_efa_mend_positions(void)
{
    return opal_common_efa_redirect_all(SET_POSITION_NAME, (void *)set_position_mended);
}
