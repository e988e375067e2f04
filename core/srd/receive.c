/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/receive.h"

#define POST_BATCH 32
/* Free buffers are posted together, once more than 1/UNPOSTED_DIVISOR of the pool is waiting. */
#define UNPOSTED_DIVISOR 16

EFAC_INLINE void decode_cqe(const efac_srd_rail *rail, const efac_cqe *entry,
                            efac_srd_completion *completion)
{
    completion->status = entry->status;
    if ((entry->flags & EFAC_CQE_QUEUE_MASK) == EFAC_CQE_OF_SEND_QUEUE) {
        completion->event = EFAC_SRD_SENT;
        completion->context = &rail->tx_slots[entry->id];
        return;
    }
    completion->event = EFAC_SRD_RECEIVED;
    completion->context =
        entry->flags & EFAC_CQE_UNSOLICITED ? NULL : rail->receive_buffers.by_id[entry->id];
    completion->size = entry->length;
    completion->immediate = entry->immediate;
    if ((entry->flags & EFAC_CQE_OPERATION_MASK) == EFAC_CQE_OF_WRITE) {
        completion->event = EFAC_SRD_WRITTEN;
        completion->size |= (uint32_t)entry->write_length_high << 16;
        completion->source_ah = entry->source_ah;
        completion->source_qpn = entry->source_qpn;
    }
}

/* Only our one QP feeds the CQ, and it is destroyed after the last poll, so no entry is stale. */
unsigned efac_srd_poll_directly(efac_srd_rail *rail, efac_srd_completion *completions,
                                unsigned capacity)
{
    efac_ring cq = rail->cq_ring.ring;
    unsigned count = 0;
    do {
        decode_cqe(rail, efac_completion_ring_pop(&cq), &completions[count++]);
    } while (count < capacity && efac_completion_ring_has_entry(&cq));
    efac_completion_ring_release(&rail->cq_ring, cq.position);
    return count;
}

static void post_directly(efac_srd_rail *rail)
{
    efac_ring rq = rail->rq_ring;
    for (efac_srd_buffer *buffer; (buffer = efac_srd_buffer_get(&rail->receive_buffers));) {
        efac_receive_ring_push(&rq, buffer->id, buffer->memory.addr,
                               (uint16_t)buffer->memory.length, buffer->memory.lkey);
    }
    rail->rq_ring.position = rq.position;
    efac_receive_ring_flush(&rq);
}

static void post_by_verbs(efac_srd_rail *rail)
{
    struct ibv_recv_wr requests[POST_BATCH];
    size_t count = 0;
    do {
        efac_srd_buffer *buffer = efac_srd_buffer_get(&rail->receive_buffers);
        requests[count] = (struct ibv_recv_wr){.wr_id = (uintptr_t)buffer | EFAC_SRD_RECEIVE_TAG,
                                               .next = &requests[count + 1],
                                               .sg_list = &buffer->memory,
                                               .num_sge = 1};
    } while (++count < POST_BATCH && rail->receive_buffers.free);
    requests[count - 1].next = NULL;

    struct ibv_recv_wr *refused;
    int status = ibv_post_recv(&rail->qp->qp_base, requests, &refused);
    if (status) {
        efac_fatal("%s refused a receive buffer: %s. Fix: look in dmesg for what the efa driver "
                   "reports.",
                   rail->device.name, strerror(status));
    }
}

void efac_srd_post_receives(efac_srd_rail *rail)
{
    while (rail->receive_buffers.free) {
        (rail->direct ? post_directly : post_by_verbs)(rail);
    }
    rail->receives_unposted = 0;
}

/* Growing is a slow firmware command, so the freed buffers are posted first. */
EFAC_COLD static void post_and_grow(efac_srd_rail *rail)
{
    rail->receives_in_burst = 0;
    efac_srd_post_receives(rail);
    if (efac_srd_buffers_grow(&rail->receive_buffers, &rail->registrations)) {
        efac_srd_post_receives(rail);
    }
}

void efac_srd_refill(efac_srd_rail *rail, bool cq_drained)
{
    uint32_t count = rail->receive_buffers.count;
    if (rail->receives_in_burst >= count - count / UNPOSTED_DIVISOR) {
        post_and_grow(rail);
        return;
    }
    if (cq_drained) {
        rail->receives_in_burst = 0;
    }
    if (rail->receives_unposted > count / UNPOSTED_DIVISOR) {
        efac_srd_post_receives(rail);
    }
}
