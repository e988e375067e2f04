/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Polls a CQ through verbs. Completions are copied out and the poll is ended before anyone acts on
 * them: an open poll holds the CQ's lock, so no firmware command or other poll may run inside it.
 *
 *   closed -- ibv_start_poll finds an entry --> open -- ibv_end_poll --> closed
 *
 * If ibv_start_poll finds no entry or a stale one, the poll stays closed. An open poll repeats
 * ibv_next_poll until the CQ is empty, the caller's array is full, or too many entries were stale.
 */
#ifndef EFAC_SRD_CQ_H
#define EFAC_SRD_CQ_H

#include "core/srd/device.h"
#include "core/util/counters.h"

/* Set in the wr_id of receives, which saves asking every completion for its opcode. */
#define EFAC_SRD_RECEIVE_TAG UINT64_C(1)

typedef enum efac_srd_event {
    EFAC_SRD_SENT,     /* context is the efac_srd_tx */
    EFAC_SRD_RECEIVED, /* context is the efac_srd_buffer */
    EFAC_SRD_WRITTEN,  /* a peer's writedata; context is the buffer that it consumed, or NULL */
} efac_srd_event;

typedef struct efac_srd_completion {
    void *context;
    uint32_t size;      /* in bytes; not set for EFAC_SRD_SENT */
    uint32_t immediate; /* not set for EFAC_SRD_SENT */
    uint8_t event;      /* efac_srd_event */
    uint8_t status;     /* efac_srd_status */
    uint16_t source_ah; /* this and source_qpn are set only for EFAC_SRD_WRITTEN */
    uint16_t source_qpn;
} efac_srd_completion;

typedef struct efac_srd_cq {
    struct ibv_cq_ex *verbs;
    efac_counters *counters;
    bool takes_writes;
    bool poll_open;
    int poll_error; /* of the last verbs poll call: 0, ENOENT when empty, EINVAL when stale */
} efac_srd_cq;

int efac_srd_cq_open(efac_srd_cq *cq, const efac_srd_device *device, uint32_t depth,
                     uint16_t capabilities, efac_counters *counters, efac_error *error);
void efac_srd_cq_close(efac_srd_cq *cq);
unsigned efac_srd_cq_poll(efac_srd_cq *cq, efac_srd_completion *completions, unsigned capacity);

#endif
