/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/util/thread.h"

#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SHORTEST_SLICE_NS 100000
#define TIMER_SLACK_NS 20000

/* The kernel's struct sched_attr, whose header clashes with <sched.h>. */
typedef struct scheduling {
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns;
    uint64_t deadline_ns;
    uint64_t period_ns;
} scheduling;

int efac_thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument)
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

/*
 * From Linux 6.12 a thread that wakes preempts one with a longer slice; older kernels ignore the
 * slice. SCHED_BATCH never preempts, and a real-time thread only does so from a higher priority.
 */
void efac_thread_wake_promptly(void)
{
    prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
    scheduling wanted = {0};
    if (syscall(SYS_sched_getattr, 0, &wanted, sizeof wanted, 0) != 0) {
        return;
    }
    if (wanted.policy == SCHED_FIFO || wanted.policy == SCHED_RR) {
        wanted.priority++;
    } else {
        wanted.policy = SCHED_OTHER;
        wanted.runtime_ns = SHORTEST_SLICE_NS;
    }
    syscall(SYS_sched_setattr, 0, &wanted, 0);
}
