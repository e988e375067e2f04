/* SPDX-License-Identifier: BSD-3-Clause */
/* Holds send completions back, as a round trip does. */
#ifndef SOFTEFA_HOLD_H
#define SOFTEFA_HOLD_H

#include "fabric.h"

/* Schedules a send completion, or keeps it until the knobs let it go. */
void hold_completion(const struct qp *qp, struct cqe cqe);

/* Notes that a client in this process has polled, which in the end closes its burst. */
void hold_note_poll(void);

/* Lets go of what the knobs no longer hold. */
void hold_follow_knobs(void);

#endif
