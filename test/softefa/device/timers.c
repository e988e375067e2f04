/* SPDX-License-Identifier: BSD-3-Clause */
#include "timers.h"

void timers_add(uint32_t event, uint64_t due_ns)
{
    struct timers *timers = &fabric->timers;
    uint32_t hole = timers->count;

    for (; hole && timers->heap[(hole - 1) / 2].due_ns > due_ns; hole = (hole - 1) / 2) {
        timers->heap[hole] = timers->heap[(hole - 1) / 2];
    }
    timers->heap[hole] = (struct timer){due_ns, event};
    timers->earliest_ns = timers->heap[0].due_ns;
    timers->count++;
}

static void remove_earliest(struct timers *timers)
{
    uint32_t count = --timers->count;
    struct timer last = timers->heap[count];
    uint32_t hole = 0;

    for (uint32_t child = 1; child < count; child = 2 * hole + 1) {
        child += child + 1 < count && timers->heap[child + 1].due_ns < timers->heap[child].due_ns;
        if (last.due_ns <= timers->heap[child].due_ns) {
            break;
        }
        timers->heap[hole] = timers->heap[child];
        hole = child;
    }
    timers->heap[hole] = last;
    timers->earliest_ns = timers->heap[0].due_ns;
}

uint32_t timers_take(uint64_t now_ns)
{
    struct timers *timers = &fabric->timers;

    if (!timers->count || timers->earliest_ns > now_ns) {
        return 0;
    }
    uint32_t event = timers->heap[0].event;
    remove_earliest(timers);
    return event;
}
