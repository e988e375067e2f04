/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads a datatype's description: a list of runs, and of loops' starts and ends around them. */
#ifndef OPAL_COMMON_EFA_DESCRIPTION_H
#define OPAL_COMMON_EFA_DESCRIPTION_H

#include "opal/mca/common/efa/common_efa_compat.h"

#include "opal/datatype/opal_datatype_internal.h"

static inline bool opal_common_efa_is_loop(const dt_elem_desc_t *entry)
{
    return entry->elem.common.type == OPAL_DATATYPE_LOOP;
}

/* The entry after a run, or after the whole of a loop. */
static inline const dt_elem_desc_t *opal_common_efa_next_entry(const dt_elem_desc_t *entry)
{
    return entry + 1 + (opal_common_efa_is_loop(entry) ? entry->loop.items : 0);
}

/* The elements of a run, or the rounds of a loop. */
static inline size_t opal_common_efa_repeats_of(const dt_elem_desc_t *entry)
{
    return entry->elem.common.flags & OPAL_DATATYPE_FLAG_DATA
               ? (size_t)entry->elem.count * entry->elem.blocklen
               : entry->loop.loops;
}

/* The bytes in one of those repeats. */
static inline size_t opal_common_efa_unit_of(const dt_elem_desc_t *entry)
{
    return opal_common_efa_is_loop(entry)
               ? entry[entry->loop.items].end_loop.size
               : opal_datatype_basicDatatypes[entry->elem.common.type]->size;
}

#endif
