/* SPDX-License-Identifier: BSD-3-Clause */
/* The program's buffers as packed bytes, the only form that passes between ranks. */
#ifndef OMPI_COLL_EFA_BUFFER_H
#define OMPI_COLL_EFA_BUFFER_H

#include "ompi/mca/coll/efa/coll_efa.h"

#include <stddef.h>

/* The arguments of an MPI call. */
typedef struct ompi_coll_efa_typed {
    const void *base;
    size_t count;
    ompi_datatype_t *type;
} ompi_coll_efa_typed;

/* `bytes` is the program's own memory if that has no gaps, or else a copy. */
typedef struct ompi_coll_efa_buffer {
    uint8_t *bytes;
    bool is_copy;
    alignas(max_align_t) uint8_t small[256];
} ompi_coll_efa_buffer;

void ompi_coll_efa_pack(ompi_coll_efa_typed data, void *to);
/* `size` may be less than the whole. */
void ompi_coll_efa_unpack(ompi_coll_efa_typed data, const void *from, size_t size);
bool ompi_coll_efa_is_on_gpu(ompi_coll_efa_typed data);
/* Stops the job if there is no memory: the other ranks could not be told. */
void *ompi_coll_efa_allocate(size_t size);

static inline size_t ompi_coll_efa_size_of(ompi_coll_efa_typed data)
{
    return data.count * data.type->super.size;
}

static inline bool ompi_coll_efa_has_no_gaps(const ompi_datatype_t *type)
{
    uint16_t flags = OPAL_DATATYPE_FLAG_CONTIGUOUS | OPAL_DATATYPE_FLAG_NO_GAPS;
    return (type->super.flags & flags) == flags;
}

/* Opens memory that stands for nothing of the program's. */
static inline uint8_t *ompi_coll_efa_open_scratch(ompi_coll_efa_buffer *buffer, size_t size)
{
    buffer->is_copy = true;
    buffer->bytes = size <= sizeof buffer->small ? buffer->small : ompi_coll_efa_allocate(size);
    return buffer->bytes;
}

static inline uint8_t *ompi_coll_efa_open_output(ompi_coll_efa_buffer *buffer,
                                                 ompi_coll_efa_typed data)
{
    if (!ompi_coll_efa_has_no_gaps(data.type)) {
        return ompi_coll_efa_open_scratch(buffer, ompi_coll_efa_size_of(data));
    }
    buffer->is_copy = false;
    buffer->bytes = (uint8_t *)((uintptr_t)data.base + (uintptr_t)data.type->super.true_lb);
    return buffer->bytes;
}

static inline uint8_t *ompi_coll_efa_open_input(ompi_coll_efa_buffer *buffer,
                                                ompi_coll_efa_typed data)
{
    ompi_coll_efa_open_output(buffer, data);
    if (buffer->is_copy) {
        ompi_coll_efa_pack(data, buffer->bytes);
    }
    return buffer->bytes;
}

/* Opens an input that the output says has `size` bytes. A shorter is padded; a longer fails. */
uint8_t *ompi_coll_efa_open_sized(ompi_coll_efa_buffer *buffer, ompi_coll_efa_typed data,
                                  size_t size, ompi_coll_efa_team *team);

static inline void ompi_coll_efa_close(ompi_coll_efa_buffer *buffer)
{
    if (buffer->is_copy && buffer->bytes != buffer->small) {
        free(buffer->bytes);
    }
}

/* Gives the program the first `size` bytes, unless the team's call has failed. */
static inline void ompi_coll_efa_close_output(ompi_coll_efa_buffer *buffer,
                                              ompi_coll_efa_typed data, size_t size,
                                              const ompi_coll_efa_team *team)
{
    if (buffer->is_copy && team->node.status == 0) {
        ompi_coll_efa_unpack(data, buffer->bytes, size);
    }
    ompi_coll_efa_close(buffer);
}

/* Does any rank have a buffer in device memory? Where one might, finding out takes a barrier. */
static inline bool ompi_coll_efa_any_on_gpu(ompi_coll_efa_team *team, ompi_coll_efa_typed input,
                                            ompi_coll_efa_typed output)
{
    return EFAC_UNLIKELY(team->has_accelerators) &&
           ompi_coll_efa_any(team,
                             ompi_coll_efa_is_on_gpu(input) || ompi_coll_efa_is_on_gpu(output));
}

#endif
