/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/unit/suite.h"

#include "core/util/pool.h"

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

SUITE("pool", cmocka_unit_test(items_are_aligned_and_do_not_overlap),
      cmocka_unit_test(only_a_large_burst_gives_its_slabs_back))
