/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts, gets and writedata on every route, and their fallbacks. */
#include "test/unit/one_sided.h"

#define LARGE (100 * EFAC_KIB)

static const size_t sizes[] = {0, 1, 8, 33, 8264, 8265, 8872, 8873, 8928, 8929, LARGE};

static bool device_serves(efac_rma_operation what)
{
    return what == EFAC_GET ? route_reads() : route_writes();
}

static uint64_t device_operations(const node *origin)
{
    return device_counts(origin).reads + device_counts(origin).writes;
}

TEST(each_size_moves_by_the_route_expected)
{
    window in = open_window(LARGE + 6);
    for (efac_rma_operation what = EFAC_PUT; what <= EFAC_GET; what++) {
        warm_up(&in);
        size_t total = 0;
        for (size_t i = 0; i < EFAC_COUNT_OF(sizes); i++) {
            move(&in, what, 3, sizes[i]);
            total += sizes[i];
        }
        size_t moving = EFAC_COUNT_OF(sizes) - (what != EFAC_WRITEDATA);
        bool direct = device_serves(what) || route_is("self") || route_is("cma");
        assert_int_equal(device_operations(in.origin), device_serves(what) ? moving : 0);
        assert_int_equal(in.origin->counters->rma_in_packets, direct ? 0 : moving);
        assert_int_equal(in.origin->counters->cma_bytes, route_is("cma") ? total : 0);
    }
}

/* move() checks the data at the very turn in which the event or the completion shows. */
TEST(data_comes_first_under_disorder_and_rnr)
{
    window in = open_window(LARGE);
    set_disorder(1, 30);
    for (size_t i = 0; i < 2 * EFAC_COUNT_OF(sizes); i++) {
        for (efac_rma_operation what = EFAC_PUT; what <= EFAC_GET; what++) {
            move(&in, what, 0, sizes[i / 2]);
        }
    }
    assert_true(softefa()->counts(NULL).rnr_refusals > 0 || route_takes_unsolicited());
}

TEST(a_sleeping_target_is_not_needed)
{
    need_writes();
    node *origin = node_open();
    window in = window_between(origin, node_open(), LARGE, ALL_ACCESS);
    efac_admit(in.target->endpoint, address_of(in.target, origin));
    in.target->asleep = true;
    move(&in, EFAC_PUT, 0, LARGE);
    move(&in, EFAC_GET, 0, LARGE);
    const rma *first = post_rma(&in, EFAC_WRITEDATA, 0, 8);
    assert_int_equal(await_rma(first), 0);
    assert_pattern(in.bytes, 8, first->serial);
    in.target->asleep = false;
    assert_int_equal(await_writedata(in.target, NULL).data, first->serial);
}

/* A plain put that fits a packet is always one write, so the last case is not for it. */
static void expect_split(efac_rma_operation what)
{
    static const struct {
        uint32_t limit;
        size_t size;
    } cases[] = {{10000, 10000}, {10000, 10001}, {10000, LARGE}, {1000, 2500}};
    fixture.config.queue_limit = 16; /* so that not all the pieces fit the queue */
    window in = open_window(LARGE);
    set_disorder(2, 0);
    for (size_t i = 0; i < EFAC_COUNT_OF(cases) - (what == EFAC_PUT); i++) {
        in.origin->endpoint->rail->device.max_rdma_size = cases[i].limit;
        softefa()->reset_counts();
        move(&in, what, 0, cases[i].size);
        assert_int_equal(device_operations(in.origin),
                         efac_divide_up(cases[i].size, cases[i].limit));
    }
    assert_int_equal(in.origin->counters->rma_in_packets, 0);
}

TEST(gets_are_split_at_the_devices_maximum)
{
    expect_split(EFAC_GET);
}

TEST(writes_are_split_at_the_devices_maximum)
{
    need_writes();
    expect_split(EFAC_PUT);
    expect_split(EFAC_WRITEDATA);
}

TEST(a_target_without_our_address_handle_is_reached_in_packets)
{
    for (efac_rma_operation what = EFAC_PUT; what <= EFAC_GET; what++) {
        node *origin = node_open();
        window in = window_between(origin, node_open(), LARGE, ALL_ACCESS);
        origin->endpoint->rail->device.max_rdma_size = LARGE / 4;
        for (uint64_t round = 1; round <= 2; round++) {
            move(&in, what, 0, LARGE);
            assert_int_equal(origin->counters->rdma_fallbacks, device_serves(what));
            assert_int_equal(origin->counters->rma_in_packets, device_serves(what) ? 1 : round);
        }
        assert_int_equal(device_counts(origin).other_errors, device_serves(what) ? 4 : 0);
    }
}

TEST(memory_that_cannot_be_registered_moves_in_packets)
{
    window registered = open_window(LARGE);
    node *origin = registered.origin;
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.max_mrs = 2; /* the packet pools */
    softefa()->set_knobs(knobs);
    window refused = window_between(origin, registered.target, LARGE, ALL_ACCESS);
    assert_int_not_equal(registered.key.device_access, 0);
    assert_int_equal(refused.key.device_access, 0);
    for (efac_rma_operation what = EFAC_PUT; what <= EFAC_GET; what++) {
        move(&registered, what, 0, LARGE);
        move(&refused, what, 0, 8);
    }
    assert_int_equal(origin->counters->rma_in_packets, 6);
    assert_int_equal(origin->counters->rdma_fallbacks, route_writes() ? 3 : 1);
    assert_int_equal(device_operations(origin), 0);
}

SUITE("rma", VIA_ALL(each_size_moves_by_the_route_expected),
      VIA_DEVICES(data_comes_first_under_disorder_and_rnr),
      VIA_WRITES(a_sleeping_target_is_not_needed), VIA(a_sleeping_target_is_not_needed, "cma"),
      VIA(gets_are_split_at_the_devices_maximum, "hpc7g"),
      VIA_WRITES(writes_are_split_at_the_devices_maximum),
      VIA_DEVICES(a_target_without_our_address_handle_is_reached_in_packets),
      VIA(memory_that_cannot_be_registered_moves_in_packets, "p5en"))
