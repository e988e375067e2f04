/* SPDX-License-Identifier: BSD-3-Clause */
/* The component, and which communicators and collectives it takes. */
#include "config.h"

#include "ompi/mca/coll/efa/coll_efa_exchange.h"
#include "ompi/mca/coll/efa/coll_efa_staged.h"
#include "opal/mca/common/efa/common_efa_list.h"

#include "ompi/mca/coll/base/base.h"
#include "opal/mca/base/mca_base_var_group.h"

/* Above coll/tuned's 30 and han's 35; below those that wrap another, sync's 50 and cuda's 78. */
#define PRIORITY 40
/* For a module that only stages GPU buffers: above coll/inter's 40 and self's 75. */
#define STAGING_PRIORITY 76

OMPI_DECLSPEC extern mca_coll_base_component_t mca_coll_efa_real_component;

enum {
#define NUMBER(name) BIT_OF_##name,
    OMPI_COLL_EFA_OPERATIONS(NUMBER) OPERATIONS
};

#define ALL_OPERATIONS ((1U << OPERATIONS) - 1)

uint8_t ompi_coll_efa_chosen;
efac_counters *ompi_coll_efa_counters;

/* ---- The user's settings ---- */

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The operations that the user leaves to coll/tuned by setting this parameter of it. */
static unsigned operations_tuned_by(const char *parameter)
{
#define PREFIX(name) #name "_",
    static const char *const prefixes[] = {OMPI_COLL_EFA_OPERATIONS(PREFIX)};
    if (strcmp(parameter, "dynamic_rules_filename") == 0 || strcmp(parameter, "priority") == 0) {
        return ALL_OPERATIONS;
    }
    for (unsigned bit = 0; bit < OPERATIONS && !starts_with(parameter, "reduce_scatter"); bit++) {
        if (starts_with(parameter, prefixes[bit])) {
            return 1U << bit;
        }
    }
    return 0;
}

static unsigned operations_tuned(void)
{
    const mca_base_var_group_t *group;
    if (mca_base_var_group_get(mca_base_var_group_find("ompi", "coll", "tuned"), &group)) {
        return 0;
    }
    unsigned tuned = 0;
    const int *indices = OPAL_VALUE_ARRAY_GET_BASE(&group->group_vars, int);
    for (size_t i = 0; i < group->group_vars.array_size; i++) {
        const mca_base_var_t *variable;
        if (mca_base_var_get(indices[i], &variable) == OPAL_SUCCESS &&
            variable->mbv_source != MCA_BASE_VAR_SOURCE_DEFAULT) {
            tuned |= operations_tuned_by(variable->mbv_variable_name);
        }
    }
    return tuned;
}

static bool is_listed(void)
{
    return opal_common_efa_list_names(ompi_coll_base_framework.framework_selection, "efa");
}

/*
 * Under ULFM, a flag in shared memory would be awaited from a dead rank for ever. Open MPI 4.1's
 * han falls back by calling the communicator's collective, so it and we would call each other.
 */
static unsigned choose_operations(void)
{
    if (opal_common_efa_selected_role() == OPAL_COMMON_EFA_NOT_NAMED ||
        opal_common_efa_has_ulfm() || opal_common_efa_han_is_wanted()) {
        return 0;
    }
    return ALL_OPERATIONS & ~(is_listed() ? 0 : operations_tuned());
}

/* ---- Modules ---- */

static void construct_module(ompi_coll_efa_module_t *module)
{
    memset(&module->team, 0, sizeof *module - offsetof(ompi_coll_efa_module_t, team));
}

static void destruct_module(ompi_coll_efa_module_t *module)
{
    if (module->team) {
        ompi_coll_efa_free_team(module->team);
    }
    OMPI_COLL_EFA_OPERATIONS(OMPI_COLL_EFA_RELEASE_PREVIOUS)
    OMPI_COLL_EFA_MENDED(OMPI_COLL_EFA_RELEASE_PREVIOUS)
}

static OBJ_CLASS_INSTANCE(ompi_coll_efa_module_t, mca_coll_base_module_t, construct_module,
                          destruct_module);

_Noreturn static void stop_for_lack_of(const char *name)
{
    opal_common_efa_abort(
        "coll/efa needs another component's %s to fall back on. Fix: take out "
        "the setting of coll, or pass --mca coll efa,tuned,basic,libnbc,self,inter.",
        name);
}

static void install_own(ompi_coll_efa_module_t *module, ompi_communicator_t *comm)
{
#define TAKE(name)                                                        \
    if (!comm->c_coll->coll_##name) {                                     \
        stop_for_lack_of(#name);                                          \
    }                                                                     \
    OMPI_COLL_EFA_KEEP_PREVIOUS(name)                                     \
    if (module->chosen & 1U << BIT_OF_##name) {                           \
        OMPI_COLL_EFA_INSTALL(name, ompi_coll_efa_##name, &module->super) \
    }
    OMPI_COLL_EFA_OPERATIONS(TAKE)
#define MEND(name)                                                        \
    if (comm->c_coll->coll_##name) {                                      \
        OMPI_COLL_EFA_KEEP_PREVIOUS(name)                                 \
        OMPI_COLL_EFA_INSTALL(name, ompi_coll_efa_##name, &module->super) \
    }
    OMPI_COLL_EFA_MENDED(MEND)
}

/* Components of lower priority have been enabled before. */
static int enable_module(mca_coll_base_module_t *base, ompi_communicator_t *comm)
{
    ompi_coll_efa_module_t *module = (ompi_coll_efa_module_t *)base;
    if (module->chosen) {
        install_own(module, comm);
    }
    if (opal_common_efa_has_gpu) {
        /* It holds references to this module, which therefore must not keep one for good. */
        mca_coll_base_module_t *stager = ompi_coll_efa_stage_reductions(comm);
        if (OPAL_COMMON_EFA_COLL_UNINSTALLS) {
            module->stager = stager;
        } else {
            OBJ_RELEASE(stager);
        }
    }
    return OMPI_SUCCESS;
}

static int disable_module(mca_coll_base_module_t *base, ompi_communicator_t *comm)
{
    ompi_coll_efa_module_t *module = (ompi_coll_efa_module_t *)base;
    if (module->stager) {
        ompi_coll_efa_unstage_reductions(module->stager, comm);
        OBJ_RELEASE(module->stager);
    }
    OMPI_COLL_EFA_OPERATIONS(OMPI_COLL_EFA_RESTORE_PREVIOUS)
    OMPI_COLL_EFA_MENDED(OMPI_COLL_EFA_RESTORE_PREVIOUS)
    return OMPI_SUCCESS;
}

static mca_coll_base_module_t *query(ompi_communicator_t *comm, int *priority)
{
    bool is_plain = OMPI_COMM_IS_INTRA(comm) && ompi_comm_size(comm) > 1;
    unsigned chosen = is_plain ? ompi_coll_efa_chosen : 0;
    if (!chosen && !opal_common_efa_has_gpu) {
        return NULL;
    }
    ompi_coll_efa_module_t *module = OBJ_NEW(ompi_coll_efa_module_t);
    if (!module) {
        opal_common_efa_abort("cannot allocate memory for a communicator. Fix: free some, or run "
                              "fewer ranks per node.");
    }
    module->chosen = chosen;
    module->super.coll_module_enable = enable_module;
    module->super.coll_module_disable = OPAL_COMMON_EFA_COLL_UNINSTALLS ? disable_module : NULL;
    *priority = chosen ? PRIORITY : STAGING_PRIORITY;
    return &module->super;
}

/* ---- The component ---- */

static int register_nothing(void)
{
    return OMPI_SUCCESS;
}

/* Runs after every component has its parameters, and before the ranks exchange what they publish.
 */
static int open_component(void)
{
    ompi_coll_efa_chosen = (uint8_t)choose_operations();
    if (ompi_coll_efa_chosen) {
        opal_common_efa_publish_collectives(ompi_coll_efa_chosen);
    }
    return OMPI_SUCCESS;
}

static int close_component(void)
{
    ompi_coll_efa_free_workspaces();
    return OMPI_SUCCESS;
}

static int init_component(IGNORED bool progress_threads, IGNORED bool mpi_threads)
{
    if (opal_common_efa_endpoint) {
        ompi_coll_efa_counters = efac_owner_counters(opal_common_efa_endpoint);
        opal_common_efa_why.describe[WHY_FROM_COLLECTIVES] = ompi_coll_efa_describe;
        ompi_coll_efa_find_libnbc();
        return OMPI_SUCCESS;
    }
    if (is_listed()) {
        opal_common_efa_abort("coll names efa, but coll/efa needs the efa transport. Fix: pass "
                              "--mca pml cm --mca mtl efa, which selects it too.");
    }
    return OMPI_ERR_NOT_AVAILABLE;
}

mca_coll_base_component_t mca_coll_efa_real_component = {
    .collm_version = {OPAL_COMMON_EFA_COLL_VERSION, OPAL_COMMON_EFA_NAME_AND_VERSION,
                      .mca_open_component = open_component, .mca_close_component = close_component,
                      .mca_register_component_params = register_nothing},
    .collm_init_query = init_component,
    .collm_comm_query = query,
};
