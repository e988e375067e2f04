/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/shm/ring.h"

#include <assert.h>

/* A writer claims a ring only after this many packets, so start-up collectives take no rings. */
#define PACKETS_BEFORE_RING 32

void efac_shm_writer_init(efac_shm_writer *writer, efac_shm_segment *segment)
{
    *writer = (efac_shm_writer){.segment = segment,
                                .mask = EFAC_SHM_QUEUE_SIZE - 1,
                                .consumed = &segment->queue_consumed.bytes};
    efac_shm_refresh(writer);
}

void efac_shm_reader_init_queue(efac_shm_reader *reader, efac_shm_segment *segment)
{
    *reader = (efac_shm_reader){.bytes = segment->queue,
                                .mask = EFAC_SHM_QUEUE_SIZE - 1,
                                .consumed = &segment->queue_consumed.bytes};
}

void efac_shm_reader_init_ring(efac_shm_reader *reader, efac_shm_segment *segment, unsigned ring)
{
    *reader = (efac_shm_reader){.bytes = efac_shm_ring_bytes(segment, ring),
                                .mask = segment->ring_size - 1,
                                .consumed = &segment->ring_consumed[ring].bytes};
}

void efac_shm_refresh(efac_shm_writer *writer)
{
    writer->limit = atomic_load_explicit(writer->consumed, memory_order_acquire) + writer->mask + 1;
}

bool efac_shm_ring_takes(efac_shm_writer *writer, size_t size)
{
    size_t packets = size / (4 * EFAC_KIB) + 2;
    uint64_t end = writer->position + size + packets * 2 * EFAC_SHM_HEADERS_MAX;
    if (end >= writer->limit) {
        efac_shm_refresh(writer);
    }
    return end < writer->limit;
}

/* Packets still in the queue may be overtaken; sequence numbers restore their order. */
static void move_to_ring(efac_shm_writer *writer, uint32_t ring, uint64_t position)
{
    efac_shm_segment *segment = writer->segment;
    writer->ring = efac_shm_ring_bytes(segment, ring);
    writer->ring_number = (uint8_t)ring;
    writer->position = position;
    writer->mask = segment->ring_size - 1;
    writer->consumed = &segment->ring_consumed[ring].bytes;
    efac_shm_refresh(writer);
}

static void claim_returned_ring(efac_shm_writer *writer)
{
    for (uint32_t ring = 0; ring < writer->segment->ring_count && !writer->ring; ring++) {
        _Atomic uint64_t *left_at = &writer->segment->ring_left_at[ring];
        uint64_t seen = atomic_load_explicit(left_at, memory_order_relaxed);
        if (seen && atomic_compare_exchange_weak(left_at, &seen, 0)) {
            move_to_ring(writer, ring, seen - 1);
        }
    }
}

static void claim_ring(efac_shm_writer *writer)
{
    efac_shm_segment *segment = writer->segment;
    uint32_t ring = atomic_load_explicit(&segment->rings_claimed, memory_order_relaxed);
    do {
        if (ring >= segment->ring_count) {
            claim_returned_ring(writer);
            return;
        }
    } while (!atomic_compare_exchange_weak(&segment->rings_claimed, &ring, ring + 1));
    move_to_ring(writer, ring, 0);
}

void efac_shm_give_back_ring(const efac_shm_writer *writer)
{
    if (writer->ring) {
        atomic_store_explicit(&writer->segment->ring_left_at[writer->ring_number],
                              writer->position + 1, memory_order_release);
    }
}

static efac_shm_record *queue_reserve(efac_shm_writer *writer, size_t size)
{
    _Atomic uint64_t *reserved = &writer->segment->queue_reserved.bytes;
    size_t span = efac_shm_span(size, EFAC_SHM_QUEUE_GRAIN);
    uint64_t start = atomic_load_explicit(reserved, memory_order_relaxed);
    do {
        if (start + span > writer->limit) {
            return NULL;
        }
    } while (!atomic_compare_exchange_weak_explicit(reserved, &start, start + span,
                                                    memory_order_relaxed, memory_order_relaxed));
    return efac_shm_record_at(writer->segment->queue, start, writer->mask);
}

efac_shm_record *efac_shm_reserve(efac_shm_writer *writer, size_t size)
{
    assert(size > 0 && size <= efac_shm_chunk_max(writer) + EFAC_SHM_HEADERS_MAX);
    if (!writer->ring && ++writer->queued_packets % PACKETS_BEFORE_RING == 0) {
        claim_ring(writer);
    }
    return writer->ring ? efac_shm_ring_reserve(writer, size) : queue_reserve(writer, size);
}

void efac_shm_queue_consume(efac_shm_reader *reader, size_t size)
{
    size_t span = efac_shm_span(size, EFAC_SHM_QUEUE_GRAIN);
    size_t start = reader->position & reader->mask;
    size_t end = efac_min(start + span, EFAC_SHM_QUEUE_SIZE);
    for (size_t offset = start; offset < end; offset += EFAC_SHM_QUEUE_GRAIN) {
        efac_shm_record *place = efac_shm_record_at(reader->bytes, offset, reader->mask);
        atomic_store_explicit(&place->size, 0, memory_order_relaxed);
    }
    reader->position += span;
    atomic_store_explicit(reader->consumed, reader->position, memory_order_release);
}

static void visit_records(efac_shm_reader reader, bool is_ring, efac_shm_visitor *visit,
                          void *context)
{
    reader.position = atomic_load_explicit(reader.consumed, memory_order_acquire);
    uint64_t last = reader.position + reader.mask;
    efac_shm_record *record;
    uint32_t size;
    while (reader.position <= last && (size = efac_shm_peek(&reader, &record)) &&
           efac_shm_size_is_valid(&reader, size)) {
        visit(context, record, size);
        reader.position = is_ring ? efac_shm_ring_next(reader.position, size)
                                  : reader.position + efac_shm_span(size, EFAC_SHM_QUEUE_GRAIN);
    }
}

void efac_shm_visit_unread(const efac_shm_writer *writer, efac_shm_visitor *visit, void *context)
{
    efac_shm_reader queue;
    efac_shm_reader_init_queue(&queue, writer->segment);
    visit_records(queue, false, visit, context);
    if (writer->ring) {
        efac_shm_reader ring = {writer->ring, 0, writer->mask, writer->consumed};
        visit_records(ring, true, visit, context);
    }
}
