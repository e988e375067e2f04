/* SPDX-License-Identifier: BSD-3-Clause */
#include "receive.h"

#include <infiniband/verbs.h>

#include "ah.h"
#include "context.h"
#include "fault.h"
#include "host.h"
#include "memory.h"
#include "qp.h"
#include "schedule.h"

/* With disorder on, how often a known sender is reported as unknown. */
enum {
    FORGET_AH_ONE_IN = 32
};

struct posted_receive {
    struct wqe_buffer buffers[NIC_MAX_RQ_SGES];
    uint16_t entries;
    uint16_t request_id;
};

/* Reads the oldest posted receive, leaving it in the ring; false if there is none. */
static bool peek(const struct qp *qp, struct posted_receive *receive)
{
    uint16_t available = (uint16_t)(qp_memory(qp)->rq_doorbell - qp->rq_consumed);

    if (available == 0) {
        return false;
    }
    for (uint16_t i = 0; available <= qp->rq_entries && i < available && i < NIC_MAX_RQ_SGES; i++) {
        struct rqe entry = qp_memory(qp)->rq[(qp->rq_consumed + i) % qp->rq_entries];
        if ((i == 0) != ((entry.key_and_flags & RQE_FIRST) != 0)) {
            break;
        }
        if (i == 0) {
            receive->request_id = entry.request_id;
        }
        receive->buffers[i] =
            (struct wqe_buffer){entry.length, entry.key_and_flags & LKEY_MASK, entry.address};
        if (entry.key_and_flags & RQE_LAST) {
            receive->entries = i + 1;
            return true;
        }
    }
    context_abort(qp_context(qp),
                  "receive queue of QP %u: the doorbell announces entries that were overwritten, "
                  "never written or lack their first and last marks",
                  qp->qpn);
    return false;
}

static void complete(struct qp *qp, const struct posted_receive *receive, struct cqe cqe)
{
    cqe.request_id = receive->request_id;
    cqe.flags |= CQE_RECEIVE_QUEUE;
    qp->rq_consumed += receive->entries;
    schedule_completion(qp, cqe);
}

static struct cqe arrival(const struct packet *packet)
{
    const struct qp *qp = packet->responder;
    bool has_immediate = packet->wqe->kind & WQE_HAS_IMMEDIATE;

    return (struct cqe){
        .flags = (uint8_t)(wqe_operation(packet->wqe) << CQE_OPERATION_SHIFT |
                           (has_immediate ? CQE_HAS_IMMEDIATE : 0)),
        .length = (uint16_t)packet->bytes,
        .ah = ah_number_for(qp_nic(qp), qp->pd, qp_nic(packet->initiator)),
        .source_qpn = packet->initiator->qpn,
        .immediate = has_immediate ? packet->wqe->immediate : 0,
    };
}

static struct cqe message_arrival(const struct packet *packet)
{
    const struct qp *qp = packet->responder;
    bool with_sgid = fabric->cqs[qp->recv_cq].with_sgid;
    struct cqe cqe = arrival(packet);

    if (with_sgid && fabric->knobs.disorder && random_below(FORGET_AH_ONE_IN) == 0) {
        cqe.ah = AH_UNKNOWN;
    }
    if (with_sgid && cqe.ah == AH_UNKNOWN) {
        nic_gid(qp_nic(packet->initiator), cqe.source_gid);
    }
    qp_nic(qp)->counts.unknown_ah += cqe.ah == AH_UNKNOWN;
    return cqe;
}

/* Returns the responder's status. */
static enum status resolve(const struct packet *packet, const struct posted_receive *receive,
                           struct region *regions)
{
    uint32_t room = 0;

    for (uint16_t i = 0; i < receive->entries; i++) {
        if (!mr_resolve_local(packet->responder->pd, receive->buffers[i], IBV_ACCESS_LOCAL_WRITE,
                              &regions[i])) {
            return STATUS_BAD_LKEY;
        }
        room += regions[i].length;
    }
    return room < packet->bytes ? STATUS_BAD_LENGTH : STATUS_OK;
}

enum status receive_message(const struct packet *packet)
{
    struct qp *qp = packet->responder;
    struct posted_receive receive;
    struct region regions[NIC_MAX_RQ_SGES];

    if (packet->refuse || !peek(qp, &receive)) {
        return STATUS_RNR;
    }
    enum status status = resolve(packet, &receive, regions);
    if (status != STATUS_OK) {
        complete(qp, &receive, (struct cqe){.status = status});
        return status == STATUS_BAD_LENGTH ? STATUS_RECEIVE_TOO_SHORT : STATUS_REMOTE_ABORT;
    }
    if (!dma_copy(regions, packet->local, packet->bytes)) {
        return fault_gone_status();
    }
    complete(qp, &receive, message_arrival(packet));
    qp_nic(qp)->counts.receives++;
    qp_nic(qp)->counts.consumed_receives++;
    return STATUS_OK;
}

enum status receive_write_immediate(const struct packet *packet)
{
    struct qp *qp = packet->responder;
    struct posted_receive receive = {0};
    struct cqe cqe = arrival(packet);

    cqe.write_length_high = (uint16_t)(packet->bytes >> 16);
    if (qp->unsolicited_writes) {
        cqe.flags |= CQE_UNSOLICITED;
    } else if (packet->refuse || !peek(qp, &receive)) {
        return STATUS_RNR;
    }
    complete(qp, &receive, cqe);
    qp_nic(qp)->counts.receives++;
    qp_nic(qp)->counts.consumed_receives += !qp->unsolicited_writes;
    return STATUS_OK;
}

void receive_flush(struct qp *qp)
{
    struct posted_receive receive;

    while (peek(qp, &receive)) {
        complete(qp, &receive, (struct cqe){.status = STATUS_FLUSHED});
    }
}
