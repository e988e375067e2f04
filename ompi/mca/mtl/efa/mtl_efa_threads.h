/* SPDX-License-Identifier: BSD-3-Clause */
/* How a request passes from the thread that completes it to the one that waits for it. */
#ifndef OMPI_MTL_EFA_THREADS_H
#define OMPI_MTL_EFA_THREADS_H

#include "opal/mca/common/efa/common_efa_compat.h"

#include <mpi.h>
#include <stdatomic.h>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

/*
 * Open MPI marks a request complete, or free, without ordering the stores before it, which a
 * processor other than x86 may then show too late. ThreadSanitizer sees neither a fence nor Open
 * MPI's side, so it is told.
 */
static inline void ompi_mtl_efa_hand_over(void)
{
#ifdef __SANITIZE_THREAD__
    __tsan_release(MPI_REQUEST_NULL);
#else
    atomic_thread_fence(memory_order_release);
#endif
}

/* Returns the sum. It is atomic only with threads, and unlike Open MPI's own it orders memory. */
static inline int ompi_mtl_efa_add(atomic_int *count, int change)
{
    if (EFAC_UNLIKELY(opal_using_threads())) {
        return atomic_fetch_add_explicit(count, change, memory_order_acq_rel) + change;
    }
    int sum = atomic_load_explicit(count, memory_order_relaxed) + change;
    atomic_store_explicit(count, sum, memory_order_relaxed);
    return sum;
}

/* After Open MPI has given this thread a request. The barrier is Open MPI's. */
static inline void ompi_mtl_efa_take_over(void)
{
#ifdef __SANITIZE_THREAD__
    __tsan_acquire(MPI_REQUEST_NULL);
#endif
}

#endif
