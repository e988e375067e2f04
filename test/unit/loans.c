/* SPDX-License-Identifier: BSD-3-Clause */
/* Who may send heads through the device: few enough for the posted receives and the budget. */
#include "test/unit/burst.h"

#include "core/rdm/link/link.h"
#include "core/rdm/tag/budget.h"

#define HEAD EFAC_HEAD_SIZE_MAX
#define SMALLEST MESSAGE(.size = 128 * EFAC_KIB)

enum {
    LOANS = 13, /* of 2,048 receives */
    CROWD = 64, /* whose heads would need 2,400 */
};

static bool has_loan(const node *sender, const node *root)
{
    return peer_of(sender, root)->has_loan;
}

static node *open_sender(const node *root)
{
    node *sender = node_open();
    transfer(sender, root, SMALLEST);
    settle();
    return sender;
}

static node *open_root_with_one_loan(void)
{
    fixture.config.unexpected_budget = 4 * HEAD;
    return node_open();
}

/* Lets each sender in turn ask for a loan, and returns how many then have one. */
static size_t seek_loans(node *const *senders, const node *root)
{
    for (size_t i = 0; i < CROWD; i++) {
        transfer(senders[i], root, SMALLEST);
        settle();
    }
    size_t count = 0;
    for (size_t i = 0; i < CROWD; i++) {
        count += has_loan(senders[i], root);
    }
    return count;
}

TEST(an_incast_at_a_receiver_that_is_away_is_never_refused)
{
    node *root = node_open();
    node *senders[CROWD];
    fixture.config.expect_remote_peers = false; /* few receives, to save memory */
    for (size_t i = 0; i < CROWD; i++) {
        senders[i] = node_open();
    }
    for (int round = 0; round < 3; round++) {
        assert_in_range(seek_loans(senders, root), LOANS - 1, LOANS);
        const burst *sent[CROWD];
        root->asleep = true;
        for (size_t i = 0; i < CROWD; i++) {
            sent[i] = send_burst(senders[i], root, 2, MESSAGE(.size = HEAD));
        }
        settle();
        root->asleep = false;
        for (size_t i = 0; i < CROWD; i++) {
            receive_burst(sent[i]);
            assert_int_equal(device_counts(senders[i]).rnr_refusals, 0);
        }
        settle();
    }
}

/* Each sender in turn is busy until it has the loan, and then leaves a head unmatched. */
TEST(unmatched_heads_stay_inside_the_budget_while_the_loan_moves)
{
    enum {
        SENDERS = 8
    };
    node *root = open_root_with_one_loan();
    const burst *sent[SENDERS];
    uint64_t head_bytes = 0;
    for (size_t i = 0; i < SENDERS; i++) {
        node *sender = open_sender(root);
        for (int round = 0; round < 8 && !has_loan(sender, root); round++) {
            transfer(sender, root, SMALLEST);
            settle();
        }
        sent[i] = send_burst(sender, root, 3, MESSAGE(.size = 2 * HEAD));
        settle();
        head_bytes += sender->counters->head_bytes;
    }
    assert_true(head_bytes >= 2 * HEAD);
    assert_in_range(efac_budget_spent(root->endpoint), 2 * HEAD, fixture.config.unexpected_budget);
    assert_int_equal(root->counters->throttled_peers, 0);
    for (size_t i = 0; i < SENDERS; i++) {
        receive_burst(sent[i]);
    }
}

TEST(a_loan_stays_while_it_is_used_and_moves_once_it_is_idle)
{
    node *root = open_root_with_one_loan();
    node *first = open_sender(root);
    node *second = open_sender(root);
    for (int round = 0; round < 10; round++) {
        transfer(first, root, SMALLEST);
        transfer(second, root, SMALLEST);
    }
    assert_int_equal(first->counters->head_bytes, 10 * SMALLEST.size);
    assert_int_equal(second->counters->head_bytes, 0);
    for (int round = 0; round < 10; round++) {
        transfer(second, root, SMALLEST);
    }
    assert_true(has_loan(second, root));
    assert_false(has_loan(first, root));
}

TEST(a_recalled_loan_moves_only_once_it_is_returned)
{
    node *root = open_root_with_one_loan();
    node *first = open_sender(root);
    node *second = open_sender(root);
    first->asleep = true;
    for (int round = 0; round < 10; round++) {
        transfer(second, root, SMALLEST);
    }
    assert_false(has_loan(second, root));
    first->asleep = false;
    RUN_UNTIL(!has_loan(first, root));
    settle();
    transfer(second, root, SMALLEST);
    assert_true(has_loan(second, root));
}

TEST(the_loan_of_a_rank_that_has_ended_moves_without_an_error)
{
    node *root = open_root_with_one_loan();
    assert_int_equal(node_close(open_sender(root), EFAC_CLOSE_DELIVER), 0);
    node *second = node_open();
    for (int round = 0; round < 10; round++) {
        transfer(second, root, SMALLEST);
    }
    assert_true(has_loan(second, root));
    efac_event event;
    assert_int_equal(efac_events_read_from(root->endpoint, &event, 1, NULL), -FI_EAGAIN);
    assert_int_equal(node_close(root, EFAC_CLOSE_DELIVER), 0);
}

TEST(a_loan_ends_with_its_connection)
{
    node *root = open_root_with_one_loan();
    node *first = open_sender(root);
    assert_true(has_loan(first, root));
    efac_start_reset(first->endpoint, peer_of(first, root));
    efac_ring_doorbell(first->endpoint);
    RUN_UNTIL(!efac_peer_has_answered(peer_of(first, root)));
    assert_false(has_loan(first, root));
    assert_true(has_loan(open_sender(root), root));
}

TEST(a_small_budget_or_queue_lends_nothing)
{
    fixture.config.unexpected_budget = 4 * HEAD - 1;
    node *root = node_open();
    assert_false(has_loan(open_sender(root), root));
    fixture.config.unexpected_budget = 100 * HEAD;
    fixture.config.queue_limit = 64;
    root = node_open();
    assert_false(has_loan(open_sender(root), root));
}

SUITE("loans", ON_BOTH_DEVICES(an_incast_at_a_receiver_that_is_away_is_never_refused),
      ON_SRD(unmatched_heads_stay_inside_the_budget_while_the_loan_moves),
      ON_SRD(a_loan_stays_while_it_is_used_and_moves_once_it_is_idle),
      ON_SRD(a_recalled_loan_moves_only_once_it_is_returned),
      ON_SRD(the_loan_of_a_rank_that_has_ended_moves_without_an_error),
      ON_SRD(a_loan_ends_with_its_connection), ON_SRD(a_small_budget_or_queue_lends_nothing))
