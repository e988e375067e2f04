/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Send doorbells that the device sees one by one. The client is given a page beyond the end of
 * the fabric's file, so each store raises SIGBUS, and the handler carries it out.
 */
#ifndef SOFTEFA_DOORBELL_H
#define SOFTEFA_DOORBELL_H

#include "abi.h"
#include "fabric.h"

/* If the knob asks for it, points a new QP's send doorbell at the trapping page. */
void doorbell_trap(const struct qp *qp, struct abi_qp_reply *reply);
/* Call after the client has set SIGBUS's action, as libraries do when loaded and unloaded. */
void doorbell_keep_handler(void);

#endif
