/* SPDX-License-Identifier: BSD-3-Clause */
/* The choice between the ring and CMA for an eager message. No test here depends on the clock. */
#include "test/unit/operation.h"

#define MEDIUM MESSAGE(.size = 40000)

/* Ends with the sender about to turn to CMA. */
static void open_slow_ring(node **sender, node **receiver, bool receiver_has_cma)
{
    fixture.config.cma_start_ns = INT32_MIN;
    *sender = node_open();
    fixture.config.cma = receiver_has_cma;
    *receiver = node_open();
    shake_hands(*sender, *receiver);
    transfer(*sender, *receiver, MEDIUM);
    transfer(*sender, *receiver, MEDIUM);
}

static uint64_t cma_bytes(const node *a, const node *b)
{
    return a->counters->cma_bytes + b->counters->cma_bytes;
}

TEST(only_two_slow_writes_in_a_row_leave_the_ring)
{
    efac_shm_route route = {0};
    const int64_t limit = EFAC_CMA_START_NS + 16384 / EFAC_CMA_BYTES_PER_NS;
    const int64_t times[] = {limit + 1, limit, limit + 1, limit + 1, limit + 1, limit};
    const bool leaves[] = {false, false, false, true, true, false};
    for (size_t i = 0; i < EFAC_COUNT_OF(times); i++) {
        efac_shm_route_note(&route, 16384, times[i], EFAC_CMA_START_NS);
        assert_int_equal(route.cma_turns, leaves[i] ? EFAC_CMA_TURNS : 0);
    }
}

TEST(a_slow_ring_is_left_for_a_while_and_tried_again)
{
    node *a, *b;
    open_slow_ring(&a, &b, true);
    assert_int_equal(cma_bytes(a, b), 0);
    for (size_t i = 0; i < EFAC_CMA_TURNS + 1; i++) {
        transfer(a, b, MEDIUM);
    }
    assert_int_equal(cma_bytes(a, b), EFAC_CMA_TURNS * MEDIUM.size);
    assert_int_equal(a->counters->rendezvous_sends, 0);
}

static void complete_before_the_receive(const node *a, const node *b)
{
    const operation *send = post_send(a, b, MEDIUM);
    RUN_UNTIL(send->done);
    memset(send->bytes, 0, MEDIUM.size);
    expect_delivery(send, post_receive(b, a, MESSAGE(.size = MEDIUM.size - 1)));
}

/* Or a program that sends before it receives would hang now and then. */
TEST(by_cma_a_send_still_needs_no_receive)
{
    node *a, *b;
    open_slow_ring(&a, &b, true);
    complete_before_the_receive(a, b);
    assert_int_equal(b->counters->cma_bytes, MEDIUM.size);
}

TEST(nor_if_the_receiver_cannot_use_cma)
{
    node *a, *b;
    open_slow_ring(&a, &b, false);
    complete_before_the_receive(a, b);
    transfer(a, b, MEDIUM);
    assert_int_equal(a->counters->streamed_bytes, MEDIUM.size);
}

TEST(a_receive_with_a_packer_does_not_wait_for_the_sender)
{
    node *a, *b;
    open_slow_ring(&a, &b, true);
    const size_t sizes[] = {MEDIUM.size, MEDIUM.size / 2};
    for (size_t i = 0; i < EFAC_COUNT_OF(sizes); i++) {
        const operation *receive = post_receive(b, a, MESSAGE(.size = sizes[i], .element = 8));
        const operation *send = post_send(a, b, MEDIUM);
        a->asleep = true;
        RUN_UNTIL(receive->done);
        a->asleep = false;
        expect_delivery(send, receive);
    }
    assert_int_equal(b->counters->cma_bytes, sizes[0] + sizes[1]);
}

TEST(a_synchronous_send_still_needs_one)
{
    node *a, *b;
    open_slow_ring(&a, &b, true);
    const operation *send = post_send(a, b, MESSAGE(.size = MEDIUM.size, .flags = EFAC_SEND_SYNC));
    run_a_while();
    assert_false(send->done);
    expect_delivery(send, post_receive(b, a, MEDIUM));
}

TEST(what_is_fetched_unmatched_counts_against_the_budget)
{
    node *a, *b;
    fixture.config.unexpected_budget = 3 * MEDIUM.size;
    open_slow_ring(&a, &b, true);
    const operation *sends[8];
    for (size_t i = 0; i < EFAC_COUNT_OF(sends); i++) {
        sends[i] = post_send(a, b, MEDIUM);
    }
    run_a_while();
    assert_in_range(b->counters->cma_bytes, MEDIUM.size, 4 * MEDIUM.size);
    assert_true(sends[0]->done);
    assert_false(sends[EFAC_COUNT_OF(sends) - 1]->done);
    for (size_t i = 0; i < EFAC_COUNT_OF(sends); i++) {
        expect_delivery(sends[i], post_receive(b, a, MEDIUM));
    }
}

SUITE("route", cmocka_unit_test(only_two_slow_writes_in_a_row_leave_the_ring),
      ON_SHM(a_slow_ring_is_left_for_a_while_and_tried_again),
      ON_SHM(by_cma_a_send_still_needs_no_receive), ON_SHM(nor_if_the_receiver_cannot_use_cma),
      ON_SHM(a_receive_with_a_packer_does_not_wait_for_the_sender),
      ON_SHM(a_synchronous_send_still_needs_one),
      ON_SHM(what_is_fetched_unmatched_counts_against_the_budget))
