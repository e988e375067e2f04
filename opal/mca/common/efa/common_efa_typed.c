/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/common_efa_gpu.h"

#include <stdalign.h>

void opal_common_efa_pack_all(opal_common_efa_typed data, void *to)
{
    opal_convertor_t convertor;
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &data.type->super,
                                             data.count, data.base, 0, &convertor);
    opal_common_efa_mark_if_on_gpu(&convertor);
    opal_common_efa_pack(&convertor, to, opal_common_efa_size_of(data));
    OBJ_DESTRUCT(&convertor);
}

void opal_common_efa_unpack_all(opal_common_efa_typed data, const void *from, size_t size)
{
    opal_convertor_t convertor;
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_recv(ompi_mpi_local_convertor, &data.type->super,
                                             data.count, data.base, 0, &convertor);
    opal_common_efa_mark_if_on_gpu(&convertor);
    opal_common_efa_unpack(&convertor, from, size, true);
    OBJ_DESTRUCT(&convertor);
}

/* opal_datatype_span is wrong for a negative extent. */
static ptrdiff_t offset_of_last(opal_common_efa_typed data)
{
    return (data.type->super.ub - data.type->super.lb) * (ptrdiff_t)(data.count - 1);
}

size_t opal_common_efa_room_for(opal_common_efa_typed data)
{
    const opal_datatype_t *type = &data.type->super;
    return (size_t)(type->true_ub - type->true_lb + labs(offset_of_last(data))) +
           alignof(max_align_t);
}

opal_common_efa_typed opal_common_efa_place(opal_common_efa_typed data, void *room)
{
    ptrdiff_t to_last = offset_of_last(data);
    ptrdiff_t lowest = data.type->super.true_lb + (to_last < 0 ? to_last : 0);
    data.base = (void *)efac_align_up((uintptr_t)room - (uintptr_t)lowest, alignof(max_align_t));
    return data;
}
