/* SPDX-License-Identifier: BSD-3-Clause */
/* The registration cache at its limits, by the device's counts. A block is one page of an array. */
#include "test/unit/operation.h"

#include <unistd.h>

#define PAGE ((size_t)getpagesize())
#define PAGES 4200
#define READ IBV_ACCESS_REMOTE_READ
#define WRITE IBV_ACCESS_LOCAL_WRITE
#define ROOM ((size_t)36) /* entries or pages, in the tests that set a limit */
#define RANKS 8           /* the fixture's */

/* Blocks `first`, `first + step` and so on. With a step of 3 they are too far apart to merge. */
typedef struct blocks {
    size_t first;
    size_t count;
    size_t step;
} blocks;

static node *owner;
static efac_mr_cache *cache;
static uint8_t *memory;
static uint64_t pool_bytes;

static void open_cache(uint32_t max_mrs)
{
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.max_mrs = max_mrs;
    softefa()->set_knobs(knobs);
    owner = node_open();
    node_keep_registrations(owner);
    cache = &owner->endpoint->rail->registrations;
    memory = fixture_alloc((PAGES + 1) * PAGE);
    memory += -(uintptr_t)memory % PAGE;
    pool_bytes = device_counts(owner).locked_bytes;
    softefa()->reset_counts();
}

static void limit_locked_pages(size_t pages)
{
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.memlock_bytes = pool_bytes + pages * PAGE;
    softefa()->set_knobs(knobs);
}

static size_t locked_pages(void)
{
    return (device_counts(owner).locked_bytes - pool_bytes) / PAGE;
}

static uint64_t refusals(void)
{
    return device_counts(owner).mr_refusals;
}

/* Returns whether the range could have moved by RDMA. */
static bool use(const uint8_t *start, size_t pages, unsigned access)
{
    efac_mr *mr = efac_mr_acquire(cache, start, pages * PAGE, access);
    if (mr) {
        const uint8_t *registered = mr->verbs->addr;
        assert_true(registered <= start && start + pages * PAGE <= registered + mr->verbs->length);
        efac_mr_release(cache, mr);
    }
    return mr;
}

static size_t use_each(blocks set)
{
    size_t served = 0;
    for (size_t i = 0; i < set.count; i++) {
        served += use(memory + (set.first + i * set.step) * PAGE, 1, READ);
    }
    return served;
}

/* More rounds must ask nothing of the device, and find `served` of the blocks registered. */
static void expect_steady(blocks set, size_t served)
{
    struct softefa_counts before = device_counts(owner);
    for (int round = 0; round < 4 * EFAC_MR_ASKS_TO_EVICT; round++) {
        assert_int_equal(use_each(set), served);
    }
    assert_int_equal(device_counts(owner).firmware_commands, before.firmware_commands);
    assert_int_equal(refusals(), before.mr_refusals);
}

/* With room for ROOM blocks: a longer cycle keeps its first, until another cycle takes over. */
static void expect_to_keep_and_adapt(void)
{
    blocks old = {0, 3 * ROOM, 3};
    blocks new = {1000, 2 * ROOM, 3};
    assert_int_equal(use_each(old), ROOM);
    expect_steady(old, ROOM);
    assert_int_equal(device_counts(owner).registrations, ROOM);

    for (int round = 1; round < EFAC_MR_ASKS_TO_EVICT; round++) {
        assert_int_equal(use_each(new), 0);
    }
    assert_int_equal(use_each(new), ROOM);
    expect_steady(new, ROOM);
    assert_int_equal(locked_pages(), ROOM);
    assert_int_equal(owner->counters->mr_cache_misses, 2 * ROOM + refusals());
    assert_true(owner->counters->mr_cache_bypasses > 0);
}

TEST(ranks_share_nine_tenths_of_the_device)
{
    open_cache(0);
    assert_int_equal(cache->limits.share.entries, 262144 * 9 / 10 / RANKS);
    assert_int_equal(cache->limits.share.bytes, (UINT64_C(96) << 30) * 9 / 10 / RANKS);
}

TEST(thousands_of_separate_blocks_stay_registered)
{
    open_cache(0);
    blocks set = {0, PAGES / 3, 3};
    assert_int_equal(use_each(set), set.count);
    expect_steady(set, set.count);
}

TEST(a_cycle_beyond_the_entries_does_not_thrash)
{
    open_cache(ROOM * RANKS * 10 / 9);
    expect_to_keep_and_adapt();
    assert_int_equal(refusals(), 0);
}

TEST(a_cycle_beyond_the_bytes_does_not_thrash)
{
    open_cache(0);
    cache->limits.share.bytes = ROOM * PAGE;
    expect_to_keep_and_adapt();
    assert_int_equal(refusals(), 0);
}

TEST(a_cycle_beyond_the_locked_memory_does_not_thrash)
{
    open_cache(0);
    limit_locked_pages(ROOM);
    expect_to_keep_and_adapt();
    assert_int_equal(refusals(), 1);
}

TEST(blocks_used_twice_in_a_row_do_not_thrash)
{
    open_cache(0);
    cache->limits.share.bytes = ROOM * PAGE;
    for (size_t i = 0; i < 2 * ROOM * 20; i++) {
        use_each((blocks){i % (2 * ROOM) * 3, 2, 0});
    }
    assert_int_equal(device_counts(owner).registrations, ROOM);
}

TEST(a_busy_buffer_takes_the_place_of_the_idlest)
{
    open_cache(0);
    cache->limits.share.bytes = ROOM * PAGE;
    use_each((blocks){0, ROOM, 3});
    use_each((blocks){0, 1, 3});
    assert_int_equal(use_each((blocks){1000, EFAC_MR_ASKS_TO_EVICT, 0}), 1);
    assert_int_equal(use_each((blocks){0, 1, 3}), 1);
    assert_int_equal(use_each((blocks){3, 1, 3}), 0);
    assert_int_equal(use_each((blocks){6, ROOM - 2, 3}), ROOM - 2);
}

/* These ranges overlap, which matters only once one of them is registered. */
TEST(a_cycle_longer_than_can_be_remembered_still_gets_in)
{
    open_cache(0);
    cache->limits.share.entries = 1;
    use(memory + (PAGES - 1) * PAGE, 1, READ);
    for (size_t i = 0; device_counts(owner).registrations == 1; i++) {
        size_t cycle = 2 * (size_t)EFAC_MR_OUTSIDERS_MAX;
        REQUIRE(i < cycle * EFAC_MR_ASKS_TO_EVICT);
        use(memory + i % cycle, 1, READ);
    }
    assert_int_equal(cache->limits.outsiders.count, EFAC_MR_OUTSIDERS_MAX);
}

TEST(a_full_cache_still_adds_access_to_an_entry)
{
    open_cache(0);
    cache->limits.share = (efac_mr_usage){1, ROOM * PAGE};
    assert_true(use(memory, ROOM, WRITE));
    assert_true(use(memory, ROOM, READ));
    assert_true(use(memory, ROOM, WRITE));
    assert_int_equal(device_counts(owner).registrations, 2);
}

TEST(a_buffer_larger_than_the_share_is_registered_and_not_kept)
{
    open_cache(0);
    cache->limits.share.bytes = ROOM * PAGE;
    blocks set = {0, ROOM, 3};
    use_each(set);
    assert_true(use(memory + 1000 * PAGE, ROOM + 1, READ));
    assert_int_equal(locked_pages(), ROOM);
    expect_steady(set, ROOM);
}

/* Block i of the round is `i * stride` modulo their number, which is a power of two. */
static void expect_neighbours_to_merge(size_t stride, size_t entries)
{
    const size_t count = 4096;
    open_cache(0);
    cache->limits.share.entries = entries;
    for (size_t i = 0; i < count; i++) {
        assert_true(use(memory + i * stride % count * PAGE, 1, READ));
    }
    assert_int_equal(device_counts(owner).registrations, count);
    assert_in_range(device_counts(owner).registered_bytes, count * PAGE, 12 * count * PAGE);
    assert_int_equal(locked_pages(), count);
    expect_steady((blocks){0, count, 1}, count);
}

TEST(neighbours_merge_upward_when_entries_are_scarce)
{
    expect_neighbours_to_merge(1, ROOM);
}

TEST(neighbours_merge_downward_when_entries_are_scarce)
{
    expect_neighbours_to_merge(4095, ROOM);
}

TEST(neighbours_merge_in_a_scattered_order)
{
    expect_neighbours_to_merge(1237, 2048);
}

TEST(a_merged_entry_goes_with_any_of_its_blocks)
{
    open_cache(0);
    cache->limits.share.entries = 2;
    use_each((blocks){0, 2, 1});
    assert_int_equal(cache->idle_count, 1);
    efac_memory_released(owner->endpoint, memory, PAGE);
    use_each((blocks){0, 1, 1});
    assert_int_equal(device_counts(owner).registrations, 3);
}

TEST(unwatched_blocks_do_not_merge_with_neighbours)
{
    open_cache(0);
    cache->limits.share.entries = 2;
    fixture.unwatchable = (efac_mr_range){(uintptr_t)memory + PAGE, (uintptr_t)memory + 2 * PAGE};
    use_each((blocks){0, 2, 1});
    assert_int_equal(locked_pages(), 1);
    expect_steady((blocks){0, 1, 1}, 1);
}

TEST(a_refused_merge_keeps_the_neighbour_and_serves_the_buffer)
{
    open_cache(0);
    cache->limits.share.entries = 3;
    limit_locked_pages(2);
    assert_int_equal(use_each((blocks){0, 2, 1}), 2);
    assert_int_equal(refusals(), 1);
    expect_steady((blocks){0, 2, 1}, 2);
}

TEST(a_buffer_that_never_fits_is_tried_twice)
{
    open_cache(0);
    limit_locked_pages(ROOM);
    blocks set = {0, ROOM / 2, 3};
    use_each(set);
    for (int send = 0; send < 100; send++) {
        assert_false(use(memory + 1000 * PAGE, 2 * ROOM, READ));
    }
    assert_int_equal(refusals(), 2);
    assert_int_equal(use_each(set), set.count);
}

TEST(nothing_is_evicted_for_a_buffer_that_would_still_not_fit)
{
    open_cache(0);
    limit_locked_pages(ROOM);
    blocks set = {0, ROOM + 1, 3};
    use_each(set);
    for (int send = 0; send < 10; send++) {
        assert_false(use(memory + 1000 * PAGE, 2 * ROOM, READ));
    }
    assert_int_equal(refusals(), 1);
    expect_steady(set, ROOM);
}

TEST(a_buffer_that_cannot_be_pinned_is_tried_twice_and_evicts_nothing)
{
    open_cache(0);
    blocks set = {0, ROOM, 3};
    use_each(set);
    for (int send = 0; send < 100; send++) {
        assert_false(use((uint8_t *)PAGE, 1, READ));
    }
    assert_int_equal(refusals(), 2);
    expect_steady(set, ROOM);
}

TEST(refusals_are_forgotten_in_time)
{
    open_cache(0);
    limit_locked_pages(ROOM);
    use_each((blocks){1000, 1, 1});
    for (int send = 0; send < 10; send++) {
        use(memory, 2 * ROOM, READ);
    }
    limit_locked_pages(PAGES);
    assert_false(use(memory, 2 * ROOM, READ));
    assert_int_not_equal(cache->limits.forget_at_us, 0);
    cache->limits.forget_at_us = 1;
    assert_true(use(memory, 2 * ROOM, READ));
}

TEST(a_window_evicts_what_it_needs_and_is_tried_twice)
{
    open_cache(0);
    limit_locked_pages(ROOM);
    use_each((blocks){0, ROOM, 3});
    efac_mr *window = efac_mr_acquire_window(cache, memory + 1000 * PAGE, 10 * PAGE, READ);
    REQUIRE(window);
    assert_int_equal(refusals(), 1);
    assert_int_equal(cache->idle_count, ROOM - 10);
    assert_null(efac_mr_acquire_window(cache, memory + 2000 * PAGE, ROOM * PAGE, READ));
    assert_int_equal(refusals(), 1 + 2);
}

TEST(a_window_counts_against_the_share_only_once_it_is_freed)
{
    open_cache(0);
    cache->limits.share.bytes = ROOM * PAGE;
    efac_mr *window = efac_mr_acquire_window(cache, memory + 1000 * PAGE, ROOM * PAGE, READ);
    REQUIRE(window);
    blocks set = {0, 2 * ROOM, 3};
    assert_int_equal(use_each(set), ROOM);
    efac_mr_release_window(cache, window);
    assert_int_equal(locked_pages(), ROOM);
    expect_steady(set, ROOM);
}

TEST(a_revoked_window_leaves_the_counts_right)
{
    open_cache(0);
    efac_mr *window = efac_mr_acquire_window(cache, memory, ROOM * PAGE, READ);
    REQUIRE(window);
    efac_mr_cache_revoke(cache, READ);
    assert_int_equal(cache->limits.held.bytes + cache->limits.in_windows.bytes, 0);
    efac_mr_release_window(cache, window);
    assert_int_equal(cache->limits.held.entries + cache->limits.in_windows.entries, 0);
    assert_int_equal(cache->limits.held.bytes + cache->limits.in_windows.bytes, 0);
}

SUITE("mr-limits", ON_SRD(ranks_share_nine_tenths_of_the_device),
      ON_SRD(thousands_of_separate_blocks_stay_registered),
      ON_SRD(a_cycle_beyond_the_entries_does_not_thrash),
      ON_SRD(a_cycle_beyond_the_bytes_does_not_thrash),
      ON_SRD(a_cycle_beyond_the_locked_memory_does_not_thrash),
      ON_SRD(blocks_used_twice_in_a_row_do_not_thrash),
      ON_SRD(a_busy_buffer_takes_the_place_of_the_idlest),
      ON_SRD(a_cycle_longer_than_can_be_remembered_still_gets_in),
      ON_SRD(a_full_cache_still_adds_access_to_an_entry),
      ON_SRD(a_buffer_larger_than_the_share_is_registered_and_not_kept),
      ON_SRD(neighbours_merge_upward_when_entries_are_scarce),
      ON_SRD(neighbours_merge_downward_when_entries_are_scarce),
      ON_SRD(neighbours_merge_in_a_scattered_order),
      ON_SRD(a_merged_entry_goes_with_any_of_its_blocks),
      ON_SRD(unwatched_blocks_do_not_merge_with_neighbours),
      ON_SRD(a_refused_merge_keeps_the_neighbour_and_serves_the_buffer),
      ON_SRD(a_buffer_that_never_fits_is_tried_twice),
      ON_SRD(a_buffer_that_cannot_be_pinned_is_tried_twice_and_evicts_nothing),
      ON_SRD(refusals_are_forgotten_in_time),
      ON_SRD(nothing_is_evicted_for_a_buffer_that_would_still_not_fit),
      ON_SRD(a_window_evicts_what_it_needs_and_is_tried_twice),
      ON_SRD(a_window_counts_against_the_share_only_once_it_is_freed),
      ON_SRD(a_revoked_window_leaves_the_counts_right))
