/* SPDX-License-Identifier: BSD-3-Clause */
/* The endpoint's counters, as MPI_T performance variables and as the line at finalize. */
#include "opal/mca/common/efa/common_efa_internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

typedef struct counter {
    const char *name;
    const char *help;
    size_t offset;
} counter;

#define DESCRIBE(name, help) {#name, help, offsetof(efac_counters, name)},
static const counter counters[] = {EFAC_COUNTERS(DESCRIBE)};

/*
 * The helper thread may be counting, and the old value serves as well as the new. A tool's thread
 * could not take the endpoint's lock, which in a single-threaded program is only its owner's flag.
 */
__attribute__((no_sanitize("thread"))) static uint64_t value_of(const efac_counters *values,
                                                                const counter *which)
{
    return *(const volatile uint64_t *)((const char *)values + which->offset);
}

static int read_variable(const mca_base_pvar_t *variable, void *value, IGNORED void *object)
{
    const efac_endpoint *endpoint = opal_common_efa_endpoint;
    *(unsigned long long *)value =
        endpoint ? value_of(efac_get_counters(endpoint), variable->ctx) : 0;
    return OPAL_SUCCESS;
}

void opal_common_efa_register_counter(const mca_base_component_t *component, const char *name,
                                      const char *help, mca_base_get_value_fn_t read, void *context)
{
    (void)mca_base_component_pvar_register(
        component, name, help, OPAL_INFO_LVL_4, MCA_BASE_PVAR_CLASS_COUNTER,
        MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, NULL, MCA_BASE_VAR_BIND_NO_OBJECT,
        MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, read, NULL, NULL, context);
}

void opal_common_efa_register_counters(const mca_base_component_t *component)
{
    for (size_t i = 0; i < EFAC_COUNT_OF(counters); i++) {
        opal_common_efa_register_counter(component, counters[i].name, counters[i].help,
                                         read_variable, (void *)&counters[i]);
    }
}

/* Prints the line in one write, so that lines of different ranks do not mix. */
void opal_common_efa_print_stats(const efac_counters *values)
{
    char line[512 + EFAC_COUNT_OF(counters) * 64];
    size_t used = (size_t)snprintf(line, sizeof line, "ompi-efa stats: rank=%u host=%.255s",
                                   (unsigned)OPAL_PROC_MY_NAME.vpid, opal_process_info.nodename);
    for (size_t i = 0; i < EFAC_COUNT_OF(counters); i++) {
        used += (size_t)snprintf(line + used, sizeof line - used, " %s=%" PRIu64, counters[i].name,
                                 value_of(values, &counters[i]));
    }
    line[used++] = '\n';
    IGNORED ssize_t written = write(STDERR_FILENO, line, used);
}
