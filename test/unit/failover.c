/* SPDX-License-Identifier: BSD-3-Clause */
/* A path that fails under traffic: PATH_DOWN, SACK, keys and replay. */
#include "test/unit/rails.h"

#include "core/rdm/ep/arrival.h"
#include "core/rdm/path/path.h"

#include <sched.h>

/* The receiver polls rail 0 first, so the PATH_DOWN overtakes all that waits on rail 1. */
static void path_down_ahead_of_half_a_burst(void)
{
    b->asleep = true;
    burst posted = post_burst(8, BULK);
    run_a_while();
    fail_path(a, b, 1);
    run_a_while();
    b->asleep = false;
    expect_burst(posted);
    assert_int_equal(b->counters->stale_packets, 4);
    assert_int_equal(a->counters->replayed_operations, 4);
    assert_int_equal(b->counters->duplicate_packets, 0);
    assert_int_equal(warnings, 1);
}

TEST(late_arrivals_are_dropped_and_replayed)
{
    connect_with_rails(2, 2);
    path_down_ahead_of_half_a_burst();
}

TEST(sequence_numbers_wrap_around_in_a_failover)
{
    connect_with_rails(2, 2);
    efac_peer *sender = peer_of(a, b);
    sender->send_sequence = sender->multirail->rtx.acknowledged = UINT32_MAX - 3;
    peer_of(b, a)->receive_sequence = sender->send_sequence;
    path_down_ahead_of_half_a_burst();
    assert_int_equal(sender->multirail->rtx.acknowledged, 4);
}

TEST(what_a_sack_has_beyond_a_hole_is_not_replayed)
{
    connect_with_rails(2, 2);
    toggle_black_hole(a, b, 0);
    burst lost = post_burst(1, SMALL);
    toggle_black_hole(a, b, 0);
    burst behind = post_burst(3, SMALL);
    RUN_UNTIL(b->counters->reordered_packets == 3);
    fail_path(a, b, 0);
    expect_burst(lost);
    expect_burst(behind);
    assert_int_equal(a->counters->replayed_operations, 1);
}

TEST(a_keepalive_makes_up_for_lost_acknowledgements)
{
    connect_with_rails(2, 2);
    toggle_black_hole(b, a, 0);
    burst posted = post_burst(4, SMALL);
    RUN_UNTIL(posted.receives[3]->done && is_quiet(b, a));
    assert_int_equal(rtx_bytes(&peer_of(a, b)->multirail->rtx), 4 * SMALL);
    toggle_black_hole(b, a, 0);
    expect_burst(posted);
    assert_true(a->counters->probes > 0);
    assert_int_equal(a->counters->failovers, 0);
}

TEST(a_sack_makes_up_for_lost_acknowledgements)
{
    connect_with_rails(2, 2);
    toggle_black_hole(b, a, 0);
    burst posted = post_burst(4, SMALL);
    RUN_UNTIL(posted.receives[3]->done && vanished(b) > 0);
    fail_path(a, b, 0);
    expect_burst(posted);
    assert_int_equal(a->counters->failovers, 1);
    assert_int_equal(a->counters->replayed_operations, 0);
}

/* Path 0 fails holding a burst. Then path 1 loses what `loser` sends, for a time or for good. */
static void lose_a_control_packet(const node *loser, const node *other, bool for_good)
{
    toggle_black_hole(a, b, 0);
    burst posted = post_burst(4, SMALL);
    RUN_UNTIL(vanished(a) >= 4);
    uint64_t before = vanished(loser);
    toggle_black_hole(loser, other, 1);
    fail_path(a, b, 0);
    RUN_UNTIL(vanished(loser) > before);
    run_a_while();
    assert_int_equal(a->counters->failovers, 0);
    if (for_good) {
        arm(SOFTEFA_UNREACHABLE, loser, 1);
    } else {
        toggle_black_hole(loser, other, 1);
    }
    expect_burst(posted);
    assert_int_equal(peer_of(a, b)->multirail->live, for_good ? 4 : 6);
    assert_int_equal(peer_of(b, a)->multirail->live, for_good ? 4 : 6);
}

TEST(a_lost_path_down_is_sent_again)
{
    for (int for_good = 0; for_good < 2; for_good++) {
        connect_with_rails(3, 3);
        lose_a_control_packet(a, b, for_good);
        start_afresh(state);
    }
}

TEST(a_lost_sack_is_asked_for_again)
{
    for (int for_good = 0; for_good < 2; for_good++) {
        connect_with_rails(3, 3);
        lose_a_control_packet(b, a, for_good);
        start_afresh(state);
    }
}

TEST(the_first_packets_of_a_connection_are_lost)
{
    for (int at_sender = 0; at_sender < 2; at_sender++) {
        a = open_with_rails(2);
        b = open_with_rails(2);
        arm(SOFTEFA_FAIL_NIC, at_sender ? a : b, 0);
        expect_burst(post_burst(SOFTEFA_SWALLOWED_SENDS, SMALL));
        assert_int_equal(a->counters->replayed_operations, SOFTEFA_SWALLOWED_SENDS);
        assert_int_equal(warnings, 1);
        transfer(b, a, MESSAGE(.size = LARGE));
        start_afresh(state);
    }
}

TEST(no_packet_goes_further_ahead_than_a_sack_reaches)
{
    connect_with_rails(2, 2);
    toggle_black_hole(a, b, 0);
    burst lost = post_burst(1, SMALL);
    toggle_black_hole(a, b, 0);
    burst behind = post_burst(EFAC_SACK_PACKETS + 8, SMALL);
    RUN_UNTIL(b->counters->reordered_packets >= EFAC_SACK_PACKETS - 1);
    run_a_while();
    assert_int_equal(b->counters->reordered_packets, EFAC_SACK_PACKETS - 1);
    assert_false(behind.sends[EFAC_SACK_PACKETS - 1]->done);
    fail_path(a, b, 0);
    expect_burst(behind);
    expect_burst(lost);
    assert_int_equal(a->counters->replayed_operations, 1);
}

/* ---- Keys ---- */

TEST(keys_are_revoked_before_a_write_is_replayed)
{
    need_writes();
    connect_with_rails(2, 2);
    window ours = window_between(a, b, LARGE, ALL_ACCESS);
    window theirs = ours;
    theirs.origin = open_with_rails(2);
    efac_admit(b->endpoint, address_of(b, theirs.origin));
    move(&theirs, EFAC_PUT, 0, LARGE);
    assert_int_equal(theirs.origin->counters->rdma_fallbacks, 0);

    arm(SOFTEFA_FALSE_FAILURE, a, 1);
    b->asleep = true;
    rma *put = post_rma(&ours, EFAC_PUT, 0, LARGE);
    run_a_while();
    assert_false(put->done);
    assert_int_equal(device_counts(a).writes, 2);
    b->asleep = false;
    assert_int_equal(await_rma(put), 0);
    assert_int_equal(device_counts(a).writes, 3);
    assert_pattern(ours.bytes, LARGE, put->serial);

    /* The device refuses the old key once; afterwards the third rank keeps to rail 0. */
    for (int round = 0; round < 2; round++) {
        move(&theirs, EFAC_PUT, 0, LARGE);
        assert_int_equal(device_counts(theirs.origin).other_errors, 1);
        assert_int_equal(theirs.origin->counters->rma_in_packets, 1);
    }
    assert_int_equal(window_between(a, b, LARGE, ALL_ACCESS).key.device.rails, 1);
}

/* ---- Unequal ends ---- */

TEST(two_ranks_use_the_rails_that_both_have)
{
    connect_with_rails(3, 2);
    transfer(a, b, MESSAGE(.size = LARGE));
    transfer(b, a, MESSAGE(.size = LARGE));
    assert_int_equal(softefa()->nic_counts(a->host, nic_of(a, 2)).work_requests, 0);
    arm(SOFTEFA_FAIL_NIC, a, 0);
    expect_burst(post_burst(4, LARGE));
    assert_int_equal(peer_of(a, b)->multirail->live, 2);
}

TEST(a_peer_with_one_rail_is_lost_with_the_first)
{
    connect_with_rails(2, 2);
    node *single = open_with_rails(1);
    transfer(a, single, MESSAGE(.size = LARGE));
    transfer(single, a, MESSAGE(.size = LARGE));
    settle();
    arm(SOFTEFA_FAIL_NIC, a, 0);
    operation *send = post_send(a, single, MESSAGE(.size = SMALL, .flags = EFAC_SEND_SYNC));
    RUN_UNTIL(send->done);
    assert_int_not_equal(send->request.status, 0);
    assert_int_equal(take_error(a), 1);
    expect_burst(post_burst(4, LARGE));
}

static void forge(const node *at, const node *from, uint8_t rail, efac_header header)
{
    efac_arrive_on(at->endpoint, rail, (const uint8_t *)&header, sizeof header,
                   peer_of(at, from)->entry.handle, true);
}

TEST(a_packet_on_a_rail_that_its_sender_lacks_is_malformed)
{
    connect_with_rails(3, 2);
    fixture.expects_malformed = true;
    a->endpoint->config.callbacks.notice = NULL;
    fail_path(a, b, 0);
    fail_path(a, b, 1);
    forge(a, b, 2, (efac_header){.kind = EFAC_PACKET_ACK, .ack.wants_answer = true});
    assert_int_equal(a->counters->malformed_packets, 1);
}

TEST(a_packet_of_no_type_takes_no_sequence_number)
{
    connect_with_rails(2, 2);
    fixture.expects_malformed = true;
    b->endpoint->config.callbacks.notice = NULL;
    uint32_t next = peer_of(b, a)->receive_sequence;
    forge(b, a, 0, (efac_header){.kind = EFAC_PACKET_HEADERLESS, .sequence = next});
    forge(b, a, 0, (efac_header){.kind = EFAC_PACKET_INVALID, .sequence = next + 1});
    assert_int_equal(b->counters->malformed_packets, 2);
    expect_burst(post_burst(2, SMALL));
}

/* ---- Closing ---- */

TEST(closing_counts_what_was_never_acknowledged)
{
    connect_with_rails(2, 2);
    toggle_black_hole(a, b, 0);
    post_burst(4, SMALL);
    RUN_UNTIL(vanished(a) >= 4);
    node_close(b, EFAC_CLOSE_AFTER_ERROR);
    assert_int_equal(node_close(a, EFAC_CLOSE_AFTER_ERROR), 4);
}

static void *serve_b(void *stop)
{
    while (!atomic_load((atomic_bool *)stop)) {
        efac_progress(b->endpoint);
        sched_yield();
    }
    return NULL;
}

/* efac_close blocks, so the other node needs a thread meanwhile. */
static size_t close_a_while_b_runs(void)
{
    atomic_bool stop = false;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, serve_b, &stop), 0);
    size_t unreceived = node_close(a, EFAC_CLOSE_DELIVER);
    atomic_store(&stop, true);
    pthread_join(thread, NULL);
    return unreceived;
}

TEST(closing_replays_what_a_dying_nic_swallowed)
{
    connect_with_rails(2, 2);
    arm(SOFTEFA_FAIL_NIC, b, 0);
    burst posted = post_burst(SOFTEFA_SWALLOWED_SENDS, SMALL);
    assert_int_equal(close_a_while_b_runs(), 0);
    assert_int_equal(a->counters->replayed_operations, posted.count);
    for (size_t i = 0; i < posted.count; i++) {
        expect_delivery(posted.sends[i], posted.receives[i]);
    }
}

/* ---- Rendezvous ---- */

/* Starting the read sends an ACK, while the packets behind the RTS are still being acted on. */
TEST(packets_that_overtook_an_rts_are_acknowledged_unasked)
{
    fixture.config.disabled |= EFAC_FEATURE_LARGE_COPIES;
    connect_with_rails(2, 2);
    for (uint64_t seed = 1; seed <= MIXED_SEEDS; seed++) {
        set_disorder(seed, 0);
        post_receive(b, a, MESSAGE(.size = LARGE));
        post_receive(b, a, MESSAGE(.size = SMALL));
        post_send(a, b, MESSAGE(.size = LARGE));
        post_send(a, b, MESSAGE(.size = SMALL));
        assert_true(softefa()->drain());
        efac_progress(b->endpoint);
        assert_true(softefa()->drain());
        efac_progress(a->endpoint);
        assert_int_equal(peer_of(a, b)->multirail->rtx.acknowledged, peer_of(a, b)->send_sequence);
        await_quiet();
    }
    assert_true(b->counters->reordered_packets > 0);
}

TEST(the_buffer_of_a_failed_send_cannot_be_read)
{
    for (unsigned rails = 1; rails <= 2; rails++) {
        start_afresh(state);
        fixture.config.disabled |= EFAC_FEATURE_LARGE_COPIES;
        connect_with_rails(rails, rails);
        node_keep_registrations(a);
        operation *send = post_send(a, b, MESSAGE(.size = LARGE));
        RUN_UNTIL(b->counters->unexpected_messages == 1);
        efac_peer_has_given_up(a->endpoint, peer_of(a, b));
        RUN_UNTIL(send->done);
        assert_int_not_equal(send->request.status, 0);

        operation *receive = post_receive(b, a, MESSAGE(.size = LARGE));
        RUN_UNTIL(receive->done || b->counters->rdma_fallbacks > 0);
        assert_true(b->counters->rdma_reads > 0);
        assert_false(receive->done && receive->request.status == 0);
    }
}

SUITE("failover", ON_RAILS(late_arrivals_are_dropped_and_replayed),
      ON_RAILS(sequence_numbers_wrap_around_in_a_failover),
      ON_RAILS(what_a_sack_has_beyond_a_hole_is_not_replayed),
      ON_RAILS(a_keepalive_makes_up_for_lost_acknowledgements),
      ON_RAILS(a_sack_makes_up_for_lost_acknowledgements), ON_RAILS(a_lost_path_down_is_sent_again),
      ON_RAILS(a_lost_sack_is_asked_for_again),
      ON_RAILS(the_first_packets_of_a_connection_are_lost),
      ON_RAILS(no_packet_goes_further_ahead_than_a_sack_reaches),
      ON_RAILS(keys_are_revoked_before_a_write_is_replayed),
      ON_RAILS(two_ranks_use_the_rails_that_both_have),
      ON_RAILS(a_peer_with_one_rail_is_lost_with_the_first),
      ON_RAILS(a_packet_on_a_rail_that_its_sender_lacks_is_malformed),
      ON_RAILS(a_packet_of_no_type_takes_no_sequence_number),
      ON_RAILS(closing_counts_what_was_never_acknowledged),
      ON_RAILS(closing_replays_what_a_dying_nic_swallowed),
      ON_RAILS(packets_that_overtook_an_rts_are_acknowledged_unasked),
      ON_RAILS(the_buffer_of_a_failed_send_cannot_be_read))
