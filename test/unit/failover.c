/* SPDX-License-Identifier: BSD-3-Clause */
/* Paths and NICs that are lost under traffic. Each host needs three NICs. */
#include "test/unit/one_sided.h"

#include "core/rdm/arrival.h"
#include "core/rdm/failover.h"
#include "core/rdm/paths.h"

#include <sched.h>
#include <stdio.h>

#define SMALL 8
#define BULK (5 * EFAC_KIB) /* one packet, which takes the paths in turn */
#define CHUNKED (20 * EFAC_KIB)
#define LARGE (64 * EFAC_KIB) /* a rendezvous, and split over the paths */
#define MIXED_SEEDS 24

static node *a;
static node *b;
static unsigned warnings;
static bool has_waited_long;

static void count_notice(const char *text)
{
    assert_non_null(strstr(text, "efa_"));
    warnings++;
}

static void count_notice_about(const char *what, uint64_t name, const char *text)
{
    (void)what;
    (void)name;
    count_notice(text);
}

static node *open_with_rails(unsigned rails)
{
    fixture.config.rails = rails;
    fixture.config.queue_limit = 32;
    fixture.config.rendezvous_size = LARGE;
    fixture.config.callbacks.notice = count_notice;
    fixture.config.callbacks.notice_about = count_notice_about;
    warnings = 0;
    return node_open();
}

static bool is_quiet(const node *from, const node *to)
{
    const efac_peer *peer = peer_of(from, to);
    return peer->in_flight == 0 && efac_peer_is_idle(peer);
}

static void await_quiet(void)
{
    RUN_UNTIL(is_quiet(a, b) && is_quiet(b, a));
}

static void connect_with_rails(unsigned of_a, unsigned of_b)
{
    a = open_with_rails(of_a);
    b = open_with_rails(of_b);
    shake_hands(a, b);
    efac_admit(a->endpoint, address_of(a, b));
    efac_admit(b->endpoint, address_of(b, a));
    await_quiet();
    a->endpoint->counters = b->endpoint->counters = (efac_counters){0};
    softefa()->reset_counts();
}

static void start_afresh(void **state)
{
    assert_int_equal(fixture_teardown(state), 0);
    one_sided_setup(state);
}

/* ---- Faults ---- */

static uint32_t nic_of(const node *owner, unsigned rail)
{
    return (uint32_t)strtoul(owner->endpoint->rail[rail].device.name + strlen("efa_"), NULL, 10);
}

/* It strikes when that NIC is next used, from either end. */
static void arm(enum softefa_fault_kind kind, const node *victim, unsigned rail)
{
    struct softefa_knobs knobs = softefa()->knobs();
    struct softefa_fault *fault = &knobs.faults[kind];
    *fault = (struct softefa_fault){.armed = true, .nic = nic_of(victim, rail)};
    snprintf(fault->host, sizeof fault->host, "%s", victim->host);
    softefa()->set_knobs(knobs);
}

/* Makes what `from` sends on a path vanish, reported delivered. A second call mends that. */
static void toggle_black_hole(const node *from, const node *to, unsigned path)
{
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.qkey_status = SOFTEFA_SWALLOW;
    softefa()->set_knobs(knobs);
    peer_of(from, to)->paths->path[path].to.qkey ^= 1;
}

static uint64_t vanished(const node *sender)
{
    return device_counts(sender).wrong_qkeys;
}

static void fail_path(const node *from, const node *to, unsigned path)
{
    efac_path_fail(from->endpoint, peer_of(from, to), path, EFAC_SRD_UNRESPONSIVE);
}

static int take_error(const node *at)
{
    efac_error_event event;
    return (int)efac_events_read_error(at->endpoint, &event, NULL);
}

static void expect_nothing_more(void)
{
    await_quiet();
    const node *both[] = {a, b};
    for (size_t i = 0; i < EFAC_COUNT_OF(both); i++) {
        assert_int_equal(both[i]->counters->unexpected_messages, 0);
        assert_int_equal(take_error(both[i]), -FI_EAGAIN);
        expect_no_event(both[i]);
    }
}

/* ---- Bursts: messages from a to b with one tag, so that any change of order shows ---- */

typedef struct burst {
    size_t count;
    operation **sends;
    operation **receives;
} burst;

static burst post_burst(size_t count, size_t size)
{
    burst made = {count, fixture_alloc(count * sizeof(void *)),
                  fixture_alloc(count * sizeof(void *))};
    for (size_t i = 0; i < count; i++) {
        made.receives[i] = post_receive(b, a, MESSAGE(.size = size));
        made.sends[i] = post_send(a, b, MESSAGE(.size = size));
    }
    return made;
}

static void expect_burst(burst posted)
{
    for (size_t i = 0; i < posted.count; i++) {
        expect_delivery(posted.sends[i], posted.receives[i]);
    }
    expect_nothing_more();
}

/* The receiver polls rail 0 first, so the FENCE overtakes all that waits on rail 1. */
static void fence_ahead_of_half_a_burst(void)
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
    fence_ahead_of_half_a_burst();
}

TEST(sequence_numbers_wrap_around_in_a_failover)
{
    connect_with_rails(2, 2);
    efac_peer *sender = peer_of(a, b);
    sender->send_sequence = sender->paths->journal.acknowledged = UINT32_MAX - 3;
    peer_of(b, a)->receive_sequence = sender->send_sequence;
    fence_ahead_of_half_a_burst();
    assert_int_equal(sender->paths->journal.acknowledged, 4);
}

TEST(what_a_token_has_beyond_a_hole_is_not_replayed)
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

TEST(a_probe_makes_up_for_lost_acknowledgements)
{
    connect_with_rails(2, 2);
    toggle_black_hole(b, a, 0);
    burst posted = post_burst(4, SMALL);
    RUN_UNTIL(posted.receives[3]->done && is_quiet(b, a));
    assert_int_equal(peer_of(a, b)->paths->journal.bytes, 4 * SMALL);
    toggle_black_hole(b, a, 0);
    expect_burst(posted);
    assert_true(a->counters->probes > 0);
    assert_int_equal(a->counters->failovers, 0);
}

TEST(a_token_makes_up_for_lost_acknowledgements)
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
static void lose_a_signal(const node *loser, const node *other, bool for_good)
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
    assert_int_equal(peer_of(a, b)->paths->live, for_good ? 4 : 6);
    assert_int_equal(peer_of(b, a)->paths->live, for_good ? 4 : 6);
}

TEST(a_lost_fence_is_sent_again)
{
    for (int for_good = 0; for_good < 2; for_good++) {
        connect_with_rails(3, 3);
        lose_a_signal(a, b, for_good);
        start_afresh(state);
    }
}

TEST(a_lost_token_is_asked_for_again)
{
    for (int for_good = 0; for_good < 2; for_good++) {
        connect_with_rails(3, 3);
        lose_a_signal(b, a, for_good);
        start_afresh(state);
    }
}

TEST(the_first_packets_of_a_session_are_lost)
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

TEST(no_packet_goes_further_ahead_than_a_token_reaches)
{
    connect_with_rails(2, 2);
    toggle_black_hole(a, b, 0);
    burst lost = post_burst(1, SMALL);
    toggle_black_hole(a, b, 0);
    burst behind = post_burst(EFAC_TOKEN_PACKETS + 8, SMALL);
    RUN_UNTIL(b->counters->reordered_packets >= EFAC_TOKEN_PACKETS - 1);
    run_a_while();
    assert_int_equal(b->counters->reordered_packets, EFAC_TOKEN_PACKETS - 1);
    assert_false(behind.sends[EFAC_TOKEN_PACKETS - 1]->done);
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

/* ---- Exchanges of each kind ---- */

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

/* ---- Unequal ends ---- */

TEST(two_ranks_use_the_rails_that_both_have)
{
    connect_with_rails(3, 2);
    transfer(a, b, MESSAGE(.size = LARGE));
    transfer(b, a, MESSAGE(.size = LARGE));
    assert_int_equal(softefa()->nic_counts(a->host, nic_of(a, 2)).work_requests, 0);
    arm(SOFTEFA_FAIL_NIC, a, 0);
    expect_burst(post_burst(4, LARGE));
    assert_int_equal(peer_of(a, b)->paths->live, 2);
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
    at->endpoint->arrival_rail = rail;
    efac_arrive_on(at->endpoint, (const uint8_t *)&header, sizeof header,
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

/* ---- No path left ---- */

static uint64_t name_of_source(uint32_t context, int32_t rank)
{
    (void)context;
    return (uint64_t)rank;
}

static void note_long_wait(uint64_t name)
{
    assert_int_equal(name, a->rank);
    has_waited_long = true;
}

static void connect_watched(unsigned rails)
{
    fixture.config.probe_interval_ms = 5;
    fixture.config.callbacks.name_of_source = name_of_source;
    fixture.config.callbacks.waited_long = note_long_wait;
    has_waited_long = false;
    connect_with_rails(rails, rails);
}

/* As the MTL does it, outside the callback. */
static void heed_watchdog(void)
{
    if (has_waited_long) {
        has_waited_long = false;
        efac_check_on(b->endpoint, address_of(b, a));
    }
}

static int await_watched(const operation *receive)
{
    RUN_UNTIL((heed_watchdog(), receive->done));
    return receive->request.status;
}

TEST(a_peer_that_only_computes_passes_its_probes)
{
    for (unsigned rails = 1; rails <= 2; rails++) {
        connect_watched(rails);
        a->asleep = true;
        operation *receive = post_receive(b, a, MESSAGE(.size = SMALL));
        RUN_UNTIL((heed_watchdog(), b->counters->probes >= 4));
        a->asleep = false;
        expect_delivery(post_send(a, b, MESSAGE(.size = SMALL)), receive);
        expect_nothing_more();
        start_afresh(state);
    }
}

TEST(a_receive_from_a_silent_peer_fails_but_a_wildcard_waits)
{
    connect_watched(2);
    operation *named = post_receive(b, a, MESSAGE(.size = SMALL));
    operation *wildcard = post_receive(b, NULL, MESSAGE(.size = SMALL));
    a->asleep = true;
    arm(SOFTEFA_UNREACHABLE, a, 0);
    arm(SOFTEFA_FAIL_NIC, a, 1);
    assert_int_not_equal(await_watched(named), 0);
    assert_false(wildcard->done);
    assert_int_equal(take_error(b), 1);
    assert_int_equal(take_error(b), -FI_EAGAIN);
}

TEST(a_rank_that_has_given_up_says_so_when_probed)
{
    for (unsigned rails = 1; rails <= 2; rails++) {
        connect_watched(rails);
        if (rails == 2) {
            fail_path(a, b, 1);
        }
        arm(SOFTEFA_FALSE_FAILURE, a, 0);
        post_send(a, b, MESSAGE(.size = SMALL, .tag = 1));
        RUN_UNTIL(efac_peer_failed(peer_of(a, b)));
        operation *receive = post_receive(b, a, MESSAGE(.size = SMALL));
        assert_int_equal(await_watched(receive), -FI_ECONNABORTED);
        start_afresh(state);
    }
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

#define ON_RAILS(test) VIA(test, "p5en")

/* Starting the read sends an ACK, while the packets behind the offer are still being acted on. */
TEST(packets_that_overtook_an_offer_are_acknowledged_unasked)
{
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
        assert_int_equal(peer_of(a, b)->paths->journal.acknowledged, peer_of(a, b)->send_sequence);
        await_quiet();
    }
    assert_true(b->counters->reordered_packets > 0);
}

TEST(the_buffer_of_a_failed_send_cannot_be_read)
{
    for (unsigned rails = 1; rails <= 2; rails++) {
        start_afresh(state);
        connect_with_rails(rails, rails);
        efac_keep_registrations(a->endpoint);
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

SUITE("failover", ON_RAILS(packets_that_overtook_an_offer_are_acknowledged_unasked),
      ON_RAILS(the_buffer_of_a_failed_send_cannot_be_read),
      ON_RAILS(late_arrivals_are_dropped_and_replayed),
      ON_RAILS(sequence_numbers_wrap_around_in_a_failover),
      ON_RAILS(what_a_token_has_beyond_a_hole_is_not_replayed),
      ON_RAILS(a_probe_makes_up_for_lost_acknowledgements),
      ON_RAILS(a_token_makes_up_for_lost_acknowledgements), ON_RAILS(a_lost_fence_is_sent_again),
      ON_RAILS(a_lost_token_is_asked_for_again), ON_RAILS(the_first_packets_of_a_session_are_lost),
      ON_RAILS(no_packet_goes_further_ahead_than_a_token_reaches),
      ON_RAILS(keys_are_revoked_before_a_write_is_replayed),
      ON_RAILS(a_nic_dies_at_each_moment_of_each_kind_of_exchange),
      ON_RAILS(two_faults_strike_mixed_traffic_in_disorder),
      VIA(two_faults_strike_mixed_traffic_in_disorder, "c5n"),
      ON_RAILS(two_ranks_use_the_rails_that_both_have),
      ON_RAILS(a_peer_with_one_rail_is_lost_with_the_first),
      ON_RAILS(closing_counts_what_was_never_acknowledged),
      ON_RAILS(closing_replays_what_a_dying_nic_swallowed),
      ON_RAILS(a_peer_that_only_computes_passes_its_probes),
      ON_RAILS(a_receive_from_a_silent_peer_fails_but_a_wildcard_waits),
      ON_RAILS(a_rank_that_has_given_up_says_so_when_probed),
      ON_RAILS(every_kind_of_exchange_ends_when_no_path_is_left),
      ON_RAILS(a_packet_of_no_type_takes_no_sequence_number),
      ON_RAILS(a_packet_on_a_rail_that_its_sender_lacks_is_malformed))
