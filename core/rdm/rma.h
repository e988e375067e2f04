/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The initiator's side of one-sided operations. A put or get is done by the device (rma_device.c)
 * or by CMA where it can be, and otherwise in packets (rma_packets.c), as every atomic is.
 */
#ifndef EFAC_RDM_RMA_H
#define EFAC_RDM_RMA_H

#include "core/rdm/transmit.h"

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
/* Both return false, having done nothing, if they cannot carry the operation. */
bool efac_rma_try_small_put(efac_endpoint *endpoint, efac_peer *peer, efac_rma *rma);
bool efac_rma_start_on_device(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op);
void efac_rma_start_in_packets(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op);
/* The data has moved with no help from the target: finishes, or announces a writedata. */
void efac_rma_data_moved(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op);
void efac_rma_finish(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op, int status);
/* As efac_transfer_methods.fail. */
void efac_rma_fail(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer, int code);
void efac_rma_fail_unanswered(efac_endpoint *endpoint, efac_peer *peer, int code);

/* GET_DATA and RMA_DONE. Returns false for a malformed packet. */
bool efac_rma_handle_reply(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                           efac_body body);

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

#endif
