/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Steers a job that names efa onto it, or stops the job. This is a hook component because those
 * open before any PML, MTL or BTL, whichever of them the user has selected.
 */
#include "config.h"

#include "opal/mca/common/efa/common_efa_compat.h"

#include "ompi/mca/hook/hook.h"

OMPI_DECLSPEC extern ompi_hook_base_component_t mca_hook_efa_real_component;

static int open_component(void)
{
    opal_common_efa_select();
    if (OPAL_COMMON_EFA_HOOKS_MAY_ABORT) {
        opal_common_efa_check_selection();
    }
    return OMPI_SUCCESS;
}

ompi_hook_base_component_t mca_hook_efa_real_component = {
    .hookm_version = {OMPI_HOOK_BASE_VERSION_1_0_0, OPAL_COMMON_EFA_NAME_AND_VERSION,
                      .mca_open_component = open_component},
};
