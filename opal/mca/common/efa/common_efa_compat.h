/* SPDX-License-Identifier: BSD-3-Clause */
/* Every place where Open MPI's versions differ. */
#ifndef OPAL_COMMON_EFA_COMPAT_H
#define OPAL_COMMON_EFA_COMPAT_H

#include "opal/mca/common/efa/common_efa.h"

#include "ompi/communicator/communicator.h"
#include "ompi/errhandler/errhandler.h"
#include "ompi/mca/coll/coll.h"
#include "ompi/mca/io/io.h"
#include "ompi/runtime/mpiruntime.h"
#include "ompi/runtime/params.h"
#include "opal/datatype/opal_convertor.h"
#include "opal/mca/btl/btl.h"

#if OMPI_MAJOR_VERSION == 4
#include "ompi/mca/rte/rte.h"
#include "opal/mca/pmix/pmix.h"
#define OPAL_COMMON_EFA_PMIX(name) OPAL_PMIX_##name
#define OPAL_COMMON_EFA_PMIX_TYPE(name) OPAL_##name
#define OPAL_COMMON_EFA_BTL_VERSION MCA_BTL_BASE_VERSION_3_1_0
#define OPAL_COMMON_EFA_MTL_INIT_EXTRA
#define OPAL_COMMON_EFA_MTL_FLAGS 0
#define OPAL_COMMON_EFA_BTL_REMOTE_COMPLETION 0
typedef char *opal_common_efa_info_text;
#else
#include "ompi/runtime/ompi_rte.h"
#include "opal/mca/pmix/pmix-internal.h"
#define OPAL_COMMON_EFA_PMIX(name) PMIX_##name
#define OPAL_COMMON_EFA_PMIX_TYPE(name) PMIX_##name
#define OPAL_COMMON_EFA_BTL_VERSION MCA_BTL_BASE_VERSION_3_3_0
/* We leave it false, so pml/cm marks GPU buffers in the convertor, and we copy through that. */
#define OPAL_COMMON_EFA_MTL_INIT_EXTRA , IGNORED bool *accelerator_support
#define OPAL_COMMON_EFA_MTL_FLAGS MCA_MTL_BASE_FLAG_SUPPORTS_EXT_CID
#define OPAL_COMMON_EFA_BTL_REMOTE_COMPLETION MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION
typedef const char *opal_common_efa_info_text;
#endif

#if OMPI_MAJOR_VERSION == 4
#define OPAL_COMMON_EFA_COLL_VERSION MCA_COLL_BASE_VERSION_2_0_0
#elif OMPI_MAJOR_VERSION == 5
#define OPAL_COMMON_EFA_COLL_VERSION MCA_COLL_BASE_VERSION_2_4_0
#else
#define OPAL_COMMON_EFA_COLL_VERSION MCA_COLL_BASE_VERSION_3_0_0
#endif

#if OMPI_MAJOR_VERSION < 6
#define OPAL_COMMON_EFA_OSC_VERSION OMPI_OSC_BASE_VERSION_3_0_0
#define opal_common_efa_bsend_alloc(comm, size) \
    ((void)(comm), mca_pml_base_bsend_request_alloc_buf(size))
#define opal_common_efa_bsend_free(comm, space) \
    ((void)(comm), mca_pml_base_bsend_request_free(space))
#else
#define OPAL_COMMON_EFA_OSC_VERSION OMPI_OSC_BASE_VERSION_4_0_0
/* A communicator or its session may have a buffer of its own. */
#define opal_common_efa_bsend_alloc mca_pml_base_bsend_request_alloc_buf
#define opal_common_efa_bsend_free mca_pml_base_bsend_request_free
#endif

/* Open MPI 4.1.0 has no such flag: it never converts by a datatype's optimized description. */
#ifndef OPAL_DATATYPE_OPTIMIZED_RESTRICTED
#define OPAL_DATATYPE_OPTIMIZED_RESTRICTED 0
#endif

#if OMPI_MAJOR_VERSION == 4
#define OPAL_COMMON_EFA_CONVERTOR_GPU (OPAL_CUDA_SUPPORT ? CONVERTOR_CUDA : 0)
#define OPAL_COMMON_EFA_DEFAULT_ERRORS MPI_COMM_WORLD
#else
#define OPAL_COMMON_EFA_CONVERTOR_GPU CONVERTOR_ACCELERATOR
/* The communicator whose handler gets the errors of calls that have none. */
#define OPAL_COMMON_EFA_DEFAULT_ERRORS (ompi_mpi_compat_mpi3 ? MPI_COMM_WORLD : MPI_COMM_SELF)
#endif

/* The counts in the frameworks' entries, a window's displacement unit, and io's structures. */
#if OMPI_MAJOR_VERSION < 6
typedef int opal_common_efa_count;
typedef const int *opal_common_efa_counts;
typedef int opal_common_efa_unit;
typedef mca_io_base_component_2_0_0_t opal_common_efa_io_component;
typedef mca_io_base_module_2_0_0_t opal_common_efa_io_module;
#define opal_common_efa_count_at(counts, index) ((size_t)(counts)[index])
#else
typedef size_t opal_common_efa_count;
typedef ompi_count_array_t opal_common_efa_counts;
typedef ptrdiff_t opal_common_efa_unit;
typedef mca_io_base_component_3_0_0_t opal_common_efa_io_component;
typedef mca_io_base_module_3_0_0_t opal_common_efa_io_module;
#define opal_common_efa_count_at(counts, index) ompi_count_array_get(counts, (size_t)(index))
#endif

/* Can a buffer be GPU memory? Set by the next function, as the endpoint opens. */
extern bool opal_common_efa_has_gpu;
void opal_common_efa_look_for_gpu(void);

typedef enum opal_common_efa_memory {
    OPAL_COMMON_EFA_HOST_MEMORY,
    OPAL_COMMON_EFA_GPU_MEMORY,
    OPAL_COMMON_EFA_MANAGED_MEMORY, /* a GPU's, which the CPU can reach too */
} opal_common_efa_memory;

/* Asks the GPU's driver. */
opal_common_efa_memory opal_common_efa_memory_at(const void *address);

/* Initializes the BTLs, which Open MPI 5 may not do under pml/cm; windows need them. */
void opal_common_efa_start_btls(bool progress_threads, bool mpi_threads);

/* Raises `alignment` to what the info key mpi_minimum_memory_alignment of MPI 4 asks for. */
void opal_common_efa_read_alignment(opal_info_t *info, size_t *alignment);

/* Does an open file have this Fortran handle? */
bool opal_common_efa_has_file(int handle);

/* From 6 a coll module takes its entries out again. Before, each holds a reference to it. */
#define OPAL_COMMON_EFA_COLL_UNINSTALLS (OMPI_MAJOR_VERSION > 5)

static inline void opal_common_efa_set_coll_module(mca_coll_base_module_t **entry,
                                                   mca_coll_base_module_t *module)
{
    if (!OPAL_COMMON_EFA_COLL_UNINSTALLS) {
        OBJ_RETAIN(module);
        OBJ_RELEASE(*entry);
    }
    *entry = module;
}

/* Does the launcher's runtime start before the hook components open? */
#define OPAL_COMMON_EFA_HOOKS_MAY_ABORT (OMPI_MAJOR_VERSION > 4)

static inline bool opal_common_efa_has_ulfm(void)
{
#if defined(OPAL_ENABLE_FT_MPI) && OPAL_ENABLE_FT_MPI
    return ompi_ftmpi_enabled;
#else
    return false;
#endif
}

/* Open MPI 4.1 uses its locks at every level but MPI_THREAD_SINGLE; 5 sets no flag for a session.
 */
static inline bool opal_common_efa_is_thread_multiple(void)
{
    return OMPI_MAJOR_VERSION == 4 ? ompi_mpi_thread_multiple : opal_using_threads();
}

static inline bool opal_common_efa_ends_job(const ompi_errhandler_t *handler)
{
#if OMPI_MAJOR_VERSION > 4
    if (handler == MPI_ERRORS_ABORT) {
        return true;
    }
#endif
    return !handler || handler == MPI_ERRORS_ARE_FATAL;
}

/*
 * The name of a group's member. ompi_group_get_proc_name would search Open MPI's table of processes
 * without its lock, while another thread may be growing it.
 */
static inline opal_process_name_t opal_common_efa_member(ompi_group_t *group, int rank)
{
    if (!OMPI_GROUP_IS_DENSE(group)) {
        return ompi_group_get_proc_name(group, rank);
    }
    ompi_proc_t *proc = __atomic_load_n(&group->grp_proc_pointers[rank], __ATOMIC_ACQUIRE);
    return ompi_proc_is_sentinel(proc) ? ompi_proc_sentinel_to_name((uintptr_t)proc)
                                       : proc->super.proc_name;
}

/* Returns the process's host name, which the caller frees, or NULL if it is unknown. */
char *opal_common_efa_host_of(const opal_proc_t *proc);

/* MPI_COMM_NULL's context. That communicator is not set up yet when the BTLs start. */
#define OPAL_COMMON_EFA_NULL_CONTEXT 2

/* The tag with which pml/ob1 tells a sender its context for a communicator. Unused in 4.1. */
#define OPAL_COMMON_EFA_OB1_TAG_CID (MCA_BTL_TAG_PML + 10)

static inline uint32_t opal_common_efa_context_of(const ompi_communicator_t *comm)
{
#if OMPI_MAJOR_VERSION == 4
    return comm->c_contextid;
#else
    return comm->c_index;
#endif
}

/* Do the ranks number it differently? Only if it was made from a group, which always blocks. */
static inline bool opal_common_efa_contexts_differ(const ompi_communicator_t *comm)
{
#if OMPI_MAJOR_VERSION == 4
    (void)comm;
    return false;
#else
    return !OMPI_COMM_IS_GLOBAL_INDEX(comm);
#endif
}

/* Do all its ranks add a new communicator to the PML before any sends on it? */
static inline bool opal_common_efa_starts_with_barrier(const ompi_communicator_t *comm)
{
    return OMPI_MAJOR_VERSION < 6 || OMPI_COMM_IS_INTRA(comm);
}

/* An id that is the same on all of a communicator's ranks, even where their contexts differ. */
static inline uint64_t opal_common_efa_launcher_id_of(const ompi_communicator_t *comm)
{
#if OMPI_MAJOR_VERSION == 4
    return comm->c_contextid;
#else
    return ompi_comm_get_extended_cid(comm).cid_base;
#endif
}

static inline uint32_t opal_common_efa_job_size(void)
{
    return ompi_process_info.num_procs;
}

static inline void opal_common_efa_call_receiver(mca_btl_base_module_t *btl, mca_btl_base_tag_t tag,
                                                 void *bytes, size_t size)
{
    const mca_btl_active_message_callback_t *receiver = &mca_btl_base_active_message_trigger[tag];
    mca_btl_base_segment_t segment = {.seg_addr.pval = bytes, .seg_len = size};
#if OMPI_MAJOR_VERSION == 4
    mca_btl_base_descriptor_t descriptor = {.des_segments = &segment, .des_segment_count = 1};
    receiver->cbfunc(btl, tag, &descriptor, receiver->cbdata);
#else
    mca_btl_base_receive_descriptor_t descriptor = {
        .des_segments = &segment, .des_segment_count = 1, .tag = tag, .cbdata = receiver->cbdata};
    receiver->cbfunc(btl, &descriptor);
#endif
}

static inline bool opal_common_efa_is_on_gpu(const opal_convertor_t *convertor)
{
    return convertor->flags & OPAL_COMMON_EFA_CONVERTOR_GPU;
}

/* For a prepared convertor that has not started. From 6, preparing picks its copy function. */
static inline void opal_common_efa_mark_as_gpu(opal_convertor_t *convertor)
{
    convertor->flags |= OPAL_COMMON_EFA_CONVERTOR_GPU;
    if (OMPI_MAJOR_VERSION > 5) {
        (convertor->flags & CONVERTOR_SEND ? opal_convertor_prepare_for_send
                                           : opal_convertor_prepare_for_recv)(
            convertor, convertor->pDesc, convertor->count, convertor->pBaseBuf);
    }
}

static inline bool opal_common_efa_needs_packing(const opal_convertor_t *convertor)
{
    return opal_common_efa_is_on_gpu(convertor) || opal_convertor_need_buffers(convertor);
}

/* Copies into the convertor's buffer, which may be device memory. */
static inline void opal_common_efa_copy_in(opal_convertor_t *convertor, void *to, const void *from,
                                           size_t size)
{
#if OMPI_MAJOR_VERSION > 4 || OPAL_CUDA_SUPPORT
    convertor->cbmemcpy(to, from, size, convertor);
#else
    (void)convertor;
    memcpy(to, from, size);
#endif
}

/*
 * Points a request at a convertor's data. Before 4.1.6, pml/cm fills in only half of the
 * convertor for a contiguous send, without CONVERTOR_SEND, and has by then added the lower bound.
 */
static inline void opal_common_efa_describe(opal_convertor_t *convertor, efac_request *request)
{
    bool prepared = OMPI_MAJOR_VERSION > 4 || convertor->flags & (CONVERTOR_SEND | CONVERTOR_RECV);
    if (OPAL_CUDA_SUPPORT && !prepared && opal_common_efa_has_gpu) {
        /* Only preparing finds out whether the buffer is device memory. */
        uintptr_t buffer = (uintptr_t)convertor->pBaseBuf - convertor->pDesc->true_lb;
        opal_convertor_prepare_for_send(convertor, convertor->pDesc, convertor->count,
                                        (void *)buffer);
        prepared = true;
    }
    request->size = convertor->local_size;
    request->buffer =
        (void *)((uintptr_t)convertor->pBaseBuf + (prepared ? convertor->pDesc->true_lb : 0));
    request->packer = prepared && request->size > 0 && opal_common_efa_needs_packing(convertor)
                          ? convertor
                          : NULL;
    request->memory = opal_common_efa_is_on_gpu(convertor) ? EFAC_MEMORY_GPU : EFAC_MEMORY_HOST;
}

#endif
