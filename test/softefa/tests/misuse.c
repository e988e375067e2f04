/* SPDX-License-Identifier: BSD-3-Clause */
/* Mistakes that rdma-core lets through or cannot make, and mistakes in the use of softefa.h. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "node.h"
#include "suites.h"
#include "test/softefa/device/qp.h"

static struct node *open_loop(void)
{
    struct node *node = node_open("a");

    node_aim(node, node);
    return node;
}

static struct wqe *posted_send(const struct node *node)
{
    post_send(node, 0, node_sge(node, 0, 8));
    return node_last_wqe(node);
}

static struct wqe *posted_read(const struct node *node)
{
    post_read(node, node_sge(node, 0, 8), node->mr->rkey, node->memory + 8);
    return node_last_wqe(node);
}

static void impossible_operations_are_refused(void **state)
{
    (void)state;
    struct node *node = open_loop();

    posted_send(node)->kind |= WQE_OPERATION_MASK;
    expect(node, STATUS_UNSUPPORTED_OP);
    posted_read(node)->kind |= WQE_INLINE;
    expect(node, STATUS_UNSUPPORTED_OP);
    posted_read(node)->kind |= WQE_HAS_IMMEDIATE;
    expect(node, STATUS_UNSUPPORTED_OP);
}

static void a_write_needs_a_profile_that_has_it(void **state)
{
    (void)state;
    softefa()->set_profile("hpc7g");
    struct node *node = node_open_with("a", (struct node_options){.no_rdma = true});

    node_aim(node, node);
    posted_send(node)->kind |= OP_WRITE;
    expect(node, STATUS_UNSUPPORTED_OP);
}

static void impossible_lengths_are_refused(void **state)
{
    (void)state;
    struct node *node = open_loop();

    posted_send(node)->length = WQE_SEND_SGES + 1;
    expect(node, STATUS_BAD_LENGTH);
    struct wqe *wqe = posted_send(node);
    wqe->kind |= WQE_INLINE;
    wqe->length = WQE_INLINE_BYTES + 1;
    expect(node, STATUS_BAD_LENGTH);
    posted_read(node)->rdma.remote.length++;
    expect(node, STATUS_BAD_LENGTH);
    wqe = posted_read(node);
    wqe->rdma.local.length = wqe->rdma.remote.length = NIC_MAX_RDMA_BYTES + 1;
    expect(node, STATUS_BAD_LENGTH);
}

static void pds_and_cqs_run_out(void **state)
{
    (void)state;
    struct node *node = node_open("a");
    struct ibv_pd *pds[NIC_MAX_PDS - 1];
    struct ibv_cq *cqs[NIC_MAX_CQS - 1];

    for (size_t i = 0; i < NIC_MAX_PDS - 1; i++) {
        pds[i] = ibv_alloc_pd(node->context);
        assert_non_null(pds[i]);
    }
    assert_true(!ibv_alloc_pd(node->context) && errno == ENOMEM);
    for (size_t i = 0; i < NIC_MAX_PDS - 1; i++) {
        assert_int_equal(ibv_dealloc_pd(pds[i]), 0);
    }
    for (size_t i = 0; i < NIC_MAX_CQS - 1; i++) {
        cqs[i] = ibv_create_cq(node->context, 1, NULL, NULL, 0);
        assert_non_null(cqs[i]);
    }
    assert_true(!ibv_create_cq(node->context, 1, NULL, NULL, 0) && errno == ENOMEM);
    for (size_t i = 0; i < NIC_MAX_CQS - 1; i++) {
        assert_int_equal(ibv_destroy_cq(cqs[i]), 0);
    }
}

static void bad_sizes_ports_and_addresses_are_refused(void **state)
{
    (void)state;
    struct node *node = node_open("a");
    struct ibv_ah_attr local_route = {.grh.dgid = node->gid, .port_num = 1};
    struct ibv_port_attr port;
    uint64_t shifted = (uintptr_t)node->memory + 1;

    assert_true(!ibv_create_cq(node->context, NIC_MAX_CQ_DEPTH + 1, NULL, NULL, 0) &&
                errno == EINVAL);
    assert_true(!ibv_reg_mr(node->pd, node->memory, NIC_MAX_MR_BYTES + 1, 0) && errno == EINVAL);
    assert_true(!ibv_reg_mr_iova(node->pd, node->memory, 8, shifted, 0) && errno == EINVAL);
    assert_true(!ibv_create_ah(node->pd, &local_route) && errno == EINVAL);
    assert_int_equal(ibv_query_port(node->context, 2, &port), EINVAL);
}

static void overrun_the_receive_ring(void)
{
    struct node *node = open_loop();
    const struct qp *qp = &fabric->qps[node->qp->handle];

    post_receive(node, 0, node_sge(node, 8, 8));
    qp_memory(qp)->rq_doorbell = qp->rq_entries + 1;
    posted_send(node);
    softefa()->step();
}

static void an_overrun_receive_ring_aborts(void **state)
{
    (void)state;
    expect_abort(overrun_the_receive_ring, "receive queue");
}

static void open_and_give_up(void)
{
    if (!ibv_open_device(ibv_get_device_list(NULL)[0])) {
        abort();
    }
}

static void another_pid_namespace_is_refused(void **state)
{
    (void)state;
    node_open("a");
    fabric->pid_namespace++;
    expect_abort(open_and_give_up, "another PID namespace");
    fabric->pid_namespace--;
}

static void choose_an_unknown_profile(void)
{
    softefa()->set_profile("t2");
}

static void choose_an_overlong_host(void)
{
    char name[HOST_NAME_BYTES + 1] = "";

    softefa()->set_host(memset(name, 'x', HOST_NAME_BYTES));
}

static void refuse_more_than_all(void)
{
    softefa()->set_knobs((struct softefa_knobs){.rnr_percent = 101});
}

static void fail_an_absent_nic(void)
{
    softefa()->set_knobs((struct softefa_knobs){.faults = {{.armed = true, .nic = HOST_MAX_NICS}}});
}

static void count_an_absent_host(void)
{
    softefa()->counts("nowhere");
}

static void count_an_absent_nic(void)
{
    node_open("a");
    softefa()->nic_counts("a", HOST_MAX_NICS);
}

static void bad_arguments_abort(void **state)
{
    (void)state;
    expect_abort(choose_an_unknown_profile, "no profile 't2'");
    expect_abort(choose_an_overlong_host, "too long");
    expect_abort(refuse_more_than_all, "rnr_percent is 101");
    expect_abort(fail_an_absent_nic, "a fault's nic is 32");
    expect_abort(count_an_absent_host, "no host 'nowhere'");
    expect_abort(count_an_absent_nic, "the NIC to count is 32");
}

int run_misuse_tests(void)
{
    const struct CMUnitTest misuse[] = {
        NODE_TEST(impossible_operations_are_refused),
        NODE_TEST(a_write_needs_a_profile_that_has_it),
        NODE_TEST(impossible_lengths_are_refused),
        NODE_TEST(pds_and_cqs_run_out),
        NODE_TEST(bad_sizes_ports_and_addresses_are_refused),
        NODE_TEST(an_overrun_receive_ring_aborts),
        NODE_TEST(another_pid_namespace_is_refused),
        NODE_TEST(bad_arguments_abort),
    };
    return cmocka_run_group_tests(misuse, NULL, NULL);
}
