/* SPDX-License-Identifier: BSD-3-Clause */
/* Sends, receives and the completion queue. */
#include "node.h"
#include "suites.h"
#include "test/softefa/device/qp.h"

enum {
    SMALL_CQ = 16
};

static struct node *sender;
static struct node *receiver;

static void open_pair(struct node_options receiver_options)
{
    sender = node_open("a");
    receiver = node_open_with("b", receiver_options);
    node_connect(sender, receiver);
    node_fill(sender, 0);
}

static int setup(void **state)
{
    node_setup(state);
    open_pair((struct node_options){0});
    return 0;
}

static void a_send_gathers_and_scatters(void **state)
{
    (void)state;
    struct ibv_sge from[] = {node_sge(sender, 0, 100), node_sge(sender, 500, 200)};
    struct ibv_sge to[] = {node_sge(receiver, 0, 40), node_sge(receiver, 1000, 400)};
    struct ibv_recv_wr receive = {.wr_id = 7, .sg_list = to, .num_sge = 2};
    struct ibv_recv_wr *refused;

    assert_int_equal(ibv_post_recv(receiver->qp, &receive, &refused), 0);
    struct ibv_qp_ex *qp = post_begin(sender, 9);
    ibv_wr_send(qp);
    ibv_wr_set_sge_list(qp, 2, from);
    post_end(sender);

    assert_int_equal(expect(sender, STATUS_OK).id, 9);
    struct completion arrival = expect(receiver, STATUS_OK);
    assert_int_equal(arrival.id, 7);
    assert_int_equal(arrival.opcode, IBV_WC_RECV);
    assert_int_equal(arrival.bytes, 300);
    assert_int_equal(arrival.source_qpn, sender->qp->qp_num);
    assert_int_equal(arrival.ah, node_ah_number(receiver));
    assert_false(arrival.has_gid || arrival.has_immediate);
    assert_memory_equal(receiver->memory, sender->memory, 40);
    assert_memory_equal(receiver->memory + 1000, sender->memory + 40, 60);
    assert_memory_equal(receiver->memory + 1060, sender->memory + 500, 200);
    assert_int_equal(receiver->memory[1260], 0);
    assert_int_equal(softefa()->counts("a").bytes, 300);
}

static void an_inline_send_carries_its_immediate(void **state)
{
    (void)state;
    char text[WQE_INLINE_BYTES] = "thirty-two bytes, all inline...";

    post_receive(receiver, 0, node_sge(receiver, 0, 64));
    struct ibv_qp_ex *qp = post_begin(sender, 0);
    ibv_wr_send_imm(qp, htobe32(0x01020304));
    ibv_wr_set_inline_data(qp, text, sizeof(text));
    post_end(sender);

    struct completion arrival = expect(receiver, STATUS_OK);
    assert_true(arrival.has_immediate);
    assert_int_equal(arrival.immediate, 0x01020304);
    assert_memory_equal(receiver->memory, text, sizeof(text));
    assert_int_equal(softefa()->counts(NULL).inline_sends, 1);
}

static void a_stranger_is_named_by_its_gid(void **state)
{
    (void)state;
    struct node *stranger = node_open("c");

    node_aim(stranger, receiver);
    post_receive(receiver, 0, node_sge(receiver, 0, 8));
    post_send(stranger, 0, node_sge(stranger, 0, 8));
    struct completion arrival = expect(receiver, STATUS_OK);
    assert_int_equal(arrival.ah, AH_UNKNOWN);
    assert_true(arrival.has_gid);
    assert_memory_equal(&arrival.gid, &stranger->gid, sizeof(arrival.gid));
}

static void expect_send(struct ibv_sge sge, enum status status)
{
    post_send(sender, 0, sge);
    expect(sender, status);
}

static void local_mistakes_fail_only_their_request(void **state)
{
    (void)state;
    struct ibv_sge foreign = node_sge(receiver, 0, 8);
    struct ibv_sge keyless = {(uintptr_t)sender->memory, 8, 0};

    post_receive(receiver, 0, node_sge(receiver, 0, 2 * NIC_MAX_SEND_BYTES));
    expect_send(foreign, STATUS_BAD_LKEY);
    expect_send(keyless, STATUS_BAD_LKEY);
    expect_send(node_sge(sender, NODE_BYTES - 7, 8), STATUS_BAD_LKEY);
    expect_send(node_sge(sender, 0, NIC_MAX_SEND_BYTES + 1), STATUS_BAD_LENGTH);
    post_send(sender, 0, node_sge(sender, 0, 8));
    node_last_wqe(sender)->ah++;
    expect(sender, STATUS_BAD_AH);
    expect_nothing(receiver);

    expect_send(node_sge(sender, 0, NIC_MAX_SEND_BYTES), STATUS_OK);
    assert_int_equal(softefa()->counts(NULL).other_errors, 5);
}

static void a_wrong_qp_number_or_qkey_is_refused(void **state)
{
    (void)state;
    post_receive(receiver, 0, node_sge(receiver, 0, 8));
    sender->peer_qpn++;
    expect_send(node_sge(sender, 0, 8), STATUS_BAD_DEST_QP);
    sender->peer_qpn--;
    sender->peer_qkey++;
    expect_send(node_sge(sender, 0, 8), STATUS_BAD_DEST_QP);
    expect_nothing(receiver);
}

static void a_bad_receive_fails_both_sides(void **state)
{
    (void)state;
    struct ibv_mr *read_only = ibv_reg_mr(receiver->pd, receiver->memory, 8, 0);

    post_receive(receiver, 0, node_sge(receiver, 0, 7));
    expect_send(node_sge(sender, 0, 8), STATUS_RECEIVE_TOO_SHORT);
    expect(receiver, STATUS_BAD_LENGTH);

    post_receive(receiver, 0, (struct ibv_sge){(uintptr_t)receiver->memory, 8, read_only->lkey});
    expect_send(node_sge(sender, 0, 8), STATUS_REMOTE_ABORT);
    expect(receiver, STATUS_BAD_LKEY);
    assert_int_equal(receiver->memory[0], 0);
    assert_int_equal(ibv_dereg_mr(read_only), 0);
}

static void destroying_a_duplicate_ah_flushes_its_twins_work(void **state)
{
    (void)state;
    struct ibv_ah *duplicate = node_create_ah(sender, receiver->gid);

    post_send(sender, 0, node_sge(sender, 0, 8));
    assert_true(softefa()->step());
    assert_int_equal(ibv_destroy_ah(duplicate), 0);
    expect(sender, STATUS_FLUSHED);
}

static void destroying_a_qp_cancels_its_work(void **state)
{
    (void)state;
    post_send(sender, 0, node_sge(sender, 0, 8));
    assert_true(softefa()->step());
    node_replace_qp(sender);
    post_receive(receiver, 0, node_sge(receiver, 0, 8));
    expect_nothing(sender);
    expect_nothing(receiver);
}

static void a_qp_in_error_flushes_and_refuses(void **state)
{
    (void)state;
    struct ibv_qp_attr to = {.qp_state = IBV_QPS_ERR};

    post_receive(receiver, 1, node_sge(receiver, 0, 8));
    post_send(receiver, 2, node_sge(receiver, 0, 8));
    assert_int_equal(ibv_modify_qp(receiver->qp, &to, IBV_QP_STATE), 0);
    assert_int_equal(expect(receiver, STATUS_FLUSHED).id, 1);
    assert_int_equal(expect(receiver, STATUS_FLUSHED).id, 2);
    expect_send(node_sge(sender, 0, 8), STATUS_BAD_DEST_QP);
}

static void deliver(uint32_t messages)
{
    for (uint32_t i = 0; i < messages; i++) {
        post_receive(receiver, i, node_sge(receiver, 0, 8));
        expect_send(node_sge(sender, 0, 8), STATUS_OK);
    }
}

/* A poll that ends on an empty queue leaves the CQ's doorbell unrung. */
static uint32_t poll_until_empty(struct ibv_cq_ex *cq)
{
    struct ibv_poll_cq_attr attributes = {0};
    uint32_t count = 0;

    assert_int_equal(ibv_start_poll(cq, &attributes), 0);
    do {
        assert_int_equal(cq->wr_id, count++);
    } while (ibv_next_poll(cq) == 0);
    ibv_end_poll(cq);
    return count;
}

static void a_small_cq_may_fill_again_and_again(void **state)
{
    (void)state;
    open_pair((struct node_options){.cq_depth = SMALL_CQ});
    /* Far enough for every 16-bit counter to wrap. */
    for (uint32_t sent = 0; sent <= UINT16_MAX + SMALL_CQ; sent += SMALL_CQ) {
        deliver(SMALL_CQ);
        assert_int_equal(poll_until_empty(receiver->cq), SMALL_CQ);
    }
}

static void overflow_the_cq(void)
{
    open_pair((struct node_options){.cq_depth = SMALL_CQ});
    deliver(SMALL_CQ);
    poll_until_empty(receiver->cq);
    deliver(SMALL_CQ + 1);
}

static void flip_the_phase(void)
{
    open_pair((struct node_options){0});
    post_send(sender, 0, node_sge(sender, 0, 8));
    node_last_wqe(sender)->control ^= WQE_PHASE;
    softefa()->step();
}

static void leave_a_send_unsignalled(void)
{
    open_pair((struct node_options){0});
    post_send(sender, 0, node_sge(sender, 0, 8));
    node_last_wqe(sender)->control ^= WQE_SIGNALLED;
    softefa()->step();
}

static void overrun_the_send_ring(void)
{
    open_pair((struct node_options){0});
    qp_memory(&fabric->qps[sender->qp->handle])->sq_doorbell = NODE_DEPTH + 1;
    softefa()->step();
}

static void announce_an_unwritten_receive(void)
{
    open_pair((struct node_options){0});
    qp_memory(&fabric->qps[receiver->qp->handle])->rq_doorbell = 1;
    expect_send(node_sge(sender, 0, 8), STATUS_OK);
}

static void silent_faults_abort(void **state)
{
    (void)state;
    expect_abort(overflow_the_cq, "CQ overflow");
    expect_abort(flip_the_phase, "wrong phase bit");
    expect_abort(leave_a_send_unsignalled, "malformed");
    expect_abort(overrun_the_send_ring, "more requests than the queue has free slots");
    expect_abort(announce_an_unwritten_receive, "receive queue");
}

#define PAIR_TEST(test) cmocka_unit_test_setup_teardown(test, setup, node_teardown)

int run_send_tests(void)
{
    const struct CMUnitTest send[] = {
        PAIR_TEST(a_send_gathers_and_scatters),
        PAIR_TEST(an_inline_send_carries_its_immediate),
        PAIR_TEST(a_stranger_is_named_by_its_gid),
        PAIR_TEST(local_mistakes_fail_only_their_request),
        PAIR_TEST(a_wrong_qp_number_or_qkey_is_refused),
        PAIR_TEST(a_bad_receive_fails_both_sides),
        PAIR_TEST(destroying_a_duplicate_ah_flushes_its_twins_work),
        PAIR_TEST(destroying_a_qp_cancels_its_work),
        PAIR_TEST(a_qp_in_error_flushes_and_refuses),
        NODE_TEST(a_small_cq_may_fill_again_and_again),
        NODE_TEST(silent_faults_abort),
    };
    return cmocka_run_group_tests(send, NULL, NULL);
}
