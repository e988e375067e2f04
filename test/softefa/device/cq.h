/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion queues. */
#ifndef SOFTEFA_CQ_H
#define SOFTEFA_CQ_H

#include "command.h"

int cq_create(const struct command *command);
int cq_create_extended(const struct command *command);
int cq_create_channel(const struct command *command);
int cq_destroy(const struct command *command);
void cq_release_all(const struct context *context);

/* NULL unless the handle names a CQ of that context. */
struct cq *cq_find(const struct context *context, uint32_t handle);

/* Shows a completion to the CQ's owner, or aborts the owner if the CQ is full. */
void cq_push(struct cq *cq, struct cqe cqe);

static inline struct cq_memory *cq_memory(const struct cq *cq)
{
    return &fabric->cq_memory[INDEX_OF(cq, cqs)];
}

/* With several rings (sub-CQs), sends complete in the first and receives in the last. */
static inline uint16_t cq_ring_for(const struct cq *cq, bool is_send)
{
    return is_send ? 0 : (uint16_t)(cq->rings - 1);
}

#endif
