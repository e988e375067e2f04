/* SPDX-License-Identifier: BSD-3-Clause */
/* Each kind of exchange ends, and counts once, whenever a NIC dies under it. */
#include "test/unit/rails.h"

typedef struct kind {
    message shape; /* of a one-sided operation, only the size */
    bool one_sided;
    efac_rma_operation what;
} kind;

typedef struct exchange {
    const kind *kind;
    operation *send;
    operation *receive;
    window in;
    rma *access;
} exchange;

static const kind kinds[] = {
    {.shape = {.size = SMALL}},
    {.shape = {.size = CHUNKED}},
    {.shape = {.size = SMALL, .flags = EFAC_SEND_SYNC}},
    {.shape = {.size = LARGE}},
    {.shape = {.size = LARGE, .element = 4}},
    {{.size = LARGE}, true, EFAC_PUT},
    {{.size = LARGE}, true, EFAC_GET},
    {{.size = SMALL}, true, EFAC_WRITEDATA},
    {{.size = sizeof(uint64_t)}, true, EFAC_ATOMIC_ADD},
};

static exchange begin_exchange(const kind *of, node *from, node *to)
{
    exchange made = {.kind = of};
    if (!of->one_sided) {
        made.receive = post_receive(to, from, of->shape);
        made.send = post_send(from, to, of->shape);
        return made;
    }
    made.in = window_between(from, to, of->shape.size, ALL_ACCESS);
    made.access = prepare_rma(&made.in, of->what, 0, of->shape.size);
    if (of->what == EFAC_GET) {
        pattern_fill(made.in.bytes, of->shape.size, made.access->serial);
    }
    start_rma(&made.in, made.access);
    return made;
}

static void expect_exactly_once(const exchange *begun)
{
    if (!begun->access) {
        expect_delivery(begun->send, begun->receive);
        return;
    }
    efac_rma_operation what = begun->kind->what;
    assert_int_equal(await_rma(begun->access), 0);
    if (what == EFAC_WRITEDATA) {
        assert_int_equal(await_writedata(begun->in.target, NULL).data, begun->access->serial);
    }
    if (what == EFAC_ATOMIC_ADD) {
        await_quiet();
        assert_memory_equal(begun->in.bytes, &(uint64_t){1}, sizeof(uint64_t));
    } else {
        assert_pattern(what == EFAC_GET ? begun->access->bytes : begun->in.bytes,
                       begun->kind->shape.size, begun->access->serial);
    }
}

/* Returns false if the exchange was over before that many turns. */
static bool kill_nic_during(const kind *of, bool at_origin, unsigned rail, unsigned turns)
{
    connect_with_rails(2, 2);
    exchange begun = begin_exchange(of, a, b);
    while (turns-- > 0) {
        turn();
    }
    bool under_way = !is_quiet(a, b) || !is_quiet(b, a);
    arm(SOFTEFA_FAIL_NIC, at_origin ? a : b, rail);
    expect_exactly_once(&begun);
    expect_burst(post_burst(2, BULK)); /* one for each path, in case the NIC was not yet used */
    assert_int_equal(softefa()->counts(NULL).nic_deaths, 1);
    RUN_UNTIL(a->counters->failovers == 1 && b->counters->failovers == 1 && warnings > 0);
    expect_nothing_more();
    assert_int_equal(warnings, 1);
    return under_way;
}

TEST(a_nic_dies_at_each_moment_of_each_kind_of_exchange)
{
    for (const kind *each = kinds; each < kinds + EFAC_COUNT_OF(kinds); each++) {
        for (unsigned victim = 0; victim < 4; victim++) {
            bool under_way = true;
            for (unsigned turns = 0; under_way; turns++) {
                under_way = kill_nic_during(each, victim / 2, victim % 2, turns);
                start_afresh(state);
            }
        }
    }
}

/* Two faults of different kinds, so that one of the three paths is left. */
TEST(two_faults_strike_mixed_traffic_in_disorder)
{
    uint64_t failovers = 0;
    for (uint64_t round = 1; round <= MIXED_SEEDS; round++) {
        uint64_t seed = round;
        connect_with_rails(3, 3);
        set_disorder(seed, 5);
        exchange begun[2 * EFAC_COUNT_OF(kinds)];
        for (size_t i = 0; i < EFAC_COUNT_OF(begun); i++) {
            begun[i] = begin_exchange(&kinds[i / 2], i % 2 ? a : b, i % 2 ? b : a);
        }
        for (uint64_t fault = round; fault < round + 2; fault++) {
            for (uint32_t turns = random_below(&seed, 100); turns > 0; turns--) {
                turn();
            }
            const node *victim = random_below(&seed, 2) ? a : b;
            arm(fault % SOFTEFA_FAULT_KINDS, victim, random_below(&seed, 3));
        }
        for (size_t i = 0; i < EFAC_COUNT_OF(begun); i++) {
            expect_exactly_once(&begun[i]);
        }
        expect_nothing_more();
        failovers += a->counters->failovers;
        start_afresh(state);
    }
    assert_true(failovers >= MIXED_SEEDS);
}

TEST(every_kind_of_exchange_ends_when_no_path_is_left)
{
    connect_with_rails(2, 2);
    arm(SOFTEFA_UNREACHABLE, b, 0);
    arm(SOFTEFA_FAIL_NIC, a, 1);
    exchange begun[EFAC_COUNT_OF(kinds)];
    for (size_t i = 0; i < EFAC_COUNT_OF(kinds); i++) {
        begun[i] = begin_exchange(&kinds[i], a, b);
    }
    RUN_UNTIL(a->endpoint->unfinished_sends == 0);
    for (size_t i = 0; i < EFAC_COUNT_OF(kinds); i++) {
        const message *shape = &kinds[i].shape;
        if (kinds[i].one_sided && kinds[i].what != EFAC_WRITEDATA) {
            assert_int_not_equal(await_rma(begun[i].access), 0);
        } else if (shape->size == LARGE || shape->flags) {
            assert_int_not_equal(begun[i].send->request.status, 0);
        }
    }
    assert_int_equal(take_error(a), 1);
}

SUITE("failover_exchanges", ON_RAILS(a_nic_dies_at_each_moment_of_each_kind_of_exchange),
      ON_RAILS(two_faults_strike_mixed_traffic_in_disorder),
      ON_RAILS(every_kind_of_exchange_ends_when_no_path_is_left),
      VIA(two_faults_strike_mixed_traffic_in_disorder, "c5n"))
