/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/base/lock.h"

#include "core/util/error.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define WAIT_FOR_CALLER_NS 50000

static const bool always = true;
static const bool while_taken_over = true;

void efac_lock_init(efac_lock_state *lock, const bool *threaded)
{
    lock->threaded = threaded;
    atomic_init(&lock->needs_mutex, threaded);
    pthread_mutex_init(&lock->mutex, NULL);
    pthread_mutex_init(&lock->nap_mutex, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&lock->nap_ended, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* A caller always waits for the helper, which may need the caller's core to finish. */
bool efac_lock_take_mutex(efac_lock_state *lock, bool waits)
{
    efac_lock_exit(lock);
    if (pthread_mutex_trylock(&lock->mutex) != 0) {
        if (!waits && !efac_lock_is_taken_over(lock)) {
            return false;
        }
        atomic_store_explicit(&lock->wanted, true, memory_order_relaxed);
        pthread_mutex_lock(&lock->mutex);
    }
    atomic_store_explicit(&lock->needs_mutex, lock->threaded, memory_order_relaxed);
    lock->duties = EFAC_DUTY_RELEASE_MUTEX;
    return true;
}

void efac_lock_do_duties(efac_lock_state *lock)
{
    unsigned duties = lock->duties;
    lock->duties = 0;
    if (duties & EFAC_DUTY_RELEASE_MUTEX) {
        pthread_mutex_unlock(&lock->mutex);
    } else {
        efac_lock_exit(lock);
    }
    if (duties & EFAC_DUTY_WAKE_HELPER) {
        efac_lock_wake_helper(lock);
    }
}

/* Signals outside the mutex, which a helper that shares our core would otherwise block on. */
void efac_lock_wake_helper(efac_lock_state *lock)
{
    pthread_mutex_lock(&lock->nap_mutex);
    pthread_mutex_unlock(&lock->nap_mutex);
    pthread_cond_signal(&lock->nap_ended);
}

static bool membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

void efac_lock_admit_helper(efac_lock_state *lock)
{
    if (!membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)) {
        lock->threaded = &always;
        atomic_store_explicit(&lock->needs_mutex, &always, memory_order_relaxed);
    }
}

bool efac_lock_is_taken_over(const efac_lock_state *lock)
{
    return atomic_load_explicit(&lock->needs_mutex, memory_order_relaxed) == &while_taken_over;
}

static void shut_out_caller(efac_lock_state *lock)
{
    atomic_store_explicit(&lock->needs_mutex, &while_taken_over, memory_order_relaxed);
    if (lock->threaded != &always && !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
        efac_fatal("the kernel refuses membarrier, which it allowed in MPI_Init: %s. Fix: allow "
                   "it in the seccomp filter, or set mtl_efa_disable to helper_thread.",
                   strerror(errno));
    }
    /* Sleeps, since a thread that has only yielded must wait for the caller's whole time slice. */
    while (atomic_load_explicit(&lock->inside, memory_order_acquire)) {
        nanosleep(&(struct timespec){.tv_nsec = WAIT_FOR_CALLER_NS}, NULL);
    }
}

void efac_lock_take_over(efac_lock_state *lock)
{
    pthread_mutex_lock(&lock->mutex);
    atomic_store_explicit(&lock->wanted, false, memory_order_relaxed);
    if (!efac_lock_is_taken_over(lock)) {
        shut_out_caller(lock);
    }
}

void efac_lock_hand_back(efac_lock_state *lock)
{
    lock->duties = 0; /* the helper is awake already */
    pthread_mutex_unlock(&lock->mutex);
}
