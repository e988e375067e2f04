/* SPDX-License-Identifier: BSD-3-Clause */
/* What a progress call does about peers and transfers that cannot go on. */
#include "test/unit/operation.h"

#include "core/rdm/base/queue.h"
#include "core/rdm/path/path.h"
#include "core/util/clock.h"

#define CROWD 2000
#define VISITS_PER_CALL_MAX 64

/* A transfer that counts how often it is tried, and ends once it is let go. */
typedef struct stuck {
    efac_transfer transfer;
    unsigned visits;
    bool let_go;
    bool ended;
} stuck;

static size_t visits;

static void visit(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    (void)endpoint;
    (void)peer;
    stuck *self = EFAC_CONTAINER(transfer, stuck, transfer);
    visits++;
    self->visits++;
    if (self->let_go) {
        self->ended = true;
        efac_list_remove(&transfer->link);
    }
}

static const efac_transfer_methods needs_room = {.advance = visit};
static const efac_transfer_methods needs_none = {.advance = visit, .needs_no_room = true};

/* Another peer at the same QP, which is sent nothing. */
static efac_peer *alias_of(const node *from, const node *to, uint64_t number)
{
    node alias = *to;
    alias.address.incarnation ^= number << 32;
    return peer_of(from, &alias);
}

static void expect_cheap_calls(const node *at, size_t calls)
{
    efac_progress(at->endpoint); /* each newcomer is tried once */
    for (size_t call = 0; call < calls; call++) {
        visits = 0;
        efac_progress(at->endpoint);
        assert_in_range(visits, 1, VISITS_PER_CALL_MAX);
    }
}

static void let_all_go(const node *at, stuck *all)
{
    for (size_t i = 0; i < CROWD; i++) {
        all[i].let_go = true;
    }
    efac_progress(at->endpoint);
    for (size_t i = 0; i < CROWD; i++) {
        assert_true(all[i].ended);
    }
}

TEST(a_call_tries_few_stalled_peers_and_each_in_turn)
{
    node *a;
    node *b;
    open_pair(&a, &b);
    stuck *all = fixture_alloc(CROWD * sizeof *all);
    for (size_t i = 0; i < CROWD; i++) {
        efac_queue_transfer(a->endpoint, alias_of(a, b, i + 1), &all[i].transfer, &needs_room);
    }
    expect_cheap_calls(a, CROWD);
    for (size_t i = 0; i < CROWD; i++) {
        assert_true(all[i].visits > 2);
    }
    stuck newcomer = {.let_go = true};
    efac_queue_transfer(a->endpoint, peer_of(a, b), &newcomer.transfer, &needs_room);
    efac_progress(a->endpoint);
    assert_true(newcomer.ended);
    let_all_go(a, all);
}

TEST(a_call_tries_few_stalled_transfers_but_every_copy)
{
    node *a;
    node *b;
    open_pair(&a, &b);
    stuck *all = fixture_alloc(CROWD * sizeof *all);
    for (size_t i = 0; i < CROWD; i++) {
        efac_queue_transfer(a->endpoint, peer_of(a, b), &all[i].transfer,
                            i < CROWD - 2 ? &needs_room : &needs_none);
    }
    expect_cheap_calls(a, 10);
    assert_int_equal(all[CROWD - 2].visits, 11);
    assert_int_equal(all[CROWD - 1].visits, 11);
    let_all_go(a, all);
}

/* Each pause lies between two readings of the clock. Without jitter, one length would fit all. */
TEST(senders_that_are_refused_together_come_back_apart)
{
    node *a;
    node *b;
    open_pair(&a, &b);
    int64_t longest_at_least = 0;
    int64_t shortest_at_most = INT64_MAX;
    for (uint64_t i = 1; i <= CROWD; i++) {
        efac_peer *peer = alias_of(a, b, i);
        efac_peer_work_of(a->endpoint, peer)->backoff_us = 256;
        uint64_t before_us = efac_now_us();
        efac_back_off(a->endpoint, peer);
        int64_t at_least = (int64_t)(peer->work->resume_at_us - efac_now_us());
        int64_t at_most = (int64_t)(peer->work->resume_at_us - before_us);
        longest_at_least = at_least > longest_at_least ? at_least : longest_at_least;
        shortest_at_most = at_most < shortest_at_most ? at_most : shortest_at_most;
    }
    assert_in_range(shortest_at_most, 256, 300);
    assert_in_range(longest_at_least, 470, 512);
}

SUITE("backlog", ON_SRD(a_call_tries_few_stalled_peers_and_each_in_turn),
      ON_BOTH_LINKS(a_call_tries_few_stalled_transfers_but_every_copy),
      ON_SRD(senders_that_are_refused_together_come_back_apart))
