/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/cq.h"

#include "core/srd/status.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <string.h>

/* A poll returns after this many stale entries, even if more keep coming. */
#define STALE_PER_POLL_MAX 64

int efac_srd_cq_open(efac_srd_cq *cq, const efac_srd_device *device, uint32_t depth,
                     uint16_t capabilities, efac_counters *counters, efac_error *error)
{
    struct ibv_cq_init_attr_ex attributes = {.cqe = depth,
                                             .wc_flags = IBV_WC_EX_WITH_BYTE_LEN |
                                                         IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_SLID |
                                                         IBV_WC_EX_WITH_SRC_QP};
    /* Avoid efadv_create_cq: in rdma-core 59.0 and 60.0 it refuses builds against older ones. */
    *cq = (efac_srd_cq){.verbs = ibv_create_cq_ex(device->context, &attributes),
                        .counters = counters,
                        .takes_writes = capabilities & EFAC_SRD_WRITE};
    if (!cq->verbs) {
        return efac_error_set(error, -FI_ENOSPC,
                              "cannot create a completion queue of %u entries on %s: %s. Fix: run "
                              "fewer ranks per device, or end other jobs that use it.",
                              depth, device->name, strerror(errno));
    }
    return 0;
}

void efac_srd_cq_close(efac_srd_cq *cq)
{
    if (cq->verbs) {
        ibv_destroy_cq(ibv_cq_ex_to_cq(cq->verbs));
        cq->verbs = NULL;
    }
}

/* A failed ibv_start_poll leaves the poll closed; a failed ibv_next_poll leaves it open. */
EFAC_INLINE void start_or_next_poll(efac_srd_cq *cq)
{
    if (cq->poll_open) {
        cq->poll_error = ibv_next_poll(cq->verbs);
        return;
    }
    struct ibv_poll_cq_attr attributes = {0};
    cq->poll_error = ibv_start_poll(cq->verbs, &attributes);
    cq->poll_open = cq->poll_error == 0;
}

EFAC_COLD static uint8_t read_failure(struct ibv_cq_ex *verbs)
{
    uint32_t status = ibv_wc_read_vendor_err(verbs);
    return status > 0 && status <= UINT8_MAX ? (uint8_t)status : EFAC_SRD_INTERNAL_ERROR;
}

/* An unsolicited write has no work request behind it, and so wr_id 0. */
EFAC_INLINE void read_completion(const efac_srd_cq *cq, efac_srd_completion *completion)
{
    struct ibv_cq_ex *verbs = cq->verbs;
    completion->context = (void *)(uintptr_t)(verbs->wr_id & ~EFAC_SRD_RECEIVE_TAG);
    completion->status = verbs->status == IBV_WC_SUCCESS ? EFAC_SRD_OK : read_failure(verbs);
    if (!(verbs->wr_id & EFAC_SRD_RECEIVE_TAG) && verbs->wr_id != 0) {
        completion->event = EFAC_SRD_SENT;
        return;
    }
    completion->event = EFAC_SRD_RECEIVED;
    completion->size = ibv_wc_read_byte_len(verbs);
    completion->immediate = be32toh(ibv_wc_read_imm_data(verbs));
    if (cq->takes_writes && ibv_wc_read_opcode(verbs) == IBV_WC_RECV_RDMA_WITH_IMM) {
        completion->event = EFAC_SRD_WRITTEN;
        completion->source_ah = (uint16_t)ibv_wc_read_slid(verbs);
        completion->source_qpn = (uint16_t)ibv_wc_read_src_qp(verbs);
    }
}

unsigned efac_srd_cq_poll(efac_srd_cq *cq, efac_srd_completion *completions, unsigned capacity)
{
    assert(!cq->poll_open);
    unsigned count = 0;
    unsigned stale = 0;
    while (count < capacity && stale < STALE_PER_POLL_MAX) {
        start_or_next_poll(cq);
        if (cq->poll_error == ENOENT) {
            break;
        }
        if (EFAC_LIKELY(cq->poll_error == 0)) {
            read_completion(cq, &completions[count++]);
        } else {
            stale++;
            cq->counters->stale_completions++;
        }
    }
    if (cq->poll_open) {
        ibv_end_poll(cq->verbs);
        cq->poll_open = false;
    }
    return count;
}
