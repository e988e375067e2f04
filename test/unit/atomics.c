/* SPDX-License-Identifier: BSD-3-Clause */
/* Each atomic operation, and that it happens exactly once. */
#include "test/unit/one_sided.h"

#define HIGH UINT64_C(0x100000000)
#define GUARD 0xa5

/* At 32 bits the target starts as the low half of `old`. */
static const struct example {
    efac_rma_operation what;
    uint64_t old, operand, compare;
    uint64_t result_64, result_32;
} examples[] = {
    {EFAC_ATOMIC_ADD, UINT32_MAX, 2, 0, HIGH + 1, 1},
    {EFAC_ATOMIC_ADD, HIGH, UINT64_MAX, 0, UINT32_MAX, UINT32_MAX},
    {EFAC_ATOMIC_AND, 3 * HIGH + 12, HIGH + 10, 0, HIGH + 8, 8},
    {EFAC_ATOMIC_OR, 2 * HIGH + 12, HIGH + 10, 0, 3 * HIGH + 14, 14},
    {EFAC_ATOMIC_XOR, 3 * HIGH + 12, HIGH + 10, 0, 2 * HIGH + 6, 6},
    {EFAC_ATOMIC_LOGICAL_AND, 4, 2, 0, 1, 1},
    {EFAC_ATOMIC_LOGICAL_AND, 4, HIGH, 0, 1, 0},
    {EFAC_ATOMIC_LOGICAL_AND, 0, 2, 0, 0, 0},
    {EFAC_ATOMIC_LOGICAL_OR, 4, 0, 0, 1, 1},
    {EFAC_ATOMIC_LOGICAL_OR, 0, HIGH, 0, 1, 0},
    {EFAC_ATOMIC_LOGICAL_XOR, 4, HIGH, 0, 0, 1},
    {EFAC_ATOMIC_LOGICAL_XOR, 0, HIGH, 0, 1, 0},
    {EFAC_ATOMIC_SWAP, HIGH + 5, 2 * HIGH + 7, 0, 2 * HIGH + 7, 7},
    {EFAC_ATOMIC_COMPARE_SWAP, HIGH + 5, 2 * HIGH + 7, HIGH + 5, 2 * HIGH + 7, 7},
    {EFAC_ATOMIC_COMPARE_SWAP, HIGH + 5, 7, 5, HIGH + 5, 7},
    {EFAC_ATOMIC_COMPARE_SWAP, 5, 7, 6, 5, 5},
};

static void expect_result(const window *in, const struct example *example, size_t offset,
                          size_t width, bool fetches)
{
    uint8_t expected[24];
    uint64_t result = width == sizeof(uint32_t) ? example->result_32 : example->result_64;
    memset(expected, GUARD, sizeof expected);
    memcpy(expected + offset, &result, width);
    memset(in->bytes, GUARD, sizeof expected);
    memcpy(in->bytes + offset, &example->old, width);

    rma *atomic = prepare_rma(in, example->what, offset, width);
    atomic->core.operand = example->operand;
    atomic->core.compare = example->compare;
    atomic->core.request.buffer = fetches ? atomic->bytes : NULL;
    assert_int_equal(await_rma(start_rma(in, atomic)), 0);
    assert_memory_equal(in->bytes, expected, sizeof expected);
    if (fetches) {
        assert_memory_equal(atomic->bytes, &example->old, width);
    }
}

TEST(each_operation_at_both_widths)
{
    window in = open_window(24);
    for (size_t i = 0; i < EFAC_COUNT_OF(examples); i++) {
        for (size_t width = sizeof(uint32_t); width <= sizeof(uint64_t); width *= 2) {
            expect_result(&in, &examples[i], 8, width, true);
            expect_result(&in, &examples[i], 8, width, false);
            expect_result(&in, &examples[i], 9, width, true);
        }
    }
}

TEST(other_widths_and_operations_are_invalid)
{
    window in = open_window(16);
    rma *invalid[] = {
        prepare_rma(&in, EFAC_ATOMIC_ADD, 0, 0), prepare_rma(&in, EFAC_ATOMIC_ADD, 0, 2),
        prepare_rma(&in, EFAC_ATOMIC_SWAP, 0, 16), prepare_rma(&in, EFAC_RMA_OPERATIONS, 0, 8)};
    fi_addr_t target = address_of(in.origin, in.target);
    for (size_t i = 0; i < EFAC_COUNT_OF(invalid); i++) {
        assert_int_equal(efac_rma_start(in.origin->endpoint, target, &invalid[i]->core),
                         -FI_EINVAL);
    }
    expect_zeros(in.bytes, 16);
}

static uint64_t value_at(const uint8_t *bytes)
{
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

/* Each increment fetches a different value, so none was lost and none repeated. */
TEST(contended_increments_happen_once_under_disorder_rnr_and_duplicates)
{
    enum {
        ROUNDS = 5,
        EACH = 60,
        TOTAL = ROUNDS * EACH
    };
    window windows[2] = {open_window(8)};
    windows[1] = windows[0];
    windows[1].origin = node_open();
    node *target = windows[0].target;
    bool fetched[TOTAL] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        set_disorder(1 + round, round % 2 * 30);
        arm_false_rnr(round < 3 ? windows[0].origin : target);
        const rma *adds[EACH];
        for (int i = 0; i < EACH; i++) {
            adds[i] = post_rma(&windows[i % 2], EFAC_ATOMIC_ADD, 0, 8);
        }
        for (int i = 0; i < EACH; i++) {
            assert_int_equal(await_rma(adds[i]), 0);
            uint64_t old = value_at(adds[i]->bytes);
            REQUIRE(old < TOTAL && !fetched[old]);
            fetched[old] = true;
        }
        settle();
    }
    assert_int_equal(value_at(windows[0].bytes), TOTAL);
    assert_true(target->counters->duplicate_packets > 0);
    assert_true(target->counters->reordered_packets > 0);
    assert_true(windows[0].origin->counters->duplicate_packets +
                    windows[1].origin->counters->duplicate_packets >
                0);
}

SUITE("atomics", VIA_ALL(each_operation_at_both_widths),
      VIA(other_widths_and_operations_are_invalid, "self"),
      VIA_DEVICES(contended_increments_happen_once_under_disorder_rnr_and_duplicates))
