/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_RDM_RMA_RMA_H
#define EFAC_RDM_RMA_RMA_H

#include "core/rdm/base/endpoint.h"

/* Is this operation inside a region that is registered for it now? */
bool efac_regions_allow(const efac_regions *regions, const efac_rma_range *range);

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

/* Returns the old value. Atomic against other processes' CPU atomics too, if it is aligned. */
uint64_t efac_atomic_apply(const efac_atomic *atomic);

typedef enum efac_credit_answer {
    EFAC_CREDIT_TAKEN,
    EFAC_CREDIT_COMING, /* wait for it */
    EFAC_CREDIT_NONE,   /* announce the data in a packet instead */
} efac_credit_answer;

efac_credit_answer efac_credits_take(efac_endpoint *endpoint, efac_peer *peer);
/* For a write that the target never saw, and so cannot count as used. */
void efac_credits_put_back(efac_peer *peer);
void efac_credits_grant(efac_endpoint *endpoint, efac_peer *peer);
/* Returns false for a grant that was not asked for, or is too large. */
bool efac_credits_accept(efac_peer *peer, uint32_t granted);

static inline void efac_credits_note_used(efac_endpoint *endpoint)
{
    endpoint->credits_out -= endpoint->credits_out > 0;
}

typedef struct efac_rma_op {
    efac_transfer transfer;
    efac_rma *rma;
    size_t moved; /* bytes posted or sent; of a get in packets, arrived */

    efac_mr *mr; /* NULL for data that bounces through a packet buffer */
    uint32_t in_flight;
    uint8_t device_status; /* the first failure's */
    bool cq_data_settled;  /* so that a write that waits for room asks for a credit only once */
    bool carries_data; /* the write brings its own CQ data, and holds a credit if it needs one */

    bool data_is_there; /* only a writedata's announcement is left */
    bool awaits_reply;
    uint32_t id;
    efac_map_node node;
} efac_rma_op;

efac_rma_op *efac_rma_op_new(efac_endpoint *endpoint, efac_rma *rma);
void efac_rma_finish(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op, int status);
/* As efac_transfer_methods.fail. */
void efac_rma_fail(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer, int code);
void efac_rma_fail_unanswered(efac_endpoint *endpoint, efac_peer *peer, int code);

static inline efac_rma_op *efac_rma_op_of(efac_transfer *transfer)
{
    return EFAC_CONTAINER(transfer, efac_rma_op, transfer);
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

bool efac_rma_start_on_device(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op);
/* Both return false, having done nothing, if they cannot carry the operation. */
bool efac_rma_try_small_put(efac_endpoint *endpoint, efac_peer *peer, efac_rma *rma);

void efac_rma_start_in_packets(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op);

/* GET_DATA and RMA_DONE. Returns false for a malformed packet. */
bool efac_rma_handle_reply(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                           efac_body body);
/* The data has moved with no help from the target: finishes, or announces a writedata. */
void efac_rma_data_moved(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op);

/* Each returns false for a malformed packet. */
bool efac_serve_put(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, efac_body body);
bool efac_serve_get(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, efac_body body);
bool efac_serve_atomic(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, efac_body body);

void efac_writedata_arrived(efac_endpoint *endpoint, const efac_srd_completion *completion);
/* `source` is NULL if the device did not say. */
void efac_report_writedata(efac_endpoint *endpoint, efac_peer *source, size_t length,
                           uint32_t data);

#endif
