/* SPDX-License-Identifier: BSD-3-Clause */
/* Stands in for those of Open MPI's calls that would touch GPU memory with the CPU. */
#include "opal/mca/common/efa/common_efa_gpu.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#include "ompi/mca/pml/base/pml_base_bsend.h"
#if OMPI_MAJOR_VERSION > 4
#include "opal/mca/accelerator/accelerator.h"
#endif

#include <dlfcn.h>

static int32_t prepare_to_send(opal_convertor_t *convertor, const opal_datatype_t *type,
                               size_t count, const void *base)
{
    int32_t status = opal_convertor_prepare_for_send(convertor, type, count, base);
    opal_common_efa_mark_if_on_gpu(convertor);
    return status;
}

static int32_t prepare_to_receive(opal_convertor_t *convertor, const opal_datatype_t *type,
                                  size_t count, const void *base)
{
    int32_t status = opal_convertor_prepare_for_recv(convertor, type, count, base);
    opal_common_efa_mark_if_on_gpu(convertor);
    /* pml/ob1 lets a BTL write straight to a buffer that these flags call one piece. */
    if (opal_common_efa_is_on_gpu(convertor) && convertor->flags & CONVERTOR_NO_OP) {
        convertor->flags &= ~(uint32_t)(OPAL_DATATYPE_FLAG_NO_GAPS | OPAL_DATATYPE_FLAG_CONTIGUOUS);
    }
    return status;
}

/* Marks the convertor if the packed bytes are on a GPU. Returns false if it cannot go on. */
static bool can_convert(opal_convertor_t *convertor, const struct iovec *packed)
{
    if (!opal_common_efa_has_gpu || convertor->flags & CONVERTOR_COMPLETED) {
        return true;
    }
    if (convertor->remoteArch != opal_local_arch) {
        const char *use = "converted to or from external32";
        return !opal_common_efa_refuse_gpu_memory(packed->iov_base, packed->iov_len, use) &&
               !opal_common_efa_refuse_gpu_memory(convertor->pBaseBuf + convertor->pDesc->true_lb,
                                                  convertor->local_size, use);
    }
    if (!opal_common_efa_is_on_gpu(convertor) && packed->iov_base &&
        opal_common_efa_memory_at(packed->iov_base) != OPAL_COMMON_EFA_HOST_MEMORY) {
        opal_common_efa_mark_as_gpu(convertor);
    }
    return true;
}

static int32_t pack_anywhere(opal_convertor_t *convertor, struct iovec *pieces, uint32_t *count,
                             size_t *size)
{
    return can_convert(convertor, pieces)
               ? opal_common_efa_pack_and_trim(convertor, pieces, count, size)
               : OPAL_ERROR;
}

static int32_t unpack_anywhere(opal_convertor_t *convertor, struct iovec *pieces, uint32_t *count,
                               size_t *size)
{
    return can_convert(convertor, pieces) ? opal_convertor_unpack(convertor, pieces, count, size)
                                          : OPAL_ERROR;
}

#if OMPI_MAJOR_VERSION < 6
#define ATTACH_PARAMETERS
#define ATTACH_TARGET
#else
#define ATTACH_PARAMETERS ompi_bsend_buffer_type_t kind, void *owner,
#define ATTACH_TARGET kind, owner,
#endif

/* MPI_Buffer_attach calls no error handler by itself. */
static int attach_host_memory(ATTACH_PARAMETERS void *buffer, opal_common_efa_count size)
{
    if (opal_common_efa_refuse_gpu_memory(buffer, (size_t)size, "attached for buffered sends")) {
        ompi_communicator_t *comm = OPAL_COMMON_EFA_DEFAULT_ERRORS;
        return OMPI_ERRHANDLER_INVOKE(comm, MPI_ERR_BUFFER, "MPI_Buffer_attach");
    }
    return mca_pml_base_bsend_attach(ATTACH_TARGET buffer, size);
}

/* The next session uses the component again, without loading it. */
static void keep_accelerator_loaded(void)
{
#if OMPI_MAJOR_VERSION > 4
    Dl_info component;
    if (dladdr((void *)opal_accelerator.check_addr, &component)) {
        dlopen(component.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    }
#endif
}

bool opal_common_efa_mend_gpu_buffers(void)
{
    if (!opal_common_efa_has_gpu) {
        return true;
    }
    keep_accelerator_loaded();
    /* A library that binds its own symbols has no such import. */
    opal_common_efa_redirect_all("mca_pml_base_bsend_attach", (void *)attach_host_memory);
    return opal_common_efa_redirect_all("opal_convertor_prepare_for_send",
                                        (void *)prepare_to_send) &&
           opal_common_efa_redirect_all("opal_convertor_prepare_for_recv",
                                        (void *)prepare_to_receive) &&
           opal_common_efa_redirect_all("opal_convertor_pack", (void *)pack_anywhere) &&
           opal_common_efa_redirect_all("opal_convertor_unpack", (void *)unpack_anywhere);
}
