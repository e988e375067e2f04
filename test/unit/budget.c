/* SPDX-License-Identifier: BSD-3-Clause */
/* The budget for unexpected messages: throttling, starvation and overdrafts. */
#include "test/unit/burst.h"
#include "test/unit/one_sided.h"

#include "core/rdm/tag/budget.h"
#include "core/rdm/tag/starvation.h"

#include <malloc.h>
#include <stdio.h>
#include <unistd.h>

enum {
    BUDGET = 100000,
    LATE_TAG = 1,
    PACKET = 4000,
};

/* Like RUN_UNTIL, but the receiver's polls do not count as waiting, as a helper thread's do not. */
#define LISTEN_UNTIL(receiver, condition) \
    RUN_UNTIL(((receiver)->endpoint->calls_until_periodic_work = UINT8_MAX, (condition)))

static void listen_a_while(const node *receiver)
{
    int turns = 0;
    LISTEN_UNTIL(receiver, ++turns > 1000);
}

static bool is_throttled(const node *from, const node *to)
{
    return peer_of(from, to)->obstacles & EFAC_OBSTACLE_THROTTLED;
}

static size_t spent(const node *receiver)
{
    return efac_budget_spent(receiver->endpoint);
}

/* Leaves `from` throttled, with nothing on its way. */
static const burst *overfill(const node *from, const node *to, size_t size)
{
    const burst *sent = send_burst(from, to, BUDGET / size + 1, MESSAGE(.size = size));
    LISTEN_UNTIL(to, is_throttled(from, to) && last_is_done(sent));
    listen_a_while(to);
    return sent;
}

static const burst *open_overfilled(node **from, node **to, size_t size)
{
    fixture.config.unexpected_budget = BUDGET;
    open_pair(from, to);
    return overfill(*from, *to, size);
}

/* Reviews for as long as a spell lasts when each review comes late. */
static void poll_for_a_spell(const node *receiver)
{
    for (int i = 0; i < EFAC_SPELL_POLLS_MIN; i++) {
        receiver->endpoint->tag.budget.spell.reviewed_at_us = 0;
        efac_budget_review(receiver->endpoint);
    }
}

static bool is_overdrawn(const node *receiver)
{
    return receiver->endpoint->tag.budget.last_overdraft > 0;
}

TEST(spent_budget_holds_sends_until_a_quarter_is_free)
{
    node *a, *b;
    fixture.config.unexpected_budget = BUDGET;
    open_pair(&a, &b);
    message shape = {.size = 20000};
    const burst *within = send_burst(a, b, 4, shape);
    settle();
    assert_false(is_throttled(a, b));
    const burst *over = send_burst(a, b, 1, shape);
    LISTEN_UNTIL(b, is_throttled(a, b));
    listen_a_while(b);

    /* Held sends cost the receiver nothing, and the sender no work. */
    size_t spent_before = spent(b);
    uint64_t packets = b->counters->receive_completions;
    const burst *held = send_burst(a, b, 2, MESSAGE(.size = 8));
    const burst *large = send_burst(a, b, 1, MESSAGE(.size = EFAC_MIB));
    listen_a_while(b);
    assert_int_equal(spent(b), spent_before);
    assert_int_equal(b->counters->receive_completions, packets);
    assert_false(a->endpoint->has_waiting);

    receive_part(within, 0, 1);
    listen_a_while(b);
    assert_false(held->sends[0]->done);
    receive_part(within, 1, 2);
    LISTEN_UNTIL(b, last_is_done(held));
    receive_part(within, 2, 4);
    receive_burst(over);
    receive_burst(held);
    receive_burst(large);
    assert_int_equal(b->counters->throttled_peers, 1);
    assert_int_equal(a->counters->rendezvous_sends, 1);
    assert_int_equal(spent(b), 0);
}

TEST(receiver_that_makes_room_and_leaves_resumes_its_senders)
{
    node *a, *b;
    const burst *sent = open_overfilled(&a, &b, PACKET);
    b->asleep = true;
    receive_burst(sent);
    RUN_UNTIL(!is_throttled(a, b));
}

TEST(room_made_by_the_last_chunk_resumes_senders)
{
    node *a, *b;
    fixture.config.unexpected_budget = 1000;
    fixture.config.queue_limit = 4;
    open_pair(&a, &b);
    message shape = {.size = 120000, .element = 8};
    const operation *send = post_send(a, b, shape);
    LISTEN_UNTIL(b, b->counters->throttled_peers > 0);
    const operation *receive = post_receive(b, a, shape);
    assert_false(receive->done);
    LISTEN_UNTIL(b, receive->done);
    assert_false(peer_of(b, a)->told_to_throttle);
    expect_delivery(send, receive);
}

TEST(sender_that_was_away_notices_that_it_may_resume)
{
    node *a, *b;
    const burst *sent = open_overfilled(&a, &b, PACKET);
    a->asleep = true;
    receive_burst(sent);
    run_a_while();
    assert_true(is_throttled(a, b));
    const burst *later = send_burst(a, b, 1, MESSAGE(.size = 8));
    assert_true(last_is_done(later));
    a->asleep = false;
    receive_burst(later);
}

TEST(sends_to_self_are_never_throttled)
{
    fixture.config.unexpected_budget = 1;
    node *a = node_open();
    for (int i = 0; i < 3; i++) {
        assert_true(post_send(a, a, MESSAGE(.size = 100))->done);
        settle();
    }
    assert_int_equal(a->counters->unexpected_messages, 3);
    assert_int_equal(a->counters->throttled_peers, 0);
}

TEST(overdrafts_double_and_end_when_drained)
{
    node *a, *b;
    fixture.config.queue_limit = 16;
    const burst *first = open_overfilled(&a, &b, PACKET);
    const burst *flood = send_burst(a, b, 2000, MESSAGE(.size = PACKET));
    transfer(a, b, MESSAGE(.size = 8, .tag = LATE_TAG));
    /* Nine doublings of 16 KiB cover the flood; equal steps would take hundreds. */
    assert_in_range(b->counters->throttled_peers, 2, 11);
    receive_burst(first);
    receive_burst(flood);
    LISTEN_UNTIL(b, !is_throttled(a, b));

    const burst *again = overfill(a, b, PACKET);
    assert_false(is_overdrawn(b));
    assert_in_range(spent(b), BUDGET, BUDGET + BUDGET / 4);
    receive_burst(again);
}

TEST(ranks_in_a_ring_may_all_send_before_they_receive)
{
    enum {
        RANKS = 3
    };
    fixture.config.unexpected_budget = BUDGET;
    fixture.config.queue_limit = 16;
    set_disorder(1, 2);
    node *ranks[RANKS] = {node_open(), node_open(), node_open()};
    const burst *sent[RANKS];
    for (size_t i = 0; i < RANKS; i++) {
        sent[i] = send_burst(ranks[i], ranks[(i + 1) % RANKS], 400, MESSAGE(.size = PACKET));
    }
    RUN_UNTIL(last_is_done(sent[0]) && last_is_done(sent[1]) && last_is_done(sent[2]));
    for (size_t i = 0; i < RANKS; i++) {
        assert_true(ranks[i]->counters->throttled_peers > 0);
        receive_burst(sent[i]);
    }
}

TEST(time_outside_mpi_is_no_starvation)
{
    node *a, *b;
    open_overfilled(&a, &b, PACKET);
    for (int i = 0; i < EFAC_SPELL_POLLS_MIN; i++) {
        assert_false(is_overdrawn(b));
        b->endpoint->tag.budget.spell.reviewed_at_us = 0;
        efac_budget_review(b->endpoint);
    }
    assert_true(is_overdrawn(b));
}

/* As a rank does that passes each message on to a slow one, or tests a request in between. */
TEST(receiver_that_takes_a_message_in_each_spell_is_not_starved)
{
    node *a, *b;
    const burst *sent = open_overfilled(&a, &b, 80);
    for (size_t i = 0; i < 100; i++) {
        receive_part(sent, i, i + 1);
        poll_for_a_spell(b);
        assert_false(is_overdrawn(b));
    }
    poll_for_a_spell(b);
    assert_true(is_overdrawn(b));
}

TEST(each_overdraft_makes_the_receiver_more_patient)
{
    node *a, *b;
    open_overfilled(&a, &b, PACKET);
    efac_budget *budget = &b->endpoint->tag.budget;
    uint64_t last_us = 0;
    for (size_t overdrafts = 0; overdrafts < 4; overdrafts++) {
        poll_for_a_spell(b);
        assert_int_equal(budget->overdrafts, overdrafts + 1);
        assert_true(budget->spell.polled_us > 2 * last_us);
        last_us = budget->spell.polled_us;
        LISTEN_UNTIL(b, !is_throttled(a, b));
        send_burst(a, b, (budget->limit - spent(b)) / PACKET + 1, MESSAGE(.size = PACKET));
        LISTEN_UNTIL(b, is_throttled(a, b));
        listen_a_while(b);
    }
}

TEST(rare_polls_soon_bring_an_overdraft)
{
    node *a, *b;
    open_overfilled(&a, &b, PACKET);
    b->endpoint->calls_until_periodic_work = 1;
    for (int i = 0; i < EFAC_SPELL_POLLS_MIN; i++) {
        b->endpoint->tag.budget.spell.reviewed_at_us = 0;
        efac_progress(b->endpoint);
    }
    assert_true(is_overdrawn(b));
}

TEST(slow_receiver_whose_other_waits_end_is_not_starved)
{
    node *a, *b;
    const burst *sent = open_overfilled(&a, &b, PACKET);
    node *neighbour = node_open();
    const operation *receive = post_receive(b, neighbour, MESSAGE(.size = 8));
    post_send(neighbour, b, MESSAGE(.size = 8));
    LISTEN_UNTIL(b, receive->done);
    receive_part(sent, 0, 1);
    poll_for_a_spell(b);
    assert_false(is_overdrawn(b));
}

/* The neighbour's messages come both expected and unexpected, and all are taken. */
TEST(other_traffic_is_not_throttled_and_hides_no_starvation)
{
    node *a, *b;
    open_overfilled(&a, &b, PACKET);
    node *neighbour = node_open();
    for (int i = 0; i < 4 * EFAC_SPELL_POLLS_MIN; i++) {
        const operation *expected = post_receive(b, neighbour, MESSAGE(.tag = LATE_TAG));
        const burst *unexpected = send_burst(neighbour, b, 1, MESSAGE(.size = 8));
        post_send(neighbour, b, MESSAGE(.tag = LATE_TAG));
        LISTEN_UNTIL(b, expected->done);
        receive_burst(unexpected);
    }
    assert_int_equal(b->counters->throttled_peers, 1);
    poll_for_a_spell(b);
    assert_true(is_overdrawn(b));
}

TEST(one_sided_operations_and_replies_pass_held_sends)
{
    node *a, *b;
    fixture.config.rma = true;
    open_overfilled(&a, &b, PACKET);
    const burst *held = send_burst(a, b, 1, MESSAGE(.size = 8));
    const operation *receive = post_receive(a, b, MESSAGE(.size = EFAC_MIB, .element = 8));
    const operation *send = post_send(b, a, MESSAGE(.size = EFAC_MIB));
    LISTEN_UNTIL(b, send->done && receive->done);
    window in = window_between(a, b, PACKET, ALL_ACCESS);
    move(&in, EFAC_PUT, 0, PACKET);
    assert_false(last_is_done(held));
}

TEST(closing_sender_delivers_its_held_sends)
{
    node *a, *b;
    const burst *first = open_overfilled(&a, &b, PACKET);
    const burst *held = send_burst(a, b, 3, MESSAGE(.size = PACKET));
    assert_false(held->sends[0]->done);
    assert_int_equal(node_close(a, EFAC_CLOSE_DELIVER), 0);
    receive_burst(first);
    for (size_t i = 0; i < held->count; i++) {
        const operation *receive = post_receive(b, a, MESSAGE(.size = PACKET));
        RUN_UNTIL(receive->done);
        assert_pattern(receive->bytes, PACKET, held->sends[i]->serial);
    }
}

TEST(closing_receiver_resumes_its_senders)
{
    node *a, *b;
    open_overfilled(&a, &b, PACKET);
    const burst *held = send_burst(a, b, 3, MESSAGE(.size = 8));
    node_close(b, EFAC_CLOSE_DELIVER);
    RUN_UNTIL(!is_throttled(a, b) && last_is_done(held));
}

static void probe_in_vain(const node *at, int32_t rank, int32_t number)
{
    efac_probe_result result;
    assert_false(efac_probe(at->endpoint, (efac_envelope){.rank = rank, .tag = INT32_MAX - number},
                            &result, NULL));
}

TEST(match_index_is_charged)
{
    enum {
        TAGS = 1000,
        MESSAGE_BYTES = 48,
        CHAIN_BYTES = 8,
        FULL_INDEX_BYTES = 32 + 72, /* an entry and a bucket, for each shape */
    };
    node *a, *b;
    open_pair(&a, &b);
    const operation *sends[TAGS];
    for (int32_t tag = 0; tag < TAGS; tag++) {
        sends[tag] = post_send(a, b, MESSAGE(.size = 8, .tag = tag));
    }
    settle();
    assert_int_equal(spent(b), TAGS * MESSAGE_BYTES);
    probe_in_vain(b, a->rank, 0);
    assert_int_equal(spent(b), TAGS * (MESSAGE_BYTES + CHAIN_BYTES));
    b->endpoint->tag.matcher.queues[0]->rechainings = EFAC_RECHAININGS_MAX;
    for (int32_t number = 0; number < EFAC_CURSORS + 2; number++) {
        probe_in_vain(b, EFAC_ANY_RANK, number);
    }
    assert_int_equal(spent(b), TAGS * (MESSAGE_BYTES + 2 * FULL_INDEX_BYTES));

    /* A run of one envelope is indexed once. */
    const burst *run = send_burst(a, b, TAGS, MESSAGE(.size = 8, .tag = TAGS));
    settle();
    assert_int_equal(spent(b), 2 * TAGS * MESSAGE_BYTES + (TAGS + 1) * 2 * FULL_INDEX_BYTES);
    receive_burst(run);
    for (size_t i = TAGS; i-- > 0;) {
        expect_delivery(sends[i], post_receive(b, a, sends[i]->shape));
    }
    assert_int_equal(spent(b), 0);
}

TEST(early_packets_are_charged)
{
    node *a, *b;
    open_pair(&a, &b);
    uint32_t *sequence = &peer_of(a, b)->send_sequence;
    const operation *receives[] = {post_receive(b, a, MESSAGE(.size = 8)),
                                   post_receive(b, a, MESSAGE(.size = PACKET))};
    ++*sequence;
    const operation *early = post_send(a, b, MESSAGE(.size = PACKET));
    settle();
    assert_in_range(spent(b), PACKET, PACKET + PACKET / 8);
    *sequence -= 2;
    expect_delivery(post_send(a, b, MESSAGE(.size = 8)), receives[0]);
    expect_delivery(early, receives[1]);
    assert_int_equal(spent(b), 0);
}

TEST(memory_freed_by_small_messages_is_given_back_before_larger_ones_take_more)
{
    enum {
        SMALL = 16000 /* 32 slabs */
    };
    node *a, *b;
    fixture.config.unexpected_budget = 4 * EFAC_MIB;
    open_pair(&a, &b);
    const efac_pool *pool = &b->endpoint->tag.message_pools[1];
    const burst *small = send_burst(a, b, SMALL, MESSAGE(.size = 80));
    RUN_UNTIL(b->counters->unexpected_messages == SMALL);
    receive_part(small, 0, SMALL - 1);
    assert_int_equal(pool->slab_count, 32);
    const burst *larger = send_burst(a, b, 1, MESSAGE(.size = PACKET));
    settle();
    assert_int_equal(pool->slab_count, 1);
    receive_part(small, SMALL - 1, SMALL);
    receive_burst(larger);
}

TEST(pool_that_drains_shrinks_before_it_is_empty)
{
    enum {
        SMALL = 30000 /* 22 slabs */
    };
    node *a, *b;
    fixture.config.unexpected_budget = 4 * EFAC_MIB;
    open_pair(&a, &b);
    const burst *small = send_burst(a, b, SMALL, MESSAGE(.size = 8));
    RUN_UNTIL(b->counters->unexpected_messages == SMALL);
    receive_part(small, 0, SMALL - 1);
    assert_in_range(b->endpoint->tag.message_pools[0].slab_count, 1, EFAC_POOL_SLABS_KEPT);
    receive_part(small, SMALL - 1, SMALL);
}

static size_t resident_bytes(void)
{
    char text[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    REQUIRE(file && fgets(text, sizeof text, file));
    fclose(file);
    return strtoul(strchr(text, ' '), NULL, 10) * (size_t)getpagesize();
}

/* One block stays in use at the top of the heap, where it keeps free from giving any back. */
TEST(heap_that_a_flood_has_left_is_given_back)
{
    enum {
        BLOCKS = 8000
    };
    if (mallinfo2().arena == 0) {
        skip(); /* a sanitizer's allocator holds freed memory back on purpose */
    }
    fixture.config.unexpected_budget = 32 * EFAC_MIB;
    efac_blocks *blocks = &node_open()->endpoint->blocks;
    void **all = fixture_alloc(BLOCKS * sizeof *all);
    for (size_t i = 0; i < BLOCKS; i++) {
        all[i] = memset(efac_block_get(blocks, PACKET), 1, PACKET);
    }
    size_t full = resident_bytes();
    for (size_t i = 0; i < BLOCKS - 1; i++) {
        efac_block_put(blocks, all[i], PACKET);
    }
    size_t drained = resident_bytes();
    efac_block_put(blocks, all[BLOCKS - 1], PACKET);
    assert_true(drained + 16 * EFAC_MIB < full);
}

SUITE("budget", ON_SHM(pool_that_drains_shrinks_before_it_is_empty),
      ON_SHM(heap_that_a_flood_has_left_is_given_back),
      ON_EVERY_PATH(spent_budget_holds_sends_until_a_quarter_is_free),
      ON_BOTH_LINKS(receiver_that_makes_room_and_leaves_resumes_its_senders),
      ON_SRD(room_made_by_the_last_chunk_resumes_senders),
      ON_BOTH_LINKS(sender_that_was_away_notices_that_it_may_resume),
      ON_SHM(sends_to_self_are_never_throttled),
      ON_BOTH_LINKS(overdrafts_double_and_end_when_drained),
      ON_BOTH_LINKS(ranks_in_a_ring_may_all_send_before_they_receive),
      ON_SHM(time_outside_mpi_is_no_starvation),
      ON_SHM(receiver_that_takes_a_message_in_each_spell_is_not_starved),
      ON_SHM(each_overdraft_makes_the_receiver_more_patient),
      ON_SHM(rare_polls_soon_bring_an_overdraft),
      ON_SHM(slow_receiver_whose_other_waits_end_is_not_starved),
      ON_BOTH_LINKS(other_traffic_is_not_throttled_and_hides_no_starvation),

      ON_EVERY_PATH(one_sided_operations_and_replies_pass_held_sends),
      ON_BOTH_LINKS(closing_sender_delivers_its_held_sends),
      ON_BOTH_LINKS(closing_receiver_resumes_its_senders), ON_SHM(match_index_is_charged),
      ON_BOTH_LINKS(early_packets_are_charged),
      ON_SHM(memory_freed_by_small_messages_is_given_back_before_larger_ones_take_more))
