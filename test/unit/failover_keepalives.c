/* SPDX-License-Identifier: BSD-3-Clause */
/* A receive that waits long sends its peer keepalives. */
#include "test/unit/rails.h"

static bool has_waited_long;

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
    fixture.config.keepalive_interval_ms = 5;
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

TEST(a_peer_that_only_computes_passes_its_keepalives)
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

TEST(a_rank_that_has_given_up_says_so_to_a_keepalive)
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

SUITE("failover_keepalives", ON_RAILS(a_peer_that_only_computes_passes_its_keepalives),
      ON_RAILS(a_receive_from_a_silent_peer_fails_but_a_wildcard_waits),
      ON_RAILS(a_rank_that_has_given_up_says_so_to_a_keepalive))
