/* SPDX-License-Identifier: BSD-3-Clause */
/* A buffer as MPI's calls name it, and whole copies of one. */
#ifndef OPAL_COMMON_EFA_TYPED_H
#define OPAL_COMMON_EFA_TYPED_H

#include "opal/mca/common/efa/common_efa_compat.h"

#include "ompi/datatype/ompi_datatype.h"

typedef struct opal_common_efa_typed {
    const void *base;
    size_t count;
    ompi_datatype_t *type;
} opal_common_efa_typed;

/* These reach GPU memory too. The packed bytes are in host memory. */
void opal_common_efa_pack_all(opal_common_efa_typed data, void *to);
/* `size` may be less than the whole. */
void opal_common_efa_unpack_all(opal_common_efa_typed data, const void *from, size_t size);

/* The memory that opal_common_efa_place needs for data of this count and type. */
size_t opal_common_efa_room_for(opal_common_efa_typed data);
/* Returns the same count and type within `room`, aligned as an array of C structures would be. */
opal_common_efa_typed opal_common_efa_place(opal_common_efa_typed data, void *room);

static inline size_t opal_common_efa_size_of(opal_common_efa_typed data)
{
    return data.count * data.type->super.size;
}

static inline bool opal_common_efa_has_no_gaps(const ompi_datatype_t *type)
{
    uint16_t flags = OPAL_DATATYPE_FLAG_CONTIGUOUS | OPAL_DATATYPE_FLAG_NO_GAPS;
    return (type->super.flags & flags) == flags;
}

/* The lowest byte of the first element. Addresses are integers, as MPI_BOTTOM is null. */
static inline void *opal_common_efa_first_byte(const void *base, const ompi_datatype_t *type)
{
    return (void *)((uintptr_t)base + (uintptr_t)type->super.true_lb);
}

#endif
