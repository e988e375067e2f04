/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/unit/suite.h"

#include "core/util/pool.h"

#include <string.h>

enum {
    ITEMS = 3000
};

TEST(items_are_aligned_and_do_not_overlap)
{
    static uint8_t *items[ITEMS];
    const size_t sizes[] = {1, 8, 13, 48, 128, 1000};
    for (const size_t *size = sizes; size < sizes + EFAC_COUNT_OF(sizes); size++) {
        efac_pool pool;
        efac_pool_init(&pool, *size);
        for (uint32_t i = 0; i < ITEMS; i++) {
            items[i] = efac_pool_get(&pool);
            assert_int_equal((uintptr_t)items[i] % sizeof(void *), 0);
            pattern_fill(items[i], *size, i);
        }
        for (uint32_t i = 0; i < ITEMS; i++) {
            assert_pattern(items[i], *size, i);
        }
        assert_int_equal(pool.in_use, ITEMS);
        efac_pool_clear(&pool);
        assert_int_equal(pool.in_use + pool.slab_count, 0);
    }
}

/* Grows the pool to that many slabs, then returns every item. */
static void burst(efac_pool *pool, size_t slabs)
{
    void *items[ITEMS];
    size_t count = 0;
    while (pool->slab_count < slabs) {
        REQUIRE(count < ITEMS);
        items[count++] = efac_pool_get(pool);
    }
    while (count > 0) {
        assert_int_equal(pool->slab_count, slabs);
        efac_pool_put(pool, items[--count]);
    }
}

TEST(only_a_large_burst_gives_its_slabs_back)
{
    efac_pool pool;
    efac_pool_init(&pool, 1000);
    burst(&pool, EFAC_POOL_SLABS_KEPT);
    assert_int_equal(pool.slab_count, EFAC_POOL_SLABS_KEPT);
    burst(&pool, EFAC_POOL_SLABS_KEPT + 1);
    assert_int_equal(pool.slab_count, 0);

    void *item = efac_pool_get(&pool);
    efac_pool_put(&pool, item);
#ifdef EFAC_POOL_POISONS
    assert_true(__asan_address_is_poisoned(item));
#endif
    assert_ptr_equal(efac_pool_get(&pool), item);
    efac_pool_clear(&pool);
}

TEST(a_trim_gives_back_empty_slabs_and_keeps_every_other_item)
{
    enum {
        SIZE = 1000,
        PER_SLAB = 65,
        SLABS = 40,
        KEPT_EVERY = 4 * PER_SLAB
    };
    static uint8_t *items[SLABS * PER_SLAB];
    efac_pool pool;
    efac_pool_init(&pool, SIZE);
    for (uint32_t i = 0; i < EFAC_COUNT_OF(items); i++) {
        items[i] = efac_pool_get(&pool);
        pattern_fill(items[i], SIZE, i);
    }
    /* A prime stride, so that the free list jumps between slabs. */
    for (size_t step = 0; step < EFAC_COUNT_OF(items); step++) {
        size_t i = step * 997 % EFAC_COUNT_OF(items);
        if (i % KEPT_EVERY) {
            efac_pool_put(&pool, items[i]);
        }
    }
    efac_pool_trim(&pool, sizeof(uint8_t[SLABS][PER_SLAB][SIZE]));
    assert_int_equal(pool.slab_count, SLABS);
    efac_pool_trim(&pool, 0);
    assert_int_equal(pool.slab_count, SLABS / 4);
    while (pool.free) {
        memset(efac_pool_get(&pool), 0, SIZE);
    }
    assert_int_equal(pool.in_use, SLABS / 4 * PER_SLAB);
    for (uint32_t i = 0; i < EFAC_COUNT_OF(items); i += KEPT_EVERY) {
        assert_pattern(items[i], SIZE, i);
    }
    efac_pool_clear(&pool);
}

SUITE("pool", cmocka_unit_test(items_are_aligned_and_do_not_overlap),
      cmocka_unit_test(only_a_large_burst_gives_its_slabs_back),
      cmocka_unit_test(a_trim_gives_back_empty_slabs_and_keeps_every_other_item))
