/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/send.h"

void efac_srd_post_read(efac_srd_rail *rail, efac_srd_tx *tx, const efac_srd_destination *to,
                        const efac_srd_rdma *rdma)
{
    struct ibv_qp_ex *qp = efac_srd_begin_request(rail, tx);
    ibv_wr_rdma_read(qp, rdma->remote_key, rdma->remote_address);
    ibv_wr_set_sge_list(qp, 1, &rdma->local);
    efac_srd_address_request(qp, to);
    rail->counters->rdma_reads++;
}

void efac_srd_post_write(efac_srd_rail *rail, efac_srd_tx *tx, const efac_srd_destination *to,
                         const efac_srd_rdma *rdma, const uint32_t *data)
{
    struct ibv_qp_ex *qp = efac_srd_begin_request(rail, tx);
    if (data) {
        ibv_wr_rdma_write_imm(qp, rdma->remote_key, rdma->remote_address, htobe32(*data));
        rail->counters->rdma_writedata++;
    } else {
        ibv_wr_rdma_write(qp, rdma->remote_key, rdma->remote_address);
    }
    ibv_wr_set_sge_list(qp, 1, &rdma->local); /* even an empty write needs its one buffer */
    efac_srd_address_request(qp, to);
    rail->counters->rdma_writes++;
}

/* Slots are counted before posting, so a full queue is not among the causes. */
void efac_srd_batch_refused(const efac_srd_rail *rail, int status)
{
    efac_fatal("%s refused a batch of work requests: %s. Fix: look in dmesg for what the efa "
               "driver reports; if it reports nothing, report this to the ompi-efa project.",
               rail->device.name, strerror(status));
}
