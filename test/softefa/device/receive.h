/* SPDX-License-Identifier: BSD-3-Clause */
/* The responder's side: receive rings, and the completions that arrivals cause. */
#ifndef SOFTEFA_RECEIVE_H
#define SOFTEFA_RECEIVE_H

#include "dma.h"
#include "fabric.h"

/* A work request on the wire, with its keys checked at the initiator's end. */
struct packet {
    const struct wqe *wqe;
    struct qp *initiator;
    struct qp *responder;
    struct region local[WQE_SEND_SGES];
    uint32_t bytes;
    bool refuse; /* behave as if no receive were posted */
};

/* Both return the initiator's status; after STATUS_RNR they may be tried again. */
enum status receive_message(const struct packet *packet);
enum status receive_write_immediate(const struct packet *packet);

/* Completes every posted receive as flushed. */
void receive_flush(struct qp *qp);

#endif
