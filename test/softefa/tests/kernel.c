/* SPDX-License-Identifier: BSD-3-Clause */
/* What the kernel decides, not the NIC: the locked-memory limit, and whether fork is safe. */
#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "node.h"
#include "suites.h"

/* Two bytes that lie in two pages of the node's buffer. */
static struct ibv_mr *register_two_pages(const struct node *node)
{
    uintptr_t page = (uintptr_t)getpagesize();
    uint8_t *boundary = node->memory + page - (uintptr_t)node->memory % page;

    return ibv_reg_mr(node->pd, boundary - 1, 2, IBV_ACCESS_LOCAL_WRITE);
}

static void expect_refusal(const struct node *node, int error)
{
    assert_null(register_two_pages(node));
    assert_int_equal(errno, error);
}

static uint64_t locked_bytes(void)
{
    return softefa()->counts("a").locked_bytes + softefa()->counts("b").locked_bytes;
}

static void each_registration_of_a_process_counts_in_whole_pages(void **state)
{
    (void)state;
    struct node *a = node_open("a");
    struct node *b = node_open("b");
    uint64_t page = (uint64_t)getpagesize();
    uint64_t before = locked_bytes();

    softefa()->reset_counts();
    softefa()->set_knobs(
        (struct softefa_knobs){.manual = true, .memlock_bytes = before + 4 * page});
    struct ibv_mr *first = register_two_pages(a);
    struct ibv_mr *second = register_two_pages(a);
    assert_true(first && second);
    assert_int_equal(locked_bytes(), before + 4 * page);
    expect_refusal(a, ENOMEM);
    expect_refusal(b, ENOMEM);
    assert_int_equal(softefa()->counts(NULL).memlock_refusals, 2);

    assert_int_equal(ibv_dereg_mr(first), 0);
    first = register_two_pages(b);
    assert_non_null(first);
    assert_int_equal(ibv_dereg_mr(first), 0);
    assert_int_equal(ibv_dereg_mr(second), 0);
    assert_int_equal(locked_bytes(), before);
    struct softefa_counts counts = softefa()->counts("a");
    assert_int_equal(counts.peak_locked_bytes, counts.locked_bytes + 4 * page);

    softefa()->reset_counts();
    assert_int_equal(softefa()->counts("a").locked_bytes, counts.locked_bytes);
    assert_int_equal(softefa()->counts("a").peak_locked_bytes, counts.locked_bytes);
}

static void the_limit_can_be_the_processes_own(void **state)
{
    (void)state;
    struct node *node = node_open("a");
    struct rlimit original;

    assert_int_equal(getrlimit(RLIMIT_MEMLOCK, &original), 0);
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){1, original.rlim_max}), 0);
    struct ibv_mr *unlimited = register_two_pages(node);
    assert_non_null(unlimited);
    assert_int_equal(ibv_dereg_mr(unlimited), 0);

    softefa()->set_knobs((struct softefa_knobs){.manual = true, .memlock_from_rlimit = true});
    expect_refusal(node, ENOMEM);
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, original.rlim_max}), 0);
    expect_refusal(node, EPERM);
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &original), 0);
}

static void fork_is_safe_unless_the_kernel_is_old(void **state)
{
    (void)state;
    assert_int_equal(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
    softefa()->set_knobs((struct softefa_knobs){.manual = true, .old_kernel = true});
    assert_int_equal(ibv_is_fork_initialized(), IBV_FORK_DISABLED);
    node_open("a");
}

int run_kernel_tests(void)
{
    const struct CMUnitTest kernel[] = {
        NODE_TEST(each_registration_of_a_process_counts_in_whole_pages),
        NODE_TEST(the_limit_can_be_the_processes_own),
        NODE_TEST(fork_is_safe_unless_the_kernel_is_old),
    };
    return cmocka_run_group_tests(kernel, NULL, NULL);
}
