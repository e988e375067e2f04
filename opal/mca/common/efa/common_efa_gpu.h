/* SPDX-License-Identifier: BSD-3-Clause */
/* GPU memory: recognizing it, and host copies of it for the calls that must read and write data. */
#ifndef OPAL_COMMON_EFA_GPU_H
#define OPAL_COMMON_EFA_GPU_H

#include "opal/mca/common/efa/common_efa_typed.h"

/* The slow half of the next. */
bool opal_common_efa_find_on_gpu(const void *base, size_t count, const opal_datatype_t *type);

/* Is any of it in GPU memory? Without a GPU this costs one test. */
static inline bool opal_common_efa_lies_on_gpu(opal_common_efa_typed data)
{
    return EFAC_UNLIKELY(opal_common_efa_has_gpu) &&
           opal_common_efa_find_on_gpu(data.base, data.count, &data.type->super);
}

/* Call on a prepared convertor, which has looked only at the address that the program gave. */
void opal_common_efa_mark_if_on_gpu(opal_convertor_t *convertor);

/* For memory that the CPU must reach: if it cannot, says so of this `use` and returns true. */
bool opal_common_efa_refuse_gpu_memory(const void *base, size_t size, const char *use);

/* Takes the place of a buffer in a call: the buffer itself, or host memory for the same data. */
typedef struct opal_common_efa_stand_in {
    void *base;
    size_t count;
    ompi_datatype_t *type;
    opal_common_efa_typed original;
    void *room; /* NULL if `base` is the buffer's own */
} opal_common_efa_stand_in;

#define OPAL_COMMON_EFA_STANDING_IN(stand_in) \
    (stand_in).base, (opal_common_efa_count)(stand_in).count, (stand_in).type

/*
 * Has the buffer's layout. Copies nothing. Stops the job if there is no memory, since other ranks
 * could not be told.
 */
opal_common_efa_stand_in opal_common_efa_stand_in_for(opal_common_efa_typed data);
/* The same, but leaves the gaps out: an array of the type's one kind of element, or of bytes. */
opal_common_efa_stand_in opal_common_efa_dense_stand_in_for(opal_common_efa_typed data,
                                                            bool may_be_bytes);
/* Copies from the buffer. */
void opal_common_efa_load(const opal_common_efa_stand_in *stand_in);
/* Copies the first `count` elements to the buffer. */
void opal_common_efa_store(const opal_common_efa_stand_in *stand_in, size_t count);
void opal_common_efa_dismiss(const opal_common_efa_stand_in *stand_in);

#endif
