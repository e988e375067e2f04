/* SPDX-License-Identifier: BSD-3-Clause */
/* core/shm/ring.c itself, with its atomics handed to the explorer and room for four grains. */
#include "core/shm/segment.h"
#include "test/interleavings/atomics.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GRAINS 4
#define WRITERS_MAX 3

static void store_in(const char *function, const void *address, uint64_t value, memory_order order);

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-suspicious-include) */
#undef EFAC_SHM_QUEUE_SIZE
#undef atomic_store_explicit
#define EFAC_SHM_QUEUE_SIZE ((size_t)GRAINS * EFAC_SHM_QUEUE_GRAIN)
#define atomic_store_explicit(address, value, order) store_in(__func__, address, value, order)
#include "core/shm/ring.c"
/* NOLINTEND(bugprone-macro-parentheses,bugprone-suspicious-include) */

/* When a writer gets a private ring. */
enum ring_use {
    FROM_THE_START, /* if there is one for it */
    IN_MID_STREAM,  /* after one packet in the queue */
    IN_TURNS,       /* there is one, and each gives it back */
};

static const struct scene {
    const char *name;
    unsigned writers;
    unsigned rings;
    unsigned packets; /* of each writer */
    enum ring_use use;
} scenes[] = {
    {"queue", 2, 0, 2, FROM_THE_START},          {"lone-queue", 1, 0, 8, FROM_THE_START},
    {"crowded-queue", 3, 0, 1, FROM_THE_START},  {"ring", 1, 1, 8, FROM_THE_START},
    {"contested-ring", 2, 1, 3, FROM_THE_START}, {"move", 1, 1, 6, IN_MID_STREAM},
    {"two-moves", 2, 2, 2, IN_MID_STREAM},       {"returned-ring", 2, 1, 3, IN_TURNS},
};

static const struct scene *scene;
static efac_shm_segment *segment;

/* The explorer cannot see the plain store of the immediate, so its place is checked here. */
static void store_in(const char *function, const void *address, uint64_t value, memory_order order)
{
    if (strcmp(function, "efac_shm_commit") == 0) {
        explored_require(((const efac_shm_record *)address)->immediate, "a late immediate");
    }
    explored_store(address, value, explored_order(function, order));
}

/* Lengths of one and two grains, so that records come to start where payload has been. */
static size_t packet_size(unsigned packet, size_t grain)
{
    unsigned short_one = scene->use == IN_TURNS ? 0 : 1; /* so that the next writer need not wait */
    return (packet % 3 == short_one ? 1 : 2) * grain - sizeof(efac_shm_record);
}

static uint64_t payload(unsigned writer, unsigned packet)
{
    return (packet + 1) * 1000 + writer;
}

static efac_shm_record *await_room(efac_shm_writer *writer, unsigned packet, size_t *grain)
{
    for (;;) {
        bool in_ring = writer->ring || (scene->use == IN_MID_STREAM && packet > 0);
        *grain = in_ring ? EFAC_SHM_RING_GRAIN : EFAC_SHM_QUEUE_GRAIN;
        efac_shm_record *record = efac_shm_reserve(writer, packet_size(packet, *grain));
        if (record) {
            return record;
        }
        uint64_t limit = writer->limit;
        efac_shm_refresh(writer);
        if (writer->limit == limit) {
            explored_spin();
        }
    }
}

static void write_packets(unsigned index)
{
    efac_shm_writer writer;
    efac_shm_writer_init(&writer, segment);
    if (scene->use == IN_MID_STREAM) {
        writer.queued_packets = PACKETS_BEFORE_RING - 2;
    } else if (scene->rings) {
        claim_ring(&writer);
    }
    if (scene->use == IN_TURNS && !writer.ring) {
        explored_spin();
    }
    for (unsigned packet = 0; packet < scene->packets; packet++) {
        size_t grain;
        efac_shm_record *record = await_room(&writer, packet, &grain);
        size_t size = packet_size(packet, grain);
        explored_store(record->bytes, payload(index, packet), memory_order_relaxed);
        if (size > grain) {
            explored_store((uint8_t *)record + grain, payload(index, packet), memory_order_relaxed);
        }
        record->immediate = 0;
        efac_shm_commit(record, 1, size);
    }
    if (scene->use == IN_TURNS) {
        efac_shm_give_back_ring(&writer);
    }
}

static uint32_t read_packet(const efac_shm_reader *reader, size_t grain, unsigned *received)
{
    efac_shm_record *record;
    uint32_t size = efac_shm_peek(reader, &record);
    if (size == 0) {
        explored_spin();
    }
    uint64_t first = explored_plain_read(record->bytes);
    unsigned writer = first % 1000;
    explored_require(writer < scene->writers && first == payload(writer, received[writer]),
                     "a packet lost, repeated or out of order");
    explored_require(size == packet_size(received[writer]++, grain), "a wrong size");
    explored_require(size < grain || explored_plain_read((uint8_t *)record + grain) == first,
                     "wrong data");
    return size;
}

/* Returns how many packets each ring had. */
static unsigned read_rings(void)
{
    unsigned first = scene->use == IN_MID_STREAM;
    unsigned packets = scene->packets * (scene->use == IN_TURNS ? scene->writers : 1) - first;
    unsigned received[WRITERS_MAX] = {first, first, first};
    for (unsigned ring = 0; ring < scene->rings; ring++) {
        efac_shm_reader reader;
        efac_shm_record *record;
        if (explored_load(&segment->rings_claimed, memory_order_relaxed) <= ring) {
            explored_spin();
        }
        efac_shm_reader_init_ring(&reader, segment, ring);
        for (unsigned left = packets; left > 0; left--) {
            efac_shm_ring_consume(&reader, read_packet(&reader, EFAC_SHM_RING_GRAIN, received));
        }
        explored_require(efac_shm_peek(&reader, &record) == 0, "a packet that nobody sent");
    }
    return packets;
}

/* The rings go first, so a writer that has moved overtakes what it left in the queue. */
static void read_packets(void)
{
    unsigned received[WRITERS_MAX] = {0};
    efac_shm_reader reader;
    efac_shm_record *record;
    unsigned left = scene->writers * scene->packets - scene->rings * read_rings();
    efac_shm_reader_init_queue(&reader, segment);
    for (; left > 0; left--) {
        efac_shm_queue_consume(&reader, read_packet(&reader, EFAC_SHM_QUEUE_GRAIN, received));
    }
    explored_require(efac_shm_peek(&reader, &record) == 0, "a packet that nobody sent");
}

static void run_thread(unsigned index)
{
    if (index < scene->writers) {
        write_packets(index);
    } else {
        read_packets();
    }
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(scenes[0]); i++) {
        scene = strcmp(argv[1], scenes[i].name) == 0 ? &scenes[i] : scene;
    }
    if (!scene || argc > 2) {
        fputs("Usage: [RELAX=FUNCTION] ring SCENE; ring.tap has the scenes.\n", stderr);
        return 2;
    }
    segment = aligned_alloc(alignof(efac_shm_segment), sizeof(*segment) + 32 * EFAC_KIB);
    if (!segment) {
        perror("ring");
        return 2;
    }
    segment->ring_count = scene->rings;
    segment->ring_size = GRAINS * EFAC_SHM_RING_GRAIN;
    struct exploration result = explore(run_thread, scene->writers + 1);
    free(segment);
    return explored_report(result);
}
