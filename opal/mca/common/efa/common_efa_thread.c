/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/common_efa_internal.h"

#include <signal.h>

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
