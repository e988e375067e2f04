/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/common_efa_compat.h"

#if OMPI_MAJOR_VERSION > 4
#include "ompi/file/file.h"
#include "ompi/mca/bml/base/base.h"
#include "ompi/mca/osc/base/base.h"
#include "opal/mca/accelerator/base/base.h"
#else
#include "opal/mca/installdirs/installdirs.h"
#include "opal/runtime/opal_params.h"
#if OPAL_CUDA_SUPPORT
#include "opal/datatype/opal_datatype_cuda.h"
#endif

#include <dlfcn.h>
#include <limits.h>
#endif

bool opal_common_efa_has_gpu;

#if OMPI_MAJOR_VERSION > 4

void opal_common_efa_look_for_gpu(void)
{
    const mca_base_component_t *chosen = &opal_accelerator_base_selected_component.base_version;
    opal_common_efa_has_gpu = strcmp(chosen->mca_component_name, "null") != 0;
}

opal_common_efa_memory opal_common_efa_memory_at(const void *address)
{
    int device;
    uint64_t flags = 0;
    if (opal_accelerator.check_addr(address, &device, &flags) <= 0) {
        return OPAL_COMMON_EFA_HOST_MEMORY;
    }
    return flags & MCA_ACCELERATOR_FLAGS_UNIFIED_MEMORY ? OPAL_COMMON_EFA_MANAGED_MEMORY
                                                        : OPAL_COMMON_EFA_GPU_MEMORY;
}

#else

/* Open MPI 4.1 leaves it to btl/tcp and its kin to turn CUDA on, and we exclude those. */
static bool start_cuda(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/libmca_common_cuda.so.40", opal_install_dirs.libdir);
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    int (*start)(void) = (int (*)(void))dlsym(library, "mca_common_cuda_stage_one_init");
    return start && start() == 0;
}

void opal_common_efa_look_for_gpu(void)
{
    opal_common_efa_has_gpu =
        OPAL_CUDA_SUPPORT && opal_cuda_support && dlopen("libcuda.so.1", RTLD_LAZY) && start_cuda();
}

opal_common_efa_memory opal_common_efa_memory_at(IGNORED const void *address)
{
#if OPAL_CUDA_SUPPORT
    opal_convertor_t marked;
    marked.flags = 0;
    if (opal_cuda_check_one_buf((char *)address, &marked)) {
        return marked.flags & CONVERTOR_CUDA_UNIFIED ? OPAL_COMMON_EFA_MANAGED_MEMORY
                                                     : OPAL_COMMON_EFA_GPU_MEMORY;
    }
#endif
    return OPAL_COMMON_EFA_HOST_MEMORY;
}

#endif

void opal_common_efa_start_btls(IGNORED bool progress_threads, IGNORED bool mpi_threads)
{
#if OMPI_MAJOR_VERSION > 4
    (void)mca_bml_base_init(progress_threads, mpi_threads);
#endif
}

void opal_common_efa_read_alignment(IGNORED opal_info_t *info, size_t *alignment)
{
    size_t asked = *alignment;
#if OMPI_MAJOR_VERSION > 4
    ompi_osc_base_set_memory_alignment(info, &asked);
#endif
    *alignment = efac_max(*alignment, asked);
}

char *opal_common_efa_host_of(const opal_proc_t *proc)
{
    char *host = proc ? opal_get_proc_hostname(proc) : NULL;
    return OMPI_MAJOR_VERSION == 4 && host ? strdup(host) : host;
}

/* From 6, MPI's functions are in a library that ompi_info does not load. */
bool opal_common_efa_has_file(int handle)
{
#if OMPI_MAJOR_VERSION < 6
    return PMPI_File_f2c(handle);
#else
    return opal_pointer_array_get_item(&ompi_file_f_to_c_table, handle);
#endif
}
