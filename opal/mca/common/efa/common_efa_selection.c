/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Edits Open MPI's selection variables before their frameworks open, so that a job which names efa
 * runs on it, and no component that the user did not name opens the NIC beside us.
 */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"
#include "opal/mca/common/efa/common_efa_list.h"

#include "opal/mca/base/mca_base_var.h"
#include "opal/mca/base/mca_base_vari.h"
#include "opal/util/argv.h"

#include <ctype.h>
#include <stdlib.h>

#define LOCAL_BTLS "vader,sm,smcuda"

typedef struct variable {
    const char *project;
    const char *framework;
    const char *component;
    const char *name;
    const char *in_environment; /* the spelling that takes precedence */

    /* As last read. */
    opal_common_efa_choice choice;
    char **storage;                     /* once Open MPI has registered it */
    mca_base_var_file_value_t *imposed; /* its line in the override file, which beats all else */

    bool exported;   /* we have set it in the environment */
    char *inherited; /* its value there before, or NULL */
} variable;

enum {
    PML,
    MTL,
    BTL,
    OSC,
    COLL,
    SMSC,
    OSC_RDMA_BTLS,
    VARIABLES
};

#define SELECTION(project, framework)                                           \
    {                                                                           \
        project, framework, .in_environment = "OMPI_MCA_" project "_" framework \
    }

static variable variables[VARIABLES] = {
    [PML] = SELECTION("ompi", "pml"),
    [MTL] = SELECTION("ompi", "mtl"),
    [BTL] = SELECTION("opal", "btl"),
    [OSC] = SELECTION("ompi", "osc"),
    [COLL] = SELECTION("ompi", "coll"),
    [SMSC] = SELECTION("opal", "smsc"),
    [OSC_RDMA_BTLS] = {"ompi", "osc", "rdma", "btls",
                       .in_environment = "OMPI_MCA_ompi_osc_rdma_btls"},
};

static opal_common_efa_role role;
static efac_error refusal;

static char *copy_of(const char *text)
{
    return text ? strdup(text) : NULL;
}

static void read_registered(variable *which, int index)
{
    const mca_base_var_t *registered;
    mca_base_var_source_t source;
    const char *file = NULL;
    if (mca_base_var_get(index, &registered) != OPAL_SUCCESS ||
        mca_base_var_get_value(index, &which->storage, &source, &file) != OPAL_SUCCESS ||
        !which->storage) {
        which->storage = NULL;
        return;
    }
    bool from_file = source == MCA_BASE_VAR_SOURCE_FILE || source == MCA_BASE_VAR_SOURCE_OVERRIDE;
    which->imposed = source == MCA_BASE_VAR_SOURCE_OVERRIDE ? registered->mbv_file_value : NULL;
    /* osc_rdma_btls has a default, which does not count as the user's choice. */
    bool chosen = !which->name || source != MCA_BASE_VAR_SOURCE_DEFAULT;
    which->choice.list = chosen ? copy_of(*which->storage) : NULL;
    which->choice.origin = from_file ? copy_of(file) : NULL;
}

/* Registering a variable for a moment makes Open MPI read its files and the environment. */
static void read_variable(variable *which)
{
    static char *storage;
    free((void *)which->choice.list);
    free((void *)which->choice.origin);
    which->choice = (opal_common_efa_choice){0};
    which->imposed = NULL;
    read_registered(which,
                    mca_base_var_find(NULL, which->framework, which->component, which->name));
    if (which->storage) {
        return;
    }
    storage = NULL;
    int index =
        mca_base_var_register(which->project, which->framework, which->component, which->name, NULL,
                              MCA_BASE_VAR_TYPE_STRING, NULL, 0, MCA_BASE_VAR_FLAG_SETTABLE,
                              OPAL_INFO_LVL_2, MCA_BASE_VAR_SCOPE_ALL_EQ, &storage);
    read_registered(which, index);
    mca_base_var_deregister(index);
    which->storage = NULL;
}

/* Sets the environment, unless the override file has the variable or MPI_T has registered it. */
static void write_variable(variable *which, const char *value)
{
    if (which->storage || which->imposed) {
        char **place = which->storage ? which->storage : &which->imposed->mbvfv_value;
        free(*place);
        *place = strdup(value);
        return;
    }
    if (!which->exported) {
        which->exported = true;
        which->inherited = copy_of(getenv(which->in_environment));
    }
    setenv(which->in_environment, value, 1);
}

void opal_common_efa_restore_environment(void)
{
    for (variable *each = variables; each < variables + VARIABLES; each++) {
        if (each->inherited) {
            setenv(each->in_environment, each->inherited, 1);
        } else if (each->exported) {
            unsetenv(each->in_environment);
        }
        free(each->inherited);
        each->inherited = NULL;
        each->exported = false;
    }
}

/* Appends the names of `list` that are in `filter`, or with `wanted` false those that are not. */
static void append_names(char ***names, const char *list, const char *filter, bool wanted)
{
    const char *name;
    size_t length;
    OPAL_COMMON_EFA_FOREACH_NAME (name, length, list) {
        char *lower = strndup(name, length);
        for (char *letter = lower; letter && *letter; letter++) {
            *letter = (char)tolower((unsigned char)*letter);
        }
        if (lower && opal_common_efa_list_holds(filter, name, length) == wanted) {
            opal_argv_append_unique_nosize(names, lower, false);
        }
        free(lower);
    }
}

static void write_list(variable *which, const char *prefix, char **names)
{
    char *joined = opal_argv_join(names, ',');
    char *value;
    if (names && joined && asprintf(&value, "%s%s", prefix, joined) >= 0) {
        write_variable(which, value);
        free(value);
    }
    free(joined);
    opal_argv_free(names);
}

/* Selects `first`, and those of the user's choice that are in `kept`. */
static void include_components(variable *which, const char *first, const char *kept)
{
    char **names = NULL;
    append_names(&names, first, NULL, false);
    if (opal_common_efa_list_includes(which->choice.list)) {
        append_names(&names, which->choice.list, kept, true);
    }
    write_list(which, "", names);
}

/* Excludes `components` other than `spared`, unless the user has listed what to use. */
static void exclude_components(variable *which, const char *components, const char *spared)
{
    if (!opal_common_efa_list_includes(which->choice.list)) {
        char **names = NULL;
        append_names(&names, which->choice.list, spared, false);
        append_names(&names, components, spared, false);
        write_list(which, "^", names);
    }
}

/* Open MPI tries only a list's first PML, so we keep ours and the two that wrap another. */
static void select_pml(const char *pml)
{
    if (opal_common_efa_list_includes(variables[PML].choice.list)) {
        include_components(&variables[PML], pml, "monitoring,v");
    } else {
        exclude_components(&variables[PML], "ob1,cm,ucx,yalla", pml);
    }
}

static void select_for_mtl(void)
{
    const char *btls = variables[BTL].choice.list;
    select_pml("cm");
    write_variable(&variables[MTL], "efa");
    if (opal_common_efa_list_includes(btls)) {
        include_components(&variables[BTL], "self,efa", btls);
    } else {
        exclude_components(&variables[BTL], "ofi,uct,openib,usnic,ugni,portals4,tcp," LOCAL_BTLS,
                           variables[OSC_RDMA_BTLS].choice.list);
        /* smsc/cma serves only btl/sm, and would open this process to ptrace. */
        exclude_components(&variables[SMSC], "cma", NULL);
    }
}

/* Drops the other network BTLs, each of which would either outrank ours or never be used. */
static void select_for_btl(void)
{
    select_pml("ob1");
    include_components(&variables[BTL], "self,efa", LOCAL_BTLS);
}

static void select_for_windows_and_collectives(void)
{
    const char *oscs = variables[OSC].choice.list;
    if (opal_common_efa_list_names(oscs, "efa")) {
        include_components(&variables[OSC], "sm", oscs); /* for shared windows */
    }
    exclude_components(&variables[OSC], "ucx,portals4", NULL);
    /* coll/efa stages GPU buffers, in place of the component that 6 renames to accelerator. */
    const char *colls = variables[COLL].choice.list;
    bool stages = !opal_common_efa_list_holds(colls, "efa", strlen("efa"));
    exclude_components(&variables[COLL],
                       stages ? "hcoll,portals4,cuda,accelerator" : "hcoll,portals4", NULL);
    /* With any other list, osc/rdma mixes in btl/vader for the ranks of a node, and crashes. */
    if (!variables[OSC_RDMA_BTLS].choice.list) {
        write_variable(&variables[OSC_RDMA_BTLS], "efa");
    }
}

opal_common_efa_role opal_common_efa_select(void)
{
    if (role == OPAL_COMMON_EFA_REFUSED) {
        return role;
    }
    for (variable *each = variables; each < variables + VARIABLES; each++) {
        read_variable(each);
    }
    opal_common_efa_choices choices = {variables[PML].choice, variables[MTL].choice,
                                       variables[BTL].choice, opal_common_efa_has_ulfm()};
    role = opal_common_efa_role_for(&choices, &refusal);
    if (role == OPAL_COMMON_EFA_REFUSED) {
        write_variable(&variables[BTL], "efa"); /* initializing our BTL then stops the job */
    } else if (role != OPAL_COMMON_EFA_NOT_NAMED) {
        (role == OPAL_COMMON_EFA_AS_MTL ? select_for_mtl : select_for_btl)();
        select_for_windows_and_collectives();
    }
    return role;
}

opal_common_efa_role opal_common_efa_selected_role(void)
{
    return role;
}

void opal_common_efa_check_selection(void)
{
    if (role == OPAL_COMMON_EFA_REFUSED) {
        opal_common_efa_abort_node(refusal.text);
    }
}
