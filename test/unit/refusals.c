/* SPDX-License-Identifier: BSD-3-Clause */
/* RNR at each moment of an exchange in turn, so that each of its packets is refused in some run. */
#include "test/unit/operation.h"

#include "core/rdm/tag/tx_op.h"

#define MOMENTS 16
#define MESSAGES (EFAC_HOLD_BEHIND + 3)

typedef struct exchange {
    message shape;
    size_t count;
    bool unexpected; /* and over the budget */
    uint64_t sender_retries;
    uint64_t receiver_retries;
} exchange;

static void refuse_what_is_posted_after(unsigned turns)
{
    for (; turns > 0; turns--) {
        turn();
    }
    set_disorder(0, 100);
    assert_true(softefa()->drain());
    set_disorder(0, 0);
}

/* Between new peers, so that the handshake is part of it. */
static void run_refused_at(unsigned moment, exchange *run)
{
    fixture.config.queue_limit = 64;
    if (run->unexpected) {
        fixture.config.unexpected_budget = 1;
    }
    node *a = node_open();
    node *b = node_open();
    const operation *sends[MESSAGES] = {0};
    const operation *receives[MESSAGES] = {0};
    for (size_t i = 0; i < run->count; i++) {
        sends[i] = post_send(a, b, run->shape);
        receives[i] = run->unexpected ? NULL : post_receive(b, a, run->shape);
    }
    refuse_what_is_posted_after(moment);
    for (size_t i = 0; i < run->count; i++) {
        expect_delivery(sends[i], receives[i] ? receives[i] : post_receive(b, a, run->shape));
    }
    settle();
    assert_int_equal(b->counters->srd_recvs, run->count);
    assert_int_equal(a->counters->rnr_retries, device_counts(a).rnr_errors);
    assert_int_equal(b->counters->rnr_retries, device_counts(b).rnr_errors);
    run->sender_retries += a->counters->rnr_retries;
    run->receiver_retries += b->counters->rnr_retries;
}

TEST(each_refused_packet_is_sent_again_once)
{
    exchange exchanges[] = {
        {.shape = {.size = 8, .flags = EFAC_SEND_MAY_HOLD}, .count = MESSAGES},
        {.shape = {.size = 8, .flags = EFAC_SEND_SYNC}, .count = 2},
        {.shape = {.size = 20000}, .count = 2},
        {.shape = {.size = 140000}, .count = 1},
        {.shape = {.size = 140000, .element = 4}, .count = 1},
        {.shape = {.size = 100}, .count = 3, .unexpected = true},
    };
    for (exchange *run = exchanges; run < exchanges + EFAC_COUNT_OF(exchanges); run++) {
        for (unsigned moment = 0; moment < MOMENTS; moment++) {
            run_refused_at(moment, run);
            assert_int_equal(fixture_teardown(state), 0);
            fixture_setup(state);
        }
        assert_true(run->sender_retries > 0 && run->receiver_retries > 0);
    }
}

SUITE("refusals", ON_BOTH_DEVICES(each_refused_packet_is_sent_again_once))
