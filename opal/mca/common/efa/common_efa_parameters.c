/* SPDX-License-Identifier: BSD-3-Clause */
/* The endpoint's MCA parameters. Each is a promise for ever; docs/parameters.md lists them. */
#include "opal/mca/common/efa/common_efa_internal.h"
#include "opal/mca/common/efa/common_efa_list.h"

#include "opal/mca/base/mca_base_var.h"
#include "opal/mca/base/mca_base_vari.h"
#include "opal/util/argv.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SECONDS_PER_DAY 86400

static struct {
    bool shm;
    bool cma;
    bool direct_queues;
    bool av_strict;
    bool stats;
    char *av_type;
    char *devices;
    char *disable;
    size_t verbose;
    size_t rendezvous_size;
    size_t unexpected_budget;
    size_t implicit_av_size;
    size_t queue_depth;
    size_t close_timeout;
    size_t rails;
    size_t probe_interval;
} values;

typedef struct parameter {
    const char *name;
    void *value;
    mca_base_var_type_t type;
    mca_base_var_info_lvl_t level;
    const char *help;
    size_t least; /* of a number */
    size_t most;
} parameter;

#define SWITCH(name, level, help)                                      \
    {                                                                  \
#name, &values.name, MCA_BASE_VAR_TYPE_BOOL, level, help, 0, 1 \
    }
#define TEXT(name, level, help)                                          \
    {                                                                    \
#name, &values.name, MCA_BASE_VAR_TYPE_STRING, level, help, 0, 0 \
    }
#define NUMBER(name, level, least, most, help)                                  \
    {                                                                           \
#name, &values.name, MCA_BASE_VAR_TYPE_SIZE_T, level, help, least, most \
    }

static const parameter parameters[] = {
    NUMBER(verbose, OPAL_INFO_LVL_1, 0, INT32_MAX,
           "With 1, each rank says which device, links and features it uses, and why"),
    SWITCH(stats, OPAL_INFO_LVL_1, "Print one line of counters per rank at finalize"),
    TEXT(devices, OPAL_INFO_LVL_1, "Comma-separated EFA devices that may be used; all if empty"),
    NUMBER(rails, OPAL_INFO_LVL_1, 1, EFAC_RAILS_MAX,
           "How many devices each rank uses; with several, it survives the loss of one"),
    SWITCH(shm, OPAL_INFO_LVL_1,
           "Use shared memory within a node; with 0, use the device there too"),
    TEXT(disable, OPAL_INFO_LVL_3,
         "Comma-separated features not to use: rdma_read, rdma_write, wide_wqe, mr_cache, "
         "userfaultfd"),
    SWITCH(cma, OPAL_INFO_LVL_4,
           "Copy messages within a node by cross-memory attach where that is faster"),
    NUMBER(rendezvous_size, OPAL_INFO_LVL_4, EFAC_RENDEZVOUS_SIZE_MIN, EFAC_RENDEZVOUS_SIZE_MAX,
           "Messages of this many bytes or more wait for their receive and move without a copy"),
    NUMBER(unexpected_budget, OPAL_INFO_LVL_4, 0, SIZE_MAX / 2,
           "Bytes of unexpected messages that a rank holds before senders send envelopes only"),
    NUMBER(queue_depth, OPAL_INFO_LVL_5, EFAC_QUEUE_LIMIT_MIN, EFAC_QUEUE_LIMIT_MAX,
           "Most entries in the device's send and receive queues, and so most packet buffers"),
    SWITCH(direct_queues, OPAL_INFO_LVL_5,
           "Drive the device's queues without verbs, where rdma-core and the device allow it"),
    NUMBER(close_timeout, OPAL_INFO_LVL_5, 1, SECONDS_PER_DAY,
           "Seconds that MPI_Finalize waits for a silent peer to take unfinished sends"),
    NUMBER(probe_interval, OPAL_INFO_LVL_5, 1, SECONDS_PER_DAY,
           "Seconds between checks that a peer which is waited for can still be reached"),
    TEXT(av_type, OPAL_INFO_LVL_5, "Kind of address vector: map or table"),
    SWITCH(av_strict, OPAL_INFO_LVL_5, "Validate every address handle"),
    NUMBER(implicit_av_size, OPAL_INFO_LVL_6, 0, INT32_MAX,
           "Most senders to remember of which no message has been matched yet"),
};

/* Kept until the endpoint opens: failing to register would only hand the job to ob1. */
static efac_error refusal;
static bool av_is_table;
static unsigned disabled_features;

static void set_defaults(void)
{
    efac_config defaults;
    efac_config_defaults(&defaults);
    memset(&values, 0, sizeof values);
    values.shm = defaults.shm;
    values.cma = defaults.cma;
    values.direct_queues = defaults.direct_queues;
    values.av_type = "map";
    values.rendezvous_size = defaults.rendezvous_size;
    values.unexpected_budget = defaults.unexpected_budget;
    values.implicit_av_size = defaults.implicit_av_size;
    values.queue_depth = defaults.queue_limit;
    values.rails = defaults.rails;
    values.probe_interval = defaults.keepalive_interval_ms / 1000;
    values.close_timeout = defaults.close_timeout_ms / 1000;
}

static const char *text_in_environment(const char *project, const char *framework, const char *name)
{
    char variable[128];
    snprintf(variable, sizeof variable, "OMPI_MCA_%s_%s_efa_%s", project, framework, name);
    const char *text = getenv(variable);
    snprintf(variable, sizeof variable, "OMPI_MCA_%s_efa_%s", framework, name);
    return text ? text : getenv(variable);
}

/* What the user wrote, of which Open MPI keeps only the number; empty if nothing. */
static const char *text_of(int index, const char *name)
{
    const mca_base_var_t *variable;
    if (mca_base_var_get(index, &variable) != OPAL_SUCCESS) {
        return "";
    }
    const mca_base_var_file_value_t *line = variable->mbv_file_value;
    if (line && variable->mbv_source != MCA_BASE_VAR_SOURCE_ENV) {
        return line->mbvfv_value ? line->mbvfv_value : "";
    }
    const char *text = text_in_environment("opal", "btl", name);
    text = text ? text : text_in_environment("ompi", "mtl", name);
    return text ? text : "";
}

/* Open MPI reads "lots" as 0 and "1.5m" as 1, and lets a large number wrap. */
static bool is_whole_number(const char *text)
{
    static const char *const suffixes[] = {"",  "b",  "",    "k", "kb", "kib",
                                           "m", "mb", "mib", "g", "gb", "gib"};
    const unsigned spellings = 3;
    char *end;
    errno = 0;
    unsigned long long number = strtoull(text, &end, 0);
    if (end == text || errno != 0 || strchr(text, '-')) {
        return *text == '\0';
    }
    for (unsigned i = 0; i < EFAC_COUNT_OF(suffixes); i++) {
        if (strcasecmp(end, suffixes[i]) == 0) {
            return number <= SIZE_MAX >> 10 * (i / spellings);
        }
    }
    return false;
}

static bool is_allowed(int index, const parameter *checked)
{
    if (checked->type != MCA_BASE_VAR_TYPE_SIZE_T) {
        return true;
    }
    size_t value = *(const size_t *)checked->value;
    return checked->least <= value && value <= checked->most &&
           is_whole_number(text_of(index, checked->name));
}

/* So that a refusal names the synonym, if that is what the user set. */
static const char *framework_set(const char *name)
{
    return text_in_environment("opal", "btl", name) ? "btl" : "mtl";
}

static int register_one(const char *project, const char *framework, const parameter *one)
{
    return mca_base_var_register(project, framework, "efa", one->name, one->help, one->type, NULL,
                                 0, MCA_BASE_VAR_FLAG_DWG, one->level, MCA_BASE_VAR_SCOPE_READONLY,
                                 one->value);
}

static void refuse_number(const char *framework, const parameter *one)
{
    snprintf(refusal.text, sizeof refusal.text,
             "%s_efa_%s has a value that it may not have. Fix: give it a number from %zu to %zu.",
             framework, one->name, one->least, one->most);
}

static unsigned choose(const char *framework, const char *name, const char *value,
                       const char *const *choices)
{
    for (unsigned i = 0; choices[i]; i++) {
        if (value && strcmp(value, choices[i]) == 0) {
            return i;
        }
    }
    char *allowed = opal_argv_join((char **)choices, '/');
    snprintf(refusal.text, sizeof refusal.text, "%s_efa_%s is \"%s\". Fix: set it to one of %s.",
             framework, name, value ? value : "", allowed);
    free(allowed);
    return 0;
}

/* The names are in the order of efac_feature's bits. Case does not count, and - stands for _. */
static unsigned features_in(const char *list)
{
    static const char *const features[] = {"rdma_read", "rdma_write",  "wide_wqe",
                                           "mr_cache",  "userfaultfd", NULL};
    unsigned found = 0;
    const char *name;
    size_t length;
    OPAL_COMMON_EFA_FOREACH_NAME (name, length, list) {
        char word[64] = "";
        for (size_t i = 0; i < length && i + 1 < sizeof word; i++) {
            word[i] = (char)(name[i] == '-' ? '_' : tolower((unsigned char)name[i]));
        }
        /* "All but these" would read as its opposite. */
        const char *chosen = strchr(list, '^') ? list : word;
        found |= 1U << choose(framework_set("disable"), "disable", chosen, features);
    }
    return found;
}

void opal_common_efa_register_switch(const mca_base_component_t *component, const char *name,
                                     const char *help, bool *value)
{
    parameter one = {name, value, MCA_BASE_VAR_TYPE_BOOL, OPAL_INFO_LVL_3, help, 0, 1};
    if (register_one(component->mca_project_name, component->mca_type_name, &one) < 0) {
        refuse_number(component->mca_type_name, &one);
    }
}

unsigned opal_common_efa_register_choice(const mca_base_component_t *component, const char *name,
                                         const char *help, const char *const *choices, char **value)
{
    parameter one = {name, value, MCA_BASE_VAR_TYPE_STRING, OPAL_INFO_LVL_3, help, 0, 0};
    *value = (char *)choices[0];
    register_one(component->mca_project_name, component->mca_type_name, &one);
    return choose(component->mca_type_name, name, *value, choices);
}

void opal_common_efa_register_parameters(void)
{
    set_defaults();
    for (const parameter *each = parameters; each < parameters + EFAC_COUNT_OF(parameters);
         each++) {
        int index = register_one("ompi", "mtl", each);
        if (index < 0 ||
            mca_base_var_register_synonym(index, "opal", "btl", "efa", each->name, 0) < 0 ||
            !is_allowed(index, each)) {
            refuse_number(framework_set(each->name), each);
        }
    }
    av_is_table = choose(framework_set("av_type"), "av_type", values.av_type,
                         (const char *[]){"map", "table", NULL}) == 1;
    disabled_features = features_in(values.disable);
}

void opal_common_efa_check_parameters(void)
{
    if (refusal.text[0] != '\0') {
        opal_common_efa_abort_node(refusal.text);
    }
}

void opal_common_efa_read_settings(opal_common_efa_settings *settings)
{
    efac_config *config = &settings->endpoint;
    efac_config_defaults(config);
    config->shm = values.shm;
    config->cma = values.cma;
    config->direct_queues = values.direct_queues;
    config->devices = values.devices;
    config->disabled = disabled_features;
    config->av_type = av_is_table ? FI_AV_TABLE : FI_AV_MAP;
    config->av_strict = values.av_strict;
    config->rendezvous_size = values.rendezvous_size;
    config->unexpected_budget = values.unexpected_budget;
    config->implicit_av_size = values.implicit_av_size;
    config->queue_limit = (unsigned)values.queue_depth;
    config->rails = (unsigned)values.rails;
    config->keepalive_interval_ms = (unsigned)values.probe_interval * 1000;
    config->close_timeout_ms = (unsigned)values.close_timeout * 1000;
    settings->stats = values.stats;
    settings->verbose = values.verbose > 0;
}
