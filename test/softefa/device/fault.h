/* SPDX-License-Identifier: BSD-3-Clause */
/* Faults on command: which NIC each strikes, when, and what that does to a packet. */
#ifndef SOFTEFA_FAULT_H
#define SOFTEFA_FAULT_H

#include "fabric.h"

/* Marks a request for the faults that are its due, and counts it as started. */
void fault_start_request(struct nic *nic, struct request *request);

/* Kills or cuts off the NIC if its time has come. */
void fault_strike(struct nic *nic);

bool fault_is_dead(const struct nic *nic);

/* STATUS_OK if the packet gets through, else STATUS_SWALLOWED or STATUS_SILENCE. */
enum status fault_on_path(struct nic *from, struct nic *to, const struct wqe *wqe);

/* What a request is told whose responder's QP or process has ended. */
static inline enum status fault_gone_status(void)
{
    return (enum status)knob_or(fabric->knobs.gone_status, STATUS_BAD_DEST_QP);
}

/* Mends what the knobs no longer ask for. */
void fault_follow_knobs(void);

#endif
