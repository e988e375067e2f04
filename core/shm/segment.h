/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A rank's inbox: one System V segment with a queue for all senders, rings for the busy ones, and
 * the CMA jobs of large messages.
 */
#ifndef EFAC_SHM_SEGMENT_H
#define EFAC_SHM_SEGMENT_H

#include "core/util/error.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

#define EFAC_SHM_NO_SEGMENT (-1)
#define EFAC_SHM_RINGS_MAX 8
#define EFAC_SHM_JOBS 128
#define EFAC_SHM_QUEUE_SIZE (128 * EFAC_KIB)
/* The payload of a packet: in any ring and in the queue, and in the largest rings. */
#define EFAC_SHM_CHUNK (8 * EFAC_KIB)
#define EFAC_SHM_LONG_CHUNK (32 * EFAC_KIB)
#define EFAC_SHM_HEADERS_MAX 128
#define EFAC_SHM_PACKET_MAX (EFAC_SHM_CHUNK + EFAC_SHM_HEADERS_MAX)
/* A record that starts near the end of a ring runs on into this space instead of wrapping. */
#define EFAC_SHM_OVERRUN(chunk) ((chunk) + 2 * (size_t)EFAC_SHM_HEADERS_MAX)

/* Takes two cache lines, because prefetchers fetch lines in pairs. */
typedef struct efac_shm_position {
    alignas(2 * EFAC_CACHE_LINE) _Atomic uint64_t bytes;
} efac_shm_position;

/* A large copy that both ends work on; see cma.h. */
typedef struct efac_shm_job {
    alignas(EFAC_CACHE_LINE) _Atomic uint64_t unclaimed;
    _Atomic uint32_t helper_finished;
    _Atomic bool helper_failed;
} efac_shm_job;

typedef struct efac_shm_segment {
    uint64_t owner_id;
    uint64_t owner_address; /* of this struct in the owner, to prove that a pid is the owner's */
    uint64_t owner_pid_namespace;
    int32_t owner_pid;
    uint32_t ring_count;
    uint32_t ring_size;
    _Atomic uint32_t rings_claimed;
    _Atomic bool stopped_reading; /* the owner will read no more */
    _Atomic bool closed;          /* the owner will not write to other ranks either */
    /* For a ring that was given back: the position for its next writer, plus 1. Otherwise 0. */
    _Atomic uint64_t ring_left_at[EFAC_SHM_RINGS_MAX];
    efac_shm_position queue_reserved;
    efac_shm_position queue_consumed;
    efac_shm_position ring_consumed[EFAC_SHM_RINGS_MAX];
    efac_shm_job jobs[EFAC_SHM_JOBS];
    alignas(2 *
            EFAC_CACHE_LINE) uint8_t queue[EFAC_SHM_QUEUE_SIZE + EFAC_SHM_OVERRUN(EFAC_SHM_CHUNK)];
    uint8_t rings[];
} efac_shm_segment;

/* With `shared` false the segment is private memory, enough for sends to self. */
int efac_shm_segment_create(uint64_t owner_id, unsigned local_ranks, size_t unexpected_budget,
                            bool shared, efac_shm_segment **segment, int32_t *segment_id,
                            efac_error *error);
void efac_shm_segment_destroy(efac_shm_segment *segment, int32_t segment_id);

/* Returns -FI_ENOENT when the owner has gone. */
int efac_shm_segment_attach(int32_t segment_id, uint64_t owner_id, efac_shm_segment **segment,
                            efac_error *error);
void efac_shm_segment_detach(efac_shm_segment *segment);
void efac_shm_segment_stop_reading(efac_shm_segment *segment);
/* Does the owner still read? Sees a killed owner only in our PID namespace. Makes system calls. */
bool efac_shm_owner_reads(efac_shm_segment *segment);

static inline bool efac_shm_segment_is_closed(efac_shm_segment *segment)
{
    return atomic_load_explicit(&segment->closed, memory_order_acquire);
}

/* Returns an id that is equal in processes that can attach each other's segments. */
uint64_t efac_shm_node_id(void);

/* The ids of one host's IPC namespaces differ only in their lower halves. */
static inline bool efac_shm_same_host(uint64_t node_id, uint64_t other)
{
    return node_id >> 32 == other >> 32;
}

/* The most payload in one packet of a ring, or of the queue. */
static inline size_t efac_shm_chunk_of(size_t ring_size)
{
    return efac_min(efac_max(ring_size / (EFAC_SHM_QUEUE_SIZE / EFAC_SHM_CHUNK), EFAC_SHM_CHUNK),
                    EFAC_SHM_LONG_CHUNK);
}

static inline size_t efac_shm_ring_stride(size_t ring_size)
{
    return ring_size + EFAC_SHM_OVERRUN(efac_shm_chunk_of(ring_size));
}

static inline uint8_t *efac_shm_ring_bytes(efac_shm_segment *segment, unsigned ring)
{
    return segment->rings + ring * efac_shm_ring_stride(segment->ring_size);
}

#endif
