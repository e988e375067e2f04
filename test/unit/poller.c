/* SPDX-License-Identifier: BSD-3-Clause */
/* The verbs CQ poller's states, on a real CQ. */
#include "config.h"

#include "test/unit/operation.h"

#include "core/rdm/path/path.h"

#include <errno.h>

#define ROOMY 8

static node *sender;
static node *receiver;

static void open_by_verbs(void)
{
    fixture.config.direct_queues = false;
    open_pair(&sender, &receiver);
}

static void add_completions(unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        post_send(sender, receiver, MESSAGE(.size = 8));
    }
    assert_true(softefa()->drain());
}

static struct ibv_qp *open_second_qp(const efac_srd_rail *rail, uint32_t depth)
{
    struct ibv_cq *cq = ibv_cq_ex_to_cq(rail->cq.verbs);
    struct ibv_qp_init_attr_ex attributes = {.qp_type = IBV_QPT_DRIVER,
                                             .send_cq = cq,
                                             .recv_cq = cq,
                                             .cap = {.max_send_wr = depth,
                                                     .max_recv_wr = 1,
                                                     .max_send_sge = 1,
                                                     .max_recv_sge = 1,
                                                     .max_inline_data = 1},
                                             .sq_sig_all = 1,
                                             .comp_mask = IBV_QP_INIT_ATTR_PD |
                                                          IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                                             .pd = rail->device.pd,
                                             .send_ops_flags = IBV_QP_EX_WITH_SEND};
    struct efadv_qp_init_attr efa = {.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD};
    struct ibv_qp *qp = efadv_create_qp_ex(rail->device.context, &attributes, &efa, sizeof efa);
    REQUIRE(qp);
    const int fields[] = {[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
                          [IBV_QPS_RTS] = IBV_QP_SQ_PSN};
    for (enum ibv_qp_state next = IBV_QPS_INIT; next <= IBV_QPS_RTS; next++) {
        struct ibv_qp_attr change = {.qp_state = next, .port_num = 1};
        assert_int_equal(ibv_modify_qp(qp, &change, IBV_QP_STATE | fields[next]), 0);
    }
    return qp;
}

/* Completions of a QP that is then destroyed. A wrong QKEY keeps its packets from the receiver. */
static void add_stale_completions(unsigned count)
{
    struct ibv_qp *qp = open_second_qp(sender->endpoint->rail, count);
    struct ibv_qp_ex *queue = ibv_qp_to_qp_ex(qp);
    efac_srd_destination to = peer_of(sender, receiver)->srd;
    to.qkey ^= 1;
    uint8_t byte = 0;
    queue->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_start(queue);
    for (unsigned i = 0; i < count; i++) {
        ibv_wr_send(queue);
        ibv_wr_set_inline_data(queue, &byte, sizeof byte);
        efac_srd_address_request(queue, &to);
    }
    assert_int_equal(ibv_wr_complete(queue), 0);
    assert_true(softefa()->drain());
    assert_int_equal(ibv_destroy_qp(qp), 0);
}

/* A poll that was left open would also hang the next one, on the CQ's lock. */
static void expect_poll(unsigned capacity, unsigned count, int last_error, uint64_t stale_so_far)
{
    efac_srd_cq *cq = &sender->endpoint->rail->cq;
    efac_srd_completion completions[ROOMY];
    assert_int_equal(efac_srd_cq_poll(cq, completions, capacity), count);
    assert_false(cq->poll_open);
    assert_int_equal(cq->poll_error, last_error);
    assert_int_equal(sender->counters->stale_completions, stale_so_far);
    for (unsigned i = 0; i < count; i++) {
        efac_srd_tx *tx = completions[i].context;
        assert_int_equal(completions[i].event, EFAC_SRD_SENT);
        assert_int_equal(completions[i].status, EFAC_SRD_OK);
        assert_ptr_equal(tx->owner, peer_of(sender, receiver));
        efac_path_release(sender->endpoint, 0, NULL, tx);
    }
}

TEST(empty)
{
    open_by_verbs();
    expect_poll(ROOMY, 0, ENOENT, 0);
    add_completions(2);
    expect_poll(ROOMY, 2, ENOENT, 0);
    expect_poll(ROOMY, 0, ENOENT, 0);
}

TEST(stops_at_capacity_and_loses_nothing)
{
    open_by_verbs();
    add_completions(5);
    expect_poll(2, 2, 0, 0);
    expect_poll(3, 3, 0, 0);
    expect_poll(ROOMY, 0, ENOENT, 0);
}

TEST(stale_at_the_start)
{
    open_by_verbs();
    add_stale_completions(1);
    expect_poll(ROOMY, 0, ENOENT, 1);
    add_stale_completions(2);
    add_completions(1);
    expect_poll(ROOMY, 1, ENOENT, 3);
}

/*
 * Before rdma-core 58, a stale entry in an open poll makes libefa free a request's index twice. The
 * core cannot meet one there: its CQ has one QP, which is destroyed after the last poll.
 */
static void need_libefa_that_survives_stale_entries(void)
{
#ifndef HAVE_STRUCT_EFADV_CQ_ATTR_DOORBELL
    print_message("skipped: this rdma-core corrupts its own memory here\n");
    skip();
#endif
}

TEST(stale_in_the_middle_and_at_the_end)
{
    need_libefa_that_survives_stale_entries();
    open_by_verbs();
    for (int i = 0; i < 2; i++) {
        add_completions(2);
        add_stale_completions(3);
    }
    expect_poll(ROOMY, 4, ENOENT, 6);
    transfer(receiver, sender, MESSAGE(.size = 8));
}

TEST(a_long_run_of_stale_ones_takes_several_polls)
{
    need_libefa_that_survives_stale_entries();
    open_by_verbs();
    add_completions(1);
    add_stale_completions(100);
    add_completions(1);
    expect_poll(ROOMY, 1, EINVAL, 64);
    expect_poll(ROOMY, 1, ENOENT, 100);
}

TEST(a_close_skips_stale_ones_too)
{
    open_by_verbs();
    add_stale_completions(2);
    add_completions(1);
    assert_int_equal(node_close(sender, EFAC_CLOSE_DELIVER), 0);
    assert_int_equal(sender->counters->stale_completions, 2);
}

SUITE("poller", ON_BOTH_DEVICES(empty), ON_BOTH_DEVICES(stops_at_capacity_and_loses_nothing),
      ON_BOTH_DEVICES(stale_at_the_start), ON_BOTH_DEVICES(stale_in_the_middle_and_at_the_end),
      ON_SRD(a_long_run_of_stale_ones_takes_several_polls), ON_SRD(a_close_skips_stale_ones_too))
