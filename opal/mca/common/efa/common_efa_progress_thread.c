/* SPDX-License-Identifier: BSD-3-Clause */
/* The optional thread that serves peers' locks and atomics while the application computes. */
#include "opal/mca/common/efa/common_efa_internal.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#define NAP_FIRST_NS 10000
#define NAP_LONGEST_NS 1000000

static pthread_t thread;
static atomic_bool running;

/* The longer nothing has come, the longer it sleeps. */
static void *serve(void *endpoint)
{
    struct timespec nap = {.tv_nsec = NAP_FIRST_NS};
    while (atomic_load(&running)) {
        if (efac_progress_quietly(endpoint)) {
            nap.tv_nsec = NAP_FIRST_NS;
            continue;
        }
        nanosleep(&nap, NULL);
        nap.tv_nsec = (long)efac_min(2 * (size_t)nap.tv_nsec, NAP_LONGEST_NS);
    }
    return NULL;
}

void opal_common_efa_start_progress_thread(void)
{
    atomic_store(&running, true);
    int status =
        opal_common_efa_start_thread(&thread, "efa-progress", serve, opal_common_efa_endpoint);
    if (status != 0) {
        opal_common_efa_abort("cannot start the progress thread: %s. Fix: raise ulimit -u, or set "
                              "btl_efa_progress_thread to 0.",
                              strerror(status));
    }
}

void opal_common_efa_stop_progress_thread(void)
{
    if (atomic_exchange(&running, false)) {
        pthread_join(thread, NULL);
    }
}
