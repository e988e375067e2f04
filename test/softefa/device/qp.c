/* SPDX-License-Identifier: BSD-3-Clause */
#include "qp.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <sys/param.h>
#include <unistd.h>

#include "abi.h"
#include "cq.h"
#include "doorbell.h"
#include "memory.h"
#include "qp_state.h"
#include "quota.h"

struct qp *qp_find(const struct context *context, uint32_t handle)
{
    if (handle >= FABRIC_MAX_QPS) {
        return NULL;
    }
    struct qp *qp = &fabric->qps[handle];
    return qp->used && qp_context(qp) == context ? qp : NULL;
}

struct qp *qp_with_number(const struct nic *nic, uint16_t qpn)
{
    return qpn < NIC_MAX_QPS && nic->qp_by_qpn[qpn] ? &fabric->qps[nic->qp_by_qpn[qpn] - 1] : NULL;
}

/* The size of a request is told only by that of its ring. 0 if the NIC has no such size. */
static uint32_t wqe_bytes(const struct profile *profile, const struct ib_uverbs_create_qp *request,
                          const struct abi_qp_request *driver)
{
    uint64_t depth = request->max_send_wr;

    if (profile->wide_wqes && driver->sq_bytes == depth * WIDE_WQE_BYTES) {
        return WIDE_WQE_BYTES;
    }
    return driver->sq_bytes == depth * WQE_BYTES ? WQE_BYTES : 0;
}

static int check_features(const struct profile *profile, const struct ib_uverbs_create_qp *request,
                          const struct abi_qp_request *driver)
{
    uint32_t flags = profile->caps & ABI_CAP_UNSOLICITED_WRITE ? ABI_QP_UNSOLICITED_WRITE : 0;

    if (request->qp_type != IBV_QPT_DRIVER || driver->type != ABI_QP_TYPE_SRD || request->is_srq ||
        (driver->flags & ~flags) || !wqe_bytes(profile, request, driver)) {
        return EOPNOTSUPP;
    }
    return 0;
}

static uint32_t rq_entries(const struct ib_uverbs_create_qp *request,
                           const struct abi_qp_request *driver)
{
    return request->max_recv_wr ? driver->rq_bytes / (uint32_t)sizeof(struct rqe) : 0;
}

static bool sizes_fit(const struct ib_uverbs_create_qp *request, uint32_t request_bytes,
                      uint32_t entries)
{
    return request->max_send_wr >= NIC_MIN_SQ_DEPTH &&
           (uint64_t)request->max_send_wr * request_bytes <= NIC_MAX_SQ_BYTES &&
           powerof2(request->max_send_wr) && entries <= NIC_MAX_RQ_DEPTH && powerof2(entries) &&
           request->max_send_sge <= WQE_SEND_SGES && request->max_recv_sge <= NIC_MAX_RQ_SGES &&
           request->max_inline_data <= wqe_inline_capacity(request_bytes);
}

static uint32_t numbers_in_use(const struct nic *nic)
{
    uint32_t count = 0;

    for (uint32_t qpn = 0; qpn < NIC_MAX_QPS; qpn++) {
        count += nic->qp_by_qpn[qpn] != 0;
    }
    return count;
}

/*
 * A freed number is reused at once. NICs start at one of three numbers, so that a job has both
 * peers whose numbers differ and peers whose numbers collide.
 */
static bool free_number(const struct nic *nic, uint16_t *qpn)
{
    for (uint32_t i = 0; i < NIC_MAX_QPS; i++) {
        *qpn = (uint16_t)((INDEX_OF(nic, nics) % 3 + i) % NIC_MAX_QPS);
        if (!nic->qp_by_qpn[*qpn]) {
            return true;
        }
    }
    return false;
}

static struct qp *free_qp(uint32_t sq_bytes, uint32_t rq_bytes)
{
    for (uint32_t i = 0; i < FABRIC_MAX_QPS; i++) {
        struct qp *qp = &fabric->qps[i];
        if (!qp->used) {
            bool ready = fabric_prepare_ring(qp_memory(qp)->sq, sq_bytes) &&
                         fabric_prepare_ring(qp_memory(qp)->rq, rq_bytes);
            return ready ? qp : NULL;
        }
    }
    return NULL;
}

static void attach(struct qp *qp)
{
    uint32_t index = INDEX_OF(qp, qps);

    qp_nic(qp)->qp_by_qpn[qp->qpn] = (uint16_t)(index + 1);
    fabric->pds[qp->pd].users++;
    fabric->cqs[qp->send_cq].users++;
    fabric->cqs[qp->send_cq].queue_slots += qp->sq_depth;
    fabric->cqs[qp->recv_cq].users++;
    fabric->cqs[qp->recv_cq].queue_slots += qp->rq_depth;
    fabric->qp_end = MAX(fabric->qp_end, index + 1);
}

static void reply_created(const struct command *command, const struct qp *qp)
{
    const struct qp_memory *memory = qp_memory(qp);
    struct ib_uverbs_create_qp_resp reply = {
        .qp_handle = INDEX_OF(qp, qps),
        .qpn = qp->qpn,
        .max_send_wr = qp->sq_depth,
        .max_recv_wr = qp->rq_depth,
        .max_send_sge = qp->send_sges,
        .max_recv_sge = qp->recv_sges,
        .max_inline_data = qp->inline_bytes,
    };
    struct abi_qp_reply driver = {
        .sq_doorbell_key = fabric_offset(memory),
        .sq_doorbell_offset = offsetof(struct qp_memory, sq_doorbell),
        .rq_doorbell_key = fabric_offset(memory),
        .rq_doorbell_offset = offsetof(struct qp_memory, rq_doorbell),
        .sq_key = fabric_offset(memory->sq),
        .rq_key = fabric_offset(memory->rq),
        .rq_bytes = roundup(qp->rq_entries * sizeof(struct rqe), (size_t)getpagesize()),
        .send_sub_cq = cq_ring_for(&fabric->cqs[qp->send_cq], true),
        .recv_sub_cq = cq_ring_for(&fabric->cqs[qp->recv_cq], false),
    };

    doorbell_trap(qp, &driver);
    SPAN_WRITE(command->reply, reply);
    SPAN_WRITE(command->driver_reply, driver);
}

int qp_create(const struct command *command)
{
    struct ib_uverbs_create_qp request;
    struct abi_qp_request driver;
    uint16_t qpn;

    SPAN_READ(command->request, request);
    SPAN_READ(command->driver_request, driver);
    int error = check_features(&command->nic->profile, &request, &driver);
    if (error) {
        return error;
    }
    uint32_t entries = rq_entries(&request, &driver);
    uint32_t request_bytes = wqe_bytes(&command->nic->profile, &request, &driver);
    if (!sizes_fit(&request, request_bytes, entries) ||
        !pd_find(command->context, request.pd_handle) ||
        !cq_find(command->context, request.send_cq_handle) ||
        !cq_find(command->context, request.recv_cq_handle)) {
        return EINVAL;
    }
    struct qp *qp = free_qp(driver.sq_bytes, entries * (uint32_t)sizeof(struct rqe));
    if (!qp || !quota_allows(command->nic, numbers_in_use(command->nic), quota_of_qps()) ||
        !free_number(command->nic, &qpn)) {
        return ENOMEM;
    }
    *qp = (struct qp){
        .used = true,
        .unsolicited_writes = driver.flags & ABI_QP_UNSOLICITED_WRITE,
        .signal_all = request.sq_sig_all,
        .qpn = qpn,
        .epoch = qp->epoch,
        .context = INDEX_OF(command->context, contexts),
        .pd = request.pd_handle,
        .send_cq = request.send_cq_handle,
        .recv_cq = request.recv_cq_handle,
        .sq_depth = request.max_send_wr,
        .wqe_bytes = request_bytes,
        .rq_depth = request.max_recv_wr,
        .rq_entries = entries,
        .send_sges = request.max_send_sge,
        .recv_sges = request.max_recv_sge,
        .inline_bytes = request.max_inline_data,
    };
    qp_reset(qp);
    attach(qp);
    reply_created(command, qp);
    return 0;
}

static void release(struct qp *qp)
{
    qp_reset(qp);
    qp->used = false;
    qp_nic(qp)->qp_by_qpn[qp->qpn] = 0;
    fabric->pds[qp->pd].users--;
    fabric->cqs[qp->send_cq].users--;
    fabric->cqs[qp->recv_cq].users--;
}

int qp_destroy(const struct command *command)
{
    struct ib_uverbs_destroy_qp request;
    struct ib_uverbs_destroy_qp_resp no_events = {0};

    SPAN_READ(command->request, request);
    struct qp *qp = qp_find(command->context, request.qp_handle);
    if (!qp) {
        return EINVAL;
    }
    release(qp);
    SPAN_WRITE(command->reply, no_events);
    return 0;
}

void qp_release_all(const struct context *context)
{
    for (uint32_t i = 0; i < fabric->qp_end; i++) {
        if (qp_find(context, i)) {
            release(&fabric->qps[i]);
        }
    }
}
