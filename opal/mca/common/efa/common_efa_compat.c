/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/common_efa_compat.h"

#if OMPI_MAJOR_VERSION > 4
#include "ompi/mca/bml/base/base.h"
#include "ompi/mca/osc/base/base.h"
#include "opal/mca/accelerator/base/base.h"
#endif

bool opal_common_efa_has_accelerator(void)
{
#if OMPI_MAJOR_VERSION == 4
    return OPAL_CUDA_SUPPORT;
#else
    return strcmp(opal_accelerator_base_selected_component.base_version.mca_component_name,
                  "null") != 0;
#endif
}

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
