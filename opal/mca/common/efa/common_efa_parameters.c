/* SPDX-License-Identifier: BSD-3-Clause */
/* The MCA parameters. docs/parameters.md lists them, and a released one must keep working. */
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

/* Open MPI stores most values straight into `settings`, and those that need converting in `raw`. */
static opal_common_efa_settings settings;
static struct {
    char *av_type;
    char *disable;
    size_t queue_depth;
    size_t close_timeout;
    size_t rails;
    size_t probe_interval;
} raw;

/* Why a value is refused. It is reported at opening: a failure to register would select ob1. */
static efac_error refusal;

typedef struct parameter {
    const char *name;
    mca_base_var_info_lvl_t level;
    mca_base_var_type_t type;
    void *value;
    size_t least;
    size_t most;
    const char *help;
} parameter;

#define SWITCH(value) MCA_BASE_VAR_TYPE_BOOL, &(value), 0, 1
#define TEXT(value) MCA_BASE_VAR_TYPE_STRING, &(value), 0, 0
#define NUMBER(value, least, most) MCA_BASE_VAR_TYPE_SIZE_T, &(value), least, most

static const parameter parameters[] = {
    {"verbose", OPAL_INFO_LVL_1, NUMBER(settings.verbose, 0, INT32_MAX),
     "If 1 or more, each rank prints which devices and features it uses, and why"},
    {"stats", OPAL_INFO_LVL_1, SWITCH(settings.stats),
     "Print one line of counters per rank in MPI_Finalize"},
    {"devices", OPAL_INFO_LVL_1, TEXT(settings.endpoint.devices),
     "Comma-separated EFA devices that may be used; all if empty"},
    {"rails", OPAL_INFO_LVL_1, NUMBER(raw.rails, 1, EFAC_RAILS_MAX),
     "How many EFA devices each rank uses; with two or more, a job survives the failure of one"},
    {"shm", OPAL_INFO_LVL_1, SWITCH(settings.endpoint.shm),
     "Use shared memory between the ranks of a node; if 0, they use the EFA device"},
    {"disable", OPAL_INFO_LVL_3, TEXT(raw.disable),
     "Comma-separated features to turn off: rdma_read, rdma_write, wide_wqe, mr_cache, "
     "userfaultfd, helper_thread, large_copies"},
    {"cma", OPAL_INFO_LVL_4, SWITCH(settings.endpoint.cma),
     "Within a node, copy large messages that bypass the rings by cross-memory attach"},
    {"rendezvous_size", OPAL_INFO_LVL_4,
     NUMBER(settings.endpoint.rendezvous_size, EFAC_RENDEZVOUS_SIZE_MIN, EFAC_RENDEZVOUS_SIZE_MAX),
     "A message of this many bytes or more completes only once its receive is posted (rendezvous)"},
    {"unexpected_budget", OPAL_INFO_LVL_4,
     NUMBER(settings.endpoint.unexpected_budget, 0, SIZE_MAX / 2),
     "Bytes of unexpected messages that a rank buffers before senders must wait for its receives"},
    {"queue_depth", OPAL_INFO_LVL_5,
     NUMBER(raw.queue_depth, EFAC_QUEUE_LIMIT_MIN, EFAC_QUEUE_LIMIT_MAX),
     "Maximum depth of the device's send and receive queues; a lower one locks less memory"},
    {"direct_queues", OPAL_INFO_LVL_5, SWITCH(settings.endpoint.direct_queues),
     "Access the device's queues without libibverbs, where rdma-core and the device allow it"},
    {"close_timeout", OPAL_INFO_LVL_5, NUMBER(raw.close_timeout, 1, SECONDS_PER_DAY),
     "Seconds that MPI_Finalize waits for an unresponsive peer to receive unfinished sends"},
    {"probe_interval", OPAL_INFO_LVL_5, NUMBER(raw.probe_interval, 1, SECONDS_PER_DAY),
     "Seconds between keepalives to a peer that this rank is waiting for"},
    {"av_type", OPAL_INFO_LVL_5, TEXT(raw.av_type), "Type of address vector: map or table"},
    {"av_strict", OPAL_INFO_LVL_5, SWITCH(settings.endpoint.av_strict),
     "Validate the peer address (fi_addr_t) of every send"},
    {"implicit_av_size", OPAL_INFO_LVL_6, NUMBER(settings.endpoint.implicit_av_size, 0, INT32_MAX),
     "Maximum number of implicit peers: senders none of whose messages has been matched yet"},
};

static void set_defaults(void)
{
    settings = (opal_common_efa_settings){0};
    efac_config_defaults(&settings.endpoint);
    raw.av_type = "map";
    raw.disable = NULL;
    raw.queue_depth = settings.endpoint.queue_limit;
    raw.rails = settings.endpoint.rails;
    raw.probe_interval = settings.endpoint.keepalive_interval_ms / 1000;
    raw.close_timeout = settings.endpoint.close_timeout_ms / 1000;
}

static const char *text_in_environment(const char *project, const char *framework, const char *name)
{
    char variable[128];
    snprintf(variable, sizeof variable, "OMPI_MCA_%s_%s_efa_%s", project, framework, name);
    const char *text = getenv(variable);
    snprintf(variable, sizeof variable, "OMPI_MCA_%s_efa_%s", framework, name);
    return text ? text : getenv(variable);
}

/* The value as the user typed it, or "" if it is not set. Open MPI keeps only the number. */
static const char *typed_text(const char *framework, const char *name)
{
    const mca_base_var_t *variable;
    if (mca_base_var_get(mca_base_var_find(NULL, framework, "efa", name), &variable) ==
        OPAL_SUCCESS) {
        const mca_base_var_file_value_t *line = variable->mbv_file_value;
        if (line && variable->mbv_source != MCA_BASE_VAR_SOURCE_ENV) {
            return line->mbvfv_value ? line->mbvfv_value : "";
        }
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

static bool is_allowed(const parameter *checked)
{
    if (checked->type != MCA_BASE_VAR_TYPE_SIZE_T) {
        return true;
    }
    size_t value = *(const size_t *)checked->value;
    return checked->least <= value && value <= checked->most &&
           is_whole_number(typed_text("mtl", checked->name));
}

static int register_one(const char *project, const char *framework, const parameter *one)
{
    return mca_base_var_register(project, framework, "efa", one->name, one->help, one->type, NULL,
                                 0, MCA_BASE_VAR_FLAG_DWG, one->level, MCA_BASE_VAR_SCOPE_READONLY,
                                 one->value);
}

/* Names the parameter by its btl_efa_ synonym if that is what the user set. */
static void refuse(const char *framework, const char *name, const char *typed, const char *allowed)
{
    snprintf(refusal.text, sizeof refusal.text, "%s_efa_%s is \"%.200s\". Fix: set it to %s.",
             text_in_environment("opal", "btl", name) ? "btl" : framework, name, typed, allowed);
}

static void refuse_number(const char *framework, const parameter *one)
{
    char range[80];
    snprintf(range, sizeof range, "a whole number from %zu to %zu", one->least, one->most);
    refuse(framework, one->name, typed_text(framework, one->name),
           one->most == 1 ? "0 or 1" : range);
}

/* Returns the index of `value` in `choices`, or refuses it and returns 0. */
static unsigned choose(const char *framework, const char *name, const char *value,
                       const char *const *choices)
{
    for (unsigned i = 0; choices[i]; i++) {
        if (value && strcmp(value, choices[i]) == 0) {
            return i;
        }
    }
    char allowed[128];
    char *joined = opal_argv_join((char **)choices, '/');
    snprintf(allowed, sizeof allowed, "one of %s", joined);
    free(joined);
    refuse(framework, name, value ? value : "", allowed);
    return 0;
}

/* Parses mtl_efa_disable, ignoring case and reading - as _. `features` follows efac_feature. */
static unsigned features_in(const char *list)
{
    static const char *const features[] = {"rdma_read",    "rdma_write",  "wide_wqe",
                                           "mr_cache",     "userfaultfd", "helper_thread",
                                           "large_copies", NULL};
    unsigned found = 0;
    const char *name;
    size_t length;
    OPAL_COMMON_EFA_FOREACH_NAME (name, length, list) {
        char word[64] = "";
        for (size_t i = 0; i < length && i + 1 < sizeof word; i++) {
            word[i] = (char)(name[i] == '-' ? '_' : tolower((unsigned char)name[i]));
        }
        /* Refuse a whole "^a,b" list, which would otherwise mean its opposite. */
        const char *chosen = strchr(list, '^') ? list : word;
        found |= 1U << choose("mtl", "disable", chosen, features);
    }
    return found;
}

void opal_common_efa_register_switch(const mca_base_component_t *component, const char *name,
                                     const char *help, bool by_default, bool *value)
{
    parameter one = {name, OPAL_INFO_LVL_3, SWITCH(*value), help};
    *value = by_default;
    if (register_one(component->mca_project_name, component->mca_type_name, &one) < 0) {
        refuse_number(component->mca_type_name, &one);
    }
}

unsigned opal_common_efa_register_choice(const mca_base_component_t *component, const char *name,
                                         const char *help, const char *const *choices, char **value)
{
    parameter one = {name, OPAL_INFO_LVL_3, TEXT(*value), help};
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
            !is_allowed(each)) {
            refuse_number("mtl", each);
        }
    }
    efac_config *config = &settings.endpoint;
    config->av_type =
        choose("mtl", "av_type", raw.av_type, (const char *[]){"map", "table", NULL}) == 1
            ? FI_AV_TABLE
            : FI_AV_MAP;
    config->disabled = features_in(raw.disable);
    config->queue_limit = (unsigned)raw.queue_depth;
    config->rails = (unsigned)raw.rails;
    config->keepalive_interval_ms = (unsigned)raw.probe_interval * 1000;
    config->close_timeout_ms = (unsigned)raw.close_timeout * 1000;
}

opal_common_efa_settings opal_common_efa_checked_settings(void)
{
    if (refusal.text[0] != '\0') {
        opal_common_efa_abort_node(refusal.text);
    }
    return settings;
}
