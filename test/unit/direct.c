/* SPDX-License-Identifier: BSD-3-Clause */
/* The rings that we drive ourselves: in plain memory, then on the device beside verbs. */
#include "config.h"

#include "test/unit/one_sided.h"

#include "core/srd/direct.h"

#include <stdalign.h>

#define ENTRIES 8
#define BATCH 3
#define UNRUNG UINT32_MAX
/* So that the 16 bits of a doorbell wrap during a test. */
#define LATE (UINT16_MAX + 1U - 2 * ENTRIES)

static alignas(EFAC_DEVICE_BLOCK) uint8_t memory[ENTRIES * 2 * EFAC_DEVICE_BLOCK];
static uint32_t doorbell;

static efac_ring ring_of(uint32_t entry_size, uint32_t position)
{
    memset(memory, 0, sizeof memory);
    doorbell = UNRUNG;
    return (efac_ring){memory, &doorbell, entry_size, ENTRIES, position};
}

TEST(a_work_request_is_laid_out_as_the_device_reads_it)
{
    static const uint8_t head[32] = {0x02, 0x01, 0xb0, 0x1c, 0x04, 0x03, 80,   0,    0x08, 0x07,
                                     0x06, 0x05, 0x0a, 0x09, 0,    0,    0x0e, 0x0d, 0x0c, 0x0b};
    uint64_t payload[EFAC_WIDE_WQE_INLINE / sizeof(uint64_t)];
    pattern_fill((uint8_t *)payload, sizeof payload, 1);
    efac_send_ring sq = {ring_of(2 * EFAC_DEVICE_BLOCK, 0), .batch_max = BATCH};
    efac_send_ring_push(&sq,
                        (efac_wqe_head){0x0102, EFAC_WQE_HAS_IMMEDIATE | EFAC_WQE_IS_INLINE, 0x0304,
                                        sizeof payload, 0x05060708, 0x090a, 0x0b0c0d0e},
                        payload, (const uint8_t *)payload + EFAC_WQE_INLINE);
    assert_memory_equal(memory, head, sizeof head);
    assert_pattern(memory + sizeof head, sizeof payload, 1);
    expect_zeros(memory + sizeof head + sizeof payload,
                 sizeof memory - sizeof head - sizeof payload);
}

TEST(the_send_ring_flips_its_phase_and_keeps_to_the_batch_limit)
{
    const uint64_t data[4] = {0};
    efac_send_ring sq = {ring_of(EFAC_DEVICE_BLOCK, LATE), .batch_max = BATCH};
    for (uint32_t i = 0; i < 4 * ENTRIES; i++) {
        efac_send_ring_push(&sq, (efac_wqe_head){.id = (uint16_t)i}, data, NULL);
        const uint8_t *entry = memory + (size_t)(i % ENTRIES) * EFAC_DEVICE_BLOCK;
        assert_int_equal(entry[0], i);
        assert_int_equal(entry[3] & 1, i / ENTRIES % 2);
        assert_int_equal(doorbell, i < BATCH ? UNRUNG : (uint16_t)(LATE + i - i % BATCH));
    }
    efac_send_ring_flush(&sq);
    assert_int_equal(doorbell, 2 * ENTRIES);
}

TEST(a_receive_descriptor_is_laid_out_as_the_device_reads_it)
{
    static const uint8_t descriptor[16] = {8, 7, 6, 5, 4, 3, 2, 1, 10, 9, 12, 11, 15, 14, 13, 0xc0};
    efac_ring rq = ring_of(sizeof descriptor, UINT16_MAX);
    efac_receive_ring_push(&rq, 0x090a, 0x0102030405060708, 0x0b0c, 0x3f0d0e0f);
    assert_int_equal(doorbell, UNRUNG);
    efac_receive_ring_flush(&rq);
    assert_int_equal(doorbell, 0);
    assert_memory_equal(memory + (ENTRIES - 1) * sizeof descriptor, descriptor, sizeof descriptor);
}

TEST(a_completion_of_the_last_lap_is_not_read_again)
{
    const uint32_t entry_size = 32;
    efac_ring cq = ring_of(entry_size, 0);
    for (uint32_t i = 0; i < 3 * ENTRIES; i++) {
        assert_false(efac_completion_ring_has_entry(&cq));
        efac_cqe written = {.id = (uint16_t)i, .flags = i / ENTRIES % 2 ? 0 : EFAC_CQE_PHASE};
        memcpy(memory + (size_t)(i % ENTRIES) * entry_size, &written, sizeof written);
        assert_true(efac_completion_ring_has_entry(&cq));
        assert_int_equal(efac_completion_ring_pop(&cq)->id, i);
    }
}

TEST(the_completion_doorbell_lags_by_the_spare_entries_at_most)
{
    for (uint32_t spare = 0; spare < ENTRIES; spare++) {
        efac_completion_ring cq = {ring_of(32, LATE), .told = LATE, .lag_max = spare};
        for (uint32_t read = 1; read <= 4 * ENTRIES; read++) {
            efac_completion_ring_release(&cq, LATE + read);
            uint32_t told = read - read % (spare + 1);
            assert_int_equal(cq.ring.position, LATE + read);
            assert_int_equal(doorbell, told ? (uint16_t)(LATE + told) : UNRUNG);
        }
    }
}

static efac_info info_of(const node *asked)
{
    efac_info info;
    efac_query(asked->endpoint, &info);
    return info;
}

TEST(direct_queues_and_verbs_understand_each_other)
{
    node *direct = node_open();
    fixture.config.direct_queues = false;
    node *verbs = node_open();
#ifdef HAVE_STRUCT_EFADV_CQ_ATTR_DOORBELL
    assert_int_equal(info_of(direct).direct_queues, !route_is("c5n"));
    assert_int_equal(direct->endpoint->rail->cq_ring.lag_max, route_is("c5n") ? 0 : 256);
#else
    assert_false(info_of(direct).direct_queues);
#endif
    assert_false(info_of(verbs).direct_queues);
    shake_hands(direct, verbs);
    set_disorder(1, 5);
    window windows[] = {window_between(direct, verbs, EFAC_MIB, ALL_ACCESS),
                        window_between(verbs, direct, EFAC_MIB, ALL_ACCESS)};
    for (const window *in = windows; in < windows + EFAC_COUNT_OF(windows); in++) {
        warm_up(in);
        for (size_t size = 0; size < EFAC_MIB; size = 3 * size + 1) {
            transfer(in->origin, in->target, MESSAGE(.size = size));
            move(in, EFAC_WRITEDATA, 0, size);
            move(in, EFAC_GET, 0, size);
        }
    }
}

TEST(a_wide_device_sends_64_bytes_inline)
{
#ifdef HAVE_EFADV_GET_MAX_SQ_DEPTH
    size_t most = route_is("wide") ? 64 : 16;
#else
    size_t most = 16;
#endif
    for (int direct = 0; direct <= 1; direct++) {
        node *a;
        node *b;
        fixture.config.direct_queues = direct;
        open_pair(&a, &b);
        assert_int_equal(a->endpoint->rail->inline_size - sizeof(efac_header), most);
        for (size_t size = 0; size <= most + 1; size++) {
            transfer(a, b, MESSAGE(.size = size));
        }
        assert_int_equal(device_counts(a).inline_sends, most + 1);
    }
}

SUITE("direct", cmocka_unit_test(a_work_request_is_laid_out_as_the_device_reads_it),
      cmocka_unit_test(the_send_ring_flips_its_phase_and_keeps_to_the_batch_limit),
      cmocka_unit_test(a_receive_descriptor_is_laid_out_as_the_device_reads_it),
      cmocka_unit_test(a_completion_of_the_last_lap_is_not_read_again),
      cmocka_unit_test(the_completion_doorbell_lags_by_the_spare_entries_at_most),
      VIA_DEVICES(direct_queues_and_verbs_understand_each_other),
      VIA(a_wide_device_sends_64_bytes_inline, "p5en"),
      VIA(a_wide_device_sends_64_bytes_inline, "wide"))
