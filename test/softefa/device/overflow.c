/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The CQ doorbell carries the reader's position, but libefa does not ring it after a poll that
 * ran the queue empty. So before a CQ is called full, two more witnesses are heard: the sizes of
 * the queues that feed it, and the position that libefa keeps in the reader's memory.
 */
#include "overflow.h"

#include "cq.h"
#include "dma.h"

/* libefa's state of a ring, the same from rdma-core 44 to 65. Its place behind the struct ibv_cq
 * varies, so it is recognised by its contents. */
struct library_ring {
    uint16_t consumed;
    int32_t phase;
    uint64_t buffer;
    uint32_t mask;
    uint32_t entry_bytes;
};

enum {
    LIBRARY_SEARCH_BYTES = 1024
};

/* Summed over the CQ's rings, as in the doorbell. */
static bool read_library_count(const struct cq *cq, uint16_t *count)
{
    uint32_t found = 0;
    struct library_ring ring;
    struct region where = {&fabric->contexts[cq->context], cq->user_handle, sizeof(ring)};

    *count = 0;
    for (; where.address < cq->user_handle + LIBRARY_SEARCH_BYTES; where.address += 8) {
        if (!dma_peek(where, &ring)) {
            return false;
        }
        if (ring.mask == cq->depth - 1 && ring.entry_bytes == cq->entry_bytes &&
            (ring.phase == 0 || ring.phase == 1) && ring.buffer) {
            *count += ring.consumed;
            if (++found == cq->rings) {
                return true;
            }
        }
    }
    return false;
}

/* A 16-bit count that has not changed may be whole laps old, and so says nothing. */
static void believe(struct cq *cq, uint16_t count, uint16_t *last_seen)
{
    uint16_t advance = (uint16_t)(count - cq->consumed);

    if (count != *last_seen && advance <= cq->produced - cq->consumed) {
        cq->consumed += advance;
    }
    *last_seen = count;
}

static bool known_to_have_room(const struct cq *cq)
{
    return cq->produced - cq->consumed < cq->depth;
}

bool overflow_is_next(struct cq *cq)
{
    uint16_t count;

    if (known_to_have_room(cq)) {
        return false;
    }
    /* An unread completion holds its SQ or RQ slot, unless it is unsolicited. */
    if (cq->queue_slots + cq->unsolicited <= cq->depth) {
        cq->consumed = cq->produced - cq->depth + 1;
        return false;
    }
    believe(cq, (uint16_t)cq_memory(cq)->doorbell, &cq->last_doorbell);
    if (!known_to_have_room(cq) && read_library_count(cq, &count)) {
        believe(cq, count, &cq->last_library_count);
    }
    return !known_to_have_room(cq);
}
