/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * In Open MPI 5.0, coll/han and coll/adapt retain the modules that they fall back on, and do not
 * always release them. So each communicator that has run a collective across nodes leaks some. A
 * module serves one communicator, so we free those that are left when it is gone.
 */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#if OMPI_MAJOR_VERSION == 5

#include "opal/mca/common/efa/common_efa_list.h"

#include "ompi/mca/coll/coll.h"

/* These hold no other module, and their destructors do not look at the communicator. */
#define FALLBACKS "basic,libnbc,tuned"
#define FALLBACKS_MAX 3

/* An item of a communicator's list of modules. Debian cannot compile the header that has it. */
typedef struct listed_module {
    opal_list_item_t link;
    int priority;
    opal_object_t *module;
    const char *component;
} listed_module;

static opal_destruct_t destruct_communicator;

static size_t retain_fallbacks(const ompi_communicator_t *comm, opal_object_t *kept[FALLBACKS_MAX])
{
    size_t count = 0;
    if (comm->c_coll && comm->c_coll->module_list) {
        listed_module *each;
        OPAL_LIST_FOREACH (each, comm->c_coll->module_list, listed_module) {
            if (count < FALLBACKS_MAX && opal_common_efa_list_names(FALLBACKS, each->component)) {
                OBJ_RETAIN(each->module);
                kept[count++] = each->module;
            }
        }
    }
    return count;
}

static void destruct_with_modules(opal_object_t *comm)
{
    opal_object_t *kept[FALLBACKS_MAX];
    size_t count = retain_fallbacks((ompi_communicator_t *)comm, kept);
    destruct_communicator(comm);
    for (size_t i = 0; i < count; i++) {
        kept[i]->obj_reference_count = 1;
        OBJ_RELEASE(kept[i]);
    }
}

/* Each session makes the class's table of destructors anew. */
void opal_common_efa_free_leaked_coll_modules(void)
{
    opal_class_initialize(&ompi_communicator_t_class);
    opal_destruct_t *first = ompi_communicator_t_class.cls_destruct_array;
    if (*first != destruct_with_modules) {
        destruct_communicator = *first;
        *first = destruct_with_modules;
    }
}

#else

void opal_common_efa_free_leaked_coll_modules(void)
{
}

#endif
