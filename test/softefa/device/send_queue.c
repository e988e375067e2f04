/* SPDX-License-Identifier: BSD-3-Clause */
#include "send_queue.h"

#include <infiniband/verbs.h>
#include <string.h>

#include "ah.h"
#include "context.h"
#include "qp.h"
#include "schedule.h"
#include "wire.h"

static uint16_t unfetched(const struct qp *qp)
{
    if ((qp->state != IBV_QPS_RTS && qp->state != IBV_QPS_ERR) || qp_context(qp)->dead) {
        return 0;
    }
    return (uint16_t)(qp_memory(qp)->sq_doorbell - qp->sq_fetched);
}

bool send_queues_have_work(void)
{
    for (uint32_t i = 0; i < fabric->qp_end; i++) {
        if (unfetched(&fabric->qps[i])) {
            return true;
        }
    }
    return false;
}

/* NULL, or what is wrong with the next entry of the ring. */
static const char *find_fault(const struct qp *qp, const struct wqe *wqe)
{
    if (qp->sq_fetched + unfetched(qp) - qp->sq_completed > qp->sq_depth) {
        return "the doorbell announces more requests than the queue has free slots";
    }
    if ((wqe->control & WQE_PHASE) != qp->sq_fetched / qp->sq_depth % 2) {
        return "an entry has the wrong phase bit, which starts at 0 and flips on each wrap";
    }
    if ((wqe->control & ~WQE_PHASE) != (WQE_FIRST | WQE_LAST | WQE_SIGNALLED) ||
        (wqe->kind & (WQE_META | WQE_EXTENSION)) != WQE_META) {
        return "an entry is malformed, or was not written before its doorbell";
    }
    return NULL;
}

static void count(struct softefa_counts *counts, const struct wqe *wqe)
{
    enum operation operation = wqe_operation(wqe);

    counts->work_requests++;
    counts->sends += operation == OP_SEND;
    counts->inline_sends += operation == OP_SEND && (wqe->kind & WQE_INLINE);
    counts->reads += operation == OP_READ;
    counts->writes += operation == OP_WRITE;
}

static void fetch_one(struct qp *qp)
{
    struct request request = {.serial = qp->sq_fetched};

    memcpy(&request.wqe, qp_wqe(qp, qp->sq_fetched), qp->wqe_bytes);
    const char *fault = find_fault(qp, &request.wqe);
    if (fault) {
        context_abort(qp_context(qp), "send queue of QP %u: %s", qp->qpn, fault);
        return;
    }
    const struct ah *ah = ah_find(qp_nic(qp), qp->pd, request.wqe.ah);
    request.had_ah = ah != NULL;
    request.ah_epoch = ah ? ah->epoch : 0;
    request.refuse = random_below(100) < fabric->knobs.rnr_percent;

    count(&qp_nic(qp)->counts, &request.wqe);
    if (wire_is_on()) {
        wire_start(qp, &request);
    }
    schedule_add(qp, (struct event){.kind = EVENT_TRANSMIT, .request = request}, schedule_delay());
    qp->sq_fetched++;
}

void send_queues_fetch(void)
{
    for (uint32_t i = 0; i < fabric->qp_end; i++) {
        while (unfetched(&fabric->qps[i]) && schedule_has_room()) {
            fetch_one(&fabric->qps[i]);
        }
    }
}
