/* SPDX-License-Identifier: BSD-3-Clause */
/* Starting threads, and serving the endpoint while the program is not calling MPI. */
#include "opal/mca/common/efa/common_efa_internal.h"

#include <signal.h>
#include <time.h>

#define FIRST_NAP_NS 10000
#define PROGRESS_THREAD_LONGEST_NAP_NS 1000000

static pthread_t progress_thread;
static atomic_bool progress_thread_stopped = true;

int opal_common_efa_start_thread(pthread_t *thread, const char *name, void *(*body)(void *),
                                 void *argument)
{
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int status = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (status == 0) {
        pthread_setname_np(*thread, name);
    }
    return status;
}

void opal_common_efa_serve_until(const atomic_bool *done, bool (*progress)(efac_endpoint *),
                                 size_t longest_nap_ns)
{
    size_t nap_ns = FIRST_NAP_NS;
    while (!atomic_load(done)) {
        if (progress(opal_common_efa_endpoint)) {
            nap_ns = FIRST_NAP_NS;
        } else {
            nanosleep(&(struct timespec){.tv_nsec = (long)nap_ns}, NULL);
            nap_ns = efac_min(2 * nap_ns, longest_nap_ns);
        }
    }
}

static void *run_progress_thread(void *unused)
{
    opal_common_efa_serve_until(&progress_thread_stopped, efac_progress_quietly,
                                PROGRESS_THREAD_LONGEST_NAP_NS);
    return unused;
}

void opal_common_efa_start_progress_thread(void)
{
    atomic_store(&progress_thread_stopped, false);
    int status =
        opal_common_efa_start_thread(&progress_thread, "efa-progress", run_progress_thread, NULL);
    if (status != 0) {
        opal_common_efa_abort("cannot start the progress thread: %s. Fix: raise ulimit -u, or set "
                              "btl_efa_progress_thread to 0.",
                              strerror(status));
    }
}

void opal_common_efa_stop_progress_thread(void)
{
    if (!atomic_exchange(&progress_thread_stopped, true)) {
        pthread_join(progress_thread, NULL);
    }
}
