/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine's clock, which counts steps; its pending events; and its random choices. */
#ifndef SOFTEFA_SCHEDULE_H
#define SOFTEFA_SCHEDULE_H

#include "fabric.h"

/* Whether a work request may be taken in, with room left for the completions that it causes. */
bool schedule_has_room(void);

/* Copies the event in for its QP, to be due that many steps from now (< FABRIC_WHEEL_STEPS). */
void schedule_add(const struct qp *qp, struct event event, uint32_t delay);

/* The same, to be due at that time on the wire's clock. */
void schedule_add_at(const struct qp *qp, struct event event, uint64_t due_ns);

void schedule_completion(const struct qp *qp, struct cqe cqe);

/* Keeps an event on a list of the caller's. It counts as pending, but is not due. */
void schedule_park(const struct qp *qp, struct event event, struct event_list *list);

/* Empties the list; each event is due after that many steps and a delay of its own. */
void schedule_unpark(struct event_list *list, uint32_t delay);

/* Visits every event that waits for a step. */
void schedule_for_each(void (*visit)(struct event *event));

/* The first event of this step, or NULL. It stays first until dropped or postponed. */
struct event *schedule_due(void);
void schedule_drop_due(void);
void schedule_postpone_due(uint32_t delay);
void schedule_postpone_due_until(uint64_t due_ns);

/* Adds the earliest event whose time has come to this step; false if there is none. */
bool schedule_wake_one(void);

/* How long the next packet or completion takes: 0 unless disorder is on. */
uint32_t schedule_delay(void);

uint32_t random_below(uint32_t bound);

/* Sets the knobs and restarts the random sequence. */
void schedule_set_knobs(struct softefa_knobs knobs);

#endif
