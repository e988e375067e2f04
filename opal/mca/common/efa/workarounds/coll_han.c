/* SPDX-License-Identifier: BSD-3-Clause */
/* Gives coll/han priority 0, as in 4.1, unless the user names han or sets a parameter of it. */
#include "opal/mca/common/efa/common_efa.h"
#include "opal/mca/common/efa/common_efa_list.h"

#include "ompi/mca/coll/base/base.h"
#include "opal/mca/base/mca_base_var.h"
#include "opal/mca/base/mca_base_var_group.h"

static bool any_parameter_is_set(const mca_base_var_group_t *group)
{
    const int *indices = OPAL_VALUE_ARRAY_GET_BASE(&group->group_vars, int);
    for (size_t i = 0; i < group->group_vars.array_size; i++) {
        mca_base_var_source_t source;
        if (mca_base_var_get_value(indices[i], NULL, &source, NULL) == OPAL_SUCCESS &&
            source != MCA_BASE_VAR_SOURCE_DEFAULT) {
            return true;
        }
    }
    return false;
}

/* NULL if there is no coll/han. */
static int *find_priority(void)
{
    int *priority = NULL;
    int index = mca_base_var_find("ompi", "coll", "han", "priority");
    mca_base_var_get_value(index, &priority, NULL, NULL);
    return priority;
}

static bool is_asked_for(void)
{
    const mca_base_var_group_t *group;
    int index = mca_base_var_group_find("ompi", "coll", "han");
    return opal_common_efa_list_names(ompi_coll_base_framework.framework_selection, "han") ||
           (mca_base_var_group_get(index, &group) == OPAL_SUCCESS && any_parameter_is_set(group));
}

bool opal_common_efa_han_is_wanted(void)
{
    const int *priority = find_priority();
    return priority && *priority > 0 && is_asked_for();
}

void opal_common_efa_avoid_han(void)
{
    int *priority = find_priority();
    if (priority && !is_asked_for()) {
        *priority = 0;
    }
}
