/* SPDX-License-Identifier: BSD-3-Clause */
/* Creation and destruction of queue pairs. */
#ifndef SOFTEFA_QP_H
#define SOFTEFA_QP_H

#include "command.h"

int qp_create(const struct command *command);
int qp_destroy(const struct command *command);
void qp_release_all(const struct context *context);

/* NULL unless the handle names a QP of that context. */
struct qp *qp_find(const struct context *context, uint32_t handle);

/* NULL if the NIC has no QP of that number. */
struct qp *qp_with_number(const struct nic *nic, uint16_t qpn);

static inline struct context *qp_context(const struct qp *qp)
{
    return &fabric->contexts[qp->context];
}

static inline struct nic *qp_nic(const struct qp *qp)
{
    return &fabric->nics[qp_context(qp)->nic];
}

static inline struct qp_memory *qp_memory(const struct qp *qp)
{
    return &fabric->qp_memory[INDEX_OF(qp, qps)];
}

/* The ring's entry for the request at that position; only qp->wqe_bytes of it are its own. */
static inline struct wqe *qp_wqe(const struct qp *qp, uint64_t position)
{
    return (struct wqe *)&qp_memory(qp)->sq[position % qp->sq_depth * qp->wqe_bytes];
}

#endif
