/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi/mca/coll/efa/coll_efa_buffer.h"

static void prepare_to_read(opal_convertor_t *convertor, ompi_coll_efa_typed data)
{
    OBJ_CONSTRUCT(convertor, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &data.type->super,
                                             data.count, data.base, 0, convertor);
}

void ompi_coll_efa_pack(ompi_coll_efa_typed data, void *to)
{
    opal_convertor_t convertor;
    prepare_to_read(&convertor, data);
    opal_common_efa_pack(&convertor, to, ompi_coll_efa_size_of(data));
    OBJ_DESTRUCT(&convertor);
}

void ompi_coll_efa_unpack(ompi_coll_efa_typed data, const void *from, size_t size)
{
    opal_convertor_t convertor;
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_recv(ompi_mpi_local_convertor, &data.type->super,
                                             data.count, data.base, 0, &convertor);
    opal_common_efa_unpack(&convertor, from, size, true);
    OBJ_DESTRUCT(&convertor);
}

bool ompi_coll_efa_is_on_gpu(ompi_coll_efa_typed data)
{
    opal_convertor_t convertor;
    prepare_to_read(&convertor, data);
    bool is_on_gpu = opal_common_efa_is_on_gpu(&convertor);
    OBJ_DESTRUCT(&convertor);
    return is_on_gpu;
}

uint8_t *ompi_coll_efa_open_sized(ompi_coll_efa_buffer *buffer, ompi_coll_efa_typed data,
                                  size_t size, ompi_coll_efa_team *team)
{
    size_t given = ompi_coll_efa_size_of(data);
    if (EFAC_LIKELY(given == size)) {
        return ompi_coll_efa_open_input(buffer, data);
    }
    memset(ompi_coll_efa_open_scratch(buffer, size), 0, size);
    if (given < size) {
        ompi_coll_efa_pack(data, buffer->bytes);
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
