/* SPDX-License-Identifier: BSD-3-Clause */
/* Protection domains, memory regions, and the check of every key that a request carries. */
#ifndef SOFTEFA_MEMORY_H
#define SOFTEFA_MEMORY_H

#include "command.h"
#include "dma.h"

int pd_create(const struct command *command);
int pd_destroy(const struct command *command);
int mr_create(const struct command *command);
int mr_destroy(const struct command *command);
void memory_release_all(const struct context *context);

/* NULL unless the handle names a PD of that context. */
struct pd *pd_find(const struct context *context, uint32_t handle);

/* Both find the memory behind a buffer, and fail unless its key belongs to the PD, covers the
 * whole range and grants the access (IBV_ACCESS_*). */
bool mr_resolve_local(uint32_t pd, struct wqe_buffer buffer, uint32_t access, struct region *out);
bool mr_resolve_remote(uint32_t pd, struct wqe_buffer buffer, uint32_t access, struct region *out);

#endif
