/* SPDX-License-Identifier: BSD-3-Clause */
/* The registration cache. Ranges are given in pages of one array. */
#include "test/unit/one_sided.h"

#include <unistd.h>

#define PAGE ((size_t)getpagesize())
#define PAGES 1100
#define READ IBV_ACCESS_REMOTE_READ
#define WRITE IBV_ACCESS_LOCAL_WRITE

static node *owner;
static efac_mr_cache *cache;
static uint8_t *memory;

static void open_cache(bool keeps)
{
    owner = node_open();
    cache = &owner->endpoint->rail->registrations;
    memory = fixture_alloc((PAGES + 1) * PAGE);
    memory += -(uintptr_t)memory % PAGE;
    if (keeps) {
        node_keep_registrations(owner);
    }
}

static efac_mr *acquire(size_t first, size_t end, unsigned access)
{
    efac_mr *mr = efac_mr_acquire(cache, memory + first * PAGE, (end - first) * PAGE, access);
    REQUIRE(mr);
    uint8_t *start = mr->verbs->addr;
    assert_true(start <= memory + first * PAGE && start + mr->verbs->length >= memory + end * PAGE);
    return mr;
}

/* Uses the range once. Returns whether that needed no registration, by the device's count. */
static bool hits(size_t first, size_t end, unsigned access)
{
    uint64_t registrations = device_counts(owner).registrations;
    efac_mr_release(cache, acquire(first, end, access));
    return device_counts(owner).registrations == registrations;
}

static void note_release(size_t first, size_t end)
{
    efac_memory_released(owner->endpoint, memory + first * PAGE, (end - first) * PAGE);
}

/* Returns how many registrations the release destroyed. */
static uint64_t release(efac_mr *mr)
{
    uint64_t commands = device_counts(owner).firmware_commands;
    efac_mr_release(cache, mr);
    return device_counts(owner).firmware_commands - commands;
}

TEST(range_and_its_parts_hit)
{
    open_cache(true);
    assert_false(hits(2, 8, READ));
    assert_true(hits(2, 8, READ));
    assert_true(hits(3, 4, READ));
    assert_false(hits(8, 9, READ));
    assert_true(hits(2, 8, READ));
    assert_int_equal(owner->counters->mr_cache_hits, 3);
    assert_int_equal(owner->counters->mr_cache_misses, 2);
}

TEST(nothing_is_kept_unless_releases_are_reported)
{
    open_cache(false);
    assert_int_equal(release(acquire(0, 4, READ)), 1);
    assert_false(hits(0, 4, READ));
}

TEST(overlapping_ranges_merge)
{
    open_cache(true);
    assert_false(hits(0, 4, READ));
    assert_false(hits(2, 6, READ));
    assert_true(hits(0, 6, READ));
    assert_int_equal(cache->idle_count, 1);

    assert_false(hits(7, 8, READ));
    assert_false(hits(9, 10, READ));
    assert_false(hits(0, 12, READ));
    assert_int_equal(cache->idle_count, 1);
}

TEST(sliding_window_does_not_pin_the_whole_array)
{
    open_cache(true);
    for (size_t first = 0; first < 40; first++) {
        efac_mr *mr = acquire(first, first + 4, READ);
        assert_in_range(mr->verbs->length, 4 * PAGE, 8 * PAGE);
        release(mr);
    }
}

TEST(new_access_is_added_to_the_old)
{
    open_cache(true);
    assert_false(hits(0, 16, READ));
    assert_false(hits(4, 5, WRITE));
    assert_true(hits(0, 16, READ | WRITE));
    assert_int_equal(cache->idle_count, 1);
}

TEST(a_message_does_not_take_over_remote_write)
{
    need_writes();
    open_cache(true);
    assert_false(hits(0, 4, READ | WRITE | IBV_ACCESS_REMOTE_WRITE));
    assert_int_equal(acquire(2, 6, READ)->access, READ | WRITE);
}

TEST(release_drops_only_what_it_touches)
{
    open_cache(true);
    for (size_t first = 0; first < 12; first += 4) {
        assert_false(hits(first, first + 4, READ));
    }
    note_release(4, 8);
    note_release(2, 2);
    assert_true(hits(0, 4, READ));
    assert_false(hits(4, 8, READ));
    assert_true(hits(8, 12, READ));

    efac_memory_released(owner->endpoint, memory + 12 * PAGE - 1, 1);
    RUN_UNTIL(cache->idle_count == 2);
    assert_int_equal(owner->counters->mr_invalidations, 2);
}

TEST(release_takes_whole_pages)
{
    open_cache(true);
    efac_mr_release(cache, efac_mr_acquire(cache, memory + PAGE / 2, 2 * PAGE, READ));
    efac_memory_released(owner->endpoint, memory, 1);
    RUN_UNTIL(cache->idle_count == 0);
}

TEST(overflow_of_the_release_log_drops_everything)
{
    open_cache(true);
    for (unsigned extra = 0; extra <= 2; extra++) {
        hits(0, 1, READ);
        hits(PAGES - 1, PAGES, READ);
        for (size_t i = 0; i < EFAC_MR_RELEASES_MAX + extra; i++) {
            note_release(2 * i + 1, 2 * i + 2);
        }
        assert_int_equal(hits(0, 1, READ), extra == 0);
        assert_int_equal(hits(PAGES - 1, PAGES, READ), extra == 0);
    }
}

TEST(releases_that_touch_are_logged_as_one)
{
    const size_t middle = PAGES / 2;
    open_cache(true);
    for (size_t page = 0; page < PAGES; page += 50) {
        assert_false(hits(page, page + 1, READ));
    }
    for (size_t i = 0; i < 300; i++) {
        note_release(50, 51);
        note_release(middle + i, middle + i + 1);
        note_release(middle - i - 1, middle - i);
    }
    for (size_t page = 0; page < PAGES; page += 50) {
        bool released = page == 50 || (page >= middle - 300 && page < middle + 300);
        assert_int_equal(hits(page, page + 1, READ), !released);
    }
}

static void refuse_to_watch(size_t first, size_t end)
{
    fixture.unwatchable =
        (efac_mr_range){(uintptr_t)(memory + first * PAGE), (uintptr_t)(memory + end * PAGE)};
}

TEST(unwatched_pages_are_shared_only_while_all_are_in_use)
{
    open_cache(true);
    refuse_to_watch(0, 8);
    efac_mr *whole = acquire(0, 4, READ);
    assert_ptr_equal(acquire(0, 1, READ), whole);
    assert_int_equal(release(whole), 0);
    assert_false(hits(2, 4, READ));
    assert_int_equal(release(whole), 1);
    assert_int_equal(cache->idle_count, 0);
}

TEST(unwatched_pages_are_not_merged)
{
    open_cache(true);
    refuse_to_watch(0, 2);
    efac_mr *first = acquire(0, 4, READ);
    assert_false(hits(2, 6, READ));
    release(first);
    assert_true(hits(2, 6, READ));
    assert_false(hits(0, 4, READ));
}

TEST(window_on_unwatched_pages_serves_until_it_goes)
{
    open_cache(true);
    refuse_to_watch(0, 8);
    efac_mr *whole = efac_mr_acquire_window(cache, memory, 8 * PAGE, READ);
    assert_true(hits(0, 2, READ));
    assert_ptr_equal(acquire(2, 4, READ), whole);
    efac_mr_release_window(cache, whole);
    assert_false(hits(4, 8, READ));
    assert_int_equal(release(whole), 1);
}

/* As from a signal handler, which interrupts the holder of the log's lock. */
TEST(release_that_finds_the_log_locked_drops_everything)
{
    open_cache(true);
    assert_false(hits(0, 1, READ));
    assert_false(atomic_flag_test_and_set(&cache->releases.lock));
    note_release(0, 1);
    atomic_flag_clear(&cache->releases.lock);
    assert_false(hits(0, 1, READ));
    assert_true(hits(0, 1, READ));
}

TEST(entry_in_use_lasts_until_its_last_user)
{
    open_cache(true);
    efac_mr *released = acquire(0, 4, READ);
    assert_ptr_equal(acquire(1, 2, READ), released);
    efac_mr *merged = acquire(8, 12, READ);
    assert_false(efac_mr_cache_shed(cache));
    note_release(0, 1);
    assert_false(hits(0, 4, READ));
    assert_false(hits(10, 14, READ));

    assert_int_equal(release(released), 0);
    assert_int_equal(release(released), 1);
    assert_int_equal(release(merged), 1);
    assert_true(hits(0, 4, READ));
    assert_true(hits(8, 14, READ));
    acquire(20, 21, READ); /* closing must free this one too */
    assert_true(efac_mr_cache_shed(cache));
    assert_int_equal(cache->idle_count, 0);
}

TEST(range_that_the_device_refuses_gives_null)
{
    open_cache(true);
    assert_null(efac_mr_acquire(cache, (void *)PAGE, PAGE, READ));
    assert_true(efac_list_empty(&cache->busy));
}

SUITE("mr-cache", ON_SRD(range_and_its_parts_hit),
      ON_SRD(nothing_is_kept_unless_releases_are_reported), ON_SRD(overlapping_ranges_merge),
      ON_SRD(sliding_window_does_not_pin_the_whole_array), ON_SRD(new_access_is_added_to_the_old),
      ON_SRD(a_message_does_not_take_over_remote_write), ON_SRD(release_drops_only_what_it_touches),
      ON_SRD(release_takes_whole_pages), ON_SRD(overflow_of_the_release_log_drops_everything),
      ON_SRD(releases_that_touch_are_logged_as_one),
      ON_SRD(unwatched_pages_are_shared_only_while_all_are_in_use),
      ON_SRD(unwatched_pages_are_not_merged),
      ON_SRD(window_on_unwatched_pages_serves_until_it_goes),
      ON_SRD(release_that_finds_the_log_locked_drops_everything),
      ON_SRD(entry_in_use_lasts_until_its_last_user),
      ON_SRD(range_that_the_device_refuses_gives_null))
