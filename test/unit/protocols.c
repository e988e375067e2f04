/* SPDX-License-Identifier: BSD-3-Clause */
/* Each way that a message can travel, and that its size and link choose the right one. */
#include "test/unit/operation.h"

#define LARGE (300 * EFAC_KIB + 5)
#define SEVERAL_PACKETS 30000

static bool reads(const node *reader)
{
    efac_info info;
    efac_query(reader->endpoint, &info);
    return info.rdma_read;
}

static size_t body_max(const node *from, const node *to)
{
    return peer_of(from, to)->packet_max - sizeof(efac_header);
}

static void transfer_expected(const node *from, const node *to, message sent, message wanted)
{
    uint64_t unexpected = to->counters->unexpected_messages;
    const operation *receive = post_receive(to, from, wanted);
    expect_delivery(post_send(from, to, sent), receive);
    assert_int_equal(to->counters->unexpected_messages, unexpected);
}

static const operation *send_unexpected(const node *from, const node *to, message sent)
{
    uint64_t unexpected = to->counters->unexpected_messages;
    const operation *send = post_send(from, to, sent);
    RUN_UNTIL(to->counters->unexpected_messages == unexpected + 1);
    return send;
}

/* To a posted receive, to one posted as the envelope arrives, and to one posted long after. */
static void transfer_each_way(const node *from, const node *to, message sent, message wanted)
{
    transfer_expected(from, to, sent, wanted);
    for (int late = 0; late < 2; late++) {
        const operation *send = send_unexpected(from, to, sent);
        if (late) {
            settle();
        }
        expect_delivery(send, post_receive(to, from, wanted));
    }
    assert_int_equal(to->endpoint->tag.budget.used, 0);
}

/* Around every size at which something changes. */
static void transfer_every_size(const node *from, const node *to, message sent, message wanted)
{
    size_t body = body_max(from, to);
    size_t packet = peer_of(from, to)->packet_max;
    const size_t edges[] = {1,
                            8,
                            16,
                            88,
                            4 * EFAC_KIB,
                            12 * EFAC_KIB,
                            body - sizeof(efac_eager_first),
                            body,
                            2 * body - sizeof(efac_eager_first),
                            32 * EFAC_KIB,
                            fixture.config.rendezvous_size,
                            16 * packet};
    for (size_t i = 0; i < EFAC_COUNT_OF(edges); i++) {
        for (sent.size = edges[i] - 1; sent.size <= edges[i] + 1; sent.size++) {
            wanted.size = sent.size + i % 2;
            transfer_each_way(from, to, sent, wanted);
        }
    }
}

static void transfer_between_pair(message sent, message wanted)
{
    node *a, *b;
    open_pair(&a, &b);
    transfer_every_size(a, b, sent, wanted);
    const efac_counters *sender = a->counters;
    assert_true(sender->shm_sends + sender->srd_sends > 0);
    assert_int_equal(fixture.config.shm ? sender->srd_sends : sender->shm_sends, 0);
    assert_int_equal(b->counters->shm_recvs, sender->shm_sends);
    assert_int_equal(b->counters->srd_recvs, sender->srd_sends);
}

TEST(every_size_arrives)
{
    message shape = {.tag = INT32_MAX, .context = EFAC_CONTEXT_LIMIT - 1};
    transfer_between_pair(shape, shape);
}

TEST(every_size_arrives_synchronously)
{
    transfer_between_pair(MESSAGE(.flags = EFAC_SEND_SYNC), MESSAGE(.tag = EFAC_ANY_TAG));
}

TEST(every_size_arrives_in_disorder)
{
    set_disorder(1, 5);
    transfer_between_pair(MESSAGE(.tag = -7), MESSAGE(.tag = -7));
}

TEST(every_size_arrives_from_self)
{
    node *a = node_open();
    transfer_every_size(a, a, MESSAGE(.tag = 1), MESSAGE(.tag = 1));
    transfer_every_size(a, a, MESSAGE(.element = 7), MESSAGE(.element = 3));
    assert_true(a->counters->self_sends > 0);
    assert_int_equal(a->counters->shm_sends + a->counters->srd_sends, 0);
}

TEST(every_size_is_packed)
{
    transfer_between_pair(MESSAGE(.element = 7), MESSAGE(.element = 0));
}

TEST(every_size_is_unpacked_in_order)
{
    set_disorder(2, 0);
    transfer_between_pair(MESSAGE(.element = 0), MESSAGE(.element = 7));
}

TEST(packer_may_stop_at_any_element_size)
{
    node *a, *b;
    fixture.config.rendezvous_size = SEVERAL_PACKETS + 1;
    open_pair(&a, &b);
    for (size_t element = 1; element <= EFAC_ELEMENT_SIZE_MAX; element++) {
        for (size_t size = SEVERAL_PACKETS; size <= SEVERAL_PACKETS + 1; size++) {
            transfer_expected(a, b, MESSAGE(.size = size, .element = element),
                              MESSAGE(.size = size));
        }
    }
    assert_int_equal(a->counters->rendezvous_sends, EFAC_ELEMENT_SIZE_MAX);
}

TEST(short_receive_is_truncated)
{
    node *a, *b;
    open_pair(&a, &b);
    const size_t sizes[] = {8, 1000, SEVERAL_PACKETS, LARGE};
    for (size_t i = 0; i < EFAC_COUNT_OF(sizes); i++) {
        const size_t kept[] = {0, 1, sizes[i] / 2, sizes[i] - 1};
        for (size_t j = 0; j < EFAC_COUNT_OF(kept); j++) {
            message sent = {.size = sizes[i]};
            transfer_each_way(a, b, sent, MESSAGE(.size = kept[j]));
            transfer_each_way(a, b, sent, MESSAGE(.size = kept[j], .element = 5));
        }
    }
}

TEST(up_to_16_bytes_go_inline)
{
    node *a, *b;
    open_pair(&a, &b);
    for (size_t size = 0; size <= 17; size++) {
        transfer(a, b, MESSAGE(.size = size));
        assert_int_equal(device_counts(a).work_requests, size + 1);
        assert_int_equal(device_counts(a).inline_sends, efac_min(size, 16) + 1);
    }
    assert_int_equal(a->counters->inline_packets, 17);
    assert_int_equal(device_counts(b).work_requests, 0);
}

TEST(eager_sends_need_no_receive_and_no_reply)
{
    node *a, *b;
    open_pair(&a, &b);
    size_t body = body_max(a, b);
    size_t three = peer_of(a, b)->link == EFAC_LINK_SHM ? 3 * EFAC_SHM_CHUNK
                                                        : 3 * body - sizeof(efac_eager_first);
    const struct {
        size_t size;
        uint64_t packets;
    } cases[] = {{body, 1}, {body + 1, 2}, {three, 3}, {three + 1, 4}};
    for (size_t i = 0; i < EFAC_COUNT_OF(cases); i++) {
        uint64_t before = b->counters->receive_completions;
        message shape = {.size = cases[i].size};
        const operation *send = post_send(a, b, shape);
        RUN_UNTIL(send->done);
        expect_delivery(send, post_receive(b, a, shape));
        assert_int_equal(b->counters->receive_completions - before, cases[i].packets);
    }
    settle();
    assert_int_equal(a->counters->receive_completions, 0);
}

static void expect_send_to_await_receive(const node *a, const node *b, message shape)
{
    const operation *send = send_unexpected(a, b, shape);
    efac_probe_result found;
    efac_message *claimed;
    REQUIRE(efac_probe(b->endpoint, send->request.envelope, &found, &claimed));
    assert_int_equal(found.size, shape.size);
    run_a_while();
    assert_false(send->done);
    operation *receive = prepare_receive(NULL, shape);
    efac_receive_claimed(b->endpoint, claimed, &receive->request);
    expect_delivery(send, receive);
}

TEST(synchronous_send_awaits_its_receive)
{
    node *a, *b;
    open_pair(&a, &b);
    const size_t sizes[] = {0, 8, SEVERAL_PACKETS, LARGE};
    for (size_t i = 0; i < EFAC_COUNT_OF(sizes); i++) {
        expect_send_to_await_receive(a, b, MESSAGE(.size = sizes[i], .flags = EFAC_SEND_SYNC));
    }
    assert_int_equal(a->counters->rendezvous_sends, 1);
}

TEST(large_message_takes_the_best_path)
{
    fixture.config.disabled |= EFAC_FEATURE_LARGE_COPIES;
    node *a, *b;
    open_pair(&a, &b);
    expect_send_to_await_receive(a, b, MESSAGE(.size = LARGE));
    bool by_cma = fixture.config.shm;
    bool by_read = !by_cma && reads(b);
    bool streamed = !by_cma && !by_read;
    assert_int_equal(a->counters->cma_bytes + b->counters->cma_bytes, by_cma ? LARGE : 0);
    assert_int_equal(device_counts(b).reads, by_read);
    assert_int_equal(a->counters->streamed_bytes, streamed ? LARGE : 0);
    assert_int_equal(b->counters->headerless_packets,
                     streamed ? efac_divide_up(LARGE, peer_of(a, b)->packet_max) : 0);
    assert_int_equal(a->counters->rdma_fallbacks + b->counters->rdma_fallbacks, 0);
}

TEST(large_message_is_fetched_while_its_sender_sleeps)
{
    fixture.config.disabled |= EFAC_FEATURE_LARGE_COPIES;
    node *a, *b;
    open_pair(&a, &b);
    const operation *send = send_unexpected(a, b, MESSAGE(.size = LARGE));
    a->asleep = true;
    const operation *receive = post_receive(b, a, send->shape);
    RUN_UNTIL(receive->done);
    a->asleep = false;
    expect_delivery(send, receive);
}

/* Without CMA, or between generations of the device, whose RDMA does not mix. */
TEST(large_message_is_streamed_if_one_end_cannot_fetch)
{
    node *a = node_open();
    fixture.config.cma = false;
    softefa()->set_profile("c5n");
    node *b = node_open();
    transfer(a, b, MESSAGE(.size = LARGE));
    assert_int_equal(a->counters->streamed_bytes, LARGE);
    assert_int_equal(a->counters->cma_bytes + b->counters->cma_bytes, 0);
    assert_int_equal(softefa()->counts(NULL).reads, 0);
}

TEST(more_large_messages_than_slots)
{
    enum {
        COUNT = 2 * EFAC_STREAM_SLOTS + 1
    };
    _Static_assert(COUNT > EFAC_SHM_JOBS, "the copy jobs must run out too");
    node *a, *b;
    fixture.config.rendezvous_size = 32 * EFAC_KIB;
    open_pair(&a, &b);
    message shape = {.size = fixture.config.rendezvous_size};
    const operation *sends[COUNT];
    const operation *receives[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        sends[i] = send_unexpected(a, b, shape);
    }
    for (size_t i = 0; i < COUNT; i++) {
        receives[i] = post_receive(b, a, shape);
    }
    for (size_t i = 0; i < COUNT; i++) {
        expect_delivery(sends[i], receives[i]);
    }
    assert_int_equal(a->counters->rendezvous_sends, COUNT);
}

SUITE("protocols", ON_EVERY_PATH(every_size_arrives),
      ON_EVERY_PATH(every_size_arrives_synchronously),
      ON_BOTH_DEVICES(every_size_arrives_in_disorder), ON_BOTH_LINKS(every_size_arrives_from_self),
      ON_EVERY_PATH(every_size_is_packed), ON_EVERY_PATH(every_size_is_unpacked_in_order),
      ON_EVERY_PATH(packer_may_stop_at_any_element_size), ON_EVERY_PATH(short_receive_is_truncated),
      ON_BOTH_DEVICES(up_to_16_bytes_go_inline),
      ON_EVERY_PATH(eager_sends_need_no_receive_and_no_reply),
      ON_EVERY_PATH(synchronous_send_awaits_its_receive),
      ON_EVERY_PATH(large_message_takes_the_best_path),
      ON_BOTH_LINKS(large_message_is_fetched_while_its_sender_sleeps),
      ON_BOTH_LINKS(large_message_is_streamed_if_one_end_cannot_fetch),
      ON_EVERY_PATH(more_large_messages_than_slots))
