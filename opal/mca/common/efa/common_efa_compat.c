/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/common_efa_compat.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/pml/base/base.h"
#include "ompi/request/request.h"
#include "opal/mca/patcher/patcher.h"

#if OMPI_MAJOR_VERSION > 4
#include "ompi/mca/bml/base/base.h"
#include "opal/mca/accelerator/base/base.h"
#endif

#include <dlfcn.h>
#include <string.h>

bool opal_common_efa_has_accelerator(void)
{
#if OMPI_MAJOR_VERSION == 4
    return OPAL_CUDA_SUPPORT;
#else
    return strcmp(opal_accelerator_base_selected_component.base_version.mca_component_name,
                  "null") != 0;
#endif
}

void opal_common_efa_start_btls(bool progress_threads, bool mpi_threads)
{
#if OMPI_MAJOR_VERSION == 4
    (void)progress_threads;
    (void)mpi_threads;
#else
    (void)mca_bml_base_init(progress_threads, mpi_threads);
#endif
}

int opal_common_efa_patch_again(const char *function, uintptr_t replacement)
{
#if OMPI_MAJOR_VERSION == 4
    uintptr_t original;
    return opal_patcher->patch_symbol ? opal_patcher->patch_symbol(function, replacement, &original)
                                      : OPAL_ERR_NOT_AVAILABLE;
#else
    /* By name, it refuses to patch a function twice. */
    uintptr_t address = (uintptr_t)dlsym(RTLD_NEXT, function);
    return address && opal_patcher->patch_address
               ? opal_patcher->patch_address(address, replacement)
               : OPAL_ERR_NOT_AVAILABLE;
#endif
}

char *opal_common_efa_host_of(const opal_proc_t *proc)
{
    char *host = proc ? opal_get_proc_hostname(proc) : NULL;
    return OMPI_MAJOR_VERSION == 4 && host ? strdup(host) : host;
}

static bool layout_matches(void)
{
    return ompi_communicator_t_class.cls_sizeof == sizeof(ompi_communicator_t) &&
           ompi_request_t_class.cls_sizeof == sizeof(ompi_request_t) &&
           ompi_datatype_t_class.cls_sizeof == sizeof(ompi_datatype_t) &&
           opal_convertor_t_class.cls_sizeof == sizeof(opal_convertor_t);
}

/* Monitoring and tools wrap the entries too; they must keep seeing every call. */
bool opal_common_efa_may_replace(const void *pml_entry)
{
    const mca_pml_base_component_t *pml = &mca_pml_base_selected_component;
    Dl_info entry;
    Dl_info cm;
    return layout_matches() && strcmp(pml->pmlm_version.mca_component_name, "cm") == 0 &&
           dladdr(pml_entry, &entry) && dladdr((void *)pml->pmlm_init, &cm) &&
           entry.dli_fbase == cm.dli_fbase;
}
