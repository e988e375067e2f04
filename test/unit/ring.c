/* SPDX-License-Identifier: BSD-3-Clause */
/* The shared-memory queue and private rings. */
#include "test/unit/operation.h"

#include <sched.h>

/* One writer and its reader. A record's immediate is its number, which also picks its pattern. */
typedef struct channel {
    efac_shm_writer writer;
    efac_shm_reader reader;
    uint32_t written;
    uint32_t read;
} channel;

static efac_shm_segment *segment_without_rings(void)
{
    efac_shm_segment *segment = node_open()->endpoint->inbox;
    segment->rings_claimed = segment->ring_count;
    return segment;
}

static bool try_write(efac_shm_writer *writer, size_t size, uint32_t number)
{
    efac_shm_refresh(writer);
    efac_shm_record *record = efac_shm_reserve(writer, size);
    if (record) {
        pattern_fill(record->bytes, size, number);
        efac_shm_commit(record, number, size);
    }
    return record;
}

static bool write_next(channel *path, size_t size)
{
    bool written = try_write(&path->writer, size, path->written);
    path->written += written;
    return written;
}

static void read_next(channel *path, size_t size)
{
    efac_shm_record *record;
    assert_int_equal(efac_shm_peek(&path->reader, &record), size);
    assert_int_equal(record->immediate, path->read);
    assert_pattern(record->bytes, size, path->read++);
    (path->writer.ring ? efac_shm_ring_consume : efac_shm_queue_consume)(&path->reader, size);
}

static void assert_empty(const efac_shm_reader *reader)
{
    efac_shm_record *record;
    assert_int_equal(efac_shm_peek(reader, &record), 0);
}

static channel open_queue(void)
{
    channel path = {0};
    efac_shm_segment *segment = segment_without_rings();
    efac_shm_writer_init(&path.writer, segment);
    efac_shm_reader_init_queue(&path.reader, segment);
    return path;
}

static channel open_ring(void)
{
    channel path = {0};
    efac_shm_segment *segment = node_open()->endpoint->inbox;
    efac_shm_writer_init(&path.writer, segment);
    efac_shm_reader_init_ring(&path.reader, segment, 0);
    while (!path.writer.ring) {
        REQUIRE(try_write(&path.writer, 1, 0));
    }
    path.written = 1;
    read_next(&path, 1);
    return path;
}

/* Old payload lies wherever a record may start, and must never read as one. */
static void wrap_with_every_size(channel path)
{
    for (size_t size = 1; size <= EFAC_SHM_PACKET_MAX; size++) {
        assert_true(write_next(&path, size));
        read_next(&path, size);
        assert_empty(&path.reader);
    }
}

TEST(queue_wraps_with_every_size)
{
    wrap_with_every_size(open_queue());
}

TEST(ring_wraps_with_every_size)
{
    wrap_with_every_size(open_ring());
}

static void fill_and_empty(channel path, size_t grain)
{
    const size_t sizes[] = {1, 24, 25, 56, 57, 1000, EFAC_SHM_PACKET_MAX, 24};
    size_t capacity = path.writer.mask + 1;
    for (const size_t *size = sizes; size < sizes + EFAC_COUNT_OF(sizes); size++) {
        /* A ring aligns large records, which makes each after the first a whole number of lines. */
        bool aligned = path.writer.ring && *size >= EFAC_SHM_ALIGNED_SIZE;
        size_t span = efac_shm_span(*size, aligned ? EFAC_CACHE_LINE : grain);
        if (aligned) {
            assert_true(write_next(&path, *size));
            read_next(&path, *size);
            assert_int_equal((path.writer.position + EFAC_SHM_DATA_OFFSET) % EFAC_CACHE_LINE, 0);
        }
        while (write_next(&path, *size)) {
            REQUIRE((path.written - path.read) * span <= capacity);
        }
        assert_true((path.written - path.read + 1) * span >= capacity);
        read_next(&path, *size);
        assert_true(write_next(&path, *size));
        assert_false(write_next(&path, *size));
        while (path.read < path.written) {
            read_next(&path, *size);
        }
        assert_empty(&path.reader);
    }
}

TEST(full_queue_refuses_until_read)
{
    fill_and_empty(open_queue(), EFAC_SHM_QUEUE_GRAIN);
}

TEST(full_ring_refuses_until_read)
{
    fill_and_empty(open_ring(), EFAC_SHM_RING_GRAIN);
}

TEST(smallest_records_never_lie_across_two_lines)
{
    channel path = open_ring();
    const size_t smallest = EFAC_SHM_RING_GRAIN - sizeof(efac_shm_record);
    for (size_t before = 1; before < 2 * (size_t)EFAC_SHM_ALIGNED_SIZE; before++) {
        /* The first after a large one lies where another large one would. */
        const size_t sizes[] = {before, smallest};
        for (size_t i = 0; i < EFAC_COUNT_OF(sizes); i++) {
            assert_true(write_next(&path, sizes[i]));
            read_next(&path, sizes[i]);
        }
        assert_true(path.writer.position % EFAC_CACHE_LINE + EFAC_SHM_RING_GRAIN <=
                    EFAC_CACHE_LINE);
    }
}

enum {
    PRODUCERS = 4,
    RECORDS_EACH = 5000
};

typedef struct producer {
    pthread_t thread;
    efac_shm_writer writer;
    uint32_t first;
    uint32_t read;
} producer;

static size_t size_of_record(uint32_t number)
{
    return 1 + number * 37 % 300;
}

static void *produce(void *argument)
{
    producer *self = argument;
    for (uint32_t number = self->first; number < self->first + RECORDS_EACH; number++) {
        while (!try_write(&self->writer, size_of_record(number), number)) {
            sched_yield();
        }
    }
    return NULL;
}

TEST(queue_keeps_the_order_of_each_producer)
{
    static producer producers[PRODUCERS];
    channel path = open_queue();
    for (uint32_t i = 0; i < PRODUCERS; i++) {
        producers[i] = (producer){.writer = path.writer, .first = i * RECORDS_EACH};
        assert_int_equal(pthread_create(&producers[i].thread, NULL, produce, &producers[i]), 0);
    }
    for (uint32_t i = 0; i < PRODUCERS * RECORDS_EACH; i++) {
        efac_shm_record *record;
        while (!efac_shm_peek(&path.reader, &record)) {
            sched_yield();
        }
        REQUIRE(record->immediate < PRODUCERS * RECORDS_EACH);
        producer *source = &producers[record->immediate / RECORDS_EACH];
        path.read = source->first + source->read++;
        read_next(&path, size_of_record(path.read));
    }
    for (uint32_t i = 0; i < PRODUCERS; i++) {
        pthread_join(producers[i].thread, NULL);
    }
    assert_empty(&path.reader);
}

/* So many wait in the queue that packets in the rings overtake them. One sender gets no ring. */
TEST(switch_to_a_ring_keeps_order)
{
    enum {
        SENDERS = 5,
        EACH = 100
    };
    fixture.config.local_ranks = SENDERS - 1;
    node *receiver = node_open();
    const node *senders[SENDERS];
    const operation *sends[SENDERS][EACH];
    for (size_t i = 0; i < SENDERS; i++) {
        senders[i] = node_open();
        shake_hands(senders[i], receiver);
    }
    for (size_t i = 0; i < SENDERS; i++) {
        for (size_t j = 0; j < EACH; j++) {
            sends[i][j] = post_send(senders[i], receiver, MESSAGE(.size = 8));
        }
        assert_int_equal(peer_of(senders[i], receiver)->shm.writer->ring != NULL, i < SENDERS - 1);
    }
    for (size_t i = 0; i < SENDERS; i++) {
        for (size_t j = 0; j < EACH; j++) {
            expect_delivery(sends[i][j], post_receive(receiver, senders[i], MESSAGE(.size = 8)));
        }
    }
    assert_true(receiver->counters->reordered_packets > 0);
}

TEST(rings_are_large_only_with_few_ranks_and_a_large_budget)
{
    const struct {
        unsigned ranks;
        size_t budget_mib, ring_kib;
    } cases[] = {{1, 128, 256},  {2, 128, 2048}, {2, 64, 1024}, {2, 0, 256},
                 {4, 128, 1024}, {8, 128, 256},  {64, 128, 64}};
    for (size_t i = 0; i < EFAC_COUNT_OF(cases); i++) {
        fixture.config.local_ranks = cases[i].ranks;
        fixture.config.unexpected_budget = cases[i].budget_mib * EFAC_MIB;
        assert_int_equal(node_open()->endpoint->inbox->ring_size, cases[i].ring_kib * EFAC_KIB);
    }
}

TEST(ring_given_back_serves_one_later_writer)
{
    channel path = open_ring();
    efac_shm_segment *segment = path.writer.segment;
    efac_shm_writer other;
    segment->rings_claimed = segment->ring_count;
    REQUIRE(write_next(&path, 100));
    efac_shm_give_back_ring(&path.writer);
    efac_shm_writer_init(&path.writer, segment);
    efac_shm_writer_init(&other, segment);
    while (!path.writer.ring) {
        REQUIRE(try_write(&path.writer, 1, path.written));
    }
    read_next(&path, 100);
    read_next(&path, 1);
    assert_empty(&path.reader);
    while (try_write(&other, 1, 0)) {
        assert_null(other.ring);
    }
}

TEST(overwriting_copies_exactly_at_any_distance)
{
    enum {
        ROOM = 16384,
        START = 64
    };
    static alignas(4096) uint8_t from[ROOM];
    static alignas(4096) uint8_t to[ROOM];
    const size_t sizes[] = {0, 16, EFAC_COPY_SHORT_MAX, EFAC_COPY_SHORT_MAX + 1, 8192, 12289};
    for (uint32_t offset = 0; offset < 2 * START; offset++) {
        for (size_t i = 0; i < EFAC_COUNT_OF(sizes); i++) {
            memset(from, 1, ROOM);
            memset(to, 0, ROOM);
            pattern_fill(from + offset, sizes[i], offset);
            efac_overwrite(to + START, from + offset, sizes[i]);
            assert_pattern(to + START, sizes[i], offset);
            assert_int_equal(to[START - 1] | to[START + sizes[i]], 0);
        }
    }
}

SUITE("ring", cmocka_unit_test(overwriting_copies_exactly_at_any_distance),
      ON_SHM(rings_are_large_only_with_few_ranks_and_a_large_budget),
      ON_SHM(queue_wraps_with_every_size), ON_SHM(ring_wraps_with_every_size),
      ON_SHM(full_queue_refuses_until_read), ON_SHM(full_ring_refuses_until_read),
      ON_SHM(smallest_records_never_lie_across_two_lines),
      ON_SHM(queue_keeps_the_order_of_each_producer), ON_SHM(switch_to_a_ring_keeps_order),
      ON_SHM(ring_given_back_serves_one_later_writer))
