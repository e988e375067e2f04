/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages match in the order sent, whatever the link does to their packets. */
#include "test/unit/operation.h"

#include "core/rdm/link/link.h"

enum {
    MESSAGES = 120,
    SIZE_MAX_DRAWN = 60000,
    RENDEZVOUS_SIZE = 40000
};

typedef struct flow {
    const node *from;
    const node *to;
    const operation *sends[MESSAGES];
    const operation *receives[MESSAGES];
    size_t sent;
    size_t posted;
} flow;

static message draw_message(uint64_t *seed, int32_t tag)
{
    static const uint32_t bounds[] = {17, 17, 1200, 10000, SIZE_MAX_DRAWN};
    static const uint32_t flags[] = {0, EFAC_SEND_MAY_HOLD, EFAC_SEND_MAY_HOLD, EFAC_SEND_SYNC};
    message drawn = {.tag = tag};
    drawn.size = random_below(seed, bounds[random_below(seed, EFAC_COUNT_OF(bounds))]);
    drawn.flags = flags[random_below(seed, EFAC_COUNT_OF(flags))];
    drawn.element = random_below(seed, 4) ? 0 : 11;
    return drawn;
}

/* Receives take any tag, so only order pairs them with their sends. */
static void extend(flow *self, uint64_t *seed)
{
    if (self->sent < MESSAGES && random_below(seed, 2)) {
        message shape = draw_message(seed, (int32_t)self->sent);
        self->sends[self->sent++] = post_send(self->from, self->to, shape);
    }
    if (self->posted < MESSAGES && random_below(seed, 2)) {
        message shape = {.size = random_below(seed, 8) ? SIZE_MAX_DRAWN : 500, .tag = EFAC_ANY_TAG};
        shape.element = random_below(seed, 4) ? 0 : 1;
        self->receives[self->posted++] = post_receive(self->to, self->from, shape);
    }
}

static bool is_all_posted(const flow *self)
{
    return self->sent == MESSAGES && self->posted == MESSAGES;
}

static void mix_traffic(const node *a, const node *b, uint64_t seed)
{
    flow there = {.from = a, .to = b};
    flow back = {.from = b, .to = a};
    while (!is_all_posted(&there) || !is_all_posted(&back)) {
        extend(&there, &seed);
        extend(&back, &seed);
        for (uint32_t turns = random_below(&seed, 8) ? 0 : 30; turns > 0; turns--) {
            turn();
        }
    }
    for (size_t i = 0; i < MESSAGES; i++) {
        expect_delivery(there.sends[i], there.receives[i]);
        expect_delivery(back.sends[i], back.receives[i]);
    }
    settle();
    assert_int_equal(a->counters->duplicate_packets + b->counters->duplicate_packets, 0);
    assert_int_equal(a->counters->stale_packets + b->counters->stale_packets, 0);
    assert_true(efac_peer_is_idle(peer_of(a, b)) && efac_peer_is_idle(peer_of(b, a)));
    assert_int_equal(a->endpoint->tag.budget.used + b->endpoint->tag.budget.used, 0);
}

/* Returns how many packets came early. */
static uint64_t mix_traffic_in_disorder(unsigned queue_limit)
{
    uint64_t reordered = 0;
    fixture.config.queue_limit = queue_limit;
    fixture.config.rendezvous_size = RENDEZVOUS_SIZE;
    for (uint64_t seed = 1; seed <= 3; seed++) {
        set_disorder(seed, 10);
        node *a = node_open();
        node *b = node_open();
        mix_traffic(a, b, seed);
        assert_true(a->counters->rnr_retries > 0);
        reordered += b->counters->reordered_packets;
        assert_int_equal(node_close(a, EFAC_CLOSE_DELIVER) + node_close(b, EFAC_CLOSE_DELIVER), 0);
    }
    return reordered;
}

TEST(order_holds_with_queues_of_2)
{
    assert_true(mix_traffic_in_disorder(2) > 0);
}

TEST(order_holds_with_queues_of_4)
{
    assert_true(mix_traffic_in_disorder(4) > 0);
}

TEST(order_holds_with_full_queues)
{
    assert_true(mix_traffic_in_disorder(EFAC_QUEUE_LIMIT_MAX) > 0);
}

TEST(order_holds_while_throttled)
{
    fixture.config.unexpected_budget = 4 * EFAC_KIB;
    fixture.config.rendezvous_size = RENDEZVOUS_SIZE;
    uint64_t throttled = 0;
    for (uint64_t seed = 1; seed <= 3; seed++) {
        node *a, *b;
        open_pair(&a, &b);
        set_disorder(seed, 5);
        mix_traffic(a, b, seed);
        throttled += a->counters->throttled_peers + b->counters->throttled_peers;
    }
    assert_true(throttled > 0);
}

static void set_sequence(const node *from, const node *to, uint32_t sequence)
{
    peer_of(from, to)->send_sequence = sequence;
    peer_of(to, from)->receive_sequence = sequence;
}

TEST(sequence_numbers_wrap)
{
    fixture.config.rendezvous_size = RENDEZVOUS_SIZE;
    node *a, *b;
    open_pair(&a, &b);
    for (uint32_t seed = 1; seed <= 4; seed++) {
        set_sequence(a, b, UINT32_MAX - 7 * seed);
        set_sequence(b, a, INT32_MAX - 7 * seed);
        set_disorder(seed, 5);
        mix_traffic(a, b, seed);
        assert_true(peer_of(b, a)->receive_sequence < INT32_MAX);
        assert_true(peer_of(a, b)->receive_sequence > INT32_MAX);
    }
}

/* A message's id is its sequence number, so one that waits for 2^32 packets meets its own again. */
static void reuse_sequence(const node *a, const node *b, message first, message later)
{
    uint32_t sequence = peer_of(a, b)->send_sequence;
    later.tag = 1;
    const operation *waiting = post_send(a, b, first);
    run_a_while();
    set_sequence(a, b, sequence);
    transfer(a, b, later);
    expect_delivery(waiting, post_receive(b, a, MESSAGE(.size = first.size)));
    settle();
}

TEST(unmatched_message_outlasts_the_sequence_numbers)
{
    const message shapes[] = {{.size = 8, .flags = EFAC_SEND_SYNC},
                              {.size = RENDEZVOUS_SIZE / 2},
                              {.size = SIZE_MAX_DRAWN}};
    fixture.config.rendezvous_size = RENDEZVOUS_SIZE;
    node *a, *b;
    open_pair(&a, &b);
    for (size_t first = 0; first < EFAC_COUNT_OF(shapes); first++) {
        for (size_t later = 0; later < EFAC_COUNT_OF(shapes); later++) {
            reuse_sequence(a, b, shapes[first], shapes[later]);
        }
    }
}

SUITE("order", ON_BOTH_DEVICES(order_holds_with_queues_of_2),
      ON_BOTH_DEVICES(order_holds_with_queues_of_4), ON_BOTH_DEVICES(order_holds_with_full_queues),
      ON_EVERY_PATH(order_holds_while_throttled), ON_EVERY_PATH(sequence_numbers_wrap),
      ON_EVERY_PATH(unmatched_message_outlasts_the_sequence_numbers))
