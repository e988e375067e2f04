/* SPDX-License-Identifier: BSD-3-Clause */
#include "qp_state.h"

#include <errno.h>
#include <infiniband/verbs.h>

#include "qp.h"
#include "receive.h"

#define PRIVILEGED_QKEYS UINT32_C(0x80000000)

enum {
    ADDRESSING = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
    KNOWN_ATTRIBUTES = ADDRESSING | IBV_QP_STATE | IBV_QP_CUR_STATE | IBV_QP_SQ_PSN |
                       IBV_QP_RNR_RETRY | IBV_QP_EN_SQD_ASYNC_NOTIFY,
};

/* Besides these, any state may go to RESET and any but RESET to ERR, with no attributes. */
static const struct transition {
    enum ibv_qp_state from, to;
    uint32_t required, optional;
} transitions[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, ADDRESSING, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, ADDRESSING},
    {IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY | IBV_QP_RNR_RETRY},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
    {IBV_QPS_SQD, IBV_QPS_SQD, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPS_SQD, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
};

static bool transition_allowed(enum ibv_qp_state from, enum ibv_qp_state to, uint32_t attributes)
{
    if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET)) {
        return attributes == 0;
    }
    for (size_t i = 0; i < sizeof(transitions) / sizeof(transitions[0]); i++) {
        const struct transition *step = &transitions[i];
        if (step->from == from && step->to == to) {
            return (attributes & ~step->optional) == step->required;
        }
    }
    return false;
}

static int check_modify(const struct qp *qp, const struct ib_uverbs_modify_qp *request,
                        enum ibv_qp_state to)
{
    uint32_t mask = request->attr_mask;

    if ((mask & ~KNOWN_ATTRIBUTES) || ((mask & IBV_QP_PKEY_INDEX) && request->pkey_index != 0)) {
        return EOPNOTSUPP;
    }
    if ((mask & IBV_QP_QKEY) && (request->qkey & PRIVILEGED_QKEYS)) {
        return EPERM;
    }
    if (!transition_allowed(qp->state, to, mask & ~IBV_QP_STATE) ||
        ((mask & IBV_QP_CUR_STATE) && request->cur_qp_state != qp->state) ||
        ((mask & IBV_QP_PORT) && request->port_num != 1) ||
        ((mask & IBV_QP_RNR_RETRY) && request->rnr_retry > RNR_RETRY_FOREVER)) {
        return EINVAL;
    }
    return 0;
}

void qp_reset(struct qp *qp)
{
    qp->state = IBV_QPS_RESET;
    qp->epoch++;
    qp->rnr_retry = RNR_RETRY_FOREVER;
    qp->sq_fetched = qp->sq_completed = qp->newest_finished = 0;
    qp->rq_consumed = 0;
    qp_memory(qp)->sq_doorbell = 0;
    qp_memory(qp)->rq_doorbell = 0;
}

int qp_modify(const struct command *command)
{
    struct ib_uverbs_modify_qp request;

    SPAN_READ(command->request, request);
    struct qp *qp = qp_find(command->context, request.qp_handle);
    if (!qp) {
        return EINVAL;
    }
    uint8_t to = request.attr_mask & IBV_QP_STATE ? request.qp_state : qp->state;
    int error = check_modify(qp, &request, to);
    if (error) {
        return error;
    }
    if (request.attr_mask & IBV_QP_QKEY) {
        qp->qkey = request.qkey;
    }
    if (request.attr_mask & IBV_QP_SQ_PSN) {
        qp->sq_psn = request.sq_psn;
    }
    if (request.attr_mask & IBV_QP_RNR_RETRY) {
        qp->rnr_retry = request.rnr_retry;
    }
    qp->state = to;
    if (to == IBV_QPS_RESET) {
        qp_reset(qp);
    } else if (to == IBV_QPS_ERR) {
        receive_flush(qp);
    }
    return 0;
}

int qp_query(const struct command *command)
{
    struct ib_uverbs_query_qp request;

    SPAN_READ(command->request, request);
    const struct qp *qp = qp_find(command->context, request.qp_handle);
    if (!qp) {
        return EINVAL;
    }
    struct ib_uverbs_query_qp_resp reply = {
        .max_send_wr = qp->sq_depth,
        .max_recv_wr = qp->rq_depth,
        .max_send_sge = qp->send_sges,
        .max_recv_sge = qp->recv_sges,
        .max_inline_data = qp->inline_bytes,
        .qkey = qp->qkey,
        .sq_psn = qp->sq_psn,
        .qp_state = qp->state,
        .cur_qp_state = qp->state,
        .port_num = 1,
        .rnr_retry = qp->rnr_retry,
        .sq_sig_all = qp->signal_all,
    };
    SPAN_WRITE(command->reply, reply);
    return 0;
}

bool qp_can_receive(const struct qp *qp)
{
    return !qp_context(qp)->dead &&
           (qp->state == IBV_QPS_RTR || qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_SQD);
}
