/* SPDX-License-Identifier: BSD-3-Clause */
/* Other frameworks' variables, which decide whether and how we take part. */
#include "opal/mca/common/efa/common_efa.h"

#include "opal/mca/base/mca_base_var.h"

#include <stdlib.h>
#include <string.h>

typedef struct text_variable {
    char **value; /* NULL if nobody has registered it */
    mca_base_var_source_t source;
} text_variable;

static text_variable look_up(const char *framework, const char *component, const char *name)
{
    text_variable found = {0};
    int index = mca_base_var_find(NULL, framework, component, name);
    if (index < 0 ||
        mca_base_var_get_value(index, &found.value, &found.source, NULL) != OPAL_SUCCESS) {
        found.value = NULL;
    }
    return found;
}

/* BTLs start before most frameworks open. Registering for a moment reads files and environment. */
static char *peek(const char *framework, const char *component, const char *name)
{
    static char *storage;
    storage = NULL;
    int index = mca_base_var_register("ompi", framework, component, name, NULL,
                                      MCA_BASE_VAR_TYPE_STRING, NULL, 0, MCA_BASE_VAR_FLAG_SETTABLE,
                                      OPAL_INFO_LVL_2, MCA_BASE_VAR_SCOPE_ALL_EQ, &storage);
    char *value = index >= 0 && storage ? strdup(storage) : NULL;
    if (index >= 0) {
        mca_base_var_deregister(index);
    }
    return value;
}

bool opal_common_efa_is_named(const char *framework)
{
    text_variable selection = look_up(framework, NULL, NULL);
    if (selection.value) {
        return opal_common_efa_selects_efa(*selection.value);
    }
    char *value = peek(framework, NULL, NULL);
    bool named = opal_common_efa_selects_efa(value);
    free(value);
    return named;
}

/* With any other list, osc/rdma mixes in btl/vader for the ranks of a node, and crashes. */
void opal_common_efa_steer_osc(void)
{
    text_variable btls = look_up("osc", "rdma", "btls");
    if (!btls.value) {
        char *chosen = peek("osc", "rdma", "btls");
        if (!chosen) {
            setenv("OMPI_MCA_osc_rdma_btls", "efa", 1);
        }
        free(chosen);
    } else if (btls.source == MCA_BASE_VAR_SOURCE_DEFAULT) {
        /* MPI_T was started first, and has had every variable registered. */
        free(*btls.value);
        *btls.value = strdup("efa");
    }
}
