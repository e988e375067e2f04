/* SPDX-License-Identifier: BSD-3-Clause */
/* The state machine of an SRD queue pair. */
#ifndef SOFTEFA_QP_STATE_H
#define SOFTEFA_QP_STATE_H

#include "command.h"

enum {
    RNR_RETRY_FOREVER = 7
};

int qp_modify(const struct command *command);
int qp_query(const struct command *command);

/* Empties the queues and cancels what is in flight, without completions. */
void qp_reset(struct qp *qp);

bool qp_can_receive(const struct qp *qp);

#endif
