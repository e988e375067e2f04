/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Connecting, disconnecting and spawning wait inside the launcher's library, which makes no
 * progress. A packet that was refused just before would never be sent again, and its receiver would
 * never join. So those waits move to a thread of their own while the caller serves the endpoint.
 */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#if OMPI_MAJOR_VERSION == 4
#define NAP_NS 200000

typedef struct runtime_call {
    int (*run)(const struct runtime_call *call);
    opal_list_t *list;
    opal_list_t *info;
    int collects;
    int status;
    atomic_bool done;
} runtime_call;

static opal_pmix_base_module_t runtime;

static void *run(void *argument)
{
    runtime_call *call = argument;
    call->status = call->run(call);
    atomic_store(&call->done, true);
    return NULL;
}

static int serve_during(runtime_call *call)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, call) != 0) {
        return call->run(call);
    }
    while (!atomic_load(&call->done)) {
        if (efac_progress(opal_common_efa_endpoint) == 0) {
            nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
        }
    }
    pthread_join(thread, NULL);
    return call->status;
}

static int run_connect(const runtime_call *call)
{
    return runtime.connect(call->list);
}

static int run_fence(const runtime_call *call)
{
    return runtime.fence(call->list, call->collects);
}

static int run_lookup(const runtime_call *call)
{
    return runtime.lookup(call->list, call->info);
}

static int serving_connect(opal_list_t *procs)
{
    return serve_during(&(runtime_call){.run = run_connect, .list = procs});
}

/* A fence without a list is MPI_Init's, before which nothing has been sent. */
static int serving_fence(opal_list_t *procs, int collects)
{
    runtime_call call = {.run = run_fence, .list = procs, .collects = collects};
    return procs ? serve_during(&call) : run_fence(&call);
}

static int serving_lookup(opal_list_t *data, opal_list_t *info)
{
    return serve_during(&(runtime_call){.run = run_lookup, .list = data, .info = info});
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
void opal_common_efa_wrap_runtime(void)
{
}

void opal_common_efa_unwrap_runtime(void)
{
}
#endif
