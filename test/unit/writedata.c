/* SPDX-License-Identifier: BSD-3-Clause */
/* A writedata's event, and what it costs the target: a receive, or a credit. */
#include "core/rdm/rma/rma.h"
#include "test/unit/one_sided.h"

#include <inttypes.h>

#define SLOT ((size_t)8)
#define SMALL_DEPTH 16

TEST(the_event_has_all_32_bits_and_the_source)
{
    window in = open_window(SLOT);
    warm_up(&in);
    for (unsigned i = 0; i < 34; i++) {
        rma *write = prepare_rma(&in, EFAC_WRITEDATA, 0, i % 2 * SLOT);
        write->core.data = i == 33 ? UINT32_MAX : (uint32_t)(UINT64_C(1) << i);
        start_rma(&in, write);
        fi_addr_t source;
        efac_event event = await_writedata(in.target, &source);
        assert_int_equal(event.data, write->core.data);
        assert_int_equal(event.length, i % 2 * SLOT);
        assert_int_equal(source, address_of(in.target, in.origin));
        assert_int_equal(await_rma(write), 0);
    }
    assert_int_equal(in.origin->counters->rdma_writedata, route_writes() ? 34 : 0);
}

/* Each goes to a slot of its own. Returns the first; the serials of the others follow. */
static const rma *post_burst(const window *in, size_t count)
{
    const rma *first = post_rma(in, EFAC_WRITEDATA, 0, SLOT);
    for (size_t i = 1; i < count; i++) {
        post_rma(in, EFAC_WRITEDATA, i * SLOT, SLOT);
    }
    return first;
}

/* Each arrives once, after its data. */
static void expect_burst(const window *in, const rma *first, size_t count)
{
    bool *seen = fixture_alloc(count);
    for (size_t i = 0; i < count; i++) {
        fi_addr_t source;
        efac_event event = await_writedata(in->target, &source);
        size_t slot = event.data - first->serial;
        REQUIRE(slot < count && !seen[slot] && event.length == SLOT);
        seen[slot] = true;
        assert_pattern(in->bytes + slot * SLOT, SLOT, (uint32_t)event.data);
        assert_int_equal(source, address_of(in->target, in->origin));
    }
    settle();
    expect_no_event(in->target);
    assert_int_equal(in->origin->endpoint->unfinished_sends, 0);
}

static void burst(const window *in, size_t count)
{
    expect_burst(in, post_burst(in, count), count);
}

static void give_up_address_handles(const node *at)
{
    while (efac_srd_remotes_disconnect_idlest(&at->endpoint->rail->remotes)) {
    }
}

static void expect_nameless(const node *at, uint32_t data)
{
    fi_addr_t source;
    assert_int_equal(await_writedata(at, &source).data, data);
    assert_int_equal(source, FI_ADDR_NOTAVAIL);
}

TEST(a_source_that_cannot_be_told_is_not_available)
{
    need_writes();
    window in = open_window(SLOT);
    warm_up(&in);
    const rma *write = post_rma(&in, EFAC_WRITEDATA, 0, SLOT);
    assert_true(softefa()->drain());
    give_up_address_handles(in.target);
    expect_nameless(in.target, write->serial);

    /* The software device reports this AH for messages alone. */
    shake_hands(in.origin, in.target);
    efac_srd_completion forgotten = {.event = EFAC_SRD_WRITTEN,
                                     .immediate = 7,
                                     .source_ah = 0xffff,
                                     .source_qpn = in.origin->address.qpn};
    efac_writedata_arrived(in.target->endpoint, &forgotten);
    expect_nameless(in.target, 7);
}

static void run_while_asleep(node *sleeper, int turns)
{
    sleeper->asleep = true;
    for (int i = 0; i < turns; i++) {
        turn();
    }
    sleeper->asleep = false;
}

/* The target sleeps, then is slow. The device would abort the process if a CQ overflowed. */
static void flood(efac_rx_cq_data mode, unsigned depth)
{
    size_t count = (size_t)10 * depth;
    bool consumes = mode == EFAC_RX_CQ_DATA_ON;
    fixture.config.rx_cq_data = mode;
    fixture.config.queue_limit = depth;
    window in = open_window(count * SLOT);
    warm_up(&in);
    const rma *first = post_burst(&in, count);
    run_while_asleep(in.target, 1000);
    assert_in_range(device_counts(in.target).receives, 1, count - 1);
    RUN_UNTIL((run_while_asleep(in.target, 10), in.target->counters->writedata_arrivals == count));
    expect_burst(&in, first, count);

    struct softefa_counts sent = device_counts(in.origin);
    struct softefa_counts taken = device_counts(in.target);
    print_message("depth %u: %" PRIu64 " writes, %" PRIu64 " refused, %" PRIu64 " sends; %" PRIu64
                  " receives consumed, %" PRIu64 " by writes\n",
                  depth, sent.writes, sent.rnr_errors, sent.sends, taken.consumed_receives,
                  taken.consumed_receives - sent.sends);
    assert_int_equal(taken.receives - sent.sends, count);
    assert_int_equal(taken.consumed_receives - sent.sends, consumes ? count : 0);
    assert_int_equal(in.target->counters->writedata_receives, consumes ? count : 0);
    assert_int_equal(sent.writes - sent.rnr_errors, count);
    assert_int_equal(sent.rnr_errors > 0, consumes);
}

TEST(with_rx_cq_data_each_of_a_flood_consumes_a_receive)
{
    need_writes();
    flood(EFAC_RX_CQ_DATA_ON, SMALL_DEPTH);
    flood(EFAC_RX_CQ_DATA_ON, EFAC_QUEUE_LIMIT_MAX);
}

TEST(without_rx_cq_data_none_of_a_flood_consumes_a_receive)
{
    need_unsolicited();
    flood(EFAC_RX_CQ_DATA_OFF, SMALL_DEPTH);
    flood(EFAC_RX_CQ_DATA_OFF, EFAC_QUEUE_LIMIT_MAX);
}

TEST(each_arrives_once_under_disorder_and_rnr)
{
    fixture.config.rx_cq_data = EFAC_RX_CQ_DATA_ON;
    window in = open_window(200 * SLOT);
    set_disorder(4, 30);
    burst(&in, 200);
    assert_true(in.origin->counters->rnr_retries > 0);
}

TEST(many_origins_together_cannot_overflow_a_sleepers_cq)
{
    enum {
        ORIGINS = 20,
        EACH = 100
    };
    need_unsolicited();
    fixture.config.queue_limit = SMALL_DEPTH;
    node *target = node_open();
    window windows[ORIGINS];
    for (int i = 0; i < ORIGINS; i++) {
        windows[i] = window_between(node_open(), target, EACH * SLOT, ALL_ACCESS);
        shake_hands(windows[i].origin, target);
        warm_up(&windows[i]);
    }
    assert_int_equal(target->endpoint->rma.credits_out, target->endpoint->rail->unsolicited_room);
    for (int i = 0; i < ORIGINS; i++) {
        post_burst(&windows[i], EACH);
    }
    run_while_asleep(target, 1000);
    settle();
    assert_int_equal(target->counters->writedata_arrivals, ORIGINS * EACH);
}

TEST(an_origin_out_of_credits_waits_for_more)
{
    need_unsolicited();
    window in = open_window(200 * SLOT);
    warm_up(&in);
    size_t credits = peer_of(in.origin, in.target)->rma.credits;
    assert_int_equal(credits, 128);
    const rma *first = post_burst(&in, 200);
    run_while_asleep(in.target, 1000);
    assert_int_equal(device_counts(in.origin).writes, credits);
    expect_burst(&in, first, 200);
    assert_int_equal(in.origin->counters->rdma_writedata, 200);
}

/* The queue is short, so most of these writes are tried more than once before they go. */
TEST(after_a_grant_of_none_writes_are_announced_and_the_origin_asks_later)
{
    need_unsolicited();
    fixture.config.queue_limit = SMALL_DEPTH;
    window in = open_window(255 * SLOT);
    efac_endpoint *target = in.target->endpoint;
    target->rma.credits_out = target->rail->unsolicited_room;
    warm_up(&in);
    target->rma.credits_out = 0;
    burst(&in, 255);
    assert_int_equal(device_counts(in.origin).writes, 255);
    assert_int_equal(in.origin->counters->rdma_writedata, 0);
    assert_int_equal(in.target->counters->writedata_credits, 0);
    burst(&in, 1);
    assert_true(in.target->counters->writedata_credits > 0);
    burst(&in, 1);
    assert_int_equal(in.origin->counters->rdma_writedata, 1);
}

TEST(writes_that_fall_back_lose_no_credits)
{
    need_unsolicited();
    window in = open_window(300 * SLOT);
    warm_up(&in);
    for (size_t count = 1; count <= 300; count += 299) {
        give_up_address_handles(in.target);
        in.origin->endpoint->counters.rdma_fallbacks = 0;
        burst(&in, count);
        assert_true(in.origin->counters->rdma_fallbacks > 0);
        assert_int_equal(in.target->endpoint->rma.credits_out,
                         peer_of(in.origin, in.target)->rma.credits);
    }
}

SUITE("writedata", VIA_ALL(the_event_has_all_32_bits_and_the_source),
      VIA_WRITES(a_source_that_cannot_be_told_is_not_available),
      VIA(with_rx_cq_data_each_of_a_flood_consumes_a_receive, "hpc7a"),
      VIA(with_rx_cq_data_each_of_a_flood_consumes_a_receive, "p5en"),
      VIA(without_rx_cq_data_none_of_a_flood_consumes_a_receive, "p5en"),
      VIA_DEVICES(each_arrives_once_under_disorder_and_rnr),
      VIA(many_origins_together_cannot_overflow_a_sleepers_cq, "p5en"),
      VIA(an_origin_out_of_credits_waits_for_more, "p5en"),
      VIA(after_a_grant_of_none_writes_are_announced_and_the_origin_asks_later, "p5en"),
      VIA(writes_that_fall_back_lose_no_credits, "p5en"))
