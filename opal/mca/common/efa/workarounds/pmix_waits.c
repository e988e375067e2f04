/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Runs each blocking PMIx call on the helper thread, while the calling thread makes progress. It is
 * this way round so that callbacks and copies to GPU memory stay on the thread that called MPI.
 */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

/* A PMIx call with its arguments, and then its result. */
typedef struct pmix_wait {
    enum {
        CONNECT,
        FENCE,
        LOOKUP,
        GROUP_CONSTRUCT
    } call;
#if OMPI_MAJOR_VERSION == 4
    opal_list_t *list; /* of processes, or of the keys to look up */
    opal_list_t *info;
    int collects;
#else
    const pmix_proc_t *procs;
    pmix_pdata_t *data;
    size_t count; /* of `procs` or `data` */
    const pmix_info_t *info;
    size_t info_count;
    const char *group;
    pmix_info_t **results;
    size_t *result_count;
#endif
    int status;
} pmix_wait;

static int call_pmix(const pmix_wait *wait);

static void wait_in_pmix(void *argument)
{
    pmix_wait *wait = argument;
    wait->status = call_pmix(wait);
}

static int serve_during(pmix_wait *wait)
{
    efac_progress_during(opal_common_efa_endpoint, wait_in_pmix, wait);
    return wait->status;
}

#if OMPI_MAJOR_VERSION == 4

static opal_pmix_base_module_t original;

static int call_pmix(const pmix_wait *wait)
{
    return wait->call == CONNECT ? original.connect(wait->list)
           : wait->call == FENCE ? original.fence(wait->list, wait->collects)
                                 : original.lookup(wait->list, wait->info);
}

static int serving_connect(opal_list_t *procs)
{
    return serve_during(&(pmix_wait){CONNECT, .list = procs});
}

/* A fence without a list is MPI_Init's, before which nothing has been sent. */
static int serving_fence(opal_list_t *procs, int collects)
{
    pmix_wait wait = {FENCE, .list = procs, .collects = collects};
    return procs ? serve_during(&wait) : call_pmix(&wait);
}

static int serving_lookup(opal_list_t *data, opal_list_t *info)
{
    return serve_during(&(pmix_wait){LOOKUP, .list = data, .info = info});
}

/* Open MPI 4.1 calls PMIx through the table opal_pmix, so we replace its entries. */
void opal_common_efa_wrap_pmix_waits(bool wraps)
{
    if (wraps) {
        original = opal_pmix;
    }
    opal_pmix.connect = wraps && original.connect ? serving_connect : original.connect;
    opal_pmix.fence = wraps && original.fence ? serving_fence : original.fence;
    opal_pmix.lookup = wraps && original.lookup ? serving_lookup : original.lookup;
}

#else

static int call_pmix(const pmix_wait *wait)
{
    switch (wait->call) {
    case CONNECT:
        return PMIx_Connect(wait->procs, wait->count, wait->info, wait->info_count);
    case FENCE:
        return PMIx_Fence(wait->procs, wait->count, wait->info, wait->info_count);
    case LOOKUP:
        return PMIx_Lookup(wait->data, wait->count, wait->info, wait->info_count);
    default:
        return PMIx_Group_construct(wait->group, wait->procs, wait->count, wait->info,
                                    wait->info_count, wait->results, wait->result_count);
    }
}

static pmix_status_t serving_connect(const pmix_proc_t *procs, size_t count,
                                     const pmix_info_t *info, size_t info_count)
{
    return serve_during(&(pmix_wait){CONNECT, .procs = procs, .count = count, info, info_count});
}

static pmix_status_t serving_fence(const pmix_proc_t *procs, size_t count, const pmix_info_t *info,
                                   size_t info_count)
{
    return serve_during(&(pmix_wait){FENCE, .procs = procs, .count = count, info, info_count});
}

static pmix_status_t serving_lookup(pmix_pdata_t *data, size_t count, const pmix_info_t *info,
                                    size_t info_count)
{
    return serve_during(&(pmix_wait){LOOKUP, .data = data, .count = count, info, info_count});
}

static pmix_status_t serving_construct(const char *group, const pmix_proc_t *procs, size_t count,
                                       const pmix_info_t *info, size_t info_count,
                                       pmix_info_t **results, size_t *result_count)
{
    return serve_during(&(pmix_wait){GROUP_CONSTRUCT, .procs = procs, .count = count, info,
                                     info_count, group, results, result_count});
}

/* Open MPI 5 calls PMIx directly, so we patch the import tables of the libraries that do so. */
void opal_common_efa_wrap_pmix_waits(bool wraps)
{
    /* A class's name lies in its library, even if the program has a copy of the class. */
    const void *libmpi = ompi_communicator_t_class.cls_name;
    const void *libopen_pal = opal_convertor_t_class.cls_name;
    const struct {
        const void *caller;
        const char *name;
        void *original;
        void *wrapper;
    } waits[] = {
        {libmpi, "PMIx_Connect", (void *)PMIx_Connect, (void *)serving_connect},
        {libmpi, "PMIx_Fence", (void *)PMIx_Fence, (void *)serving_fence},
        {libmpi, "PMIx_Group_construct", (void *)PMIx_Group_construct, (void *)serving_construct},
        {libopen_pal, "PMIx_Lookup", (void *)PMIx_Lookup, (void *)serving_lookup},
    };
    for (size_t i = 0; i < EFAC_COUNT_OF(waits); i++) {
        void *function = wraps ? waits[i].wrapper : waits[i].original;
        if (!opal_common_efa_redirect(waits[i].caller, waits[i].name, function) && wraps &&
            OPAL_PROC_MY_NAME.vpid == 0) {
            opal_common_efa_say("cannot make progress while Open MPI is in %s, so connecting jobs "
                                "or making a communicator from a group may hang. Fix: use an Open "
                                "MPI that links PMIx as a shared library.",
                                waits[i].name);
        }
    }
}

#endif
