/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi/mca/coll/efa/coll_efa_buffer.h"

uint8_t *ompi_coll_efa_open_sized(ompi_coll_efa_buffer *buffer, opal_common_efa_typed data,
                                  size_t size, ompi_coll_efa_team *team)
{
    size_t given = opal_common_efa_size_of(data);
    if (EFAC_LIKELY(given == size)) {
        return ompi_coll_efa_open_input(buffer, data);
    }
    memset(ompi_coll_efa_open_scratch(buffer, size), 0, size);
    if (given < size) {
        opal_common_efa_pack_all(data, buffer->bytes);
    } else {
        team->node.status = MPI_ERR_TRUNCATE;
    }
    return buffer->bytes;
}

void *ompi_coll_efa_allocate(size_t size)
{
    void *memory = malloc(size);
    if (!memory) {
        opal_common_efa_abort("cannot allocate %zu bytes for a collective. Fix: run fewer ranks "
                              "per node, or give the collective a datatype without gaps.",
                              size);
    }
    return memory;
}
