/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes work requests from send rings into the schedule. */
#ifndef SOFTEFA_SEND_QUEUE_H
#define SOFTEFA_SEND_QUEUE_H

#include "fabric.h"

/* Whether any doorbell is ahead of the device. Without the lock, the answer is a hint. */
bool send_queues_have_work(void);

void send_queues_fetch(void);

#endif
