/* SPDX-License-Identifier: BSD-3-Clause */
/* The component, and which windows it takes. */
#include "config.h"

#include "ompi/mca/osc/efa/osc_efa.h"
#include "opal/mca/common/efa/common_efa_list.h"

#include "ompi/mca/osc/base/base.h"

/* Above osc/rdma's 101, and below osc/monitoring's, which wraps the best of the others. */
#define PRIORITY 200

OMPI_DECLSPEC extern ompi_osc_base_component_t mca_osc_efa_real_component;

static int do_nothing(void)
{
    return OMPI_SUCCESS;
}

static int init_component(IGNORED bool progress_threads, IGNORED bool mpi_threads)
{
    return OMPI_SUCCESS;
}

static int finalize_component(void)
{
    ompi_osc_efa_finalize();
    return OMPI_SUCCESS;
}

static const ompi_osc_base_component_t *find_sm(void)
{
    mca_base_component_list_item_t *item;
    OPAL_LIST_FOREACH (item, &ompi_osc_base_framework.framework_components,
                       mca_base_component_list_item_t) {
        if (strcmp(item->cli_component->mca_component_name, "sm") == 0) {
            return (const ompi_osc_base_component_t *)item->cli_component;
        }
    }
    return NULL;
}

static bool is_for_sm(ompi_win_t *win, void **base, size_t size,
                      opal_common_efa_unit displacement_unit, ompi_communicator_t *comm,
                      opal_info_t *info, int flavor)
{
    const ompi_osc_base_component_t *sm = find_sm();
    return sm && sm->osc_query(win, base, size, displacement_unit, comm, info, flavor) >= 0;
}

/* We take osc/sm's windows only to pass them on: Open MPI 4 would give some to osc/rdma. */
static int query(ompi_win_t *win, void **base, size_t size, opal_common_efa_unit displacement_unit,
                 ompi_communicator_t *comm, opal_info_t *info, int flavor)
{
    bool is_running = opal_common_efa_endpoint && opal_common_efa_btl_windows();
    if (!is_running &&
        opal_common_efa_list_names(ompi_osc_base_framework.framework_selection, "efa")) {
        opal_common_efa_abort("osc names efa, but osc/efa needs the efa transport. Fix: pass --mca "
                              "pml cm --mca mtl efa, which selects it too.");
    }
    return is_running && (flavor != MPI_WIN_FLAVOR_SHARED ||
                          is_for_sm(win, base, size, displacement_unit, comm, info, flavor))
               ? PRIORITY
               : -1;
}

static int make_module(ompi_win_t *win, void **base, size_t size,
                       opal_common_efa_unit displacement_unit, ompi_communicator_t *comm,
                       opal_info_t *info, int flavor, int *model)
{
    if (is_for_sm(win, base, size, displacement_unit, comm, info, flavor)) {
        int status =
            find_sm()->osc_select(win, base, size, displacement_unit, comm, info, flavor, model);
        if (status == OMPI_SUCCESS) {
            ompi_osc_efa_mend_sm(win->w_osc_module);
            ompi_osc_efa_watch_sm_locks(win, comm);
        }
        return status;
    }
    *model = MPI_WIN_UNIFIED;
    return ompi_osc_efa_create(win, base, size, displacement_unit, comm, flavor);
}

static int select_module(ompi_win_t *win, void **base, size_t size,
                         opal_common_efa_unit displacement_unit, ompi_communicator_t *comm,
                         opal_info_t *info, int flavor, int *model)
{
    int status = make_module(win, base, size, displacement_unit, comm, info, flavor, model);
    if (status == OMPI_SUCCESS && opal_common_efa_has_gpu) {
        ompi_osc_efa_stage_gpu_buffers(win->w_osc_module);
    }
    return status;
}

ompi_osc_base_component_t mca_osc_efa_real_component = {
    .osc_version = {OPAL_COMMON_EFA_OSC_VERSION, OPAL_COMMON_EFA_NAME_AND_VERSION,
                    .mca_register_component_params = do_nothing},
    .osc_init = init_component,
    .osc_query = query,
    .osc_select = select_module,
    .osc_finalize = finalize_component,
};
