/* SPDX-License-Identifier: BSD-3-Clause */
/* Windows too large for one registration, on a device whose limit is lowered to a part of 1 MiB. */
#include "test/unit/rails.h"

#include <unistd.h>

#define PART EFAC_MIB

static void lower_the_limit(void)
{
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.max_write_pages = (uint32_t)(PART / (size_t)getpagesize() + 1);
    softefa()->set_knobs(knobs);
    EFAC_FOREACH_RAIL (rail, b->endpoint) {
        rail->device.max_writable_size = PART;
    }
}

static window open_in_parts(unsigned rails, size_t size)
{
    need_writes();
    connect_with_rails(rails, rails);
    lower_the_limit();
    return window_between(a, b, size, ALL_ACCESS);
}

static void move_each_way(const window *in, size_t offset, size_t size)
{
    for (efac_rma_operation what = EFAC_PUT; what <= EFAC_GET; what++) {
        move(in, what, offset, size);
    }
}

static void expect_all_by_rdma(void)
{
    assert_int_equal(a->counters->rma_in_packets, 0);
    assert_int_equal(a->counters->rdma_fallbacks + b->counters->rdma_fallbacks, 0);
    assert_int_equal(device_counts(b).mr_refusals, 0);
}

static void expect_rdma_everywhere(unsigned rails)
{
    const size_t size = 3 * PART + 1000;
    window in = open_in_parts(rails, size);
    assert_int_equal(device_counts(b).registrations, 4 * rails);
    set_disorder(rails, 10);
    for (size_t boundary = PART; boundary < size; boundary += PART) {
        move_each_way(&in, boundary - 8, 8);
        move_each_way(&in, boundary, 8);
        move_each_way(&in, boundary - 1, 2);
        move_each_way(&in, boundary - 3 * LARGE, 3 * LARGE + 1000);
    }
    move_each_way(&in, 0, size);
    expect_all_by_rdma();
}

TEST(every_part_and_boundary_is_reached_on_one_rail)
{
    expect_rdma_everywhere(1);
}

TEST(every_part_and_boundary_is_reached_on_three_rails)
{
    expect_rdma_everywhere(3);
}

TEST(a_window_that_the_device_cannot_write_stays_whole)
{
    connect_with_rails(1, 1);
    lower_the_limit();
    window in = window_between(a, b, 3 * PART, ALL_ACCESS);
    assert_int_equal(device_counts(b).registrations, 1);
    move(&in, EFAC_GET, PART - LARGE, PART + 2 * LARGE);
    assert_int_equal(device_counts(a).reads, 1);
    expect_all_by_rdma();
}

TEST(a_sleeping_target_is_not_needed)
{
    window in = open_in_parts(1, 2 * PART);
    b->asleep = true;
    move(&in, EFAC_PUT, PART - LARGE, 2 * LARGE);
    move(&in, EFAC_GET, PART + 8, 8);
}

TEST(an_empty_writedata_may_point_past_the_end)
{
    window in = open_in_parts(1, 2 * PART);
    move(&in, EFAC_WRITEDATA, 2 * PART, 0);
    expect_all_by_rdma();
}

/* The 48 further keys serve 17 parts on three rails, 25 on two and 49 on one. */
TEST(more_parts_take_fewer_rails)
{
    static const struct {
        size_t parts;
        unsigned rails;
    } cases[] = {{17, 7}, {18, 3}, {25, 3}, {26, 1}, {49, 1}, {50, 0}};
    open_in_parts(3, 8);
    for (size_t i = 0; i < EFAC_COUNT_OF(cases); i++) {
        window in = window_between(a, b, cases[i].parts * PART, ALL_ACCESS);
        assert_int_equal(in.key.device.rails, cases[i].rails);
        const rma *put = post_rma(&in, EFAC_PUT, in.key.size - PART - LARGE, 2 * LARGE);
        assert_int_equal(await_rma(put), 0);
        assert_pattern(in.bytes + in.key.size - PART - LARGE, 2 * LARGE, put->serial);
        assert_int_equal(a->counters->rma_in_packets, cases[i].rails == 0);
        efac_deregister(b->endpoint, &in.key);
    }
}

TEST(freeing_the_window_ends_its_registrations)
{
    window in = open_in_parts(2, 3 * PART);
    uint64_t locked = device_counts(b).locked_bytes;
    efac_deregister(b->endpoint, &in.key);
    assert_true(locked - device_counts(b).locked_bytes >= 2 * in.key.size);
}

TEST(a_window_with_a_refused_part_holds_nothing_and_moves_in_packets)
{
    open_in_parts(1, 8);
    uint64_t locked = device_counts(b).locked_bytes;
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.max_pages = (uint32_t)((locked + 5 * PART / 2) / (size_t)getpagesize());
    softefa()->set_knobs(knobs);
    window in = window_between(a, b, 4 * PART, ALL_ACCESS);
    assert_int_equal(device_counts(b).mr_refusals, 1);
    assert_int_equal(device_counts(b).locked_bytes, locked);
    move_each_way(&in, PART - 4, 8);
    assert_int_equal(a->counters->rma_in_packets, 3);
}

TEST(a_part_that_fails_sends_the_whole_operation_in_packets)
{
    window in = open_in_parts(1, 3 * PART);
    efac_part_keys wrong = *in.part_keys;
    wrong.key[0] ^= 1 << 30;
    in.part_keys = &wrong;
    move_each_way(&in, PART - LARGE, PART + 2 * LARGE);
    assert_int_equal(a->counters->rma_in_packets, 3);
}

TEST(a_key_that_claims_more_parts_than_it_has_moves_in_packets)
{
    window in = open_in_parts(1, 2 * PART);
    in.key.base -= 48 * PART;
    in.key.size += 48 * PART;
    const rma *put = post_rma(&in, EFAC_PUT, PART - 4, 8);
    assert_int_equal(await_rma(put), 0);
    assert_pattern(in.bytes + PART - 4, 8, put->serial);
    assert_int_equal(a->counters->rma_in_packets, 1);
}

TEST(an_operation_across_parts_survives_a_lost_rail)
{
    window in = open_in_parts(2, 2 * PART);
    arm(SOFTEFA_FAIL_NIC, b, 1);
    move_each_way(&in, PART - 2 * LARGE, 4 * LARGE);
    assert_true(a->counters->failovers > 0);
}

TEST(an_operation_across_parts_fails_once_when_the_peer_is_lost)
{
    window in = open_in_parts(1, 2 * PART);
    arm(SOFTEFA_UNREACHABLE, b, 0);
    assert_int_not_equal(await_rma(post_rma(&in, EFAC_PUT, PART - LARGE, 2 * LARGE)), 0);
}

SUITE("rma-parts", ON_RAILS(every_part_and_boundary_is_reached_on_one_rail),
      ON_RAILS(every_part_and_boundary_is_reached_on_three_rails),
      VIA(a_window_that_the_device_cannot_write_stays_whole, "hpc7g"),
      ON_RAILS(a_sleeping_target_is_not_needed),
      ON_RAILS(an_empty_writedata_may_point_past_the_end), ON_RAILS(more_parts_take_fewer_rails),
      ON_RAILS(freeing_the_window_ends_its_registrations),
      ON_RAILS(a_window_with_a_refused_part_holds_nothing_and_moves_in_packets),
      ON_RAILS(a_part_that_fails_sends_the_whole_operation_in_packets),
      ON_RAILS(a_key_that_claims_more_parts_than_it_has_moves_in_packets),
      ON_RAILS(an_operation_across_parts_survives_a_lost_rail),
      ON_RAILS(an_operation_across_parts_fails_once_when_the_peer_is_lost),
      VIA(every_part_and_boundary_is_reached_on_one_rail, "hpc7a"))
