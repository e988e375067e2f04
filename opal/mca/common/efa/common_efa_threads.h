/* SPDX-License-Identifier: BSD-3-Clause */
/* How a request passes from the thread that completes it to the one that waits for it. */
#ifndef OPAL_COMMON_EFA_THREADS_H
#define OPAL_COMMON_EFA_THREADS_H

#include "opal/mca/common/efa/common_efa_compat.h"

#include <mpi.h>
#include <stdatomic.h>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

/*
 * Call before Open MPI marks a request complete or free. This barrier orders our stores to the
 * request before that mark, which Open MPI does not. ThreadSanitizer cannot see fences.
 */
static inline void opal_common_efa_hand_over(void)
{
#ifdef __SANITIZE_THREAD__
    __tsan_release(MPI_REQUEST_NULL);
#else
    atomic_thread_fence(memory_order_release);
#endif
}

/* Adds and returns the sum. With threads it is atomic and, unlike Open MPI's, orders memory. */
static inline int opal_common_efa_add(atomic_int *count, int change)
{
    if (EFAC_UNLIKELY(opal_using_threads())) {
        return atomic_fetch_add_explicit(count, change, memory_order_acq_rel) + change;
    }
    int sum = atomic_load_explicit(count, memory_order_relaxed) + change;
    atomic_store_explicit(count, sum, memory_order_relaxed);
    return sum;
}

/* Call on getting a request from Open MPI, to tell ThreadSanitizer of Open MPI's barrier. */
static inline void opal_common_efa_take_over(void)
{
#ifdef __SANITIZE_THREAD__
    __tsan_acquire(MPI_REQUEST_NULL);
#endif
}

#endif
