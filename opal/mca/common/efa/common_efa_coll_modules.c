/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * In Open MPI 5.0, coll/han and coll/adapt retain the modules that they fall back on, and do not
 * always release them. So each communicator that has run a collective across nodes leaks some. A
 * module serves one communicator, so we free those that are left when it is gone.
 *
 * coll/han also sets up twice, for two groups of collectives, and the second table of ranks
 * replaces the first. We note the first, and free it with the communicator too.
 */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#if OMPI_MAJOR_VERSION == 5

#include "opal/mca/common/efa/common_efa_list.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/base/base.h"
#include "ompi/mca/coll/coll.h"

#include <stdlib.h>
#include <string.h>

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

/* The start of coll/han's module in every 5.0 release. Its header is not installed. */
typedef struct han_module {
    mca_coll_base_module_t super;
    bool enabled;
    int recursive_free_depth;
    int *first_ranks; /* cached_comm, which han never touches */
    void *low_comms;
    void *up_comms;
    int *ranks; /* cached_vranks */
} han_module;

static opal_destruct_t destruct_communicator;
static mca_coll_base_component_comm_query_2_4_0_fn_t han_query;
static _Atomic mca_coll_base_module_enable_1_1_0_fn_t han_enable;

static int enable_han(mca_coll_base_module_t *module, ompi_communicator_t *comm);

/* NULL unless the communicator has one that enable_han has seen. */
static han_module *han_module_of(const ompi_communicator_t *comm)
{
    if (comm->c_coll && comm->c_coll->module_list) {
        listed_module *each;
        OPAL_LIST_FOREACH (each, comm->c_coll->module_list, listed_module) {
            if (((mca_coll_base_module_t *)each->module)->coll_module_enable == enable_han) {
                return (han_module *)each->module;
            }
        }
    }
    return NULL;
}

/* Each set-up calls this before it stores its table. */
static int note_ranks_and_allgather(const void *from, int from_count, ompi_datatype_t *from_type,
                                    void *to, int to_count, ompi_datatype_t *to_type,
                                    ompi_communicator_t *comm, mca_coll_base_module_t *fallback)
{
    han_module *han = han_module_of(comm);
    if (!han->first_ranks) {
        han->first_ranks = han->ranks;
    }
    return fallback->coll_allgather(from, from_count, from_type, to, to_count, to_type, comm,
                                    fallback);
}

/* han falls back on the calls that the communicator has at this moment. */
static int enable_han(mca_coll_base_module_t *module, ompi_communicator_t *comm)
{
    mca_coll_base_module_allgather_fn_t allgather = comm->c_coll->coll_allgather;
    ((han_module *)module)->first_ranks = NULL;
    comm->c_coll->coll_allgather = allgather ? note_ranks_and_allgather : NULL;
    int status = han_enable(module, comm);
    comm->c_coll->coll_allgather = allgather;
    return status;
}

static mca_coll_base_module_t *query_han(ompi_communicator_t *comm, int *priority)
{
    mca_coll_base_module_t *module = han_query(comm, priority);
    if (module) {
        han_enable = module->coll_module_enable;
        module->coll_module_enable = enable_han;
    }
    return module;
}

static void watch_han(void)
{
    mca_base_component_list_item_t *each;
    OPAL_LIST_FOREACH (each, &ompi_coll_base_framework.framework_components,
                       mca_base_component_list_item_t) {
        mca_coll_base_component_t *coll = (mca_coll_base_component_t *)each->cli_component;
        if (strcmp(coll->collm_version.mca_component_name, "han") == 0 &&
            coll->collm_comm_query != query_han) {
            han_query = coll->collm_comm_query;
            coll->collm_comm_query = query_han;
        }
    }
}

static void free_replaced_ranks(const ompi_communicator_t *comm)
{
    han_module *han = han_module_of(comm);
    if (han && han->first_ranks != han->ranks) {
        free(han->first_ranks);
    }
}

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
    free_replaced_ranks((ompi_communicator_t *)comm);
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
    if (OMPI_MINOR_VERSION == 0) {
        watch_han();
    }
}

#else

void opal_common_efa_free_leaked_coll_modules(void)
{
}

#endif
