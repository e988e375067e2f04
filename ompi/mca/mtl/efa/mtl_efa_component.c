/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "ompi/mca/mtl/efa/mtl_efa.h"

#include "opal/mca/base/mca_base_var.h"

/* Higher than any PML's. It counts only when the user names efa. */
#define PRIORITY 100

bool ompi_mtl_efa_wants_fast_path;

OMPI_DECLSPEC extern mca_mtl_base_component_t mca_mtl_efa_real_component;

static int register_variables(void)
{
    const mca_base_component_t *component = &mca_mtl_efa_real_component.mtl_version;
    opal_common_efa_register_parameters();
    opal_common_efa_register_counters(component);
    opal_common_efa_register_switch(component, "fast_path",
                                    "Bypass pml/cm for contiguous standard sends and receives",
                                    true, &ompi_mtl_efa_wants_fast_path);
    return OMPI_SUCCESS;
}

/* Declines unless efa is named. Declining in init_mtl would shut out the other MTLs too. */
static int query_mtl(mca_base_module_t **module, int *priority)
{
    if (opal_common_efa_select() == OPAL_COMMON_EFA_NOT_NAMED) {
        *module = NULL;
        return OMPI_ERR_NOT_AVAILABLE;
    }
    *module = (mca_base_module_t *)&ompi_mtl_efa_module;
    *priority = PRIORITY;
    return OMPI_SUCCESS;
}

static mca_mtl_base_module_t *init_mtl(bool progress_threads,
                                       bool mpi_threads OPAL_COMMON_EFA_MTL_INIT_EXTRA)
{
    opal_common_efa_open(progress_threads || mpi_threads);
    opal_common_efa_start_btls(progress_threads, mpi_threads);
    return &ompi_mtl_efa_module;
}

mca_mtl_base_component_t mca_mtl_efa_real_component = {
    .mtl_version = {MCA_MTL_BASE_VERSION_2_0_0, OPAL_COMMON_EFA_NAME_AND_VERSION,
                    .mca_query_component = query_mtl,
                    .mca_register_component_params = register_variables},
    .mtl_init = init_mtl,
};
