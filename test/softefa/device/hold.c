/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Any process takes steps, so a sender that loses its core sees every delay in steps run out. A
 * burst is therefore measured in the sender's own polls.
 */
#include "hold.h"

#include "context.h"
#include "qp.h"
#include "schedule.h"

static struct hold *hold_of(const struct qp *qp)
{
    return &fabric->holds[INDEX_OF(qp, qps)];
}

void hold_completion(const struct qp *qp, struct cqe cqe)
{
    const struct softefa_knobs *knobs = &fabric->knobs;
    bool kept = knobs->hold_all || knobs->hold_burst;

    cqe.qpn = qp->qpn;
    struct event event = {.kind = EVENT_COMPLETE, .cqe = cqe};
    qp_nic(qp)->counts.held_completions += kept || knobs->hold_steps;
    if (kept) {
        schedule_park(qp, event, &hold_of(qp)->events);
    } else {
        schedule_add(qp, event, knobs->hold_steps + schedule_delay());
    }
}

static void release_if_due(const struct qp *qp)
{
    struct hold *hold = hold_of(qp);
    bool ownerless = !qp->used || qp_context(qp)->dead;

    if (ownerless || (!fabric->knobs.hold_all && hold->quiet_polls >= fabric->knobs.hold_burst)) {
        schedule_unpark(&hold->events, fabric->knobs.hold_steps);
    }
}

void hold_note_poll(void)
{
    if (!fabric->knobs.hold_burst) {
        return;
    }
    for (uint32_t i = 0; i < fabric->qp_end; i++) {
        const struct qp *qp = &fabric->qps[i];
        struct hold *hold = hold_of(qp);
        uint32_t doorbell = qp_memory(qp)->sq_doorbell;

        if (doorbell != hold->doorbell) {
            hold->doorbell = doorbell;
            hold->quiet_polls = 0;
        } else if (qp_context(qp)->pid == context_own_pid()) {
            hold->quiet_polls++;
        }
        release_if_due(qp);
    }
}

void hold_follow_knobs(void)
{
    for (uint32_t i = 0; i < fabric->qp_end; i++) {
        release_if_due(&fabric->qps[i]);
    }
}
