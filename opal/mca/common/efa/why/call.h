/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds the MPI call that this thread is in by unwinding its stack, so that calls record nothing.
 */
#ifndef OPAL_COMMON_EFA_WHY_CALL_H
#define OPAL_COMMON_EFA_WHY_CALL_H

#include "opal/mca/common/efa/why/snapshot.h"

#define WHY_REGISTERS_MAX 10

typedef struct why_call {
    char name[WHY_NAME_SIZE];       /* empty if no frame is MPI's */
    char caller[2 * WHY_NAME_SIZE]; /* "FILE+OFFSET", as addr2line takes them */
    uintptr_t stack_start;          /* the frames of the call, and of all that it has called */
    uintptr_t stack_end;
    bool detaches_buffer; /* MPI_Finalize does so too */
    /* If it is waiting for one request: that function's registers, one of which should hold it. */
    bool waits_for_one;
    uintptr_t registers[WHY_REGISTERS_MAX];
} why_call;

/* Takes the loader's lock, so the endpoint's must not be held. */
void why_find_call(why_call *call);

#endif
