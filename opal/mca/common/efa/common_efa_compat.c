/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#include "ompi/mca/pml/base/base.h"

#if OMPI_MAJOR_VERSION > 4
#include "ompi/mca/bml/base/base.h"
#include "opal/mca/accelerator/base/base.h"
#endif

#include <dlfcn.h>
#include <string.h>

bool opal_common_efa_has_accelerator(void)
{
#if OMPI_MAJOR_VERSION == 4
    return OPAL_CUDA_SUPPORT;
#else
    return strcmp(opal_accelerator_base_selected_component.base_version.mca_component_name,
                  "null") != 0;
#endif
}

void opal_common_efa_start_btls(bool progress_threads, bool mpi_threads)
{
#if OMPI_MAJOR_VERSION == 4
    (void)progress_threads;
    (void)mpi_threads;
#else
    (void)mca_bml_base_init(progress_threads, mpi_threads);
#endif
}

char *opal_common_efa_host_of(const opal_proc_t *proc)
{
    char *host = proc ? opal_get_proc_hostname(proc) : NULL;
    return OMPI_MAJOR_VERSION == 4 && host ? strdup(host) : host;
}

/* Monitoring and tools wrap the entries too; they must keep seeing every call. */
bool opal_common_efa_may_replace(const void *pml_entry)
{
    const mca_pml_base_component_t *pml = &mca_pml_base_selected_component;
    Dl_info entry;
    Dl_info cm;
    return strcmp(pml->pmlm_version.mca_component_name, "cm") == 0 && dladdr(pml_entry, &entry) &&
           dladdr((void *)pml->pmlm_init, &cm) && entry.dli_fbase == cm.dli_fbase;
}

/* The calls that wait for other ranks inside the launcher's library; see common_efa_runtime.c. */
#if OMPI_MAJOR_VERSION == 4

typedef struct wait_arguments {
    opal_list_t *list;
    opal_list_t *info;
    int collects;
} wait_arguments;

static opal_pmix_base_module_t runtime;

static int run_connect(const void *arguments)
{
    const wait_arguments *with = arguments;
    return runtime.connect(with->list);
}

static int run_fence(const void *arguments)
{
    const wait_arguments *with = arguments;
    return runtime.fence(with->list, with->collects);
}

static int run_lookup(const void *arguments)
{
    const wait_arguments *with = arguments;
    return runtime.lookup(with->list, with->info);
}

static int serving_connect(opal_list_t *procs)
{
    return opal_common_efa_serve_during(run_connect, &(wait_arguments){.list = procs});
}

/* A fence without a list is MPI_Init's, before which nothing has been sent. */
static int serving_fence(opal_list_t *procs, int collects)
{
    wait_arguments with = {.list = procs, .collects = collects};
    return procs ? opal_common_efa_serve_during(run_fence, &with) : run_fence(&with);
}

static int serving_lookup(opal_list_t *data, opal_list_t *info)
{
    return opal_common_efa_serve_during(run_lookup, &(wait_arguments){.list = data, .info = info});
}

void opal_common_efa_wrap_runtime(void)
{
    runtime = opal_pmix;
    opal_pmix.connect = runtime.connect ? serving_connect : NULL;
    opal_pmix.fence = runtime.fence ? serving_fence : NULL;
    opal_pmix.lookup = runtime.lookup ? serving_lookup : NULL;
}

void opal_common_efa_unwrap_runtime(void)
{
    opal_pmix.connect = runtime.connect;
    opal_pmix.fence = runtime.fence;
    opal_pmix.lookup = runtime.lookup;
}

#else

typedef struct wait_arguments {
    const pmix_proc_t *procs;
    pmix_pdata_t *data;
    size_t count; /* of either */
    const pmix_info_t *info;
    size_t info_count;
    const char *group;
    pmix_info_t **results;
    size_t *result_count;
} wait_arguments;

static int run_connect(const void *arguments)
{
    const wait_arguments *with = arguments;
    return PMIx_Connect(with->procs, with->count, with->info, with->info_count);
}

static int run_fence(const void *arguments)
{
    const wait_arguments *with = arguments;
    return PMIx_Fence(with->procs, with->count, with->info, with->info_count);
}

static int run_lookup(const void *arguments)
{
    const wait_arguments *with = arguments;
    return PMIx_Lookup(with->data, with->count, with->info, with->info_count);
}

static int run_construct(const void *arguments)
{
    const wait_arguments *with = arguments;
    return PMIx_Group_construct(with->group, with->procs, with->count, with->info, with->info_count,
                                with->results, with->result_count);
}

static pmix_status_t serving_connect(const pmix_proc_t *procs, size_t count,
                                     const pmix_info_t *info, size_t info_count)
{
    wait_arguments with = {.procs = procs, .count = count, .info = info, .info_count = info_count};
    return opal_common_efa_serve_during(run_connect, &with);
}

static pmix_status_t serving_fence(const pmix_proc_t *procs, size_t count, const pmix_info_t *info,
                                   size_t info_count)
{
    wait_arguments with = {.procs = procs, .count = count, .info = info, .info_count = info_count};
    return opal_common_efa_serve_during(run_fence, &with);
}

static pmix_status_t serving_lookup(pmix_pdata_t *data, size_t count, const pmix_info_t *info,
                                    size_t info_count)
{
    wait_arguments with = {.data = data, .count = count, .info = info, .info_count = info_count};
    return opal_common_efa_serve_during(run_lookup, &with);
}

static pmix_status_t serving_construct(const char *group, const pmix_proc_t *procs, size_t count,
                                       const pmix_info_t *info, size_t info_count,
                                       pmix_info_t **results, size_t *result_count)
{
    wait_arguments with = {procs, NULL, count, info, info_count, group, results, result_count};
    return opal_common_efa_serve_during(run_construct, &with);
}

/* Open MPI 5 has no table of these calls but the dynamic loader's. */
static void redirect_waits(bool serving)
{
    /* A class's name lies in its library, even if the program has a copy of the class. */
    const void *libmpi = ompi_communicator_t_class.cls_name;
    const void *libopen_pal = opal_convertor_t_class.cls_name;
    const struct {
        const void *caller;
        const char *name;
        void *plain;
        void *served;
    } waits[] = {
        {libmpi, "PMIx_Connect", (void *)PMIx_Connect, (void *)serving_connect},
        {libmpi, "PMIx_Fence", (void *)PMIx_Fence, (void *)serving_fence},
        {libmpi, "PMIx_Group_construct", (void *)PMIx_Group_construct, (void *)serving_construct},
        {libopen_pal, "PMIx_Lookup", (void *)PMIx_Lookup, (void *)serving_lookup},
    };
    for (size_t i = 0; i < EFAC_COUNT_OF(waits); i++) {
        void *function = serving ? waits[i].served : waits[i].plain;
        if (!opal_common_efa_redirect(waits[i].caller, waits[i].name, function) && serving &&
            OPAL_PROC_MY_NAME.vpid == 0) {
            opal_common_efa_say("cannot make progress while Open MPI is in %s, so connecting jobs "
                                "or making a communicator from a group may hang. Fix: use an Open "
                                "MPI that links PMIx as a shared library.",
                                waits[i].name);
        }
    }
}

void opal_common_efa_wrap_runtime(void)
{
    redirect_waits(true);
}

void opal_common_efa_unwrap_runtime(void)
{
    redirect_waits(false);
}

#endif
