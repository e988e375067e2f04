/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Connecting, disconnecting and making a communicator from a group wait inside the launcher's
 * library, which makes no progress. A packet that was refused just before would never be sent
 * again, and its receiver would never join. So those waits move to a thread of their own while the
 * caller serves the endpoint. common_efa_compat.c says which calls they are.
 */
#include "opal/mca/common/efa/common_efa_internal.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#define NAP_NS 200000

typedef struct runtime_call {
    int (*wait)(const void *arguments);
    const void *arguments;
    int status;
    atomic_bool done;
} runtime_call;

static void *run(void *argument)
{
    runtime_call *call = argument;
    call->status = call->wait(call->arguments);
    atomic_store(&call->done, true);
    return NULL;
}

int opal_common_efa_serve_during(int (*wait)(const void *arguments), const void *arguments)
{
    runtime_call call = {.wait = wait, .arguments = arguments};
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, &call) != 0) {
        return wait(arguments);
    }
    while (!atomic_load(&call.done)) {
        if (efac_progress(opal_common_efa_endpoint) == 0) {
            nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
        }
    }
    pthread_join(thread, NULL);
    return call.status;
}
