/* SPDX-License-Identifier: BSD-3-Clause */
/* What a large message sends ahead: when it has a head, and how the head and the tail land. */
#include "test/unit/burst.h"

#include "core/rdm/tag/budget.h"
#include "core/rdm/tag/tx_op.h"

#include <sys/mman.h>

#define HEAD EFAC_HEAD_SIZE_MAX
#define SMALLEST (128 * EFAC_KIB)
#define READ (EFAC_MIB + 3) /* from any buffer, where the device can */

/* Ends with the loan granted, or with the private ring claimed. */
static void open_for_heads(node **a, node **b)
{
    fixture.config.local_ranks = 2; /* for rings of 2 MiB */
    open_pair(a, b);
    transfer(*a, *b, MESSAGE(.size = SMALLEST));
    while (fixture.config.shm && !peer_of(*a, *b)->shm.writer->ring) {
        transfer(*a, *b, MESSAGE(.size = 8));
    }
    settle();
    assert_int_equal((*a)->counters->head_bytes, 0);
}

static size_t head_of(const node *a, const node *b, size_t size)
{
    uint64_t before = a->counters->head_bytes;
    transfer(a, b, MESSAGE(.size = size));
    return a->counters->head_bytes - before;
}

TEST(a_round_trips_worth_goes_ahead)
{
    node *a, *b;
    open_for_heads(&a, &b);
    assert_int_equal(head_of(a, b, SMALLEST - 1), 0);
    assert_int_equal(head_of(a, b, SMALLEST), SMALLEST);
    assert_int_equal(head_of(a, b, HEAD), HEAD);
    assert_int_equal(head_of(a, b, HEAD + 1), HEAD);
    assert_int_equal(head_of(a, b, READ), HEAD);
}

TEST(on_one_node_half_a_ring_goes_ahead_or_nothing)
{
    node *a, *b;
    open_for_heads(&a, &b);
    uint64_t by_cma = a->counters->cma_bytes + b->counters->cma_bytes;
    assert_int_equal(head_of(a, b, SMALLEST), SMALLEST);
    assert_int_equal(head_of(a, b, EFAC_MIB), EFAC_MIB);
    assert_int_equal(a->counters->cma_bytes + b->counters->cma_bytes, by_cma);
    assert_int_equal(head_of(a, b, EFAC_MIB + 1), 0);
}

TEST(a_message_that_is_all_head_needs_no_further_call_of_its_sender)
{
    node *a, *b;
    open_for_heads(&a, &b);
    const operation *send = post_send(a, b, MESSAGE(.size = HEAD, .element = 8));
    a->asleep = true;
    const operation *receive = post_receive(b, a, send->shape);
    RUN_UNTIL(receive->done);
    a->asleep = false;
    expect_delivery(send, receive);
}

TEST(it_still_waits_for_its_receive)
{
    node *a, *b;
    open_for_heads(&a, &b);
    const operation *send = post_send(a, b, MESSAGE(.size = SMALLEST));
    run_a_while();
    assert_false(send->done);
    assert_in_range(efac_budget_spent(b->endpoint), SMALLEST, 2 * SMALLEST);
    expect_delivery(send, post_receive(b, a, send->shape));
    assert_int_equal(efac_budget_spent(b->endpoint), 0);
}

TEST(a_ring_without_room_gets_no_head)
{
    node *a, *b;
    open_for_heads(&a, &b);
    b->asleep = true;
    const burst *ahead = send_burst(a, b, 15, MESSAGE(.size = SMALLEST - 1));
    const operation *send = post_send(a, b, MESSAGE(.size = 2 * SMALLEST, .tag = 1));
    assert_int_equal(a->counters->head_bytes, 0);
    a->asleep = true;
    b->asleep = false;
    const operation *receive = post_receive(b, a, send->shape);
    RUN_UNTIL(receive->done);
    a->asleep = false;
    expect_delivery(send, receive);
    receive_burst(ahead);
}

TEST(a_stream_has_heads_only_at_its_start)
{
    enum {
        WINDOW = 12
    };
    node *a, *b;
    open_for_heads(&a, &b);
    message shape = {.size = SMALLEST};
    const operation *sends[4 * WINDOW];
    for (size_t i = 0; i < EFAC_COUNT_OF(sends) + WINDOW; i++) {
        if (i >= WINDOW) {
            expect_delivery(sends[i - WINDOW], post_receive(b, a, shape));
        }
        if (i < EFAC_COUNT_OF(sends)) {
            sends[i] = post_send(a, b, shape);
        }
    }
    assert_int_equal(a->counters->head_bytes,
                     fixture.config.shm ? EFAC_MIB : 2 * SMALLEST + 3 * SMALLEST / 2);
    assert_int_equal(head_of(a, b, SMALLEST), SMALLEST);
}

TEST(either_end_can_turn_heads_off)
{
    node *a = node_open();
    fixture.config.disabled |= EFAC_FEATURE_LARGE_COPIES;
    node *b = node_open();
    for (int round = 0; round < 3; round++) {
        assert_int_equal(head_of(a, b, SMALLEST) + head_of(b, a, SMALLEST), 0);
    }
}

/* The receive is posted after a random number of turns, so it meets the head in every state. */
static void land_at_random(const node *a, const node *b, uint64_t *seed)
{
    static const size_t sizes[] = {SMALLEST, HEAD, HEAD + 1, HEAD + 30000, READ};
    size_t size = sizes[random_below(seed, EFAC_COUNT_OF(sizes))];
    const size_t rooms[] = {size, size, size + 9, size - 1, HEAD, HEAD - 1, 5000, 0};
    message shape = {.size = size, .element = random_below(seed, 3) ? 0 : 24};
    const operation *send = post_send(a, b, shape);
    for (uint32_t turns = random_below(seed, 2) * random_below(seed, 12); turns > 0; turns--) {
        turn();
    }
    shape = (message){.size = rooms[random_below(seed, EFAC_COUNT_OF(rooms))],
                      .element = random_below(seed, 2) ? 0 : 24};
    expect_delivery(send, post_receive(b, a, shape));
    settle();
    assert_int_equal(efac_budget_spent(b->endpoint), 0);
}

static void land_many_at_random(void)
{
    enum {
        MESSAGES = 120
    };
    node *a, *b;
    open_for_heads(&a, &b);
    uint64_t seed = 1;
    for (uint64_t i = 1; i <= MESSAGES; i++) {
        set_disorder(i, i % 3 ? 0 : 10);
        land_at_random(a, b, &seed);
    }
    assert_true(a->counters->head_bytes >= MESSAGES / 2 * SMALLEST);
}

TEST(head_and_tail_land_in_any_order_and_any_receive)
{
    land_many_at_random();
}

TEST(the_same_over_two_rails)
{
    fixture.config.rails = 2;
    land_many_at_random();
}

TEST(a_match_frees_the_staged_head_before_the_tail_has_come)
{
    node *a, *b;
    open_for_heads(&a, &b);
    const operation *send = post_send(a, b, MESSAGE(.size = READ, .element = 8));
    settle();
    assert_in_range(efac_budget_spent(b->endpoint), HEAD, HEAD + HEAD / 4);
    const operation *receive = post_receive(b, a, send->shape);
    assert_int_equal(efac_budget_spent(b->endpoint), 0);
    expect_delivery(send, receive);
}

/* As when the send buffers run out behind the RTS. The head goes with the next progress call. */
static const operation *send_with_stalled_head(const node *a, const node *b, message shape)
{
    efac_peer *peer = peer_of(a, b);
    operation *send = prepare_send(a, shape);
    assert_false(efac_queue_send(a->endpoint, peer, &send->request));
    assert_true(efac_tx_start_rendezvous(a->endpoint, peer, &send->request, HEAD));
    efac_schedule(a->endpoint, peer);
    efac_ring_doorbell(a->endpoint);
    return send;
}

TEST(the_answer_to_an_rts_may_overtake_its_head)
{
    node *a, *b;
    open_for_heads(&a, &b);
    const operation *receive = post_receive(b, a, MESSAGE(.size = READ));
    const operation *send = send_with_stalled_head(a, b, receive->shape);
    a->asleep = true;
    run_a_while();
    assert_false(receive->done);
    a->asleep = false;
    expect_delivery(send, receive);
}

TEST(a_receive_fails_if_its_head_never_comes)
{
    node *a, *b;
    fixture.config.keepalive_interval_ms = 1;
    open_for_heads(&a, &b);
    const operation *receive = post_receive(b, a, MESSAGE(.size = READ));
    send_with_stalled_head(a, b, receive->shape);
    a->asleep = true;
    run_a_while();
    node_close(a, EFAC_CLOSE_AFTER_ERROR);
    RUN_UNTIL(receive->done);
    assert_int_not_equal(receive->request.status, 0);
}

static void give_huge_buffer(operation *given, size_t size)
{
    given->request.size = size;
    given->request.buffer = mmap(NULL, size, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(given->request.buffer != MAP_FAILED);
}

/* Only the start of it moves. */
TEST(the_longest_stream_is_a_tail)
{
    node *a, *b;
    open_for_heads(&a, &b);
    size_t size = HEAD + ((size_t)peer_of(a, b)->packet_max << EFAC_STREAM_CHUNK_BITS);
    operation *send = prepare_send(a, MESSAGE(.size = 0));
    operation *receive = prepare_receive(a, MESSAGE(.size = 0));
    give_huge_buffer(send, size);
    give_huge_buffer(receive, size);
    uint64_t before = b->counters->headerless_packets;
    efac_receive(b->endpoint, &receive->request);
    assert_int_equal(efac_send(a->endpoint, address_of(a, b), &send->request), 0);
    RUN_UNTIL(b->counters->headerless_packets > before);
    node_close(a, EFAC_CLOSE_AFTER_ERROR);
    node_close(b, EFAC_CLOSE_AFTER_ERROR);
    assert_int_equal(munmap(send->request.buffer, size) | munmap(receive->request.buffer, size), 0);
}

/* What follows in the ring has no receive yet, and would be copied twice. */
TEST(a_poll_of_the_ring_ends_with_a_message_of_several_packets)
{
    node *a, *b;
    open_for_heads(&a, &b);
    message shape = {.size = 40000};
    const operation *first = post_receive(b, a, shape);
    const burst *sent = send_burst(a, b, 2, shape);
    uint64_t unexpected = b->counters->unexpected_messages;
    efac_progress(b->endpoint);
    assert_true(first->done);
    expect_delivery(sent->sends[1], post_receive(b, a, shape));
    expect_delivery(sent->sends[0], first);
    assert_int_equal(b->counters->unexpected_messages, unexpected);
}

TEST(in_an_exchange_each_rank_copies_only_what_it_receives)
{
    node *a, *b;
    open_pair(&a, &b);
    message shape = {.size = 4 * EFAC_MIB};
    const operation *at_a = post_receive(a, b, shape);
    const operation *at_b = post_receive(b, a, shape);
    const operation *from_a = post_send(a, b, shape);
    const operation *from_b = post_send(b, a, shape);
    expect_delivery(from_a, at_b);
    expect_delivery(from_b, at_a);
    assert_int_equal(a->endpoint->tag.cma_jobs_started + b->endpoint->tag.cma_jobs_started, 0);
    transfer(a, b, shape);
    assert_int_equal(b->endpoint->tag.cma_jobs_started, 1);
}

SUITE("heads", ON_BOTH_DEVICES(a_round_trips_worth_goes_ahead),
      ON_SHM(on_one_node_half_a_ring_goes_ahead_or_nothing),
      ON_EVERY_PATH(a_message_that_is_all_head_needs_no_further_call_of_its_sender),
      ON_BOTH_LINKS(it_still_waits_for_its_receive), ON_SHM(a_ring_without_room_gets_no_head),
      ON_EVERY_PATH(a_stream_has_heads_only_at_its_start), ON_SRD(either_end_can_turn_heads_off),
      ON_EVERY_PATH(head_and_tail_land_in_any_order_and_any_receive),
      ON_BOTH_DEVICES(the_same_over_two_rails),
      ON_SRD(a_match_frees_the_staged_head_before_the_tail_has_come),
      ON_BOTH_DEVICES(the_answer_to_an_rts_may_overtake_its_head),
      ON_BOTH_DEVICES(a_receive_fails_if_its_head_never_comes),
      ON_DEVICE(the_longest_stream_is_a_tail, "c5n"),
      ON_SHM(a_poll_of_the_ring_ends_with_a_message_of_several_packets),
      ON_SHM(in_an_exchange_each_rank_copies_only_what_it_receives))
