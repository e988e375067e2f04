/* SPDX-License-Identifier: BSD-3-Clause */
/* Carries a work request from its initiator to its responder. */
#ifndef SOFTEFA_TRANSMIT_H
#define SOFTEFA_TRANSMIT_H

#include "fabric.h"

/*
 * Makes one attempt, or moves one piece of an RDMA. Returns true once the request's completion is
 * scheduled; otherwise call again after *delay steps.
 */
bool transmit(struct qp *qp, struct request *request, uint32_t *delay);

#endif
