/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/receive.h"

#define POST_BATCH 32
/* At most this share of the buffers waits for a batch to fill. */
#define UNPOSTED_DIVISOR 16

static void post_batch(efac_srd_rail *rail)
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
        post_batch(rail);
    }
    rail->receives_unposted = 0;
}

void efac_srd_refill(efac_srd_rail *rail, bool cq_drained)
{
    efac_srd_buffers *pool = &rail->receive_buffers;
    bool pressed = rail->receives_in_burst >= pool->count - pool->count / UNPOSTED_DIVISOR;
    bool grown = pressed && efac_srd_buffers_grow(pool, &rail->registrations);
    if (cq_drained || pressed) {
        rail->receives_in_burst = 0;
    }
    if (grown || rail->receives_unposted > pool->count / UNPOSTED_DIVISOR) {
        efac_srd_post_receives(rail);
    }
}
