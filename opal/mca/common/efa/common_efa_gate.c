/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The file that Open MPI loads as a component; it is compiled once for each framework. It links
 * nothing of Open MPI's, so any version can load it and it brings no second one into the process.
 * In the Open MPI that it was built for, it loads the real component and becomes a copy of it.
 */
#include "config.h"

#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_list.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/coll.h"
#include "ompi/mca/hook/hook.h"
#include "ompi/mca/mtl/mtl.h"
#include "ompi/mca/osc/osc.h"
#include "ompi/message/message.h"
#include "ompi/op/op.h"
#include "ompi/win/win.h"
#include "opal/mca/base/mca_base_var.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef GATE_FOR_MTL
#define FRAMEWORK "mtl"
#define FRAMEWORK_VERSION MCA_MTL_BASE_VERSION_2_0_0
#define COMPONENT mca_mtl_efa_component
#define BASE mtl_version
OPAL_DECLSPEC extern mca_mtl_base_component_t COMPONENT;
#elif defined(GATE_FOR_OSC)
#define FRAMEWORK "osc"
#define FRAMEWORK_VERSION OPAL_COMMON_EFA_OSC_VERSION
#define COMPONENT mca_osc_efa_component
#define BASE osc_version
OMPI_DECLSPEC extern ompi_osc_base_component_t COMPONENT;
#elif defined(GATE_FOR_COLL)
#define FRAMEWORK "coll"
#define FRAMEWORK_VERSION OPAL_COMMON_EFA_COLL_VERSION
#define COMPONENT mca_coll_efa_component
#define BASE collm_version
OMPI_DECLSPEC extern mca_coll_base_component_t COMPONENT;
#elif defined(GATE_FOR_HOOK)
#define FRAMEWORK "hook"
#define FRAMEWORK_VERSION OMPI_HOOK_BASE_VERSION_1_0_0
#define COMPONENT mca_hook_efa_component
#define BASE hookm_version
OMPI_DECLSPEC extern ompi_hook_base_component_t COMPONENT;
#else
#define FRAMEWORK "btl"
#define FRAMEWORK_VERSION OPAL_COMMON_EFA_BTL_VERSION
#define COMPONENT mca_btl_efa_component
#define BASE btl_version
OPAL_DECLSPEC extern mca_btl_base_component_t COMPONENT;
#endif

#define REBUILD                                                                                    \
    "Fix: rebuild ompi-efa for this Open MPI (./configure --with-ompi=DIR; make install), or run " \
    "the one that it was built for."

static char refusal[PATH_MAX + 512];
/* The framework in which the user named efa. */
static const char *framework = FRAMEWORK;

static int note_libmpi(struct dl_phdr_info *library, size_t size, void *path)
{
    (void)size;
    const char *name = library->dlpi_name;
    if (!strstr(name, "/libmpi.so") && !strstr(name, "/libmpi_abi.so")) {
        return 0;
    }
    *(const char **)path = name;
    return 1;
}

/* Finds a symbol of the running Open MPI, even if a program such as Python loaded it privately. */
static void *host_symbol(const char *name)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);
    const char *path = NULL;
    bool is_private = !symbol && dl_iterate_phdr(note_libmpi, (void *)&path);
    void *libmpi = is_private ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (libmpi) {
        symbol = dlsym(libmpi, name);
        dlclose(libmpi);
    }
    return symbol;
}

#define HOST(function) ((__typeof__(function) *)host_symbol(#function))

static const char *running_version(void)
{
    static char version[8192] = "an unknown version"; /* the longest that MPI's own ABI allows */
    const char *number = host_symbol("ompi_version_string");
    int length;
    if (HOST(PMPI_Get_library_version)) {
        HOST(PMPI_Get_library_version)(version, &length);
    } else if (number) {
        /* From 6, ompi_info loads none of MPI's functions. */
        snprintf(version, sizeof version, "Open MPI v%s", number);
    }
    version[strcspn(version, ",")] = '\0';
    return version;
}

/* All three numbers must match: releases have changed what they pass without changing a size. */
static bool version_matches(void)
{
    const char *running = running_version();
    char built[32];
    int length = snprintf(built, sizeof built, "Open MPI v%d.%d.%d", OMPI_MAJOR_VERSION,
                          OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION);
    if (strncmp(running, built, (size_t)length) == 0 &&
        (running[length] < '0' || running[length] > '9')) {
        return true;
    }
    snprintf(refusal, sizeof refusal, "it was built for %s, but this is %.200s. " REBUILD, built,
             running);
    return false;
}

#define CLASS(type) #type, #type "_class", sizeof(type)

/*
 * Debugging, fault tolerance and GPU support each move fields. ompi_proc_t is left out: its size
 * follows the set of components in the build, and we use only the opal_proc_t at its start.
 */
static bool layout_matches(void)
{
    static const struct {
        const char *type;
        const char *symbol;
        size_t size;
    } classes[] = {
        {CLASS(ompi_communicator_t)}, {CLASS(ompi_request_t)},        {CLASS(ompi_datatype_t)},
        {CLASS(ompi_group_t)},        {CLASS(opal_proc_t)},           {CLASS(ompi_message_t)},
        {CLASS(opal_convertor_t)},    {CLASS(opal_free_list_t)},      {CLASS(ompi_win_t)},
        {CLASS(ompi_op_t)},           {CLASS(mca_coll_base_module_t)}};
    for (size_t i = 0; i < EFAC_COUNT_OF(classes); i++) {
        const opal_class_t *running = host_symbol(classes[i].symbol);
        size_t size = running ? running->cls_sizeof : 0;
        if (size != classes[i].size) {
            snprintf(refusal, sizeof refusal,
                     "it was built for another build of this version of Open MPI, whose %s has %zu "
                     "bytes, not %zu. " REBUILD,
                     classes[i].type, classes[i].size, size);
            return false;
        }
    }
    return true;
}

static void explain_loader_error(const char *path)
{
    const char *error = dlerror();
    if (access(path, F_OK) != 0) {
        snprintf(refusal, sizeof refusal, "%s. " REBUILD, error);
        return;
    }
    snprintf(refusal, sizeof refusal,
             "a library that it needs is missing here, or is not the one that it was built with: "
             "%s. Fix: put %s first in LD_LIBRARY_PATH, and pass that to the ranks with mpirun -x "
             "LD_LIBRARY_PATH.",
             error, VERBS_LIBDIR[0] ? VERBS_LIBDIR : "that library's directory");
}

/* The real component lies beside this file, under a name that Open MPI does not load. */
static const mca_base_component_t *load_real_component(void)
{
    Dl_info gate;
    char directory[PATH_MAX] = ".";
    char path[PATH_MAX + 32];
    if (dladdr(refusal, &gate) && realpath(gate.dli_fname, directory)) {
        *strrchr(directory, '/') = '\0';
    }
    snprintf(path, sizeof path, "%s/efa_" FRAMEWORK ".so", directory);
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    const void *real = library ? dlsym(library, "mca_" FRAMEWORK "_efa_real_component") : NULL;
    if (!real) {
        explain_loader_error(path);
    }
    return real;
}

/* Uses only calls that every version has. Registering makes Open MPI read the variable's value. */
static bool is_named_in(const char *project, const char *name)
{
    static char *unregistered;
    char **selection = NULL;
    if (!HOST(mca_base_var_find) || !HOST(mca_base_var_get_value)) {
        return false;
    }
    int index = HOST(mca_base_var_find)(NULL, name, NULL, NULL);
    if (index >= 0 && HOST(mca_base_var_get_value)(index, &selection, NULL, NULL) == 0) {
        return opal_common_efa_list_names(*selection, "efa");
    }
    unregistered = NULL;
    index = HOST(mca_base_var_register)(project, name, NULL, NULL, NULL, MCA_BASE_VAR_TYPE_STRING,
                                        NULL, 0, MCA_BASE_VAR_FLAG_SETTABLE, OPAL_INFO_LVL_2,
                                        MCA_BASE_VAR_SCOPE_ALL_EQ, &unregistered);
    bool named = opal_common_efa_list_names(unregistered, "efa");
    HOST(mca_base_var_deregister)(index);
    return named;
}

static bool is_named(void)
{
    bool as_mtl = is_named_in("ompi", "mtl");
    bool named = as_mtl || is_named_in("opal", "btl");
    if (named) {
        framework = as_mtl ? "mtl" : "btl";
    }
    return named;
}

static bool is_first_on_node(void)
{
    const char *rank = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    rank = rank ? rank : getenv("SLURM_LOCALID");
    return !rank || strcmp(rank, "0") == 0;
}

static void say_why(void)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    fprintf(stderr, "ompi-efa: on %s: cannot load the efa %s: %s\n", host, framework, refusal);
}

/* Runs when the component is opened. ompi_info, which a rebuild needs, only registers it. */
static int stop_job_if_named(void)
{
    if (!is_named()) {
        return OPAL_ERR_NOT_AVAILABLE;
    }
    if (!is_first_on_node()) {
        sleep(OPAL_COMMON_EFA_FIRST_RANK_SECONDS);
    }
    say_why();
    exit(EXIT_FAILURE);
}

static bool become_real_component(void)
{
    const mca_base_component_t *real =
        version_matches() && layout_matches() ? load_real_component() : NULL;
    if (real) {
        memcpy(&COMPONENT, real, sizeof COMPONENT);
    }
    return real;
}

#ifdef GATE_FOR_HOOK

/* Every job opens the hooks, so nothing more is loaded unless it asks for us. */
static int open_gate(void)
{
    return is_named() && become_real_component() ? COMPONENT.BASE.mca_open_component()
                                                 : stop_job_if_named();
}

#define GATE_FUNCTIONS .mca_open_component = open_gate

#else

/* If loading fails, tells ompi_info why, and stays out of any job that did not name efa. */
static int register_gate(void)
{
    if (become_real_component()) {
        return COMPONENT.BASE.mca_register_component_params();
    }
    if (strcmp(program_invocation_short_name, "ompi_info") == 0) {
        say_why();
        return OPAL_ERR_NOT_AVAILABLE;
    }
    return is_named() ? OPAL_SUCCESS : OPAL_ERR_NOT_AVAILABLE;
}

#define GATE_FUNCTIONS \
    .mca_open_component = stop_job_if_named, .mca_register_component_params = register_gate

#endif

__typeof__(COMPONENT) COMPONENT = {
    .BASE = {FRAMEWORK_VERSION, OPAL_COMMON_EFA_NAME_AND_VERSION, GATE_FUNCTIONS}};
