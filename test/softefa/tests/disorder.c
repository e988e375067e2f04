/* SPDX-License-Identifier: BSD-3-Clause */
/* What a seed turns on. */
#include <string.h>

#include "node.h"
#include "suites.h"

/* Message i is the byte i; receive i is the byte at offset i. */
struct history {
    uint8_t placed[NODE_DEPTH];   /* which message each receive got */
    uint8_t received[NODE_DEPTH]; /* the receives, in order of completion */
    uint8_t sent[NODE_DEPTH];     /* the sends, likewise */
};

static struct node *sender;
static struct node *receiver;

static int setup(void **state)
{
    node_setup(state);
    sender = node_open("a");
    receiver = node_open("b");
    node_connect(sender, receiver);
    return 0;
}

static void use_seed(uint64_t seed)
{
    softefa()->set_knobs((struct softefa_knobs){.manual = true, .disorder = true, .seed = seed});
}

static struct history burst(void)
{
    struct history history;

    for (uint32_t i = 0; i < NODE_DEPTH; i++) {
        sender->memory[i] = (uint8_t)i;
        post_receive(receiver, i, node_sge(receiver, i, 1));
        post_send(sender, i, node_sge(sender, i, 1));
    }
    for (uint32_t i = 0; i < NODE_DEPTH; i++) {
        history.sent[i] = (uint8_t)expect(sender, STATUS_OK).id;
        history.received[i] = (uint8_t)expect(receiver, STATUS_OK).id;
    }
    memcpy(history.placed, receiver->memory, NODE_DEPTH);
    return history;
}

/* Also asserts that each number is there once. */
static bool is_in_order(const uint8_t order[NODE_DEPTH])
{
    bool ascending = true;

    for (int i = 0; i < NODE_DEPTH; i++) {
        assert_non_null(memchr(order, i, NODE_DEPTH));
        ascending &= order[i] == i;
    }
    return ascending;
}

static void without_a_seed_order_is_kept(void **state)
{
    (void)state;
    struct history history = burst();

    assert_true(is_in_order(history.placed));
    assert_true(is_in_order(history.received));
    assert_true(is_in_order(history.sent));
    assert_int_equal(softefa()->counts(NULL).reordered, 0);
}

static void packets_and_both_completions_reorder_independently(void **state)
{
    (void)state;
    use_seed(1);
    struct history history = burst();

    assert_false(is_in_order(history.placed));
    assert_false(is_in_order(history.received));
    assert_false(is_in_order(history.sent));
    assert_memory_not_equal(history.sent, history.placed, NODE_DEPTH);
    assert_true(softefa()->counts(NULL).reordered > 0);
}

static void a_seed_replays_a_stepped_run(void **state)
{
    (void)state;
    use_seed(1);
    struct history first = burst();
    use_seed(2);
    struct history other = burst();
    use_seed(1);
    struct history again = burst();

    assert_memory_equal(&first, &again, sizeof(first));
    assert_memory_not_equal(&first, &other, sizeof(first));
}

static void a_known_sender_is_sometimes_reported_unknown(void **state)
{
    (void)state;
    uint32_t unknown = 0;

    use_seed(3);
    for (int i = 0; i < 320; i++) {
        post_receive(receiver, 0, node_sge(receiver, 0, 8));
        post_send(sender, 0, node_sge(sender, 0, 8));
        expect(sender, STATUS_OK);
        struct completion arrival = expect(receiver, STATUS_OK);
        if (arrival.ah == AH_UNKNOWN) {
            assert_memory_equal(&arrival.gid, &sender->gid, sizeof(arrival.gid));
            unknown++;
        }
    }
    assert_in_range(unknown, 1, 32);
    assert_int_equal(softefa()->counts("b").unknown_ah, unknown);
}

/* Returns whether the last byte was ever there before the first. */
static bool write_in_steps(uint32_t bytes)
{
    const uint32_t immediate = 1;
    struct completion completion;
    bool tail_came_first = false;

    memset(receiver->memory, 0, bytes);
    post_receive(receiver, 0, node_sge(receiver, 0, 0));
    post_write(sender, node_sge(sender, 0, bytes), receiver->mr->rkey, receiver->memory,
               &immediate);
    for (bool busy = true; !node_poll(receiver, &completion); busy = softefa()->step()) {
        assert_true(busy);
        tail_came_first |= receiver->memory[bytes - 1] && !receiver->memory[0];
    }
    assert_memory_equal(receiver->memory, sender->memory, bytes);
    expect(sender, STATUS_OK);
    return tail_came_first;
}

static void an_rdma_lands_in_any_order_but_before_its_immediate(void **state)
{
    (void)state;
    uint32_t backwards = 0;

    use_seed(4);
    node_fill(sender, 0);
    for (uint32_t bytes = 1; bytes < NODE_BYTES; bytes += 4099) {
        backwards += write_in_steps(bytes);
    }
    assert_true(backwards > 0);
}

#define PAIR_TEST(test) cmocka_unit_test_setup_teardown(test, setup, node_teardown)

int run_disorder_tests(void)
{
    const struct CMUnitTest disorder[] = {
        PAIR_TEST(without_a_seed_order_is_kept),
        PAIR_TEST(packets_and_both_completions_reorder_independently),
        PAIR_TEST(a_seed_replays_a_stepped_run),
        PAIR_TEST(a_known_sender_is_sometimes_reported_unknown),
        PAIR_TEST(an_rdma_lands_in_any_order_but_before_its_immediate),
    };
    return cmocka_run_group_tests(disorder, NULL, NULL);
}
