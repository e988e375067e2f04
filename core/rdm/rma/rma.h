/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One-sided operations. The initiator tries the cheapest way first:
 *
 *                                          the data has moved
 *   start --> RDMA (device.c) or CMA ------------------------------------------------> complete
 *     |          | refused      '--- a writedata's CQ data follows in a PUT -------------^  ^
 *     v          v                                                                          |
 *   packets (emulated.c; every atomic) ---> awaiting a reply --- RMA_DONE or GET_DATA ------'
 */
#ifndef EFAC_RDM_RMA_RMA_H
#define EFAC_RDM_RMA_RMA_H

#include "core/rdm/base/queue.h"

typedef struct efac_rma_op {
    efac_op op;
    efac_transfer transfer;
    efac_rma *rma;
    size_t moved; /* in packets: bytes sent, or of a get, arrived */
    uint32_t id;
    int16_t part_status; /* of a region in parts: the worst outcome of an RDMA so far ... */
    uint8_t parts_left;  /* ... and how many have yet to end */
    bool carries_data;   /* the RDMA write brings the CQ data, and holds a credit if it needs one */
    bool data_is_there;  /* only a writedata's CQ data is left to send */
    bool awaits_reply;
} efac_rma_op;

/* ---- op.c ---- */

efac_rma_op *efac_rma_op_new(efac_endpoint *endpoint, efac_rma *rma);
void efac_rma_finish(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op, int status);
void efac_rma_fail_unanswered(efac_endpoint *endpoint, efac_peer *peer, int code);

/* ---- device.c: both return false, having done nothing, if they cannot carry the operation ---- */

bool efac_rma_try_small_put(efac_endpoint *endpoint, efac_peer *peer, efac_rma *rma);
bool efac_rma_start_on_device(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op);

/* ---- emulated.c ---- */

void efac_rma_start_in_packets(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op);
/* After RDMA or CMA: finishes, or first sends a writedata's CQ data. */
void efac_rma_data_moved(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op);
/* Acts on GET_DATA or RMA_DONE. Returns false for a malformed packet. */
bool efac_rma_handle_reply(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                           efac_body body);

/* ---- target.c: each efac_serve_* returns false for a malformed packet ---- */

bool efac_serve_put(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, efac_body body);
bool efac_serve_get(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, efac_body body);
bool efac_serve_atomic(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, efac_body body);
void efac_writedata_arrived(efac_endpoint *endpoint, const efac_srd_completion *completion);
/* Queues a writedata's event. `source` is NULL if the device did not name it. */
void efac_report_writedata(efac_endpoint *endpoint, efac_peer *source, size_t length,
                           uint32_t data);

/* ---- regions.c and atomics.c ---- */

void efac_rma_init(efac_endpoint *endpoint);
void efac_rma_clear(efac_endpoint *endpoint);
/* Makes the address handles that let the peer's RDMA in. */
void efac_rma_admit(efac_endpoint *endpoint, efac_peer *peer);
/* Is the range inside a region that is registered for this operation now? */
bool efac_regions_allow(const efac_endpoint *endpoint, const efac_rma_range *range);
/* Returns the old value. Atomic against other processes' CPU atomics too, if it is aligned. */
uint64_t efac_atomic_apply(const efac_atomic *atomic);

/* ---- credits.c ---- */

typedef enum efac_credit_answer {
    EFAC_CREDIT_TAKEN,
    EFAC_CREDIT_COMING, /* wait for it */
    EFAC_CREDIT_NONE,   /* send the CQ data in a packet instead */
} efac_credit_answer;

efac_credit_answer efac_credits_take(efac_endpoint *endpoint, efac_peer *peer);
/* Returns the credit of a write that the target never saw. */
void efac_credits_put_back(efac_peer *peer);
void efac_credits_grant(efac_endpoint *endpoint, efac_peer *peer);
/* Returns false for a grant that was not asked for, or is too large. */
bool efac_credits_accept(efac_peer *peer, uint32_t granted);

static inline unsigned efac_access_for(uint32_t operation)
{
    if (operation == EFAC_PUT || operation == EFAC_WRITEDATA) {
        return EFAC_REMOTE_WRITE;
    }
    return operation == EFAC_GET ? EFAC_REMOTE_READ : EFAC_REMOTE_ATOMIC;
}

static inline bool efac_key_allows(const efac_key *key, const efac_rma_range *range)
{
    uint64_t offset = range->address - key->base;
    return key->access & efac_access_for(range->operation) && range->address >= key->base &&
           offset <= key->size && range->size <= key->size - offset;
}

static inline bool efac_atomic_is_valid(const efac_rma_range *range)
{
    return range->operation >= EFAC_ATOMIC_ADD && range->operation < EFAC_RMA_OPERATIONS &&
           (range->size == sizeof(uint32_t) || range->size == sizeof(uint64_t));
}

static inline efac_rma_range efac_rma_range_of(const efac_rma *rma)
{
    return (efac_rma_range){rma->address, rma->request.size, rma->key.region, rma->operation};
}

static inline efac_atomic efac_atomic_of(const efac_rma *rma)
{
    return (efac_atomic){efac_rma_range_of(rma), rma->operand, rma->compare};
}

static inline void efac_rma_store_old_value(const efac_rma *rma, uint64_t old_value)
{
    if (rma->request.buffer) {
        memcpy(rma->request.buffer, &old_value, rma->request.size);
    }
}

#endif
