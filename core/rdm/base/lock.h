/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The endpoint's lock, and when the helper thread is needed.
 *
 * Threads that call at once take the mutex. A single caller only sets `inside`, with no atomic
 * read-modify-write or fence. The helper pays for both sides when it takes the endpoint over:
 *
 *   caller                               helper
 *   inside = true                        takes the mutex, and points `needs_mutex` at true
 *   if (*needs_mutex)                    membarrier: the caller sees that, or we see `inside`
 *       inside = false, take the mutex   waits until `inside` is false
 *
 * The caller points `needs_mutex` back under the mutex, so one membarrier serves a compute phase.
 */
#ifndef EFAC_RDM_BASE_LOCK_H
#define EFAC_RDM_BASE_LOCK_H

#include "core/util/compiler.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

/* How soon the helper looks whether the caller has stopped polling. */
typedef enum efac_alertness {
    EFAC_HELPER_ASLEEP,   /* never: there is nothing to guard */
    EFAC_HELPER_DOZING,   /* within milliseconds: something is in flight, or a window is open */
    EFAC_HELPER_WATCHFUL, /* within one: a receiver waits for our packets */
} efac_alertness;

/* What efac_lock_release must do besides clearing `inside`. */
enum efac_unlock_duty {
    EFAC_DUTY_RELEASE_MUTEX = 1 << 0,
    EFAC_DUTY_WAKE_HELPER = 1 << 1, /* left until now, so that the packet goes first */
};

typedef struct efac_lock_state {
    _Atomic(const bool *) needs_mutex; /* `threaded`, unless the helper has taken over */
    atomic_bool inside;
    uint8_t duties;            /* efac_unlock_duty */
    _Atomic uint8_t alertness; /* only the lock's holder changes it */
    atomic_bool wanted;        /* a caller has found the mutex taken */
    const bool *threaded;      /* may turn true at any time */
    pthread_mutex_t mutex;
    pthread_mutex_t nap_mutex; /* for `nap_ended` */
    pthread_cond_t nap_ended;
} efac_lock_state;

/* Nothing undoes this: it holds no resource, and in a forked child destroying it would hang. */
void efac_lock_init(efac_lock_state *lock, const bool *threaded);
/* The slow halves of the functions below. Without `waits`, gives up if another caller is in. */
bool efac_lock_take_mutex(efac_lock_state *lock, bool waits);
void efac_lock_do_duties(efac_lock_state *lock);

/* Prepares the process for efac_lock_take_over. If the kernel cannot, all calls take the mutex. */
void efac_lock_admit_helper(efac_lock_state *lock);
/* The helper's way in and out. */
void efac_lock_take_over(efac_lock_state *lock);
void efac_lock_hand_back(efac_lock_state *lock);
/* Has no call begun since the helper last took over? */
bool efac_lock_is_taken_over(const efac_lock_state *lock);
/* Ends the helper's nap, so that it looks at its state again. */
void efac_lock_wake_helper(efac_lock_state *lock);

/* Takes the lock if that needs no mutex. Otherwise call efac_lock_take_mutex next. */
EFAC_INLINE bool efac_lock_enter(efac_lock_state *lock)
{
    atomic_store_explicit(&lock->inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    return !*atomic_load_explicit(&lock->needs_mutex, memory_order_relaxed);
}

/* Undoes efac_lock_enter, for a caller that has taken on no duty. */
EFAC_INLINE void efac_lock_exit(efac_lock_state *lock)
{
    atomic_store_explicit(&lock->inside, false, memory_order_release);
}

EFAC_INLINE void efac_lock_release(efac_lock_state *lock)
{
    if (EFAC_UNLIKELY(lock->duties)) {
        efac_lock_do_duties(lock);
    } else {
        efac_lock_exit(lock);
    }
}

/* Makes the helper at least this alert, from when the lock is released. */
EFAC_INLINE void efac_alert_helper(efac_lock_state *lock, efac_alertness least)
{
    if (EFAC_UNLIKELY(atomic_load_explicit(&lock->alertness, memory_order_relaxed) < least)) {
        atomic_store_explicit(&lock->alertness, (uint8_t)least, memory_order_relaxed);
        lock->duties |= EFAC_DUTY_WAKE_HELPER;
    }
}

#endif
