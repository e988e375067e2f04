/* SPDX-License-Identifier: BSD-3-Clause */
/* Peers that end early, and a device that runs short. */
#include "test/unit/operation.h"

#include "core/rdm/base/fault.h"
#include "core/rdm/ep/ep.h"

#define LARGE (256 * EFAC_KIB)

static void expect_error_about(const node *at, const node *about)
{
    efac_error_event event;
    fi_addr_t source;
    assert_int_equal(efac_events_read_error(at->endpoint, &event, &source), 1);
    assert_int_equal(source, address_of(at, about));
    assert_non_null(strstr(event.error.text, "Fix:"));
    assert_int_equal(efac_events_read_error(at->endpoint, &event, NULL), -FI_EAGAIN);
}

TEST(a_receive_fails_if_the_sender_of_its_rts_has_closed)
{
    node *a;
    node *b;
    open_pair(&a, &b);
    post_send(a, b, MESSAGE(.size = LARGE, .element = 4));
    RUN_UNTIL(b->counters->unexpected_messages == 1);
    assert_int_equal(node_close(a, EFAC_CLOSE_AFTER_ERROR), 1);

    operation *receive = post_receive(b, a, MESSAGE(.size = LARGE));
    RUN_UNTIL(receive->done);
    assert_int_not_equal(receive->request.status, 0);
    expect_error_about(b, a);
}

TEST(an_rts_that_nobody_wants_outlives_its_sender_quietly)
{
    node *a;
    node *b;
    open_pair(&a, &b);
    post_send(a, b, MESSAGE(.size = LARGE));
    RUN_UNTIL(b->counters->unexpected_messages == 1);
    node_close(a, EFAC_CLOSE_AFTER_ERROR);
    run_a_while();
    efac_error_event event;
    assert_int_equal(efac_events_read_error(b->endpoint, &event, NULL), -FI_EAGAIN);
}

TEST(a_synchronous_send_to_a_closed_peer_fails)
{
    node *a;
    node *b;
    open_pair(&a, &b);
    node_close(b, EFAC_CLOSE_DELIVER);
    operation *send = post_send(a, b, MESSAGE(.size = 8, .flags = EFAC_SEND_SYNC));
    RUN_UNTIL(send->done);
    assert_int_not_equal(send->request.status, 0);
    expect_error_about(a, b);
}

TEST(each_send_to_a_closed_peer_is_counted_once)
{
    static const message shapes[] = {
        {.size = 8},
        {.size = 8, .flags = EFAC_SEND_SYNC},
        {.size = 20 * EFAC_KIB},
        {.size = 20 * EFAC_KIB, .flags = EFAC_SEND_SYNC},
        {.size = 900 * EFAC_KIB}, /* eager, and more than the link has room for */
        {.size = EFAC_MIB},
    };
    fixture.config.rendezvous_size = EFAC_MIB;
    fixture.config.queue_limit = 64;
    for (size_t i = 0; i < EFAC_COUNT_OF(shapes); i++) {
        node *a;
        node *b;
        open_pair(&a, &b);
        node_close(b, EFAC_CLOSE_DELIVER);
        post_send(a, b, shapes[i]);
        assert_int_equal(node_close(a, i % 2 ? EFAC_CLOSE_AFTER_ERROR : EFAC_CLOSE_DELIVER), 1);
    }
}

/* Enough of them that some share a packet, and some are still queued. */
TEST(expendable_sends_to_a_closed_peer_are_no_loss)
{
    for (size_t others = 0; others <= 3; others += 3) {
        node *a;
        node *b;
        open_pair(&a, &b);
        node_close(b, EFAC_CLOSE_DELIVER);
        for (size_t i = 0; i < 100; i++) {
            operation *send = prepare_send(a, MESSAGE(.size = 8, .flags = EFAC_SEND_MAY_HOLD));
            if (others == 0 || i % 40 != 0) {
                send->request.envelope.rank = EFAC_EXPENDABLE_RANK;
            }
            assert_int_equal(efac_send(a->endpoint, address_of(a, b), &send->request), 0);
        }
        assert_int_equal(node_close(a, EFAC_CLOSE_DELIVER), others);
    }
}

/* Enough of them that the later ones are in a private ring. Another sender's are not ours. */
TEST(only_our_unread_messages_count_as_unreceived)
{
    node *a;
    node *b;
    open_pair(&a, &b);
    node *other = node_open();
    transfer(a, b, MESSAGE(.size = 8));
    b->asleep = true;
    for (int i = 0; i < 50; i++) {
        post_send(a, b, MESSAGE(.size = 8));
        post_send(other, b, MESSAGE(.size = 8));
    }
    node_close(b, EFAC_CLOSE_DELIVER);
    assert_int_equal(node_close(a, EFAC_CLOSE_DELIVER), 50);
    assert_int_equal(node_close(other, EFAC_CLOSE_DELIVER), 50);
}

/* The SYNC_ACK is still unread when the news comes that its sender has gone. */
TEST(a_sync_ack_from_a_peer_that_has_closed_still_counts)
{
    node *a;
    node *b;
    open_pair(&a, &b);
    operation *receive = post_receive(b, a, MESSAGE(.size = 8));
    operation *send = post_send(a, b, MESSAGE(.size = 8, .flags = EFAC_SEND_SYNC));
    a->asleep = true;
    RUN_UNTIL(receive->done);
    node_close(b, EFAC_CLOSE_DELIVER);
    efac_peer_fail(a->endpoint, peer_of(a, b), -FI_ECONNRESET, &(efac_error){"gone"});
    efac_flush_waiting(a->endpoint);
    a->asleep = false;
    expect_delivery(send, receive);
}

/* Each rank's only AH is for the next one, and it needs another to answer the one before. */
TEST(rts_packets_in_a_ring_finish_with_one_address_handle_each)
{
    enum {
        RANKS = 3
    };
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.max_ahs = 1;
    softefa()->set_knobs(knobs);
    node *ring[RANKS];
    operation *sends[RANKS];
    operation *receives[RANKS];
    for (int i = 0; i < RANKS; i++) {
        ring[i] = node_open();
    }
    for (int i = 0; i < RANKS; i++) {
        const node *next = ring[(i + 1) % RANKS];
        receives[i] = post_receive(next, ring[i], MESSAGE(.size = LARGE));
        sends[i] = post_send(ring[i], next, MESSAGE(.size = LARGE));
    }
    for (int i = 0; i < RANKS; i++) {
        expect_delivery(sends[i], receives[i]);
        assert_true(ring[i]->counters->ah_evictions > 0);
    }
}

TEST(a_neighbour_cannot_take_every_address_handle)
{
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.max_ahs = 3;
    softefa()->set_knobs(knobs);
    node *busy = node_open_on("crowded");
    node *late = node_open_on("crowded");
    node *remote = NULL;
    for (int i = 0; i < 4; i++) {
        remote = node_open();
        transfer(busy, remote, MESSAGE(.size = 8));
    }
    transfer(late, remote, MESSAGE(.size = 8));
    assert_int_equal(late->counters->ah_evictions, 1);
}

TEST(idle_registrations_give_way_to_packet_buffers)
{
    fixture.config.disabled |= EFAC_FEATURE_LARGE_COPIES;
    node *a;
    node *b;
    open_pair(&a, &b);
    efac_srd_rail *rail = a->endpoint->rail;
    node_keep_registrations(a);
    transfer(a, b, MESSAGE(.size = LARGE));
    assert_int_equal(rail->registrations.idle_count, 1);

    struct softefa_knobs knobs = softefa()->knobs();
    knobs.max_mrs = 3; /* the two pools and that buffer */
    softefa()->set_knobs(knobs);
    assert_true(efac_srd_buffers_grow(&rail->send_buffers, &rail->registrations));
    assert_int_equal(rail->registrations.idle_count, 0);
}

SUITE("lost-peers", ON_EVERY_PATH(a_receive_fails_if_the_sender_of_its_rts_has_closed),
      ON_BOTH_LINKS(an_rts_that_nobody_wants_outlives_its_sender_quietly),
      ON_BOTH_LINKS(a_synchronous_send_to_a_closed_peer_fails),
      ON_SHM(only_our_unread_messages_count_as_unreceived),
      ON_BOTH_LINKS(each_send_to_a_closed_peer_is_counted_once),
      ON_BOTH_LINKS(expendable_sends_to_a_closed_peer_are_no_loss),
      ON_BOTH_LINKS(a_sync_ack_from_a_peer_that_has_closed_still_counts),
      ON_SRD(rts_packets_in_a_ring_finish_with_one_address_handle_each),
      ON_SRD(a_neighbour_cannot_take_every_address_handle),
      ON_SRD(idle_registrations_give_way_to_packet_buffers));
