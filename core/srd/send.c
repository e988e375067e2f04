/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/send.h"

EFAC_INLINE void post_rdma_directly(efac_srd_rail *rail, efac_wqe_head head,
                                    const efac_srd_rdma *rdma)
{
    const struct ibv_sge *local = &rdma->local;
    const uint64_t data[4] = {
        efac_wqe_extent(local->length, rdma->remote_key), rdma->remote_address,
        efac_wqe_extent(local->length, local->lkey & EFAC_LOCAL_KEY_MASK), local->addr};
    efac_send_ring_push(&rail->sq_ring, head, data, NULL);
    rail->batch_open = true;
}

void efac_srd_post_read(efac_srd_rail *rail, efac_srd_tx *tx, const efac_srd_destination *to,
                        const efac_srd_rdma *rdma)
{
    rail->counters->rdma_reads++;
    rail->bytes += rdma->local.length;
    if (rail->direct) {
        post_rdma_directly(rail, efac_srd_head(tx, to, EFAC_WQE_READ, 1, 0), rdma);
        return;
    }
    struct ibv_qp_ex *qp = efac_srd_begin_request(rail, tx);
    ibv_wr_rdma_read(qp, rdma->remote_key, rdma->remote_address);
    ibv_wr_set_sge_list(qp, 1, &rdma->local);
    efac_srd_address_request(qp, to);
}

/* The device needs exactly one local buffer, even for an empty write. */
void efac_srd_post_write(efac_srd_rail *rail, efac_srd_tx *tx, const efac_srd_destination *to,
                         const efac_srd_rdma *rdma, const uint32_t *data)
{
    rail->counters->rdma_writes++;
    rail->counters->rdma_writedata += data != NULL;
    rail->bytes += rdma->local.length;
    if (rail->direct) {
        uint16_t control = EFAC_WQE_WRITE | (data ? EFAC_WQE_HAS_IMMEDIATE : 0);
        post_rdma_directly(rail, efac_srd_head(tx, to, control, 1, data ? *data : 0), rdma);
        return;
    }
    struct ibv_qp_ex *qp = efac_srd_begin_request(rail, tx);
    if (data) {
        ibv_wr_rdma_write_imm(qp, rdma->remote_key, rdma->remote_address, htobe32(*data));
    } else {
        ibv_wr_rdma_write(qp, rdma->remote_key, rdma->remote_address);
    }
    ibv_wr_set_sge_list(qp, 1, &rdma->local);
    efac_srd_address_request(qp, to);
}

/* A full send queue cannot be the cause, because slots are counted before posting. */
void efac_srd_batch_refused(const efac_srd_rail *rail, int status)
{
    efac_fatal("%s refused a batch of work requests: %s. Fix: look in dmesg for what the efa "
               "driver reports; if it reports nothing, report this to the ompi-efa project.",
               rail->device.name, strerror(status));
}
