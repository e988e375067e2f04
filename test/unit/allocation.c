/* SPDX-License-Identifier: BSD-3-Clause */
/* Steady traffic allocates nothing. The linker sends the core's allocations here (--wrap). */
#include "test/unit/rails.h"

#define QUIET_ROUNDS 20
#define ROUNDS_MAX 400
#define STREAMED (256 * EFAC_KIB)

static _Thread_local size_t allocations; /* other suites have threads */

#define COUNTED(result, name, parameters, arguments)           \
    result real_##name parameters __asm__("__real_" #name);    \
    result counted_##name parameters __asm__("__wrap_" #name); \
    result counted_##name parameters                           \
    {                                                          \
        allocations++;                                         \
        return real_##name arguments;                          \
    }

COUNTED(void *, efac_alloc, (size_t size), (size))
COUNTED(void *, efac_alloc_zeroed, (size_t size), (size))
COUNTED(void *, realloc, (void *items, size_t size), (items, size))
COUNTED(void *, mmap, (void *at, size_t size, int access, int flags, int file, off_t offset),
        (at, size, access, flags, file, offset))

static void arrive_unexpected(const window *in, size_t size)
{
    uint64_t before = in->target->counters->unexpected_messages;
    operation *send = post_send(in->origin, in->target, MESSAGE(.size = size));
    RUN_UNTIL(in->target->counters->unexpected_messages > before);
    expect_delivery(send, post_receive(in->target, in->origin, MESSAGE(.size = size)));
}

/* Ends with the periodic work, which frees what it can of a quiet peer. */
static void one_round(const window *in)
{
    const message shapes[] = {{.size = SMALL},
                              {.size = CHUNKED},
                              {.size = CHUNKED, .flags = EFAC_SEND_SYNC},
                              {.size = STREAMED, .element = 4}};
    for (const message *shape = shapes; shape < shapes + EFAC_COUNT_OF(shapes); shape++) {
        transfer(in->origin, in->target, *shape);
    }
    arrive_unexpected(in, BULK);
    arrive_unexpected(in, CHUNKED);
    assert_int_equal(await_rma(post_rma(in, EFAC_ATOMIC_ADD, 0, 8)), 0);
    assert_int_equal(await_rma(post_rma(in, EFAC_GET, 0, SMALL)), 0);
    run_a_while();
}

/* Disorder sets a new high-water mark now and then, so this waits for a run of rounds. */
static void expect_steady_state(const window *in, bool reorders)
{
    set_disorder(reorders, 0);
    uint64_t reordered = 0;
    unsigned quiet = 0;
    for (unsigned round = 0; quiet < QUIET_ROUNDS; round++) {
        REQUIRE(round < ROUNDS_MAX);
        size_t before = allocations;
        uint64_t reordered_before = in->target->counters->reordered_packets;
        one_round(in);
        REQUIRE(round > 0 || allocations > before);
        reordered += in->target->counters->reordered_packets - reordered_before;
        if (allocations == before) {
            quiet++;
        } else {
            quiet = reordered = 0;
        }
    }
    assert_true(!reorders || reordered >= QUIET_ROUNDS);
}

TEST(on_one_link)
{
    window in = open_window(SMALL);
    expect_steady_state(&in, !route_is("shm") && !route_is("cma"));
}

TEST(over_several_rails)
{
    connect_with_rails(2, 2);
    window in = window_between(a, b, SMALL, ALL_ACCESS);
    expect_steady_state(&in, true);
}

SUITE("allocation", VIA(on_one_link, "shm"), VIA(on_one_link, "cma"), VIA(on_one_link, "c5n"),
      VIA(on_one_link, "p5en"), ON_RAILS(over_several_rails))
