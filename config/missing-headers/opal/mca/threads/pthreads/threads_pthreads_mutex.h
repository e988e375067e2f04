/* SPDX-License-Identifier: BSD-3-Clause */
/* Debian's Open MPI 5 includes this directory's headers but does not ship them. Ours stand in. */
#ifndef OMPI_EFA_PTHREADS_MUTEX_H
#define OMPI_EFA_PTHREADS_MUTEX_H

#include "opal/class/opal_object.h"
#include "opal/constants.h"

#include <pthread.h>

#define OPAL_THREAD_INTERNAL_MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define OPAL_THREAD_INTERNAL_COND_INITIALIZER PTHREAD_COND_INITIALIZER

typedef pthread_mutex_t opal_thread_internal_mutex_t;
typedef pthread_cond_t opal_thread_internal_cond_t;

#define OMPI_EFA_FORWARD(kind, verb)                                                    \
    static inline void opal_thread_internal_##kind##_##verb(pthread_##kind##_t *object) \
    {                                                                                   \
        pthread_##kind##_##verb(object);                                                \
    }

OMPI_EFA_FORWARD(mutex, lock)
OMPI_EFA_FORWARD(mutex, unlock)
OMPI_EFA_FORWARD(mutex, destroy)
OMPI_EFA_FORWARD(cond, signal)
OMPI_EFA_FORWARD(cond, broadcast)
OMPI_EFA_FORWARD(cond, destroy)

/* The inline code that we use makes no recursive mutex. */
static inline int opal_thread_internal_mutex_init(pthread_mutex_t *mutex, bool recursive)
{
    return recursive || pthread_mutex_init(mutex, NULL) ? OPAL_ERROR : OPAL_SUCCESS;
}

static inline int opal_thread_internal_mutex_trylock(pthread_mutex_t *mutex)
{
    return pthread_mutex_trylock(mutex) != 0;
}

static inline int opal_thread_internal_cond_init(pthread_cond_t *condition)
{
    return pthread_cond_init(condition, NULL) ? OPAL_ERROR : OPAL_SUCCESS;
}

static inline void opal_thread_internal_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    pthread_cond_wait(condition, mutex);
}

#endif
