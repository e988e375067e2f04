/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "opal/mca/btl/efa/btl_efa.h"

bool opal_btl_efa_put_notify;

static opal_common_efa_one_sided one_sided = {.read_events = opal_btl_efa_read_events,
                                              .windows = &opal_btl_efa_for_windows};

OPAL_DECLSPEC extern mca_btl_base_component_t mca_btl_efa_real_component;

static int register_variables(void)
{
    static const char *const modes[] = {[EFAC_RX_CQ_DATA_AUTO] = "auto",
                                        [EFAC_RX_CQ_DATA_ON] = "on",
                                        [EFAC_RX_CQ_DATA_OFF] = "off",
                                        NULL};
    static char *mode;
    const mca_base_component_t *component = &mca_btl_efa_real_component.btl_version;
    opal_common_efa_register_parameters();
    opal_common_efa_register_counters(component);
    opal_btl_efa_register_notify_counters(component);
    one_sided.rx_cq_data = opal_common_efa_register_choice(
        component, "rx_cq_data",
        "Whether an RDMA write with immediate data consumes a posted receive (FI_RX_CQ_DATA): "
        "on, off, or auto (off if the device allows it)",
        modes, &mode);
    opal_common_efa_register_switch(
        component, "put_notify",
        "Notify the target of every put, which it then counts in btl_efa_notified_bytes", false,
        &opal_btl_efa_put_notify);
    opal_common_efa_register_switch(
        component, "progress_thread",
        "Keep the helper thread polling at least once a millisecond, even with nothing in flight",
        false, &one_sided.progress_thread);
    return OPAL_SUCCESS;
}

/* Every component opens before any is initialized, so the endpoint sees these settings in time. */
static int open_component(void)
{
    opal_common_efa_select(); /* in case the user has left out the hook */
    opal_common_efa_offer_one_sided(&one_sided);
    return OPAL_SUCCESS;
}

static int close_component(void)
{
    opal_common_efa_offer_one_sided(NULL);
    return OPAL_SUCCESS;
}

/* When the MTL carries the messages, the BTL offers one-sided operations only. */
static mca_btl_base_module_t **init_btl(int *count, bool progress_threads, bool mpi_threads)
{
    (void)progress_threads; /* Open MPI always passes true */
    opal_common_efa_role role = opal_common_efa_selected_role();
    *count = 0;
    if (role == OPAL_COMMON_EFA_NOT_NAMED) {
        return NULL;
    }
    opal_common_efa_open(mpi_threads);
    opal_btl_efa_module.btl_component = &mca_btl_efa_real_component;
    opal_btl_efa_module_open(role == OPAL_COMMON_EFA_AS_BTL, mpi_threads);
    mca_btl_base_module_t **modules = efac_alloc_zeroed(sizeof(void *));
    modules[(*count)++] = &opal_btl_efa_module;
    return modules;
}

mca_btl_base_component_t mca_btl_efa_real_component = {
    .btl_version = {OPAL_COMMON_EFA_BTL_VERSION, OPAL_COMMON_EFA_NAME_AND_VERSION,
                    .mca_open_component = open_component, .mca_close_component = close_component,
                    .mca_register_component_params = register_variables},
    .btl_init = init_btl,
    .btl_progress = opal_btl_efa_progress,
};
