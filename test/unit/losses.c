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

/* A job may stop at this event, so it cannot wait for closing to name them. */
static void expect_error_to_name_the_send(unsigned rails)
{
    connect_with_rails(rails, rails);
    node_close(b, EFAC_CLOSE_DELIVER);
    post_send(a, b, shapes[1]);
    efac_error_event event;
    RUN_UNTIL(efac_events_read_error(a->endpoint, &event, NULL) == 1);
    assert_int_equal(event.losses.count, 1);
    expect_named(&event.losses.first[0], shapes[1]);
    assert_true(event.losses.first[0].may_have_arrived);
}

TEST(the_error_event_names_them)
{
    expect_error_to_name_the_send(1);
}

TEST(the_error_event_names_what_the_purge_described)
{
    expect_error_to_name_the_send(2);
}

SUITE("losses", VIA(each_protocol_on_one_link, "cma"), VIA(each_protocol_on_one_link, "p5en"),
      ON_RAILS(each_protocol_over_several_rails), ON_SRD(messages_that_share_a_packet),
      ON_RAILS(the_error_event_names_them),
      ON_RAILS(the_error_event_names_what_the_purge_described))
