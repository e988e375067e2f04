/* SPDX-License-Identifier: BSD-3-Clause */
/* Hosts, profiles and the commands that make objects. */
#include <errno.h>
#include <sys/mman.h>

#include "node.h"
#include "suites.h"
#include "test/softefa/device/profile.h"

static void assert_refused(const void *object, int error)
{
    assert_null(object);
    assert_int_equal(errno, error);
}

static void a_host_has_one_gid_and_distinct_qp_numbers(void **state)
{
    (void)state;
    struct node *first = node_open("a");
    struct node *second = node_open("a");
    struct node *other = node_open("b");
    struct node *own = node_open(NULL);

    assert_memory_equal(&first->gid, &second->gid, sizeof(first->gid));
    assert_int_not_equal(first->qp->qp_num, second->qp->qp_num);
    assert_memory_not_equal(&first->gid, &other->gid, sizeof(first->gid));
    assert_memory_not_equal(&first->gid, &own->gid, sizeof(first->gid));
}

static void a_profile_without_rdma_refuses_it(void **state)
{
    (void)state;
    struct efadv_device_attr device;

    softefa()->set_profile("c5n");
    struct node *node = node_open_with("a", (struct node_options){.no_rdma = true});
    assert_int_equal(efadv_query_device(node->context, &device, sizeof(device)), 0);
    assert_false(device.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ);
    assert_refused(ibv_reg_mr(node->pd, node->memory, 8, IBV_ACCESS_REMOTE_READ), EOPNOTSUPP);

    node_aim(node, node);
    post_send(node, 0, node_sge(node, 0, 8));
    node_last_wqe(node)->kind |= OP_READ;
    expect(node, STATUS_UNSUPPORTED_OP);
}

static void expect_only_read(const char *profile)
{
    softefa()->set_profile(profile);
    struct node *node = node_open_with(profile, (struct node_options){.no_rdma = true});

    assert_refused(ibv_reg_mr(node->pd, node->memory, 8, NODE_ACCESS), EOPNOTSUPP);
    struct ibv_mr *mr = ibv_reg_mr(node->pd, node->memory, 8, IBV_ACCESS_REMOTE_READ);
    assert_non_null(mr);
    assert_int_equal(ibv_dereg_mr(mr), 0);
}

static void a_profile_without_write_grants_only_read(void **state)
{
    (void)state;
    expect_only_read("hpc7g");
    expect_only_read("p4d");
}

static void registration_needs_real_memory_and_sound_flags(void **state)
{
    (void)state;
    struct node *node = node_open("a");
    void *hole = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    assert_int_equal(munmap(hole, 1), 0);
    assert_refused(ibv_reg_mr(node->pd, hole, 8, 0), EFAULT);
    assert_refused(ibv_reg_mr(node->pd, node->memory, 0, 0), EINVAL);
    assert_refused(ibv_reg_mr(node->pd, node->memory, 8, IBV_ACCESS_REMOTE_WRITE), EINVAL);
    assert_refused(ibv_reg_mr(node->pd, node->memory, 8, IBV_ACCESS_ON_DEMAND), EOPNOTSUPP);
}

static void an_ah_needs_a_gid_that_exists(void **state)
{
    (void)state;
    struct node *node = node_open("a");
    union ibv_gid nowhere = node->gid;

    nowhere.raw[12] = 0x7f;
    assert_refused(node_create_ah(node, nowhere), EINVAL);
}

static void objects_in_use_cannot_be_destroyed(void **state)
{
    (void)state;
    struct node *node = node_open("a");

    assert_int_equal(ibv_destroy_cq(ibv_cq_ex_to_cq(node->cq)), EBUSY);
    assert_int_equal(ibv_dealloc_pd(node->pd), EBUSY);
}

static void qp_transitions_are_checked(void **state)
{
    (void)state;
    struct ibv_qp *qp = node_create_qp(node_open("a"));
    struct ibv_qp_attr to = {.qp_state = IBV_QPS_RTR, .port_num = 1, .qkey = 0x80000000};
    struct ibv_qp_init_attr initial;
    int addressing = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;

    assert_int_equal(ibv_modify_qp(qp, &to, IBV_QP_STATE), EINVAL);
    to.qp_state = IBV_QPS_INIT;
    assert_int_equal(ibv_modify_qp(qp, &to, addressing), EPERM);
    to.qkey = NODE_QKEY;
    assert_int_equal(ibv_modify_qp(qp, &to, addressing & ~IBV_QP_PORT), EINVAL);
    assert_int_equal(ibv_modify_qp(qp, &to, addressing | IBV_QP_RNR_RETRY), EINVAL);
    assert_int_equal(ibv_modify_qp(qp, &to, addressing | IBV_QP_TIMEOUT), EOPNOTSUPP);
    assert_int_equal(ibv_modify_qp(qp, &to, addressing), 0);

    to = (struct ibv_qp_attr){0};
    assert_int_equal(ibv_query_qp(qp, &to, IBV_QP_STATE | IBV_QP_QKEY, &initial), 0);
    assert_int_equal(to.qp_state, IBV_QPS_INIT);
    assert_int_equal(to.qkey, NODE_QKEY);
    assert_int_equal(ibv_destroy_qp(qp), 0);
}

static void a_host_shares_its_qps_and_reuses_their_numbers(void **state)
{
    (void)state;
    struct node *node = node_open("a");
    struct node *neighbour = node_open("a");
    struct ibv_qp *qps[NIC_MAX_QPS - 2];

    for (size_t i = 0; i < NIC_MAX_QPS - 2; i++) {
        qps[i] = node_create_qp(node);
        assert_non_null(qps[i]);
    }
    assert_refused(node_create_qp(neighbour), ENOMEM);
    for (size_t i = 0; i < NIC_MAX_QPS - 2; i++) {
        assert_int_equal(ibv_destroy_qp(qps[i]), 0);
    }
    uint32_t qpn = node->qp->qp_num;
    node_replace_qp(node);
    assert_int_equal(node->qp->qp_num, qpn);
}

static void firmware_commands_are_counted_per_host(void **state)
{
    (void)state;
    struct node *a = node_open("a");
    struct node *b = node_open("b");

    assert_int_equal(softefa()->counts("a").registered_bytes, NODE_BYTES);
    assert_int_equal(softefa()->counts(NULL).registrations, 2);
    softefa()->reset_counts();
    node_aim(a, b);
    assert_int_equal(softefa()->counts("a").firmware_commands, 1);
    assert_int_equal(softefa()->counts("b").firmware_commands, 0);
}

int run_object_tests(void)
{
    const struct CMUnitTest objects[] = {
        NODE_TEST(a_host_has_one_gid_and_distinct_qp_numbers),
        NODE_TEST(a_profile_without_rdma_refuses_it),
        NODE_TEST(a_profile_without_write_grants_only_read),
        NODE_TEST(registration_needs_real_memory_and_sound_flags),
        NODE_TEST(an_ah_needs_a_gid_that_exists),
        NODE_TEST(objects_in_use_cannot_be_destroyed),
        NODE_TEST(qp_transitions_are_checked),
        NODE_TEST(a_host_shares_its_qps_and_reuses_their_numbers),
        NODE_TEST(firmware_commands_are_counted_per_host),
    };
    return cmocka_run_group_tests(objects, NULL, NULL);
}
