/* SPDX-License-Identifier: BSD-3-Clause */
/* What a closing endpoint sends again, what it lets go, and how long it waits. */
#include "test/unit/operation.h"

#include "core/rdm/ep/ep.h"
#include "core/rdm/link/link.h"
#include "core/util/clock.h"

#include <unistd.h>

#define LARGE (128 * EFAC_KIB)
#define SHORT_TIMEOUT_MS 30
#define LONGER_THAN_A_STALL_MS 500

static const struct {
    efac_packet_type type;
    bool reposted;
} policy[] = {
    {EFAC_PACKET_HEADERLESS, true},
    {EFAC_PACKET_EAGER, true},
    {EFAC_PACKET_BATCH, true},
    {EFAC_PACKET_EAGER_FIRST, true},
    {EFAC_PACKET_RTS, true},
    {EFAC_PACKET_DATA, true},
    {EFAC_PACKET_HANDSHAKE, true},
    {EFAC_PACKET_THROTTLE, true},
    {EFAC_PACKET_SYNC_ACK, true},
    {EFAC_PACKET_FIN, true},
    {EFAC_PACKET_CTS, false},
    {EFAC_PACKET_ASSIST, false},
    {EFAC_PACKET_RESET, false},
    {EFAC_PACKET_RESET_REPLY, false},
    {EFAC_PACKET_INVALID, false},
    {EFAC_PACKET_PUT, true},
    {EFAC_PACKET_GET, true},
    {EFAC_PACKET_ATOMIC, true},
    {EFAC_PACKET_GET_DATA, true},
    {EFAC_PACKET_RMA_DONE, true},
    {EFAC_PACKET_CREDIT_REQUEST, true},
    {EFAC_PACKET_CREDIT, true},
};

TEST(policy_by_type_resource_management_and_status)
{
    for (size_t row = 0; row < EFAC_COUNT_OF(policy); row++) {
        for (unsigned status = 0; status <= UINT8_MAX; status++) {
            assert_int_equal(efac_close_reposts(policy[row].type, true, status),
                             policy[row].reposted && status == EFAC_SRD_RNR);
            assert_false(efac_close_reposts(policy[row].type, false, status));
        }
    }
}

static void refuse_all(void)
{
    set_disorder(0, 100);
}

/* Leaves the refusals in the CQ, for the close to find. */
static void stop_refusing(void)
{
    assert_true(softefa()->drain());
    set_disorder(0, 0);
}

static void close_with_one_refused(efac_packet_type type, efac_close_mode mode, bool reposted)
{
    node *a;
    node *b;
    open_pair(&a, &b);
    refuse_all();
    efac_send_control(a->endpoint, peer_of(a, b), (efac_header){.kind = type},
                      &(efac_eager_first){0}, sizeof(efac_eager_first));
    efac_leave(a->endpoint);
    stop_refusing();
    assert_int_equal(device_counts(a).rnr_errors, 1);
    node_close(a, mode);
    assert_int_equal(a->counters->close_reposts, reposted);
    assert_int_equal(a->counters->send_completions, 1 + reposted);
    assert_int_equal(device_counts(b).receives, reposted);
    node_close(b, mode);
}

TEST(real_closes_follow_the_policy)
{
    fixture.config.queue_limit = 16;
    for (size_t row = 0; row < EFAC_COUNT_OF(policy); row++) {
        if (policy[row].type != EFAC_PACKET_HEADERLESS) {
            close_with_one_refused(policy[row].type, EFAC_CLOSE_DELIVER, policy[row].reposted);
            close_with_one_refused(policy[row].type, EFAC_CLOSE_AFTER_ERROR, false);
        }
    }
}

static void close_owing_acknowledgement(message shape, efac_close_mode mode)
{
    fixture.config.disabled |= EFAC_FEATURE_LARGE_COPIES;
    node *a;
    node *b;
    open_pair(&a, &b);
    const operation *send = post_send(a, b, shape);
    settle();
    refuse_all();
    const operation *receive = post_receive(b, a, shape);
    RUN_UNTIL(receive->done);
    stop_refusing();
    assert_false(send->done);
    assert_int_equal(node_close(b, mode), 0);
    assert_int_equal(b->counters->close_reposts, mode == EFAC_CLOSE_DELIVER);
    if (mode == EFAC_CLOSE_DELIVER) {
        expect_delivery(send, receive);
    } else {
        run_a_while();
        assert_false(send->done);
    }
}

TEST(a_refused_sync_ack_is_reposted_unless_after_an_error)
{
    close_owing_acknowledgement(MESSAGE(.size = 8, .flags = EFAC_SEND_SYNC), EFAC_CLOSE_DELIVER);
    close_owing_acknowledgement(MESSAGE(.size = 8, .flags = EFAC_SEND_SYNC),
                                EFAC_CLOSE_AFTER_ERROR);
}

TEST(a_refused_fin_is_reposted_unless_after_an_error)
{
    close_owing_acknowledgement(MESSAGE(.size = LARGE), EFAC_CLOSE_DELIVER);
    close_owing_acknowledgement(MESSAGE(.size = LARGE), EFAC_CLOSE_AFTER_ERROR);
}

static const size_t eager_sizes[] = {30000, 0, 16, 4000};

static void post_eager_sends(const node *from, const node *to, const operation **sends)
{
    for (size_t i = 0; i < EFAC_COUNT_OF(eager_sizes); i++) {
        sends[i] = post_send(from, to, MESSAGE(.size = eager_sizes[i]));
        assert_true(sends[i]->done);
    }
}

TEST(completed_sends_are_delivered_by_the_close)
{
    for (uint64_t seed = 0; seed < 8; seed++) {
        node *a = node_open();
        node *b = node_open();
        const operation *sends[EFAC_COUNT_OF(eager_sizes)];
        refuse_all();
        post_eager_sends(a, b, sends);
        stop_refusing();
        set_disorder(seed, 30);
        assert_int_equal(node_close(a, EFAC_CLOSE_DELIVER), 0);
        assert_true(a->counters->close_reposts >= EFAC_COUNT_OF(sends));
        for (size_t i = 0; i < EFAC_COUNT_OF(sends); i++) {
            expect_delivery(sends[i], post_receive(b, NULL, sends[i]->shape));
        }
    }
}

TEST(refused_sends_are_counted_as_lost_after_an_error)
{
    node *a;
    node *b;
    const operation *sends[EFAC_COUNT_OF(eager_sizes)];
    open_pair(&a, &b);
    refuse_all();
    post_eager_sends(a, b, sends);
    stop_refusing();
    assert_int_equal(node_close(a, EFAC_CLOSE_AFTER_ERROR), EFAC_COUNT_OF(sends));
    assert_int_equal(a->counters->close_reposts, 0);
    assert_int_equal(device_counts(b).receives, 0);
}

TEST(arrivals_are_only_released)
{
    node *a;
    node *b;
    open_pair(&a, &b);
    message shape = {.size = 8, .flags = EFAC_SEND_SYNC};
    const operation *receive = post_receive(b, a, shape);
    post_send(a, b, shape);
    assert_true(softefa()->drain());
    assert_int_equal(device_counts(b).receives, 1);
    /* Its completion, which comes after that arrival, gives the drain a reason to poll. */
    post_send(b, a, MESSAGE(.size = 8));
    assert_int_equal(node_close(b, EFAC_CLOSE_DELIVER), 0);
    assert_false(receive->done);
    assert_int_equal(b->counters->peer_lookups + b->counters->srd_recvs, 0);
    assert_int_equal(device_counts(b).sends, 1);
}

/* Each chunk starts as a packet that a close would drop, or count as several messages. */
static operation *stream_false_headers(const node *a, const node *b, operation *send)
{
    static const uint8_t types[] = {EFAC_PACKET_CTS, EFAC_PACKET_BATCH, EFAC_PACKET_RESET,
                                    EFAC_PACKET_EAGER, EFAC_PACKET_INVALID};
    size_t chunk_size = peer_of(a, b)->packet_max;
    for (size_t chunk = 0; chunk * chunk_size < LARGE; chunk++) {
        efac_header header = {.kind = types[chunk % sizeof types]};
        memcpy(send->bytes + chunk * chunk_size, &header, sizeof header);
    }
    send->is_send = false; /* so that completing leaves its bytes to compare with */
    assert_int_equal(efac_send(a->endpoint, address_of(a, b), &send->request), 0);
    settle();
    operation *receive = post_receive(b, a, send->shape);
    assert_true(softefa()->drain());
    refuse_all();
    RUN_UNTIL(send->done);
    stop_refusing();
    return receive;
}

TEST(streamed_payload_is_never_read_as_a_header)
{
    for (int closes = 0; closes < 2; closes++) {
        node *a;
        node *b;
        open_pair(&a, &b);
        operation *send = prepare_send(a, MESSAGE(.size = LARGE));
        const operation *receive = stream_false_headers(a, b, send);
        size_t chunks = efac_divide_up(LARGE, peer_of(a, b)->packet_max);
        if (closes) {
            assert_int_equal(node_close(a, EFAC_CLOSE_DELIVER), 0);
            assert_int_equal(a->counters->close_reposts, chunks);
        }
        RUN_UNTIL(receive->done);
        assert_int_equal(receive->request.status, 0);
        assert_memory_equal(receive->bytes, send->bytes, LARGE);
        assert_int_equal(b->counters->headerless_packets, chunks);
        assert_int_equal(b->counters->srd_recvs, 1);
    }
}

TEST(lost_streamed_payload_is_never_counted_as_messages)
{
    node *a;
    node *b;
    open_pair(&a, &b);
    stream_false_headers(a, b, prepare_send(a, MESSAGE(.size = LARGE)));
    assert_int_equal(node_close(a, EFAC_CLOSE_AFTER_ERROR), 1);
}

/* Here and below, a close without a bound would meet the fixture's alarm. */
TEST(a_peer_that_never_answers_is_waited_for_until_the_timeout)
{
    node *a;
    node *b;
    fixture.config.close_timeout_ms = SHORT_TIMEOUT_MS;
    open_pair(&a, &b);
    post_send(a, b, MESSAGE(.size = LARGE));
    post_send(a, b, MESSAGE(.size = 8, .flags = EFAC_SEND_SYNC));
    post_send(a, b, MESSAGE(.size = 8));
    uint64_t start_us = efac_now_us();
    assert_int_equal(node_close(a, EFAC_CLOSE_DELIVER), 2);
    assert_true(efac_now_us() - start_us >= SHORT_TIMEOUT_MS * UINT64_C(1000));
}

TEST(sends_that_never_complete_are_counted_after_the_timeout)
{
    node *a;
    node *b;
    const operation *sends[EFAC_COUNT_OF(eager_sizes)];
    fixture.config.close_timeout_ms = SHORT_TIMEOUT_MS;
    open_pair(&a, &b);
    softefa()->set_knobs((struct softefa_knobs){.manual = true, .hold_all = true});
    post_eager_sends(a, b, sends);
    assert_int_equal(node_close(a, EFAC_CLOSE_DELIVER), EFAC_COUNT_OF(sends));
    set_disorder(0, 0);
}

TEST(sends_to_a_peer_that_is_gone_are_counted_and_not_reposted)
{
    node *a;
    node *b;
    const operation *sends[EFAC_COUNT_OF(eager_sizes)];
    open_pair(&a, &b);
    node_close(b, EFAC_CLOSE_DELIVER);
    post_eager_sends(a, b, sends);
    assert_int_equal(node_close(a, EFAC_CLOSE_DELIVER), EFAC_COUNT_OF(sends));
    assert_int_equal(a->counters->close_reposts, 0);
}

TEST(a_lost_send_is_counted_once)
{
    const message shapes[] = {
        {.size = 8, .flags = EFAC_SEND_SYNC}, {.size = 30000}, {.size = 100000}, {.size = LARGE}};
    fixture.config.queue_limit = 16; /* so that the third is cut short */
    fixture.config.close_timeout_ms = SHORT_TIMEOUT_MS;
    for (uint64_t seed = 0; seed < 4 * EFAC_COUNT_OF(shapes); seed++) {
        node *a;
        node *b;
        set_disorder(seed, 0);
        open_pair(&a, &b);
        node_close(b, EFAC_CLOSE_DELIVER);
        post_send(a, b, shapes[seed / 4]);
        assert_int_equal(node_close(a, seed % 2 ? EFAC_CLOSE_DELIVER : EFAC_CLOSE_AFTER_ERROR), 1);
    }
}

/* Returns with b's HANDSHAKE refused, and b unaware of that. */
static void owe_handshake(node **a, node **b)
{
    fixture.config.close_timeout_ms = SHORT_TIMEOUT_MS;
    *a = node_open();
    *b = node_open();
    post_send(*a, *b, MESSAGE(.size = 8));
    assert_true(softefa()->drain());
    refuse_all();
    efac_progress((*b)->endpoint);
    stop_refusing();
}

TEST(an_owed_handshake_does_not_hold_the_close)
{
    node *a;
    node *b;
    owe_handshake(&a, &b);
    refuse_all();
    assert_int_equal(node_close(b, EFAC_CLOSE_DELIVER), 0);
    assert_true(b->counters->close_reposts > 0);
    assert_int_equal(device_counts(a).receives, 0);
}

static void *accept_after_some_timeouts(void *unused)
{
    usleep(5 * LONGER_THAN_A_STALL_MS * 1000);
    softefa()->set_knobs((struct softefa_knobs){0});
    return unused;
}

TEST(a_handshake_in_front_of_a_delivered_message_is_waited_for)
{
    node *a;
    node *b;
    owe_handshake(&a, &b);
    b->endpoint->config.close_timeout_ms = LONGER_THAN_A_STALL_MS;
    const operation *send = post_send(b, a, MESSAGE(.size = 8));
    assert_true(softefa()->drain());
    assert_int_equal(device_counts(a).receives, 1);
    softefa()->set_knobs((struct softefa_knobs){.rnr_percent = 100});
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, accept_after_some_timeouts, NULL), 0);
    size_t unreceived = node_close(b, EFAC_CLOSE_DELIVER);
    pthread_join(thread, NULL);
    assert_int_equal(unreceived, 0);
    assert_int_equal(device_counts(a).receives, 2);
    expect_delivery(send, post_receive(a, b, send->shape));
}

SUITE("close", cmocka_unit_test(policy_by_type_resource_management_and_status),
      ON_SRD(real_closes_follow_the_policy),
      ON_SRD(a_refused_sync_ack_is_reposted_unless_after_an_error),
      ON_SRD(a_refused_fin_is_reposted_unless_after_an_error),
      ON_BOTH_DEVICES(completed_sends_are_delivered_by_the_close),
      ON_SRD(refused_sends_are_counted_as_lost_after_an_error), ON_SRD(arrivals_are_only_released),
      ON_DEVICE(streamed_payload_is_never_read_as_a_header, "c5n"),
      ON_DEVICE(lost_streamed_payload_is_never_counted_as_messages, "c5n"),
      ON_BOTH_LINKS(a_peer_that_never_answers_is_waited_for_until_the_timeout),
      ON_SRD(sends_that_never_complete_are_counted_after_the_timeout),
      ON_SRD(sends_to_a_peer_that_is_gone_are_counted_and_not_reposted),
      ON_SRD(a_lost_send_is_counted_once),
      ON_SRD(a_handshake_in_front_of_a_delivered_message_is_waited_for),
      ON_SRD(an_owed_handshake_does_not_hold_the_close))
