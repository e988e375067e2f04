/* SPDX-License-Identifier: BSD-3-Clause */
/* Rings that differ between profiles: 128-byte work requests, and CQs of two rings. */

#include "node.h"
#include "suites.h"
#include "test/softefa/device/cq.h"

static struct node *open_on(const char *profile, const char *host, struct node_options options)
{
    softefa()->set_profile(profile);
    return node_open_with(host, options);
}

static void send_to_self(const struct node *node, uint64_t id)
{
    post_receive(node, id, node_sge(node, 64, 8));
    post_send(node, id, node_sge(node, 0, 8));
}

static struct node *open_with_two_rings(uint32_t cq_depth)
{
    struct node *a =
        open_on("c5n", "a", (struct node_options){.cq_depth = cq_depth, .no_rdma = true});

    node_aim(a, a);
    return a;
}

/* The CQ is smaller than its queues, so that the device must follow the reader in both rings. */
static void sends_and_receives_complete_in_a_ring_each(void **state)
{
    enum {
        DEPTH = 4,
        MESSAGES = 5 * DEPTH
    };
    const struct node *a = open_with_two_rings(DEPTH);
    const struct cq *cq = &fabric->cqs[ibv_cq_ex_to_cq(a->cq)->handle];

    (void)state;
    for (uint64_t id = 0; id < MESSAGES; id++) {
        send_to_self(a, id);
        struct completion first = expect(a, STATUS_OK);
        struct completion second = expect(a, STATUS_OK);
        assert_true(first.id == id && second.id == id);
        assert_int_not_equal(first.opcode, second.opcode);
        expect_nothing(a);
    }
    assert_int_equal(cq->ring_produced[0], MESSAGES);
    assert_int_equal(cq->ring_produced[1], MESSAGES);
}

static void overfill_two_rings(void)
{
    const struct node *a = open_with_two_rings(4);

    for (uint64_t id = 0; id < 3; id++) {
        send_to_self(a, id);
    }
    softefa()->drain();
}

static void two_rings_together_hold_only_the_depth(void **state)
{
    (void)state;
    expect_abort(overfill_two_rings, "CQ overflow");
}

static void an_ordinary_request_holds_32_inline_bytes(void **state)
{
    struct node *a = open_on("wide", "a", (struct node_options){0});

    (void)state;
    node_aim(a, a);
    ibv_wr_send(post_begin(a, 0));
    ibv_wr_set_inline_data(ibv_qp_to_qp_ex(a->qp), a->memory, WQE_INLINE_BYTES);
    post_end(a);
    node_last_wqe(a)->length++;
    expect(a, STATUS_BAD_LENGTH);
}

#ifdef HAVE_EFADV_GET_MAX_SQ_DEPTH
static void only_the_wide_profile_grants_wide_requests(void **state)
{
    struct node *a = node_open("a");

    (void)state;
    a->options.wide = true;
    assert_null(node_create_qp(a));
}

static void wide_requests_halve_the_depth(void **state)
{
    const struct node *a = open_on("wide", "a", (struct node_options){0});
    struct efadv_sq_depth_attr sq = {.max_inline_data = WQE_INLINE_BYTES};

    (void)state;
    assert_int_equal(efadv_get_max_sq_depth(a->context, &sq, sizeof(sq)), 4096);
    sq.max_inline_data = WIDE_WQE_INLINE_BYTES;
    assert_int_equal(efadv_get_max_sq_depth(a->context, &sq, sizeof(sq)), 2048);
}

static void wide_sends_carry_up_to_80_bytes_round_the_ring(void **state)
{
    struct node *a = open_on("wide", "a", (struct node_options){.wide = true});
    struct node *b = node_open("b");

    (void)state;
    node_connect(a, b);
    for (uint32_t bytes = 1; bytes <= WIDE_WQE_INLINE_BYTES; bytes++) {
        node_fill(a, (uint8_t)bytes);
        post_receive(b, 0, node_sge(b, 0, WIDE_WQE_BYTES));
        ibv_wr_send(post_begin(a, 0));
        ibv_wr_set_inline_data(ibv_qp_to_qp_ex(a->qp), a->memory, bytes);
        post_end(a);
        expect(a, STATUS_OK);
        assert_int_equal(expect(b, STATUS_OK).bytes, bytes);
        assert_memory_equal(b->memory, a->memory, bytes);
    }
    assert_int_equal(softefa()->counts("a").inline_sends, WIDE_WQE_INLINE_BYTES);
}

static void post_inline_write(const struct node *from, const struct node *to)
{
    ibv_wr_rdma_write(post_begin(from, 0), to->mr->rkey, (uintptr_t)to->memory);
    ibv_wr_set_inline_data(ibv_qp_to_qp_ex(from->qp), from->memory, WIDE_WQE_INLINE_BYTES);
    post_end(from);
}

static void a_wide_write_may_be_inline(void **state)
{
    struct node *a = open_on("wide", "a", (struct node_options){.wide = true});
    struct node *b = node_open("b");

    (void)state;
    node_connect(a, b);
    node_fill(a, 1);
    post_inline_write(a, b);
    expect(a, STATUS_OK);
    assert_memory_equal(b->memory, a->memory, WIDE_WQE_INLINE_BYTES);
    assert_int_equal(b->memory[WIDE_WQE_INLINE_BYTES], 0);

    post_inline_write(a, b);
    node_last_wqe(a)->rdma.remote.length = ++node_last_wqe(a)->length;
    expect(a, STATUS_BAD_LENGTH);
}
#endif

int run_ring_tests(void)
{
    const struct CMUnitTest rings[] = {
        NODE_TEST(sends_and_receives_complete_in_a_ring_each),
        NODE_TEST(two_rings_together_hold_only_the_depth),
        NODE_TEST(an_ordinary_request_holds_32_inline_bytes),
#ifdef HAVE_EFADV_GET_MAX_SQ_DEPTH
        NODE_TEST(only_the_wide_profile_grants_wide_requests),
        NODE_TEST(wide_requests_halve_the_depth),
        NODE_TEST(wide_sends_carry_up_to_80_bytes_round_the_ring),
        NODE_TEST(a_wide_write_may_be_inline),
#endif
    };

    return cmocka_run_group_tests(rings, NULL, NULL);
}
