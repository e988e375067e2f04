/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Records in a byte ring. A record's size is also its ready flag, so the reader polls the cache
 * line that brings the data. The word where the next record will start must therefore read 0 until
 * that record is committed. On a private ring the writer clears the word; in the shared queue,
 * where a writer does not own what follows its record, the reader clears every possible start.
 */
#ifndef EFAC_SHM_RING_H
#define EFAC_SHM_RING_H

#include "core/shm/segment.h"
#include "core/util/copy.h"

/* Half a cache line, so that the smallest records never straddle two lines. */
#define EFAC_SHM_RING_GRAIN 32
/* After a packet of this size or more, the next packet's payload is aligned to a cache line. */
#define EFAC_SHM_ALIGNED_SIZE 256
#define EFAC_SHM_DATA_OFFSET 24
#define EFAC_SHM_CLAIM_AHEAD (3 * (uint64_t)EFAC_CACHE_LINE)
#define EFAC_SHM_QUEUE_GRAIN EFAC_CACHE_LINE

typedef struct efac_shm_record {
    _Atomic uint32_t size; /* of bytes[], never 0 */
    uint32_t immediate;
    uint8_t bytes[];
} efac_shm_record;

/* This rank's state for writing to one peer's segment. */
typedef struct efac_shm_writer {
    uint8_t *ring;     /* the private ring, once there is one */
    uint64_t position; /* in the private ring */
    uint64_t limit;    /* the position up to which there was room at the last refresh */
    uint64_t mask;
    _Atomic uint64_t *consumed;
    efac_shm_segment *segment;
    uint32_t queued_packets;
    uint8_t ring_number;
    uint8_t cma_state;
} efac_shm_writer;

typedef struct efac_shm_reader {
    uint8_t *bytes;
    uint64_t position;
    uint64_t mask;
    _Atomic uint64_t *consumed;
} efac_shm_reader;

void efac_shm_writer_init(efac_shm_writer *writer, efac_shm_segment *segment);
void efac_shm_reader_init_queue(efac_shm_reader *reader, efac_shm_segment *segment);
void efac_shm_reader_init_ring(efac_shm_reader *reader, efac_shm_segment *segment, unsigned ring);
/* Returns the private ring, if any, for another writer to claim. `writer` must write no more. */
void efac_shm_give_back_ring(const efac_shm_writer *writer);

/* Reserves a record in the ring or the queue; NULL if full. Commit it before reserving again. */
efac_shm_record *efac_shm_reserve(efac_shm_writer *writer, size_t size);
/* Updates `limit` from the reader's position, the one cache line that both sides touch. */
void efac_shm_refresh(efac_shm_writer *writer);
/* Has the private ring room now for `size` bytes of payload, in packets of 4 KiB or more? */
bool efac_shm_ring_takes(efac_shm_writer *writer, size_t size);
void efac_shm_queue_consume(efac_shm_reader *reader, size_t size);

typedef void efac_shm_visitor(void *context, const efac_shm_record *record, uint32_t size);
/* Once the owner has stopped reading: visits what is left in our ring and in the shared queue. */
void efac_shm_visit_unread(const efac_shm_writer *writer, efac_shm_visitor *visit, void *context);

/* Of the private ring, or else of the queue. */
static inline size_t efac_shm_ring_size(const efac_shm_writer *writer)
{
    return writer->mask + 1;
}

static inline size_t efac_shm_chunk_max(const efac_shm_writer *writer)
{
    return efac_shm_chunk_of(efac_shm_ring_size(writer));
}

/* Could a writer have made a record of that size? */
EFAC_INLINE bool efac_shm_size_is_valid(const efac_shm_reader *reader, size_t size)
{
    return EFAC_LIKELY(size <= EFAC_SHM_PACKET_MAX) ||
           size <= efac_shm_chunk_of(reader->mask + 1) + EFAC_SHM_HEADERS_MAX;
}

EFAC_INLINE size_t efac_shm_span(size_t size, size_t grain)
{
    return efac_align_up(sizeof(efac_shm_record) + size, grain);
}

/* Aligns after a long record: the next is likely long too, and copies a fifth faster aligned. */
EFAC_INLINE uint64_t efac_shm_ring_next(uint64_t position, size_t size)
{
    uint64_t end = position + sizeof(efac_shm_record) + size;
    return EFAC_LIKELY(size < EFAC_SHM_ALIGNED_SIZE)
               ? efac_align_up(end, EFAC_SHM_RING_GRAIN)
               : efac_align_up(end + EFAC_SHM_DATA_OFFSET, EFAC_CACHE_LINE) - EFAC_SHM_DATA_OFFSET;
}

EFAC_INLINE efac_shm_record *efac_shm_record_at(uint8_t *bytes, uint64_t position, uint64_t mask)
{
    return (efac_shm_record *)(bytes + (position & mask));
}

EFAC_INLINE efac_shm_record *efac_shm_ring_reserve(efac_shm_writer *writer, size_t size)
{
    uint64_t start = writer->position;
    uint64_t end = efac_shm_ring_next(start, size);
    if (EFAC_UNLIKELY(end >= writer->limit)) {
        return NULL;
    }
    uint8_t *ring = writer->ring;
    uint64_t mask = writer->mask;
    writer->position = end;
    atomic_store_explicit(&efac_shm_record_at(ring, end, mask)->size, 0, memory_order_relaxed);
    return efac_shm_record_at(ring, start, mask);
}

EFAC_INLINE void efac_shm_commit(efac_shm_record *record, uint32_t immediate, size_t size)
{
    record->immediate = immediate;
    atomic_store_explicit(&record->size, (uint32_t)size, memory_order_release);
}

/*
 * After a commit, claims the cache lines of a later record of that size, so that a stream does not
 * wait for each line. Skips the nearest lines, which the reader's prefetcher would take back, and
 * long records, whose copy needs no claim.
 */
EFAC_INLINE void efac_shm_claim_ahead(const efac_shm_writer *writer, size_t size)
{
    if (!writer->ring || size > EFAC_COPY_SHORT_MAX) {
        return;
    }
    uint64_t start = writer->position + size + EFAC_SHM_CLAIM_AHEAD;
    efac_claim_lines(writer->ring + (start & writer->mask), sizeof(efac_shm_record) + size);
}

/* The size of the next record, 0 while there is none. */
EFAC_INLINE uint32_t efac_shm_peek(const efac_shm_reader *reader, efac_shm_record **record)
{
    *record = efac_shm_record_at(reader->bytes, reader->position, reader->mask);
    return atomic_load_explicit(&(*record)->size, memory_order_acquire);
}

EFAC_INLINE void efac_shm_ring_consume(efac_shm_reader *reader, size_t size)
{
    reader->position = efac_shm_ring_next(reader->position, size);
    atomic_store_explicit(reader->consumed, reader->position, memory_order_release);
}

#endif
