/* SPDX-License-Identifier: BSD-3-Clause */
/* See threads_pthreads_mutex.h. */
#ifndef OMPI_EFA_PTHREADS_TSD_H
#define OMPI_EFA_PTHREADS_TSD_H

#include <pthread.h>

#define opal_tsd_key_t pthread_key_t
#define opal_tsd_set pthread_setspecific
#define opal_tsd_get(key, value) (*(value) = pthread_getspecific(key), OPAL_SUCCESS)

#endif
