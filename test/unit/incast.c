/* SPDX-License-Identifier: BSD-3-Clause */
/* Many senders at one receiver: its posted receives, and the windows that it grants from them. */
#include "test/unit/burst.h"

#include "core/srd/receive.h"

enum {
    RECEIVES = 2048,
    FULL_WINDOW = 256,
    SMALL_QUEUE = 64, /* 32 packets may be granted, and 8 of them to a lone sender */
};

typedef struct stream {
    node *sender;
    const operation *send;
    const operation *receive;
} stream;

static size_t awaited(const node *receiver)
{
    return receiver->endpoint->tag.windows.awaited;
}

/* Returns once the receiver has sent its first CTS. The sender is left asleep. */
static stream start_stream(const node *receiver, message shape)
{
    stream started = {.sender = node_open()};
    shake_hands(started.sender, receiver);
    size_t senders = receiver->endpoint->tag.windows.senders;
    started.receive = post_receive(receiver, started.sender, shape);
    started.send = post_send(started.sender, receiver, shape);
    started.sender->asleep = true;
    RUN_UNTIL(receiver->endpoint->tag.windows.senders > senders);
    return started;
}

static void finish_stream(const stream *started)
{
    started->sender->asleep = false;
    expect_delivery(started->send, started->receive);
}

/* The receiver is away while the senders do all that they may. */
static void gather(size_t element)
{
    enum {
        SENDERS = 8
    };
    node *root = node_open();
    stream streams[SENDERS];
    for (size_t i = 0; i < SENDERS; i++) {
        streams[i] = start_stream(root, MESSAGE(.size = 3 * EFAC_MIB, .element = element));
    }
    root->asleep = true;
    for (size_t i = 0; i < SENDERS; i++) {
        streams[i].sender->asleep = false;
    }
    settle();
    for (size_t i = 0; i < SENDERS; i++) {
        assert_false(streams[i].send->done);
        assert_true(efac_list_empty(&peer_of(streams[i].sender, root)->work->transfers));
    }
    assert_in_range(awaited(root), FULL_WINDOW, RECEIVES / 2);
    root->asleep = false;
    for (size_t i = 0; i < SENDERS; i++) {
        finish_stream(&streams[i]);
        assert_int_equal(device_counts(streams[i].sender).rnr_errors, 0);
    }
    assert_int_equal(root->counters->headerless_packets > 0, element == 0);
    assert_int_equal(awaited(root) + root->endpoint->tag.windows.senders, 0);
}

TEST(gather_of_headerless_streams_is_never_refused)
{
    gather(0);
}

TEST(gather_of_data_packets_is_never_refused)
{
    gather(24);
}

TEST(lone_stream_is_granted_well_ahead_in_few_packets)
{
    enum {
        PACKETS = 1024
    };
    node *root = node_open();
    size_t size = (size_t)PACKETS * root->address.mtu;
    stream only = start_stream(root, MESSAGE(.size = size));
    uint64_t sends_before = device_counts(root).sends;
    only.sender->asleep = false;
    for (uint64_t deadline = run_deadline(); !only.receive->done;) {
        size_t left = PACKETS - root->counters->headerless_packets;
        assert_in_range(awaited(root), efac_min(left, FULL_WINDOW * 3 / 4), FULL_WINDOW);
        turn_before(deadline, "the stream ends", __FILE__, __LINE__);
    }
    finish_stream(&only);
    assert_in_range(device_counts(root).sends - sends_before, 1, PACKETS / (FULL_WINDOW / 4));
}

TEST(one_senders_messages_share_one_window_in_any_order_of_packets)
{
    node *a, *b;
    fixture.config.queue_limit = SMALL_QUEUE;
    fixture.config.rendezvous_size = EFAC_RENDEZVOUS_SIZE_MIN;
    open_pair(&a, &b);
    set_disorder(1, 5);
    const operation *sends[40];
    const operation *receives[EFAC_COUNT_OF(sends)];
    for (size_t i = 0; i < EFAC_COUNT_OF(sends); i++) {
        message shape = {.size = 1200 * (1 + i * i % 200), .element = i % 3 ? 0 : 24};
        sends[i] = post_send(a, b, shape);
        shape.size -= i % 4 ? 0 : 600;
        receives[i] = post_receive(b, a, shape);
    }
    for (size_t i = 0; i < EFAC_COUNT_OF(sends); i++) {
        for (uint64_t deadline = run_deadline(); !receives[i]->done;) {
            assert_in_range(awaited(b), 0, SMALL_QUEUE / 8);
            turn_before(deadline, "the message arrives", __FILE__, __LINE__);
        }
        expect_delivery(sends[i], receives[i]);
    }
    assert_int_equal(awaited(b) + a->counters->duplicate_packets, 0);
}

TEST(stalled_senders_hold_up_no_other)
{
    enum {
        STALLED = 12
    };
    fixture.config.queue_limit = SMALL_QUEUE;
    node *root = node_open();
    message shape = {.size = 200000};
    stream stalled[STALLED];
    for (size_t i = 0; i < STALLED; i++) {
        stalled[i] = start_stream(root, shape);
    }
    /* 8 + 6 * 4 use up the 32, and the other five get one each. */
    assert_int_equal(awaited(root), SMALL_QUEUE / 2 + 5);
    stream live = start_stream(root, shape);
    finish_stream(&live);
    for (size_t i = 0; i < STALLED; i++) {
        finish_stream(&stalled[i]);
    }
}

TEST(window_of_a_sender_that_died_is_given_back)
{
    fixture.config.keepalive_interval_ms = 1;
    node *root = node_open();
    stream lost = start_stream(root, MESSAGE(.size = 4 * EFAC_MIB));
    assert_int_equal(awaited(root), FULL_WINDOW);
    node_close(lost.sender, EFAC_CLOSE_AFTER_ERROR);
    RUN_UNTIL(lost.receive->done);
    assert_int_not_equal(lost.receive->request.status, 0);
    assert_int_equal(awaited(root) + root->endpoint->tag.windows.senders, 0);
}

static size_t registered_bytes(const node *asked)
{
    efac_info info;
    efac_query(asked->endpoint, &info);
    return info.registered_bytes;
}

TEST(receiver_that_is_away_takes_2048_packets)
{
    node *a, *b;
    open_pair(&a, &b);
    assert_in_range(registered_bytes(b), 17 * EFAC_MIB, 20 * EFAC_MIB);
    b->asleep = true;
    const burst *sent = send_burst(a, b, RECEIVES - 8, MESSAGE(.size = 2000));
    settle();
    assert_true(last_is_done(sent));
    assert_int_equal(device_counts(a).rnr_errors, 0);
    b->asleep = false;
    receive_burst(sent);
}

TEST(rank_without_remote_peers_registers_little)
{
    fixture.config.expect_remote_peers = false;
    assert_in_range(registered_bytes(node_open()), 1, 4 * EFAC_MIB);
}

static struct {
    int (*post)(struct ibv_qp *qp, struct ibv_recv_wr *first, struct ibv_recv_wr **refused);
    const efac_srd_buffers *pool;
    uint32_t count_at_first_post;
} spy;

static int spy_on_post(struct ibv_qp *qp, struct ibv_recv_wr *first, struct ibv_recv_wr **refused)
{
    spy.count_at_first_post = spy.count_at_first_post ? spy.count_at_first_post : spy.pool->count;
    return spy.post(qp, first, refused);
}

TEST(freed_receives_are_posted_before_the_pool_grows)
{
    node *a, *b;
    fixture.config.expect_remote_peers = false;
    fixture.config.direct_queues = false;
    open_pair(&a, &b);
    efac_srd_rail *rail = b->endpoint->rail;
    uint32_t count = rail->receive_buffers.count;
    struct ibv_context_ops *ops = &rail->device.context->ops;
    spy.post = ops->post_recv;
    spy.pool = &rail->receive_buffers;
    spy.count_at_first_post = 0;
    ops->post_recv = spy_on_post;
    rail->receives_in_burst = count;
    transfer(a, b, MESSAGE(.size = 8));
    ops->post_recv = spy.post;
    assert_int_equal(spy.count_at_first_post, count);
    assert_int_equal(rail->receive_buffers.count, 2 * count);
    assert_null(rail->receive_buffers.free);
}

#define WITHOUT_RDMA(test) ON_DEVICE(test, "c5n")

SUITE("incast", WITHOUT_RDMA(gather_of_headerless_streams_is_never_refused),
      ON_BOTH_DEVICES(gather_of_data_packets_is_never_refused),
      WITHOUT_RDMA(lone_stream_is_granted_well_ahead_in_few_packets),
      WITHOUT_RDMA(one_senders_messages_share_one_window_in_any_order_of_packets),
      WITHOUT_RDMA(stalled_senders_hold_up_no_other),
      WITHOUT_RDMA(window_of_a_sender_that_died_is_given_back),
      ON_BOTH_DEVICES(receiver_that_is_away_takes_2048_packets),
      ON_SRD(rank_without_remote_peers_registers_little),
      ON_SRD(freed_receives_are_posted_before_the_pool_grows))
