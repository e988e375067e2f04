/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_UTIL_THREAD_H
#define EFAC_UTIL_THREAD_H

#include "core/util/compiler.h"

#include <pthread.h>

/* Starts a thread that takes none of the program's signals. Returns 0 or an errno. */
EFAC_EXPORT int efac_thread_start(pthread_t *thread, const char *name, void *(*body)(void *),
                                  void *argument);
/* Asks that the calling thread run as soon as it wakes, even on a core that is busy. */
void efac_thread_wake_promptly(void);

#endif
