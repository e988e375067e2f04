/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Drives the device's send, receive and completion rings without libefa. Callers never have more
 * requests in flight than a ring has entries. All fields are little-endian, as the device is.
 */
#ifndef EFAC_SRD_DIRECT_H
#define EFAC_SRD_DIRECT_H

#include "core/srd/barriers.h"

#include <string.h>

#define EFAC_WQE_INLINE 32
#define EFAC_WIDE_WQE_INLINE 80
#define EFAC_LOCAL_KEY_MASK UINT32_C(0xffffff)

/* A work request's control bits. */
enum {
    EFAC_WQE_SEND = 0,
    EFAC_WQE_READ = 1,
    EFAC_WQE_WRITE = 2,
    EFAC_WQE_HAS_IMMEDIATE = 1 << 4,
    EFAC_WQE_IS_INLINE = 1 << 5,
    EFAC_WQE_PHASE = 1 << 8,
    EFAC_WQE_ALWAYS = 1 << 7 | 7 << 10, /* a descriptor, first and last, that wants a completion */
};

/* A completion's flags. */
enum {
    EFAC_CQE_PHASE = 1 << 0,
    EFAC_CQE_QUEUE_MASK = 3 << 1,
    EFAC_CQE_OF_SEND_QUEUE = 1 << 1,
    EFAC_CQE_OPERATION_MASK = 7 << 4,
    EFAC_CQE_OF_WRITE = EFAC_WQE_WRITE << 4,
    EFAC_CQE_UNSOLICITED = 1 << 7,
};

typedef struct efac_ring {
    uint8_t *entries;
    volatile uint32_t *doorbell; /* a CQ may have none */
    uint32_t entry_size;
    uint32_t count;    /* of entries; a power of two, so `position & count` is the lap's parity */
    uint32_t position; /* entries written, or read */
} efac_ring;

typedef struct efac_send_ring {
    efac_ring ring;
    uint32_t batch; /* requests since the doorbell */
    uint32_t batch_max;
} efac_send_ring;

typedef struct efac_completion_ring {
    efac_ring ring;
    uint32_t told;    /* the position that the doorbell last carried */
    uint32_t lag_max; /* entries that the work queues can never fill */
} efac_completion_ring;

typedef struct efac_wqe_head {
    uint16_t id;
    uint16_t control;
    uint16_t qpn;
    uint16_t length; /* bytes if inline, otherwise buffers */
    uint32_t immediate;
    uint16_t ah_number;
    uint32_t qkey;
} efac_wqe_head;

typedef struct efac_cqe {
    uint16_t id;
    uint8_t status;
    uint8_t flags;
    uint16_t qpn;
    uint16_t length; /* this and the later fields are valid only for a receive */
    uint16_t source_ah;
    uint16_t source_qpn;
    uint32_t immediate;
    uint16_t write_length_high; /* only in a write's entry, which is longer than 16 bytes */
} efac_cqe;

EFAC_INLINE uint8_t *efac_ring_entry(const efac_ring *ring)
{
    return ring->entries + (size_t)(ring->position & (ring->count - 1)) * ring->entry_size;
}

EFAC_INLINE bool efac_ring_is_on_odd_lap(const efac_ring *ring)
{
    return ring->position & ring->count;
}

EFAC_INLINE void efac_ring_tell_position(const efac_ring *ring)
{
    *ring->doorbell = (uint16_t)ring->position;
}

/* ---- Sending ---- */

EFAC_INLINE void efac_send_ring_flush(efac_send_ring *sq)
{
    efac_barrier_write_combining(); /* orders the requests before their doorbell */
    efac_ring_tell_position(&sq->ring);
    sq->batch = 0;
}

EFAC_INLINE uint64_t efac_wqe_extent(uint32_t length, uint32_t key)
{
    return (uint64_t)key << 32 | length;
}

/*
 * Writes a work request, ringing the doorbell only to end a full batch. `data` is its second 32
 * bytes. `more`, the next 48 inline bytes, may be NULL and is read only on a wide ring.
 */
EFAC_INLINE void efac_send_ring_push(efac_send_ring *sq, efac_wqe_head head, const uint64_t data[4],
                                     const uint8_t *more)
{
    if (EFAC_UNLIKELY(sq->batch == sq->batch_max)) {
        efac_send_ring_flush(sq);
    }
    if (sq->batch++ == 0) {
        efac_barrier_write_combining(); /* orders the last doorbell before these requests */
    }
    uint64_t control = head.control | EFAC_WQE_ALWAYS;
    control |= efac_ring_is_on_odd_lap(&sq->ring) ? EFAC_WQE_PHASE : 0;
    const uint64_t words[8] = {head.id | control << 16 | (uint64_t)head.qpn << 32 |
                                   (uint64_t)head.length << 48,
                               head.immediate | (uint64_t)head.ah_number << 32,
                               head.qkey,
                               0,
                               data[0],
                               data[1],
                               data[2],
                               data[3]};
    uint8_t *entry = efac_ring_entry(&sq->ring);
    sq->ring.position++;
    efac_write_device_block(entry, words);
    if (EFAC_UNLIKELY(sq->ring.entry_size > EFAC_DEVICE_BLOCK)) {
        uint64_t rest[8] = {0};
        if (more) {
            memcpy(rest, more, EFAC_WIDE_WQE_INLINE - EFAC_WQE_INLINE);
        }
        efac_write_device_block(entry + EFAC_DEVICE_BLOCK, rest);
    }
}

/* ---- Receiving ---- */

EFAC_INLINE void efac_receive_ring_push(efac_ring *rq, uint16_t id, uint64_t address,
                                        uint16_t length, uint32_t key)
{
    const uint64_t first_and_last = UINT64_C(3) << 30;
    const uint64_t descriptor[2] = {address, id | (uint64_t)length << 16 |
                                                 ((key & EFAC_LOCAL_KEY_MASK) | first_and_last)
                                                     << 32};
    memcpy(efac_ring_entry(rq), descriptor, sizeof descriptor);
    rq->position++;
}

EFAC_INLINE void efac_receive_ring_flush(const efac_ring *rq)
{
    efac_barrier_to_device(); /* orders the descriptors before their doorbell */
    efac_ring_tell_position(rq);
}

/* ---- Completions ---- */

/* The device writes phase 1 on the first lap. */
EFAC_INLINE bool efac_completion_ring_has_entry(const efac_ring *cq)
{
    const volatile uint8_t *flags = efac_ring_entry(cq) + offsetof(efac_cqe, flags);
    return (bool)(*flags & EFAC_CQE_PHASE) != efac_ring_is_on_odd_lap(cq);
}

/* Call only after efac_completion_ring_has_entry. The entry is valid until the CQ's doorbell. */
EFAC_INLINE const efac_cqe *efac_completion_ring_pop(efac_ring *cq)
{
    const efac_cqe *entry = (const efac_cqe *)efac_ring_entry(cq);
    efac_barrier_from_device(); /* orders the phase bit's read before the entry's and data's */
    cq->position++;
    return entry;
}

/*
 * Frees the entries before `position`. The doorbell is an uncached write, and the device needs it
 * only to know that the CQ has room, so it is rung only when the spare entries are used up.
 */
EFAC_INLINE void efac_completion_ring_release(efac_completion_ring *cq, uint32_t position)
{
    cq->ring.position = position;
    if (position - cq->told > cq->lag_max && cq->ring.doorbell) {
        efac_barrier_from_device(); /* orders our reads of the entries before their reuse */
        efac_ring_tell_position(&cq->ring);
        cq->told = position;
    }
}

#endif
