/* SPDX-License-Identifier: BSD-3-Clause */
/* The program's buffers as packed bytes, the only form that passes between ranks. */
#ifndef OMPI_COLL_EFA_BUFFER_H
#define OMPI_COLL_EFA_BUFFER_H

#include "ompi/mca/coll/efa/coll_efa.h"
#include "opal/mca/common/efa/common_efa_gpu.h"

#include <stddef.h>

/* `bytes` is the program's own memory if that is host memory without gaps, or else a copy. */
typedef struct ompi_coll_efa_buffer {
    uint8_t *bytes;
    bool is_copy;
    alignas(max_align_t) uint8_t small[256];
} ompi_coll_efa_buffer;

/* Stops the job if there is no memory: the other ranks could not be told. */
void *ompi_coll_efa_allocate(size_t size);

/* Opens memory that stands for nothing of the program's. */
static inline uint8_t *ompi_coll_efa_open_scratch(ompi_coll_efa_buffer *buffer, size_t size)
{
    buffer->is_copy = true;
    buffer->bytes = size <= sizeof buffer->small ? buffer->small : ompi_coll_efa_allocate(size);
    return buffer->bytes;
}

static inline uint8_t *ompi_coll_efa_open_output(ompi_coll_efa_buffer *buffer,
                                                 opal_common_efa_typed data)
{
    if (!opal_common_efa_has_no_gaps(data.type) || opal_common_efa_lies_on_gpu(data)) {
        return ompi_coll_efa_open_scratch(buffer, opal_common_efa_size_of(data));
    }
    buffer->is_copy = false;
    buffer->bytes = opal_common_efa_first_byte(data.base, data.type);
    return buffer->bytes;
}

static inline uint8_t *ompi_coll_efa_open_input(ompi_coll_efa_buffer *buffer,
                                                opal_common_efa_typed data)
{
    ompi_coll_efa_open_output(buffer, data);
    if (buffer->is_copy) {
        opal_common_efa_pack_all(data, buffer->bytes);
    }
    return buffer->bytes;
}

/* Opens an input that the output says has `size` bytes. A shorter is padded; a longer fails. */
uint8_t *ompi_coll_efa_open_sized(ompi_coll_efa_buffer *buffer, opal_common_efa_typed data,
                                  size_t size, ompi_coll_efa_team *team);

static inline void ompi_coll_efa_close(ompi_coll_efa_buffer *buffer)
{
    if (buffer->is_copy && buffer->bytes != buffer->small) {
        free(buffer->bytes);
    }
}

/* Gives the program the first `size` bytes, unless the team's call has failed. */
static inline void ompi_coll_efa_close_output(ompi_coll_efa_buffer *buffer,
                                              opal_common_efa_typed data, size_t size,
                                              const ompi_coll_efa_team *team)
{
    if (buffer->is_copy && team->node.status == 0) {
        opal_common_efa_unpack_all(data, buffer->bytes, size);
    }
    ompi_coll_efa_close(buffer);
}

#endif
