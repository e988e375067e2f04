/* SPDX-License-Identifier: BSD-3-Clause */
#include "schedule.h"

#include "timers.h"

/* Most packets are a little late; a straggler is overtaken by a great many. */
enum {
    USUAL_DELAY_STEPS = 16,
    STRAGGLER_DELAY_STEPS = 256,
    STRAGGLER_ONE_IN = 16,
};

static struct event_list *due_in(uint32_t delay)
{
    return &fabric->schedule.wheel[(fabric->schedule.now + delay) % FABRIC_WHEEL_STEPS];
}

bool schedule_has_room(void)
{
    return fabric->schedule.pending < FABRIC_MAX_EVENTS / 4;
}

static void append(uint32_t index, struct event_list *list)
{
    struct event *events = fabric->schedule.events;

    events[index].next = 0;
    if (list->first) {
        events[list->last].next = index;
    } else {
        list->first = index;
    }
    list->last = index;
}

static uint32_t take_first(struct event_list *list)
{
    uint32_t index = list->first;

    list->first = fabric->schedule.events[index].next;
    return index;
}

static uint32_t store(const struct qp *qp, struct event event)
{
    struct schedule *schedule = &fabric->schedule;
    uint32_t index = schedule->free;

    if (index) {
        schedule->free = schedule->events[index].next;
    } else {
        index = ++schedule->highest;
    }
    event.qp = INDEX_OF(qp, qps);
    event.qp_epoch = qp->epoch;
    schedule->events[index] = event;
    schedule->pending++;
    return index;
}

void schedule_park(const struct qp *qp, struct event event, struct event_list *list)
{
    append(store(qp, event), list);
}

void schedule_add_at(const struct qp *qp, struct event event, uint64_t due_ns)
{
    timers_add(store(qp, event), due_ns);
}

void schedule_add(const struct qp *qp, struct event event, uint32_t delay)
{
    schedule_park(qp, event, due_in(delay));
}

void schedule_unpark(struct event_list *list, uint32_t delay)
{
    while (list->first) {
        append(take_first(list), due_in(delay + schedule_delay()));
    }
}

void schedule_for_each(void (*visit)(struct event *event))
{
    struct event *events = fabric->schedule.events;

    for (uint32_t delay = 0; delay < FABRIC_WHEEL_STEPS; delay++) {
        for (uint32_t index = due_in(delay)->first; index; index = events[index].next) {
            visit(&events[index]);
        }
    }
}

void schedule_completion(const struct qp *qp, struct cqe cqe)
{
    cqe.qpn = qp->qpn;
    schedule_add(qp, (struct event){.kind = EVENT_COMPLETE, .cqe = cqe}, schedule_delay());
}

struct event *schedule_due(void)
{
    uint32_t index = due_in(0)->first;

    return index ? &fabric->schedule.events[index] : NULL;
}

void schedule_drop_due(void)
{
    struct schedule *schedule = &fabric->schedule;
    uint32_t index = take_first(due_in(0));

    schedule->events[index].next = schedule->free;
    schedule->free = index;
    schedule->pending--;
}

void schedule_postpone_due(uint32_t delay)
{
    append(take_first(due_in(0)), due_in(delay));
}

void schedule_postpone_due_until(uint64_t due_ns)
{
    timers_add(take_first(due_in(0)), due_ns);
}

bool schedule_wake_one(void)
{
    uint32_t index = timers_take(fabric->wire_clock_ns);

    if (index) {
        append(index, due_in(0));
    }
    return index != 0;
}

uint32_t schedule_delay(void)
{
    if (!fabric->knobs.disorder) {
        return 0;
    }
    bool straggles = random_below(STRAGGLER_ONE_IN) == 0;
    return random_below(straggles ? STRAGGLER_DELAY_STEPS : USUAL_DELAY_STEPS);
}

/* A 64-bit linear congruential generator, of which only the high half is good enough to use. */
uint32_t random_below(uint32_t bound)
{
    uint64_t *state = &fabric->schedule.random;

    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)((*state >> 32) * bound >> 32);
}

void schedule_set_knobs(struct softefa_knobs knobs)
{
    fabric->knobs = knobs;
    fabric->schedule.random = knobs.seed;
}
