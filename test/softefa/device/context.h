/* SPDX-License-Identifier: BSD-3-Clause */
/* Open device files: who owns them, and what becomes of their objects when they go. */
#ifndef SOFTEFA_CONTEXT_H
#define SOFTEFA_CONTEXT_H

#include "fabric.h"

/* These three take the lock themselves, if they need it. */

/* Opens efa_<number> of this process's host. Returns a descriptor, or -1 with errno. */
int context_open(uint32_t number);

/* NULL unless the descriptor is a device file that this process opened. */
struct context *context_of_fd(int fd);

void context_close(struct context *context, int fd);

/* Frees the objects of processes that ended without closing. */
void context_collect_dead(void);

/* Reports what hardware would punish silently, and aborts the process that owns the context. */
void context_abort(struct context *context, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The pid of this process, without a system call. */
pid_t context_own_pid(void);

static inline struct nic *context_nic(const struct context *context)
{
    return &fabric->nics[context->nic];
}

/* The N of efa_N. */
static inline uint32_t context_nic_number(const struct context *context)
{
    return context->nic % fabric->nics_per_host;
}

#endif
