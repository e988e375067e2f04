/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tells one long wait for a request from many short ones, which look the same in every sample. A
 * sample puts wrappers in Open MPI's table of wait functions, and the first call takes them out.
 */
#ifndef OPAL_COMMON_EFA_WHY_TRIPWIRE_H
#define OPAL_COMMON_EFA_WHY_TRIPWIRE_H

#include <stdint.h>

/* Call before any thread may set the tripwire. */
void why_init_tripwire(void);
/* For the one thread that is in MPI. The count then grows as soon as any further wait begins. */
void why_set_tripwire(void);
uint64_t why_trip_count(void);
/* The address of Open MPI's function that waits for one request. */
uintptr_t why_wait_function(void);

#endif
