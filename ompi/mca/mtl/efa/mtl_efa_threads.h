/* SPDX-License-Identifier: BSD-3-Clause */
/* How a request passes from the thread that completes it to the one that waits for it. */
#ifndef OMPI_MTL_EFA_THREADS_H
#define OMPI_MTL_EFA_THREADS_H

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

/* After Open MPI has given this thread a request. The barrier is Open MPI's. */
static inline void ompi_mtl_efa_take_over(void)
{
#ifdef __SANITIZE_THREAD__
    __tsan_acquire(MPI_REQUEST_NULL);
#endif
}

#endif
