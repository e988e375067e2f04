/* SPDX-License-Identifier: BSD-3-Clause */
/* The first sends that are lost are named by peer, tag and size. */
#include "test/unit/rails.h"

static const message shapes[] = {
    {.size = 0, .tag = 1},
    {.size = 100, .tag = 2, .context = 5},
    {.size = CHUNKED, .tag = 3},
    {.size = 8, .tag = 4, .flags = EFAC_SEND_SYNC},
    {.size = 300 * EFAC_KIB, .tag = -5},
};

static void expect_named(const efac_lost_send *send, message shape)
{
    assert_int_equal(send->peer, b->rank);
    assert_int_equal(send->context, shape.context);
    assert_int_equal(send->tag, shape.tag);
    assert_int_equal(send->size, shape.size);
}

static void lose_each_shape(unsigned rails)
{
    fixture.config.close_timeout_ms = 100;
    for (const message *shape = shapes; shape < shapes + EFAC_COUNT_OF(shapes); shape++) {
        connect_with_rails(rails, rails);
        node_close(b, EFAC_CLOSE_DELIVER);
        post_send(a, b, *shape);
        assert_int_equal(node_close(a, EFAC_CLOSE_DELIVER), 1);
        assert_int_equal(a->losses->named, 1);
        expect_named(&a->losses->first[0], *shape);
    }
}

TEST(each_protocol_on_one_link)
{
    lose_each_shape(1);
}

TEST(each_protocol_over_several_rails)
{
    lose_each_shape(2);
}

/* The device takes the first few alone, and the rest in one BATCH. */
TEST(messages_that_share_a_packet)
{
    enum {
        ALONE = 8,
        SHARING = 6
    };
    open_pair(&a, &b);
    for (int32_t tag = 0; tag < ALONE + SHARING; tag++) {
        post_send(a, b, MESSAGE(.size = 10 + tag, .tag = tag, .flags = EFAC_SEND_MAY_HOLD));
    }
    assert_true(softefa()->drain());
    node_close(b, EFAC_CLOSE_AFTER_ERROR);
    assert_int_equal(node_close(a, EFAC_CLOSE_DELIVER), SHARING);
    assert_int_equal(a->counters->coalesced_sends, SHARING);
    assert_int_equal(a->losses->named, EFAC_LOSSES_NAMED);
    for (int32_t i = 0; i < EFAC_LOSSES_NAMED; i++) {
        expect_named(&a->losses->first[i], MESSAGE(.size = 10 + ALONE + i, .tag = ALONE + i));
    }
}

/* A job may stop at its first error, and the send that was complete is in no request. */
static void expect_names_at_the_error(unsigned rails)
{
    connect_with_rails(rails, rails);
    node_close(b, EFAC_CLOSE_DELIVER);
    post_send(a, b, shapes[1]);
    RUN_UNTIL(route_is("cma") || efac_peer_failed(peer_of(a, b)));
    post_send(a, b, shapes[4]);
    efac_error_event event;
    RUN_UNTIL(efac_events_read_error(a->endpoint, &event, NULL) == 1);
    efac_losses losses;
    efac_query_losses(a->endpoint, &losses);
    REQUIRE(losses.named > 0);
    expect_named(&losses.first[0], shapes[1]);
    assert_int_equal(losses.first[0].may_have_arrived, !route_is("cma"));
    assert_int_equal(node_close(a, EFAC_CLOSE_DELIVER), 2);
}

TEST(the_first_error_finds_completed_sends)
{
    expect_names_at_the_error(1);
}

TEST(the_first_error_finds_unacknowledged_sends)
{
    expect_names_at_the_error(2);
}

/* Its first packet lies in the dead inbox, and is found there long after its request failed. */
TEST(a_send_that_was_partly_out_is_counted_once)
{
    fixture.config.rendezvous_size = EFAC_MIB;
    open_pair(&a, &b);
    node_close(b, EFAC_CLOSE_DELIVER);
    operation *send = post_send(a, b, MESSAGE(.size = 900 * EFAC_KIB, .element = 4));
    RUN_UNTIL(send->done && !efac_peer_is_awaited(peer_of(a, b)));
    run_a_while();
    assert_int_equal(node_close(a, EFAC_CLOSE_DELIVER), 1);
}

SUITE("losses", VIA(each_protocol_on_one_link, "cma"), VIA(each_protocol_on_one_link, "p5en"),
      ON_RAILS(each_protocol_over_several_rails), ON_SRD(messages_that_share_a_packet),
      VIA(the_first_error_finds_completed_sends, "cma"),
      VIA(the_first_error_finds_completed_sends, "p5en"),
      ON_RAILS(the_first_error_finds_unacknowledged_sends),
      ON_SHM(a_send_that_was_partly_out_is_counted_once))
