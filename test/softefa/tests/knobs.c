/* SPDX-License-Identifier: BSD-3-Clause */
/* Held completions, lowered limits, and the guesses at both ends of their range. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "node.h"
#include "suites.h"
#include "test/softefa/device/fabric.h"

#define SET_KNOBS(...) softefa()->set_knobs((struct softefa_knobs){.manual = true, __VA_ARGS__})

static struct node *near;
static struct node *far;

static int setup(void **state)
{
    node_setup(state);
    near = node_open("a");
    far = node_open("b");
    node_connect(near, far);
    return 0;
}

static void post_message(void)
{
    post_receive(far, 0, node_sge(far, 0, 8));
    post_send(near, 0, node_sge(near, 0, 8));
}

static uint32_t steps_until_completion(enum status status)
{
    struct completion completion;
    uint32_t steps = 0;

    for (; !node_poll(near, &completion); steps++) {
        assert_in_range(steps, 0, 8 * FABRIC_WHEEL_STEPS);
        softefa()->step();
    }
    assert_int_equal(completion.status, status);
    return steps;
}

static void a_completion_is_held_for_so_many_steps(void **state)
{
    (void)state;
    post_message();
    assert_int_equal(steps_until_completion(STATUS_OK), 1);
    SET_KNOBS(.hold_steps = FABRIC_LONGEST_WAIT);
    post_message();
    assert_int_equal(steps_until_completion(STATUS_OK), 1 + FABRIC_LONGEST_WAIT);
    assert_int_equal(softefa()->counts("a").held_completions, 1);
}

static void completions_are_held_until_the_burst_ends(void **state)
{
    (void)state;
    struct completion completion;

    SET_KNOBS(.hold_burst = 3);
    for (int i = 0; i < 20; i++) {
        post_message();
        for (int polls = 0; polls < 3; polls++) {
            softefa()->step();
            assert_false(node_poll(near, &completion));
        }
        assert_true(node_poll(far, &completion));
    }
    assert_false(softefa()->step());
    for (int i = 0; i < 20; i++) {
        assert_true(node_poll(near, &completion));
    }
    assert_int_equal(softefa()->counts("a").held_completions, 20);
}

static void completions_are_held_until_told(void **state)
{
    (void)state;
    SET_KNOBS(.hold_all = true);
    post_message();
    expect_nothing(near);
    assert_int_equal(softefa()->counts("b").receives, 1);
    SET_KNOBS(.hold_all = false);
    expect(near, STATUS_OK);
}

static void held_completions_go_with_their_qp(void **state)
{
    (void)state;
    SET_KNOBS(.hold_all = true);
    post_message();
    softefa()->step();
    node_replace_qp(near);
    SET_KNOBS(.hold_all = false);
    expect_nothing(near);
}

static void assert_at_limit(const void *object)
{
    assert_null(object);
    assert_int_equal(errno, ENOMEM);
    assert_int_equal(softefa()->counts("a").limit_refusals, 1);
}

static struct ibv_device_attr queried(void)
{
    struct ibv_device_attr device;

    assert_int_equal(ibv_query_device(near->context, &device), 0);
    return device;
}

static void qps_are_limited_per_nic(void **state)
{
    (void)state;
    SET_KNOBS(.max_qps = 2);
    assert_int_equal(queried().max_qp, 2);
    struct node *neighbour = node_open("a");
    assert_at_limit(node_create_qp(neighbour));
    node_replace_qp(neighbour);
}

static void ahs_are_limited_per_nic(void **state)
{
    (void)state;
    SET_KNOBS(.max_ahs = 1);
    assert_int_equal(queried().max_ah, 1);
    struct node *neighbour = node_open("a");
    assert_at_limit(node_create_ah(neighbour, far->gid));
    assert_int_equal(ibv_destroy_ah(near->ah), 0);
    near->ah = NULL;
    node_aim(neighbour, far);
}

static void mrs_are_limited_per_nic(void **state)
{
    (void)state;
    SET_KNOBS(.max_mrs = 2);
    assert_int_equal(queried().max_mr, 2);
    struct node *neighbour = node_open("a");
    assert_at_limit(ibv_reg_mr(neighbour->pd, neighbour->memory, 8, 0));
    assert_int_equal(ibv_dereg_mr(near->mr), 0);
    near->mr = ibv_reg_mr(near->pd, near->memory, 8, 0);
    assert_non_null(near->mr);
}

/* The range has no pages, so a registration that passes the limit fails with EFAULT. */
static void remote_write_is_limited_to_a_million_pages(void **state)
{
    (void)state;
    size_t limit = (size_t)getpagesize() << 20;
    char *range = mmap(NULL, 2 * limit, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    assert_ptr_not_equal(range, MAP_FAILED);
    assert_at_limit(ibv_reg_mr(near->pd, range + 1, limit, NODE_ACCESS));
    munmap(range, 2 * limit);
    assert_null(ibv_reg_mr(near->pd, range, limit, NODE_ACCESS));
    assert_int_equal(errno, EFAULT);
    assert_int_equal(softefa()->counts("a").mr_refusals, 2);
}

static void expect_registration(size_t bytes, int access)
{
    struct ibv_mr *mr = ibv_reg_mr(near->pd, near->memory, bytes, access);

    assert_non_null(mr);
    assert_int_equal(ibv_dereg_mr(mr), 0);
}

static void the_write_limit_may_be_lower_and_fail_otherwise(void **state)
{
    (void)state;
    SET_KNOBS(.max_write_pages = 1, .write_errno = EINVAL);
    assert_null(ibv_reg_mr(near->pd, near->memory, NODE_BYTES, NODE_ACCESS));
    assert_int_equal(errno, EINVAL);
    expect_registration(1, NODE_ACCESS);
    expect_registration(NODE_BYTES, NODE_ACCESS & ~IBV_ACCESS_REMOTE_WRITE);
    assert_int_equal(softefa()->counts("a").mr_refusals, 1);
}

static void the_rnr_delay_may_be_short_or_long(void **state)
{
    (void)state;
    SET_KNOBS(.rnr_delay = 1);
    post_send(near, 0, node_sge(near, 0, 8));
    assert_int_equal(steps_until_completion(STATUS_RNR), 1 + 1 + 2 + 4);
    SET_KNOBS(.rnr_delay = FABRIC_LONGEST_WAIT);
    post_send(near, 0, node_sge(near, 0, 8));
    assert_int_equal(steps_until_completion(STATUS_RNR), 1 + NODE_RNR_RETRY * FABRIC_LONGEST_WAIT);
}

static void a_wrong_qkey_may_fail_otherwise_or_vanish(void **state)
{
    (void)state;
    near->peer_qkey++;
    SET_KNOBS(.qkey_status = STATUS_UNRESPONSIVE);
    post_message();
    expect(near, STATUS_UNRESPONSIVE);
    SET_KNOBS(.qkey_status = SOFTEFA_SWALLOW);
    post_message();
    expect(near, STATUS_OK);
    expect_nothing(far);
    assert_int_equal(softefa()->counts("a").wrong_qkeys, 2);
}

static void expect_mismatch(uint32_t knob, enum status status)
{
    const uint32_t immediate = 1;

    SET_KNOBS(.mismatch_status = knob);
    post_write(near, node_sge(near, 0, 8), far->mr->rkey, far->memory, &immediate);
    expect(near, status);
    expect_nothing(far);
}

static void mismatched_flags_may_fail_otherwise_or_vanish(void **state)
{
    (void)state;
    /* Set in the device, since rdma-core before 52 cannot ask for it. */
    fabric->qps[far->qp->handle].unsolicited_writes = true;
    expect_mismatch(0, STATUS_FEATURE_MISMATCH);
    expect_mismatch(STATUS_REMOTE_ABORT, STATUS_REMOTE_ABORT);
    expect_mismatch(SOFTEFA_SWALLOW, STATUS_OK);
    assert_int_equal(softefa()->counts("a").flag_mismatches, 3);
}

#define KNOB_TEST(test) cmocka_unit_test_setup_teardown(test, setup, node_teardown)

int run_knob_tests(void)
{
    const struct CMUnitTest knobs[] = {
        KNOB_TEST(a_completion_is_held_for_so_many_steps),
        KNOB_TEST(completions_are_held_until_the_burst_ends),
        KNOB_TEST(completions_are_held_until_told),
        KNOB_TEST(held_completions_go_with_their_qp),
        KNOB_TEST(qps_are_limited_per_nic),
        KNOB_TEST(ahs_are_limited_per_nic),
        KNOB_TEST(mrs_are_limited_per_nic),
        KNOB_TEST(remote_write_is_limited_to_a_million_pages),
        KNOB_TEST(the_write_limit_may_be_lower_and_fail_otherwise),
        KNOB_TEST(the_rnr_delay_may_be_short_or_long),
        KNOB_TEST(a_wrong_qkey_may_fail_otherwise_or_vanish),
        KNOB_TEST(mismatched_flags_may_fail_otherwise_or_vanish),
    };
    return cmocka_run_group_tests(knobs, NULL, NULL);
}
