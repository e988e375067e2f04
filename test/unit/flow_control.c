/* SPDX-License-Identifier: BSD-3-Clause */
/* What happens when a sender outruns the link. */
#include "test/unit/burst.h"

#include "core/rdm/tag/tx_op.h"
#include "core/util/clock.h"

TEST(sleeping_receiver_loses_nothing_and_blocks_nobody)
{
    node *a, *sleeper;
    fixture.config.queue_limit = 16;
    open_pair(&a, &sleeper);
    node *other = node_open();
    sleeper->asleep = true;
    const burst *stuck = send_burst(a, sleeper, 200, MESSAGE(.size = 4000));
    RUN_UNTIL(fixture.config.shm || a->counters->rnr_retries >= 10);
    receive_burst(send_burst(a, other, 100, MESSAGE(.size = 4000)));
    transfer(a, other, MESSAGE(.size = EFAC_MIB));
    transfer(other, a, MESSAGE(.size = EFAC_MIB));
    assert_false(last_is_done(stuck));

    sleeper->asleep = false;
    receive_burst(stuck);
    settle();
    assert_int_equal(sleeper->counters->receive_completions, stuck->count);
    assert_int_equal(peer_of(a, sleeper)->obstacles, 0);
}

TEST(back_off_grows_and_probes_with_one_packet)
{
    node *a, *sleeper;
    fixture.config.queue_limit = 16;
    open_pair(&a, &sleeper);
    sleeper->asleep = true;
    const burst *stuck = send_burst(a, sleeper, 40, MESSAGE(.size = 4000));
    const efac_peer *peer = peer_of(a, sleeper);
    RUN_UNTIL(a->counters->rnr_retries >= 20);
    uint32_t longest_us = peer->work->backoff_us;
    assert_in_range(longest_us, 100, 10000);

    /* Of five refusals, three pauses at least lie between the first and the last. */
    uint64_t start_us = efac_now_us();
    for (uint64_t until = a->counters->rnr_retries + 5; a->counters->rnr_retries < until;) {
        turn();
        assert_in_range(peer->in_flight, 0, 1);
    }
    assert_true(efac_now_us() - start_us >= UINT64_C(3) * longest_us);
    assert_int_equal(peer->work->backoff_us, longest_us);
    sleeper->asleep = false;
    receive_burst(stuck);
}

#define MAY_HOLD(bytes) MESSAGE(.size = (bytes), .flags = EFAC_SEND_MAY_HOLD)

TEST(sends_coalesce_only_behind_8_packets)
{
    node *a, *b;
    open_pair(&a, &b);
    const burst *ahead = send_burst(a, b, 8, MAY_HOLD(8));
    assert_true(last_is_done(ahead));
    const burst *held = send_burst(a, b, 20, MAY_HOLD(8));
    assert_false(held->sends[0]->done);
    receive_burst(ahead);
    receive_burst(held);
    assert_int_equal(a->counters->coalesced_sends, 20);
    assert_int_equal(device_counts(a).sends, 8 + 1);
}

TEST(finished_packets_do_not_count_as_in_flight)
{
    node *a, *b;
    open_pair(&a, &b);
    for (int round = 0; round < 3; round++) {
        const burst *sent = send_burst(a, b, EFAC_HOLD_BEHIND, MAY_HOLD(8));
        assert_true(last_is_done(sent));
        assert_true(softefa()->drain());
    }
    assert_int_equal(device_counts(a).sends, 3 * EFAC_HOLD_BEHIND);
}

TEST(blocking_or_larger_send_is_never_held)
{
    node *a, *b;
    open_pair(&a, &b);
    const message urgent[] = {MESSAGE(.size = 8), MAY_HOLD(EFAC_COALESCED_SIZE_MAX + 1)};
    for (size_t i = 0; i < EFAC_COUNT_OF(urgent); i++) {
        const burst *held = send_burst(a, b, EFAC_HOLD_BEHIND + 3, MAY_HOLD(8));
        assert_false(last_is_done(held));
        const burst *behind = send_burst(a, b, 2, urgent[i]);
        assert_true(last_is_done(held) && last_is_done(behind));
        receive_burst(held);
        receive_burst(behind);
        settle();
    }
}

TEST(no_more_than_a_packet_is_held)
{
    node *a, *b;
    open_pair(&a, &b);
    size_t per_packet = peer_of(a, b)->packet_max / EFAC_COALESCED_SIZE_MAX;
    const burst *sent = send_burst(a, b, 100, MAY_HOLD(EFAC_COALESCED_SIZE_MAX));
    assert_true(sent->sends[sent->count - per_packet - 1]->done);
    receive_burst(sent);
    assert_true(a->counters->coalesced_sends > 0);
}

/*
 * A full shared-memory queue makes the next efac_send poll after it has posted. An open batch holds
 * the lock that a send completion takes, so a poll that does not ring first never returns.
 */
TEST(poll_inside_a_send_rings_the_doorbell_first)
{
    node *a, *local;
    open_pair(&a, &local);
    fixture.config.shm = false;
    node *remote = node_open();
    shake_hands(a, remote);
    const burst *stuck = send_burst(a, local, 100, MESSAGE(.size = 8000));
    efac_progress(a->endpoint);
    const burst *completed = send_burst(a, remote, 1, MESSAGE(.size = 8));
    assert_true(softefa()->drain());

    uint64_t completions = a->counters->send_completions;
    const burst *polling = send_burst(a, remote, 1, MESSAGE(.size = 8, .flags = EFAC_SEND_SYNC));
    assert_int_equal(a->counters->send_completions, completions + 1);
    receive_burst(completed);
    receive_burst(polling);
    receive_burst(stuck);
}

SUITE("flow-control", ON_EVERY_PATH(sleeping_receiver_loses_nothing_and_blocks_nobody),
      ON_SRD(back_off_grows_and_probes_with_one_packet),
      ON_SRD(sends_coalesce_only_behind_8_packets),
      ON_SRD(finished_packets_do_not_count_as_in_flight),
      ON_SRD(blocking_or_larger_send_is_never_held), ON_SRD(no_more_than_a_packet_is_held),
      ON_SHM(poll_inside_a_send_rings_the_doorbell_first))
