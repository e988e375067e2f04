/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of ids and the cache of blocks. */
#include "test/unit/suite.h"

#include "core/util/blocks.h"
#include "core/util/id_table.h"

#define IDS 40000
#define KEPT_MAX ((size_t)1 << EFAC_BLOCKS_KEPT_BITS)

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
    efac_blocks blocks = {0};
    for (size_t power = 64; power <= KEPT_MAX; power *= 2) {
        for (size_t size = power - 1; size <= power + 1; size++) {
            assert_in_range(efac_block_cost(size), size, size + size / 8);
            uint8_t *block = efac_block_get(&blocks, size);
            pattern_fill(block, size, 1);
            efac_block_put(&blocks, block, size);
            assert_in_range(blocks.kept, 0, KEPT_MAX);
            if (size <= KEPT_MAX) {
                assert_ptr_equal(efac_block_get(&blocks, efac_block_cost(size)), block);
                efac_block_put(&blocks, block, size);
            }
        }
    }
    efac_blocks_clear(&blocks);
}

/* Or each of a crowd of peers would keep what it needed while it was busy. */
TEST(a_burst_of_small_blocks_is_given_back)
{
    static void *burst[4 * EFAC_BLOCKS_KEPT_PER_SIZE];
    efac_blocks blocks = {0};
    for (size_t i = 0; i < EFAC_COUNT_OF(burst); i++) {
        burst[i] = efac_block_get(&blocks, 200);
    }
    for (size_t i = 0; i < EFAC_COUNT_OF(burst); i++) {
        efac_block_put(&blocks, burst[i], 200);
    }
    assert_int_equal(blocks.kept, EFAC_BLOCKS_KEPT_PER_SIZE * efac_block_cost(200));
    efac_blocks_clear(&blocks);
}

SUITE("containers", cmocka_unit_test(a_table_finds_what_it_holds_and_shrinks_after_a_burst),
      cmocka_unit_test(a_block_has_room_wastes_little_and_is_used_again),
      cmocka_unit_test(a_burst_of_small_blocks_is_given_back))
