/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The helper thread beside a single caller, who takes no mutex. ThreadSanitizer runs these too, so
 * the tests learn of the helper's work only through callbacks and the other node.
 */
#include "test/unit/operation.h"

#include <sched.h>

#define ROUNDS 60
#define BURST 24
#define LARGEST (160 * EFAC_KIB)

static pthread_t caller;
static atomic_uint copies_off_caller;

static size_t pack_and_note(void *packer, void *to, size_t size)
{
    copies_off_caller += !pthread_equal(pthread_self(), caller);
    return operation_pack(packer, to, size);
}

static size_t unpack_and_note(void *packer, const void *from, size_t size, bool last)
{
    copies_off_caller += !pthread_equal(pthread_self(), caller);
    return operation_unpack(packer, from, size, last);
}

static void open_pair_with_helper(node **helped, node **other)
{
    caller = pthread_self();
    copies_off_caller = 0;
    fixture.config.callbacks.pack = pack_and_note;
    fixture.config.callbacks.unpack = unpack_and_note;
    open_pair(helped, other);
    assert_int_equal(efac_start_helper((*helped)->endpoint, false), 0);
}

/* The caller comes back at a random point of the helper's work, or leaves it all to the helper. */
TEST(caller_and_helper_take_turns)
{
    static const size_t sizes[] = {8, 8, 8, 3000, 40000, LARGEST};
    node *a;
    node *b;
    open_pair_with_helper(&a, &b);
    set_disorder(3, 5);
    uint64_t seed = 3;
    for (unsigned round = 0; round < ROUNDS; round++) {
        operation *sends[BURST];
        operation *receives[BURST];
        for (size_t i = 0; i < BURST; i++) {
            size_t size = i == 0 ? LARGEST : sizes[random_below(&seed, EFAC_COUNT_OF(sizes))];
            message shape = {.size = size, .flags = EFAC_SEND_MAY_HOLD, .element = i % 4 ? 0 : 8};
            sends[i] = post_send(a, b, shape);
            receives[i] = post_receive(b, a, shape);
        }
        a->asleep = true;
        size_t awaited = random_below(&seed, BURST);
        RUN_UNTIL(receives[0]->done && receives[awaited]->done);
        a->asleep = false;
        for (size_t i = 0; i < BURST; i++) {
            expect_delivery(sends[i], receives[i]);
        }
    }
    efac_stop_helper(a->endpoint);
    assert_true(a->counters->helper_turns >= ROUNDS);
    assert_true(copies_off_caller > 0);
}

/* The helper takes in a whole message, and sends as much as the caller has packed. */
TEST(only_callers_copy_gpu_memory)
{
    static const size_t sizes[] = {LARGEST, 3 * EFAC_MIB, 3000, 8};
    node *a;
    node *b;
    open_pair_with_helper(&a, &b);
    set_disorder(3, 5);
    operation *from_a[EFAC_COUNT_OF(sizes)], *at_a[EFAC_COUNT_OF(sizes)];
    operation *from_b[EFAC_COUNT_OF(sizes)], *at_b[EFAC_COUNT_OF(sizes)];
    for (size_t i = 0; i < EFAC_COUNT_OF(sizes); i++) {
        message on_gpu = {.size = sizes[i], .element = 8, .memory = EFAC_MEMORY_GPU};
        at_a[i] = post_receive(a, b, on_gpu);
        from_a[i] = post_send(a, b, on_gpu);
    }
    a->asleep = true;
    for (size_t i = 0; i < EFAC_COUNT_OF(sizes); i++) {
        at_b[i] = post_receive(b, a, MESSAGE(.size = sizes[i]));
        from_b[i] = post_send(b, a, MESSAGE(.size = sizes[i], .flags = EFAC_SEND_SYNC));
        RUN_UNTIL(from_b[i]->done && (i == 1 || at_b[i]->done));
    }
    assert_false(at_b[1]->done);
    a->asleep = false;
    for (size_t i = 0; i < EFAC_COUNT_OF(sizes); i++) {
        expect_delivery(from_a[i], at_b[i]);
        expect_delivery(from_b[i], at_a[i]);
    }
    assert_int_equal(copies_off_caller, 0);
}

static atomic_uint calls_begun;

/* Neither returns until both have begun, like a connect and an accept in one process. */
static void meet_other_call(void *unused)
{
    (void)unused;
    for (calls_begun++; calls_begun < 2;) {
        sched_yield();
    }
}

static void *make_blocking_call(void *endpoint)
{
    efac_progress_during(endpoint, meet_other_call, NULL);
    return NULL;
}

TEST(blocking_calls_do_not_wait_for_each_other)
{
    node *a;
    node *b;
    fixture.config.threaded = true;
    open_pair_with_helper(&a, &b);
    calls_begun = 0;
    pthread_t second;
    REQUIRE(pthread_create(&second, NULL, make_blocking_call, a->endpoint) == 0);
    make_blocking_call(a->endpoint);
    pthread_join(second, NULL);
    assert_int_equal(calls_begun, 2);
}

SUITE("helper", ON_EVERY_PATH(caller_and_helper_take_turns),
      ON_EVERY_PATH(only_callers_copy_gpu_memory),
      ON_SHM(blocking_calls_do_not_wait_for_each_other))
