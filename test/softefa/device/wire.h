/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The modelled wire: when a work request arrives, when it completes, and how long a firmware
 * command takes. Times are real nanoseconds, already multiplied by the wire's `slow`. All but the
 * last two functions need the fabric's lock.
 */
#ifndef SOFTEFA_WIRE_H
#define SOFTEFA_WIRE_H

#include "fabric.h"

static inline bool wire_is_on(void)
{
    return fabric->knobs.wire.slow != 0;
}

/* Sets fabric->wire_clock_ns to the real time; under manual stepping, to the earliest timer's. */
void wire_advance_clock(void);

/* Begins the trip of a request that has just been fetched, and so sets its `wire_ns`. */
void wire_start(struct qp *qp, struct request *request);

/* Moves a request that has not arrived on by one leg, or sets `wire_ns` to when it can move. */
void wire_carry(const struct qp *qp, struct request *request);

/* Sends a refused request again, once the refusal has reached its sender. */
void wire_resend(struct request *request);

/* When the sender learns the outcome of a request that has arrived. */
uint64_t wire_answer_ns(const struct request *request);

/* How long the caller must wait for a firmware command that pins that many pages. */
uint64_t wire_command_ns(uint64_t pages);

/* Sleeps that long; under manual stepping, moves the clock instead. */
void wire_wait(uint64_t duration_ns);

/* Whether a timer is due in real time. */
bool wire_has_work(void);

#endif
