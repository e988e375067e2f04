/* SPDX-License-Identifier: BSD-3-Clause */
#include "fault.h"

#include <string.h>

#include "qp.h"
#include "receive.h"
#include "schedule.h"

static bool has_struck(enum softefa_fault_kind kind, const struct nic *nic)
{
    return fabric->victims[kind] == INDEX_OF(nic, nics) + 1;
}

/* True once for each arming of the fault. */
static bool strikes(enum softefa_fault_kind kind, struct nic *nic)
{
    const struct softefa_fault *fault = &fabric->knobs.faults[kind];
    uint32_t index = INDEX_OF(nic, nics);
    const char *host = fabric->hosts[index / fabric->nics_per_host].name;

    if (!fault->armed || fabric->victims[kind] || fault->nic != index % fabric->nics_per_host ||
        nic->counts.started < fault->after || (fault->host[0] && strcmp(fault->host, host) != 0)) {
        return false;
    }
    fabric->victims[kind] = index + 1;
    return true;
}

void fault_start_request(struct nic *nic, struct request *request)
{
    request->started = true;
    request->fails_inside = strikes(SOFTEFA_INTERNAL_ERROR, nic);
    request->fails_falsely = strikes(SOFTEFA_FALSE_FAILURE, nic);
    nic->counts.internal_errors += request->fails_inside;
    fault_strike(nic);
    nic->counts.started++;
}

/* The sender has its acknowledgement, but the receiver learns only that a receive was flushed. */
static void lose_if_unreported(struct event *event)
{
    const struct qp *qp = &fabric->qps[event->qp];

    if (event->kind != EVENT_COMPLETE || event->qp_epoch != qp->epoch ||
        !fault_is_dead(qp_nic(qp)) || (event->cqe.flags & CQE_SEND_QUEUE) ||
        event->cqe.status != STATUS_OK) {
        return;
    }
    qp_nic(qp)->counts.lost_packets++;
    if (event->cqe.flags & CQE_UNSOLICITED) {
        event->qp_epoch--; /* it has no receive to flush, so it is cancelled */
    }
    event->cqe = (struct cqe){
        .request_id = event->cqe.request_id,
        .status = STATUS_FLUSHED,
        .flags = CQE_RECEIVE_QUEUE,
        .qpn = qp->qpn,
    };
}

static void die(struct nic *nic)
{
    nic->counts.nic_deaths++;
    fabric->sends_to_swallow = SOFTEFA_SWALLOWED_SENDS;
    schedule_for_each(lose_if_unreported);
    for (uint32_t i = 0; i < fabric->qp_end; i++) {
        struct qp *qp = &fabric->qps[i];
        if (qp->used && qp_nic(qp) == nic && !qp_context(qp)->dead) {
            receive_flush(qp);
        }
    }
}

void fault_strike(struct nic *nic)
{
    nic->counts.cut_links += strikes(SOFTEFA_UNREACHABLE, nic);
    if (strikes(SOFTEFA_FAIL_NIC, nic)) {
        die(nic);
    }
}

bool fault_is_dead(const struct nic *nic)
{
    return has_struck(SOFTEFA_FAIL_NIC, nic);
}

enum status fault_on_path(struct nic *from, struct nic *to, const struct wqe *wqe)
{
    fault_strike(to);
    if (from != to &&
        (has_struck(SOFTEFA_UNREACHABLE, from) || has_struck(SOFTEFA_UNREACHABLE, to))) {
        return STATUS_SILENCE;
    }
    if (!fault_is_dead(to)) {
        return STATUS_OK;
    }
    /* These stand for what a NIC holds as it dies, which without disorder would be nothing. */
    if (wqe_operation(wqe) == OP_SEND && fabric->sends_to_swallow) {
        fabric->sends_to_swallow--;
        to->counts.lost_packets++;
        return STATUS_SWALLOWED;
    }
    return STATUS_SILENCE;
}

void fault_follow_knobs(void)
{
    for (size_t kind = 0; kind < SOFTEFA_FAULT_KINDS; kind++) {
        if (!fabric->knobs.faults[kind].armed) {
            fabric->victims[kind] = 0;
        }
    }
}
