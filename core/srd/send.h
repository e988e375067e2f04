/* SPDX-License-Identifier: BSD-3-Clause */
/* The send queue. Work requests gather in a batch until efac_srd_ring_doorbell. */
#ifndef EFAC_SRD_SEND_H
#define EFAC_SRD_SEND_H

#include "core/srd/rail.h"

#include <endian.h>

void efac_srd_post_read(efac_srd_rail *rail, efac_srd_tx *tx, const efac_srd_destination *to,
                        const efac_srd_rdma *rdma);
/* Posts an RDMA write, with `*data` as its CQ data unless `data` is NULL. */
void efac_srd_post_write(efac_srd_rail *rail, efac_srd_tx *tx, const efac_srd_destination *to,
                         const efac_srd_rdma *rdma, const uint32_t *data);
EFAC_COLD _Noreturn void efac_srd_batch_refused(const efac_srd_rail *rail, int status);

/* Takes a slot with room for `size` bytes (0 for RDMA). NULL if no slot or no buffer is free. */
EFAC_INLINE efac_srd_tx *efac_srd_tx_get(efac_srd_rail *rail, size_t size, bool control)
{
    if (EFAC_UNLIKELY(rail->free_tx_count <= (control ? 0 : rail->control_reserve))) {
        return NULL;
    }
    efac_srd_buffer *buffer = NULL;
    if (size > rail->inline_size) {
        if (EFAC_UNLIKELY(!rail->send_buffers.free) &&
            !efac_srd_buffers_grow(&rail->send_buffers, &rail->registrations)) {
            return NULL;
        }
        buffer = efac_srd_buffer_get(&rail->send_buffers);
    }
    efac_srd_tx *tx = rail->free_tx;
    rail->free_tx = tx->next;
    rail->free_tx_count--;
    tx->buffer = buffer;
    tx->rdma_context = NULL;
    tx->size = (uint32_t)size;
    return tx;
}

EFAC_INLINE void efac_srd_tx_put(efac_srd_rail *rail, efac_srd_tx *tx)
{
    if (tx->buffer) {
        efac_srd_buffer_put(&rail->send_buffers, tx->buffer);
    }
    tx->next = rail->free_tx;
    rail->free_tx = tx;
    rail->free_tx_count++;
}

EFAC_INLINE uint8_t *efac_srd_tx_bytes(efac_srd_tx *tx)
{
    return tx->buffer ? efac_srd_buffer_bytes(tx->buffer) : tx->inline_bytes;
}

/* The local side of an RDMA: the data itself if it is registered, otherwise the slot's buffer. */
static inline struct ibv_sge efac_srd_rdma_source(const efac_srd_tx *tx, const efac_mr *mr,
                                                  const void *data, uint32_t size)
{
    return mr ? (struct ibv_sge){(uintptr_t)data, size, mr->local_key}
              : (struct ibv_sge){tx->buffer->memory.addr, size, tx->buffer->memory.lkey};
}

EFAC_INLINE struct ibv_qp_ex *efac_srd_begin_request(efac_srd_rail *rail, efac_srd_tx *tx)
{
    struct ibv_qp_ex *qp = rail->qp;
    if (!rail->batch_open) {
        rail->batch_open = true;
        ibv_wr_start(qp);
    }
    qp->wr_id = (uintptr_t)tx;
    return qp;
}

EFAC_INLINE void efac_srd_address_request(struct ibv_qp_ex *qp, const efac_srd_destination *to)
{
    ibv_wr_set_ud_addr(qp, to->remote->ah, to->qpn, to->qkey);
}

EFAC_INLINE void efac_srd_send_by_verbs(efac_srd_rail *rail, efac_srd_tx *tx,
                                        const efac_srd_destination *to)
{
    struct ibv_qp_ex *qp = efac_srd_begin_request(rail, tx);
    ibv_wr_send_imm(qp, htobe32(tx->immediate));
    if (tx->buffer) {
        ibv_wr_set_sge(qp, tx->buffer->memory.lkey, tx->buffer->memory.addr, tx->size);
    } else {
        ibv_wr_set_inline_data(qp, tx->inline_bytes, tx->size);
    }
    efac_srd_address_request(qp, to);
}

EFAC_INLINE efac_wqe_head efac_srd_head(const efac_srd_tx *tx, const efac_srd_destination *to,
                                        uint16_t control, uint16_t length, uint32_t immediate)
{
    return (efac_wqe_head){tx->id,  control, to->qpn, length, immediate, to->remote->ah_number,
                           to->qkey};
}

EFAC_INLINE void efac_srd_send_directly(efac_srd_rail *rail, const efac_srd_tx *tx,
                                        const efac_srd_destination *to)
{
    uint16_t control = EFAC_WQE_SEND | EFAC_WQE_HAS_IMMEDIATE;
    uint16_t length = 1;
    uint64_t data[4] = {0};
    if (tx->buffer) {
        data[0] = efac_wqe_extent(tx->size, tx->buffer->memory.lkey & EFAC_LOCAL_KEY_MASK);
        data[1] = tx->buffer->memory.addr;
    } else {
        control |= EFAC_WQE_IS_INLINE;
        length = (uint16_t)tx->size;
        memcpy(data, tx->inline_bytes, sizeof data);
    }
    efac_send_ring_push(&rail->sq_ring, efac_srd_head(tx, to, control, length, tx->immediate), data,
                        tx->buffer ? NULL : tx->inline_bytes + sizeof data);
    rail->batch_open = true;
}

EFAC_INLINE void efac_srd_post_send(efac_srd_rail *rail, efac_srd_tx *tx,
                                    const efac_srd_destination *to)
{
    rail->counters->inline_packets += !tx->buffer;
    rail->bytes += tx->size;
    if (rail->direct) {
        efac_srd_send_directly(rail, tx, to);
    } else {
        efac_srd_send_by_verbs(rail, tx, to);
    }
}

EFAC_INLINE void efac_srd_ring_doorbell(efac_srd_rail *rail)
{
    if (!rail->batch_open) {
        return;
    }
    rail->batch_open = false;
    if (rail->direct) {
        efac_send_ring_flush(&rail->sq_ring);
        return;
    }
    int status = ibv_wr_complete(rail->qp);
    if (EFAC_UNLIKELY(status)) {
        efac_srd_batch_refused(rail, status);
    }
}

#endif
