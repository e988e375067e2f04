/* SPDX-License-Identifier: BSD-3-Clause */
/* Senders that were never inserted: their handles, their promotion and their eviction. */
#include "test/unit/operation.h"

#include "core/rdm/ep/arrival.h"
#include "core/rdm/link/link.h"

#define GENERATIONS 255

/* Unlike peer_of, this inserts nothing. NULL for a node that `at` does not know. */
static efac_peer *known(const node *at, const node *other)
{
    return efac_peer_of(efac_peer_map_find(&at->endpoint->av.peers, other->address.incarnation));
}

static bool is_implicit(const node *at, const node *other)
{
    return known(at, other) && efac_av_is_implicit(&known(at, other)->entry);
}

/* A message that nobody receives yet, so that its sender stays implicit. */
static const operation *knock(const node *from, const node *at)
{
    const operation *send = post_send(from, at, MESSAGE(.size = 8));
    settle();
    return send;
}

static void collect(const node *at, const node *from, const operation *send)
{
    expect_delivery(send, post_receive(at, from, send->shape));
}

static void start_reset(const node *at)
{
    at->endpoint->config.implicit_av_size = 0;
    efac_evict_implicit_peers(at->endpoint);
    efac_leave(at->endpoint);
    assert_int_equal(at->endpoint->resets_pending, 1);
}

/* ---- Handles ---- */

TEST(a_slot_is_reused_until_its_generations_run_out)
{
    efac_peer_map map;
    efac_peer_map_init(&map, sizeof(efac_peer_entry));
    for (uint32_t generation = 1; generation < GENERATIONS; generation++) {
        efac_peer_entry *entry = efac_peer_map_add(&map, generation);
        uint32_t handle = generation << EFAC_HANDLE_SLOT_BITS;
        assert_ptr_equal(efac_peer_map_resolve(&map, handle), entry);
        assert_null(efac_peer_map_resolve(&map, (generation - 1) << EFAC_HANDLE_SLOT_BITS));
        assert_true(efac_peer_map_can_renew(handle));
        efac_peer_map_remove(&map, entry);
        assert_null(efac_peer_map_resolve(&map, handle));
        assert_null(efac_peer_map_find(&map, generation));
    }
    assert_int_equal(efac_peer_map_add(&map, 1)->handle & EFAC_HANDLE_SLOT_MASK, 1);
    efac_peer_map_clear(&map);
}

TEST(a_sender_out_of_generations_is_left_in_peace)
{
    fixture.config.implicit_av_size = 0;
    node *a = node_open();
    node *b = node_open();
    const operation *sends[GENERATIONS + 1];
    for (uint64_t i = 0; i < EFAC_COUNT_OF(sends); i++) {
        sends[i] = knock(b, a);
        RUN_UNTIL(a->counters->peer_evictions == efac_min(i + 1, GENERATIONS - 1));
    }
    uint64_t packets = b->counters->receive_completions;
    run_a_while();
    assert_int_equal(b->counters->receive_completions, packets);
    assert_true(is_implicit(a, b));
    assert_false(efac_peer_map_can_renew(known(b, a)->entry.handle));
    for (size_t i = 0; i < EFAC_COUNT_OF(sends); i++) {
        collect(a, b, sends[i]);
    }
}

/* As if an EAGER from `from` had been delayed until now. */
static void expect_stale(const node *at, const node *from, uint32_t sequence, uint32_t handle,
                         bool handle_sent)
{
    struct {
        efac_conn_header conn_header;
        efac_header header;
    } packet = {{from->address, handle, 0}, {.kind = EFAC_PACKET_EAGER, .sequence = sequence}};
    efac_counters before = *at->counters;
    if (handle_sent) {
        efac_arrive(at->endpoint, (const uint8_t *)&packet, sizeof packet, EFAC_IMMEDIATE_LONG);
    } else {
        efac_arrive(at->endpoint, (const uint8_t *)&packet.header, sizeof packet.header, handle);
    }
    assert_int_equal(at->counters->stale_packets, before.stale_packets + 1);
    assert_int_equal(at->counters->unexpected_messages, before.unexpected_messages);
}

TEST(an_old_connections_packets_are_dropped)
{
    node *a = node_open();
    node *b = node_open();
    node *tenant = node_open();
    knock(b, a);
    uint32_t old_at_a = known(a, b)->entry.handle;
    uint32_t old_at_b = known(b, a)->entry.handle;
    start_reset(a);
    RUN_UNTIL(!known(a, b));
    expect_stale(a, b, 0, old_at_a, false);
    expect_stale(b, a, 0, old_at_b, false);
    expect_stale(b, a, 0, old_at_a, true);

    shake_hands(a, tenant);
    assert_int_equal(known(a, tenant)->entry.handle & EFAC_HANDLE_SLOT_MASK,
                     old_at_a & EFAC_HANDLE_SLOT_MASK);
    expect_stale(a, b, known(a, tenant)->receive_sequence, old_at_a, false);
    transfer(a, b, MESSAGE(.size = 8));
    settle();
    expect_stale(a, b, known(a, b)->receive_sequence, old_at_b, true);
    expect_stale(b, a, known(b, a)->receive_sequence, old_at_a, true);
}

/*
 * A refusal has a connection header if the RESET overtook the HANDSHAKE, and a later reset may
 * overtake it.
 */
TEST(a_late_refusal_does_not_revive_its_connection)
{
    node *a = node_open();
    node *b = node_open();
    const operation *send = knock(b, a);
    struct {
        efac_conn_header conn_header;
        efac_header header;
    } refusal = {{b->address, known(b, a)->entry.handle, 0}, {.kind = EFAC_PACKET_RESET_REPLY}};
    start_reset(a);
    RUN_UNTIL(!known(a, b));
    efac_arrive(a->endpoint, (const uint8_t *)&refusal, sizeof refusal, EFAC_IMMEDIATE_LONG);
    assert_null(known(a, b));
    assert_int_equal(a->counters->stale_packets, 1);
    collect(a, b, send);
    shake_hands(a, b);
}

TEST(a_new_incarnation_with_the_same_queue_pair_is_another_peer)
{
    node *a = node_open();
    node *old = node_open_on("reused");
    node *neighbour = node_open_on("reused"); /* keeps the host and its GID */
    shake_hands(a, old);
    const operation *last_words = post_send(old, a, MESSAGE(.size = 8));
    node_close(old, EFAC_CLOSE_DELIVER);
    node *new = node_open_on(neighbour->host);
    assert_int_equal(new->address.qpn, old->address.qpn);
    assert_memory_equal(new->address.gid, old->address.gid, sizeof old->address.gid);

    post_send(a, old, MESSAGE(.size = 8));
    transfer(new, a, MESSAGE(.size = 8));
    collect(a, old, last_words);
    settle();
    assert_true(efac_peer_failed(known(a, old)));
    assert_int_equal(new->counters->srd_recvs, 0);
    shake_hands(a, new);
}

/* ---- Promotion ---- */

TEST(implicit_peers_may_share_a_message_id)
{
    const size_t sizes[] = {100000, 300000};
    for (uint64_t seed = 0; seed < 4; seed++) {
        set_disorder(seed, 10);
        node *a = node_open();
        node *senders[] = {node_open(), node_open(), node_open()};
        const operation *sends[EFAC_COUNT_OF(senders)];
        for (size_t i = 0; i < EFAC_COUNT_OF(senders); i++) {
            sends[i] = post_send(senders[i], a, MESSAGE(.size = sizes[seed % 2]));
        }
        settle();
        for (size_t i = 0; i < EFAC_COUNT_OF(senders); i++) {
            assert_true(is_implicit(a, senders[i]));
            assert_non_null(efac_rx_find(a->endpoint, known(a, senders[i]), 0));
        }
        for (size_t i = EFAC_COUNT_OF(senders); i-- > 0;) {
            collect(a, senders[i], sends[i]);
        }
    }
}

TEST(the_first_match_promotes)
{
    node *a = node_open();
    node *expected = node_open();
    node *early = node_open();
    const operation *send = knock(early, a);
    transfer(expected, a, MESSAGE(.size = 8));
    assert_false(is_implicit(a, expected));
    assert_true(is_implicit(a, early));
    collect(a, early, send);
    assert_false(is_implicit(a, early));
    assert_int_equal(a->counters->peer_promotions, 2);
}

TEST(promotion_in_mid_message_keeps_what_has_come)
{
    fixture.config.rendezvous_size = EFAC_RENDEZVOUS_SIZE_MAX;
    fixture.config.queue_limit = 16;
    for (int inserts = 0; inserts < 2; inserts++) {
        node *a = node_open();
        node *b = node_open();
        const operation *send = post_send(b, a, MESSAGE(.size = 2 * EFAC_MIB));
        RUN_UNTIL(a->counters->unexpected_messages == 1);
        const efac_peer *implicit = known(a, b);
        REQUIRE(is_implicit(a, b));
        assert_in_range(efac_rx_find(a->endpoint, implicit, 0)->arrived, 1, send->shape.size - 1);
        if (inserts) {
            assert_ptr_equal(peer_of(a, b), implicit);
            assert_int_equal(a->counters->peer_promotions, 1);
        }
        const operation *receive = post_receive(a, NULL, send->shape);
        assert_false(is_implicit(a, b));
        expect_delivery(send, receive);
        assert_int_equal(a->counters->peer_promotions, 1);
    }
}

/* ---- Eviction ---- */

TEST(the_least_recently_heard_goes_and_can_send_again)
{
    fixture.config.implicit_av_size = 2;
    node *a = node_open();
    node *b = node_open();
    node *c = node_open();
    node *d = node_open();
    const node *senders[] = {b, c, b, d, c, b};
    const node *victims[] = {NULL, NULL, NULL, c, b, d};
    const operation *sends[EFAC_COUNT_OF(senders)];
    for (size_t i = 0, evictions = 0; i < EFAC_COUNT_OF(senders); i++) {
        sends[i] = knock(senders[i], a);
        run_a_while();
        evictions += victims[i] != NULL;
        assert_int_equal(a->counters->peer_evictions, evictions);
        assert_true(!victims[i] || !known(a, victims[i]));
    }
    for (size_t i = 0; i < EFAC_COUNT_OF(senders); i++) {
        collect(a, NULL, sends[i]);
    }
    shake_hands(a, d);
}

TEST(an_implicit_peer_gives_way_when_address_handles_run_out)
{
    softefa()->set_knobs((struct softefa_knobs){.manual = true, .max_ahs = 2});
    fixture.config.local_ranks = 1;
    node *a = node_open();
    node *inserted = node_open();
    node *implicit = node_open();
    shake_hands(a, inserted);
    const operation *send = knock(implicit, a);
    transfer(a, node_open(), MESSAGE(.size = 8));
    RUN_UNTIL(!known(a, implicit));
    assert_int_equal(a->counters->peer_evictions, 1);
    collect(a, implicit, send);
    shake_hands(a, implicit);
    shake_hands(a, inserted);
}

TEST(an_implicit_peer_with_a_message_under_way_stays)
{
    fixture.config.disabled |= EFAC_FEATURE_LARGE_COPIES;
    fixture.config.implicit_av_size = 0;
    node *a = node_open();
    node *b = node_open();
    const operation *send = post_send(b, a, MESSAGE(.size = 300000));
    run_a_while();
    assert_true(is_implicit(a, b));
    assert_int_equal(b->counters->receive_completions, 1); /* HANDSHAKE, and no RESET */
    collect(a, b, send);
}

TEST(a_reset_that_crosses_a_message_is_refused)
{
    node *a = node_open();
    node *b = node_open();
    const operation *first = knock(b, a);
    uint32_t handle = known(a, b)->entry.handle;
    start_reset(a);
    const operation *crossing = post_send(b, a, MESSAGE(.size = 8));
    const operation *held = post_send(a, b, MESSAGE(.size = 8));
    assert_false(held->done);
    collect(b, a, held);
    collect(a, b, first);
    collect(a, b, crossing);
    assert_int_equal(known(a, b)->entry.handle, handle);
    assert_int_equal(a->endpoint->resets_pending, 0);
}

TEST(both_ends_may_reset_at_once)
{
    fixture.config.queue_limit = 16;
    for (uint64_t seed = 0; seed < 16; seed++) {
        node *a;
        node *b;
        set_disorder(seed, seed % 2 * 30);
        open_pair(&a, &b);
        assert_int_equal(efac_av_remove(a->endpoint, address_of(a, b)), 0);
        assert_int_equal(efac_av_remove(b->endpoint, address_of(b, a)), 0);
        start_reset(a);
        start_reset(b);
        RUN_UNTIL(!known(a, b) && !known(b, a));
        assert_int_equal(a->endpoint->resets_pending + b->endpoint->resets_pending, 0);
        shake_hands(a, b);
        node_close(a, EFAC_CLOSE_DELIVER);
        node_close(b, EFAC_CLOSE_DELIVER);
    }
}

TEST(new_traffic_may_overtake_the_reply)
{
    node *a = node_open();
    node *b = node_open();
    const operation *first = knock(b, a);
    start_reset(a);
    assert_true(softefa()->drain());
    set_disorder(0, 100);
    efac_progress(b->endpoint);
    assert_true(softefa()->drain());
    set_disorder(0, 0);
    b->asleep = true;
    const operation *second = post_send(b, a, first->shape);
    collect(a, b, first);
    collect(a, b, second);
    assert_int_equal(a->endpoint->resets_pending + a->counters->stale_packets, 0);
    b->asleep = false;
    RUN_UNTIL(a->counters->stale_packets == 1);
    shake_hands(a, b);
}

TEST(an_implicit_peer_that_has_closed_goes_without_a_reset)
{
    node *a = node_open();
    node *b = node_open();
    const operation *send = knock(b, a);
    node_close(b, EFAC_CLOSE_DELIVER);
    start_reset(a);
    RUN_UNTIL(!known(a, b));
    efac_error_event event;
    assert_int_equal(efac_events_read_error(a->endpoint, &event, NULL), -FI_EAGAIN);
    assert_int_equal(a->endpoint->resets_pending, 0);
    collect(a, b, send);
}

TEST(an_implicit_peer_that_has_closed_is_drained_before_it_goes)
{
    fixture.config.implicit_av_size = 0;
    node *a = node_open();
    node *b = node_open();
    const operation *sends[200];
    for (size_t i = 0; i < EFAC_COUNT_OF(sends); i++) {
        sends[i] = post_send(b, a, MESSAGE(.size = 8));
    }
    assert_int_equal(node_close(b, EFAC_CLOSE_DELIVER), 0);
    for (uint64_t deadline_us = run_deadline(); a->counters->peer_evictions == 0;) {
        a->endpoint->calls_until_periodic_work = 1;
        turn_before(deadline_us, "evicted in time", __FILE__, __LINE__);
    }
    assert_int_equal(a->counters->unexpected_messages, EFAC_COUNT_OF(sends));
    for (size_t i = 0; i < EFAC_COUNT_OF(sends); i++) {
        collect(a, b, sends[i]);
    }
}

enum {
    MIX_NODES = 4,
    MIX_MESSAGES = 150
};

/* Each sender forgets its receiver at once, so that connections end and start all the time. */
static uint64_t run_mix(uint64_t seed)
{
    static const size_t sizes[] = {0, 8, 8, 8, 500, 8900, 20000, 40000};
    node *nodes[MIX_NODES];
    const operation *sends[MIX_MESSAGES];
    const operation *receives[MIX_MESSAGES];
    const node *receivers[MIX_MESSAGES];
    for (size_t i = 0; i < MIX_NODES; i++) {
        fixture.config.implicit_av_size = random_below(&seed, 2);
        nodes[i] = node_open();
    }
    const node *senders[MIX_MESSAGES];
    for (size_t sent = 0, posted = 0; posted < MIX_MESSAGES;) {
        if (sent < MIX_MESSAGES && (posted == sent || random_below(&seed, 2))) {
            const node *from = senders[sent] = nodes[random_below(&seed, MIX_NODES)];
            const node *to = receivers[sent] = nodes[random_below(&seed, MIX_NODES)];
            message shape = {.size = sizes[random_below(&seed, EFAC_COUNT_OF(sizes))]};
            shape.flags = random_below(&seed, 8) ? 0 : EFAC_SEND_SYNC;
            sends[sent++] = post_send(from, to, shape);
            assert_int_equal(efac_av_remove(from->endpoint, address_of(from, to)), 0);
        } else {
            receives[posted] =
                post_receive(receivers[posted], senders[posted], sends[posted]->shape);
            posted++;
        }
        for (uint32_t turns = random_below(&seed, 60); turns > 0; turns--) {
            turn();
        }
    }
    for (size_t i = 0; i < MIX_MESSAGES; i++) {
        expect_delivery(sends[i], receives[i]);
    }
    uint64_t evictions = 0;
    for (size_t i = 0; i < MIX_NODES; i++) {
        assert_int_equal(node_close(nodes[i], EFAC_CLOSE_DELIVER), 0);
        evictions += nodes[i]->counters->peer_evictions;
    }
    return evictions;
}

TEST(a_random_mix_loses_nothing)
{
    fixture.config.queue_limit = 32;
    fixture.config.rendezvous_size = 32 * EFAC_KIB;
    for (uint64_t seed = 1; seed <= 8; seed++) {
        softefa()->set_knobs((struct softefa_knobs){.manual = true,
                                                    .disorder = true,
                                                    .seed = seed,
                                                    .rnr_percent = 10,
                                                    .max_ahs = seed % 2 * 2});
        assert_true(run_mix(seed) > 0);
    }
}

SUITE("implicit_peers", cmocka_unit_test(a_slot_is_reused_until_its_generations_run_out),
      ON_BOTH_LINKS(a_sender_out_of_generations_is_left_in_peace),
      ON_BOTH_LINKS(an_old_connections_packets_are_dropped),
      ON_BOTH_LINKS(a_late_refusal_does_not_revive_its_connection),
      ON_SRD(a_new_incarnation_with_the_same_queue_pair_is_another_peer),
      ON_EVERY_PATH(implicit_peers_may_share_a_message_id), ON_BOTH_LINKS(the_first_match_promotes),
      ON_BOTH_LINKS(promotion_in_mid_message_keeps_what_has_come),
      ON_BOTH_LINKS(the_least_recently_heard_goes_and_can_send_again),
      ON_SRD(an_implicit_peer_gives_way_when_address_handles_run_out),
      ON_BOTH_LINKS(an_implicit_peer_with_a_message_under_way_stays),
      ON_BOTH_LINKS(a_reset_that_crosses_a_message_is_refused),
      ON_BOTH_LINKS(both_ends_may_reset_at_once), ON_SRD(new_traffic_may_overtake_the_reply),
      ON_BOTH_LINKS(an_implicit_peer_that_has_closed_goes_without_a_reset),
      ON_BOTH_LINKS(an_implicit_peer_that_has_closed_is_drained_before_it_goes),
      ON_EVERY_PATH(a_random_mix_loses_nothing))
