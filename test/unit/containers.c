/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of ids and the arena of blocks. */
#include "test/unit/suite.h"

#include "core/util/blocks.h"
#include "core/util/id_table.h"

#define IDS 40000

/* Like the core's, these differ in their high or their low half. */
static uint64_t id_of(uint32_t number)
{
    return (uint64_t)(number % 7) << 32 | number / 7;
}

TEST(a_table_finds_what_it_holds_and_shrinks_after_a_burst)
{
    static efac_id_node nodes[IDS];
    static bool held[IDS];
    efac_id_table table = {0};
    uint64_t seed = 1;
    for (unsigned step = 0; step < 10 * IDS; step++) {
        uint32_t i = random_below(&seed, IDS);
        assert_ptr_equal(efac_id_find(&table, id_of(i)), held[i] ? &nodes[i] : NULL);
        if (held[i]) {
            efac_id_remove(&table, &nodes[i]);
        } else {
            efac_id_add(&table, &nodes[i], id_of(i));
        }
        held[i] = !held[i];
    }
    for (efac_id_node *node = efac_id_next(&table, NULL), *next; node; node = next) {
        next = efac_id_next(&table, node);
        assert_true(held[node - nodes]);
        efac_id_remove(&table, node);
    }
    assert_int_equal(table.count, 0);
    assert_null(table.buckets);
}

TEST(a_block_has_room_wastes_little_and_is_used_again)
{
    for (size_t power = 64; power <= EFAC_ARENA_SIZE; power *= 2) {
        for (size_t size = power - 1; size <= power + 1; size++) {
            efac_blocks blocks = {0};
            assert_in_range(efac_block_cost(size), size, size + size / 8);
            uint8_t *block = efac_block_get(&blocks, size);
            assert_int_equal(blocks.in_use, size <= EFAC_ARENA_SIZE);
            pattern_fill(block, size, 1);
            efac_block_put(&blocks, block, size);
            if (size <= EFAC_ARENA_SIZE) {
                assert_ptr_equal(efac_block_get(&blocks, efac_block_cost(size)), block);
            }
            efac_blocks_clear(&blocks);
        }
    }
}

TEST(a_burst_overflows_into_malloc_and_leaves_room_for_other_sizes)
{
    enum {
        SIZE = 1000,
        COUNT = 2 * EFAC_ARENA_SIZE / SIZE
    };
    static uint8_t *burst[COUNT];
    efac_blocks blocks = {0};
    for (uint32_t i = 0; i < COUNT; i++) {
        burst[i] = efac_block_get(&blocks, SIZE);
        assert_int_equal((uintptr_t)burst[i] % sizeof(void *), 0);
        pattern_fill(burst[i], SIZE, i);
    }
    assert_int_equal(blocks.in_use, EFAC_ARENA_SIZE / efac_block_cost(SIZE));
    for (uint32_t i = 0; i < COUNT; i++) {
        assert_pattern(burst[i], SIZE, i);
        efac_block_put(&blocks, burst[i], SIZE);
    }
    assert_ptr_equal(efac_block_get(&blocks, EFAC_ARENA_SIZE), blocks.arena);
    efac_blocks_clear(&blocks);
}

SUITE("containers", cmocka_unit_test(a_table_finds_what_it_holds_and_shrinks_after_a_burst),
      cmocka_unit_test(a_block_has_room_wastes_little_and_is_used_again),
      cmocka_unit_test(a_burst_overflows_into_malloc_and_leaves_room_for_other_sizes))
