/* SPDX-License-Identifier: BSD-3-Clause */
/* One-sided operations that are refused, or that lose their peer. */
#include "test/unit/one_sided.h"

#define LARGE (100 * EFAC_KIB)
#define SIZE (32 * EFAC_KIB)

static const efac_rma_operation kinds[] = {EFAC_PUT, EFAC_WRITEDATA, EFAC_GET, EFAC_ATOMIC_ADD};

static size_t size_for(efac_rma_operation what, size_t wanted)
{
    return what > EFAC_GET ? sizeof(uint64_t) : wanted;
}

/* Nothing is written, read or reported in the 3 * SIZE bytes of the window. */
static void expect_refused(const window *in, efac_rma_operation what, size_t offset, size_t size)
{
    bool reads = what >= EFAC_GET;
    memset(in->bytes, 0, 3 * SIZE);
    pattern_fill(in->bytes, reads ? 3 * SIZE : 0, 1);
    const rma *refused = post_rma(in, what, offset, size);
    assert_int_equal(await_rma(refused), -FI_EACCES);
    settle();
    expect_no_event(in->target);
    if (reads) {
        assert_pattern(in->bytes, 3 * SIZE, 1);
        expect_zeros(refused->bytes, size);
    } else {
        expect_zeros(in->bytes, 3 * SIZE);
    }
}

/* Registers the middle third alone. */
static efac_key register_middle(const window *in, unsigned access)
{
    efac_key key;
    assert_int_equal(efac_register(in->target->endpoint, in->bytes + SIZE, SIZE, access, &key), 0);
    return key;
}

static window open_unregistered(void)
{
    window in = open_window(3 * SIZE);
    efac_deregister(in.target->endpoint, &in.key);
    return in;
}

/* It passes the origin's own check, and leaves the device out. */
static efac_key forge(efac_key key)
{
    return (efac_key){.size = UINT64_MAX, .region = key.region, .access = ALL_ACCESS};
}

static efac_key as_it_is(efac_key key)
{
    return key;
}

static void expect_ranges_and_access_checked(efac_key (*present)(efac_key))
{
    static const unsigned needs[] = {EFAC_REMOTE_WRITE, EFAC_REMOTE_WRITE, EFAC_REMOTE_READ,
                                     EFAC_REMOTE_ATOMIC};
    window in = open_unregistered();
    for (size_t i = 0; i < EFAC_COUNT_OF(kinds); i++) {
        size_t size = size_for(kinds[i], SIZE);
        in.key = present(register_middle(&in, ALL_ACCESS & ~needs[i]));
        expect_refused(&in, kinds[i], SIZE, size);
        in.key = present(register_middle(&in, needs[i]));
        expect_refused(&in, kinds[i], SIZE - 1, size);
        expect_refused(&in, kinds[i], 2 * SIZE - size + 1, size);
        expect_refused(&in, kinds[i], UINT64_MAX - 3 - (uintptr_t)in.bytes, 8);
        assert_int_equal(await_rma(post_rma(&in, kinds[i], 2 * SIZE - size, size)), 0);
        if (kinds[i] == EFAC_WRITEDATA) {
            await_writedata(in.target, NULL);
        }
    }
}

TEST(the_origin_checks_range_and_access)
{
    expect_ranges_and_access_checked(as_it_is);
}

TEST(the_target_checks_range_and_access_behind_a_forged_key)
{
    expect_ranges_and_access_checked(forge);
}

static void expect_all_refused(const window *in)
{
    for (size_t i = 0; i < EFAC_COUNT_OF(kinds); i++) {
        expect_refused(in, kinds[i], SIZE, size_for(kinds[i], SIZE));
    }
}

TEST(stale_and_unknown_keys_are_refused)
{
    window in = open_unregistered();
    expect_all_refused(&in);
    efac_key successor = register_middle(&in, ALL_ACCESS); /* in the same slot */
    expect_all_refused(&in);
    in.key.region = successor.region + 1;
    expect_all_refused(&in);
}

TEST(a_get_ends_when_its_region_goes)
{
    fixture.config.queue_limit = 16;
    window in = open_window(EFAC_MIB);
    const rma *get = post_rma(&in, EFAC_GET, 0, EFAC_MIB);
    RUN_UNTIL(in.origin->counters->receive_completions > 0);
    efac_deregister(in.target->endpoint, &in.key);
    assert_int_equal(await_rma(get), -FI_EACCES);
}

enum {
    CROWD = 3 * EFAC_COUNT_OF(kinds)
};

/* More than a short queue holds, so that some are in flight and others wait. */
static window open_for_crowd(void)
{
    fixture.config.queue_limit = 16;
    window in = open_window(LARGE);
    warm_up(&in);
    in.origin->endpoint->rail->device.max_rdma_size = LARGE / 8;
    return in;
}

static void post_crowd(const window *in, const rma **posted)
{
    for (size_t i = 0; i < CROWD; i++) {
        efac_rma_operation what = kinds[i % EFAC_COUNT_OF(kinds)];
        posted[i] = post_rma(in, what, 0, size_for(what, i < CROWD / 2 ? 8 : LARGE));
    }
}

static void expect_crowd_failed(const window *in, const rma **posted)
{
    for (size_t i = 0; i < CROWD; i++) {
        assert_int_not_equal(await_rma(posted[i]), 0);
    }
    efac_error_event event;
    fi_addr_t source;
    assert_int_equal(efac_events_read_error(in->origin->endpoint, &event, &source), 1);
    assert_int_equal(source, address_of(in->origin, in->target));
    expect_no_event(in->origin);
    expect_zeros(in->bytes, LARGE);
    assert_int_equal(in->origin->endpoint->unfinished_sends, 0);
}

TEST(operations_on_a_peer_that_has_closed_fail)
{
    window in = open_for_crowd();
    const rma *posted[CROWD];
    node_close(in.target, EFAC_CLOSE_DELIVER);
    post_crowd(&in, posted);
    expect_crowd_failed(&in, posted);
}

TEST(outstanding_operations_fail_when_the_peer_closes)
{
    window in = open_for_crowd();
    const rma *posted[CROWD];
    post_crowd(&in, posted);
    node_close(in.target, EFAC_CLOSE_AFTER_ERROR);
    expect_crowd_failed(&in, posted);
}

TEST(outstanding_operations_fail_when_the_link_is_cut)
{
    window in = open_for_crowd();
    const rma *posted[CROWD];
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.faults[SOFTEFA_UNREACHABLE].armed = true;
    softefa()->set_knobs(knobs);
    post_crowd(&in, posted);
    expect_crowd_failed(&in, posted);
}

TEST(a_close_counts_what_it_abandons_and_calls_nothing_back)
{
    window in = open_for_crowd();
    const rma *posted[CROWD];
    post_crowd(&in, posted);
    assert_int_equal(node_close(in.origin, EFAC_CLOSE_AFTER_ERROR), CROWD);
    for (size_t i = 0; i < CROWD; i++) {
        assert_false(posted[i]->done);
    }
}

TEST(a_close_delivers_a_refused_reply)
{
    window in = open_window(8);
    const rma *add = post_rma(&in, EFAC_ATOMIC_ADD, 0, 8);
    assert_true(softefa()->drain());
    set_disorder(0, 100);
    efac_progress(in.target->endpoint);
    assert_true(softefa()->drain());
    set_disorder(0, 0);
    assert_int_equal(node_close(in.target, EFAC_CLOSE_DELIVER), 0);
    assert_int_equal(in.target->counters->close_reposts, 1);
    assert_int_equal(await_rma(add), 0);
}

SUITE("rma-failures", VIA_ALL(the_origin_checks_range_and_access),
      VIA(the_target_checks_range_and_access_behind_a_forged_key, "self"),
      VIA(the_target_checks_range_and_access_behind_a_forged_key, "shm"),
      VIA_DEVICES(the_target_checks_range_and_access_behind_a_forged_key),
      VIA(stale_and_unknown_keys_are_refused, "self"),
      VIA(stale_and_unknown_keys_are_refused, "shm"),
      VIA_DEVICES(stale_and_unknown_keys_are_refused), VIA(a_get_ends_when_its_region_goes, "shm"),
      VIA(a_get_ends_when_its_region_goes, "c5n"),
      VIA_PEERS(operations_on_a_peer_that_has_closed_fail),
      VIA(outstanding_operations_fail_when_the_peer_closes, "shm"),
      VIA(outstanding_operations_fail_when_the_link_is_cut, "c5n"),
      VIA(outstanding_operations_fail_when_the_link_is_cut, "p5en"),
      VIA(a_close_counts_what_it_abandons_and_calls_nothing_back, "shm"),
      VIA_DEVICES(a_close_counts_what_it_abandons_and_calls_nothing_back),
      VIA(a_close_delivers_a_refused_reply, "p5en"))
