/* SPDX-License-Identifier: BSD-3-Clause */
/* Who runs the engine, and what one process's end means to the others. */
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "node.h"
#include "suites.h"
#include "test/softefa/device/fabric.h"

/* A child process that has opened a node and now sleeps. */
struct sleeper {
    pid_t pid;
    union ibv_gid gid;
    uint32_t qpn, rkey;
    uint8_t *memory;
};

static void run_sleeper(const struct node *parent, bool hold_lock, int pipe_end)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    struct node *node = node_open(NULL);
    struct sleeper self = {getpid(), node->gid, node->qp->qp_num, node->mr->rkey, node->memory};

    node_aim(node, parent);
    node_fill(node, 9);
    post_receive(node, 0, node_sge(node, 0, 8));
    post_send(node, 0, node_sge(node, 0, 100));
    if (hold_lock) {
        fabric_lock();
    }
    assert_int_equal(write(pipe_end, &self, sizeof(self)), sizeof(self));
    for (;;) {
        pause();
    }
}

/* The sleeper has posted a send of 100 bytes to the parent. */
static struct sleeper start_sleeper(const struct node *parent, bool hold_lock)
{
    struct sleeper sleeper;
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    if (fork() == 0) {
        run_sleeper(parent, hold_lock, ends[1]);
    }
    close(ends[1]);
    assert_int_equal(read(ends[0], &sleeper, sizeof(sleeper)), sizeof(sleeper));
    close(ends[0]);
    return sleeper;
}

static void kill_sleeper(const struct sleeper *sleeper)
{
    assert_int_equal(kill(sleeper->pid, SIGKILL), 0);
    assert_int_equal(waitpid(sleeper->pid, NULL, 0), sleeper->pid);
}

static void aim_at_sleeper(struct node *node, const struct sleeper *sleeper)
{
    node->ah = node_create_ah(node, sleeper->gid);
    assert_non_null(node->ah);
    node->peer_qpn = sleeper->qpn;
    node->peer_qkey = NODE_QKEY;
}

static void any_process_serves_a_sleeping_one(void **state)
{
    (void)state;
    struct node *node = node_open(NULL);
    struct node *reference = node_open("a");

    node_fill(reference, 9);
    post_receive(node, 0, node_sge(node, 0, 100));
    struct sleeper sleeper = start_sleeper(node, false);
    assert_memory_not_equal(&sleeper.gid, &node->gid, sizeof(node->gid));
    assert_int_equal(expect(node, STATUS_OK).bytes, 100);
    assert_memory_equal(node->memory, reference->memory, 100);

    aim_at_sleeper(node, &sleeper);
    post_read(node, node_sge(node, 0, NODE_BYTES), sleeper.rkey, sleeper.memory);
    expect(node, STATUS_OK);
    assert_memory_equal(node->memory, reference->memory, NODE_BYTES);
    kill_sleeper(&sleeper);
}

static void traffic_flows_while_nobody_polls(void **state)
{
    (void)state;
    struct node *node = node_open("a");
    struct completion completion;

    node_aim(node, node);
    post_receive(node, 0, node_sge(node, 8, 8));
    post_send(node, 0, node_sge(node, 0, 8));
    usleep(20000);
    assert_false(node_poll(node, &completion));

    softefa()->set_knobs((struct softefa_knobs){.disorder = true});
    for (int naps = 0; softefa()->counts(NULL).receives == 0; naps++) {
        assert_in_range(naps, 0, 60000);
        usleep(1000);
    }
}

static void a_process_killed_holding_the_lock_wedges_nobody(void **state)
{
    (void)state;
    struct node *node = node_open("a");
    struct sleeper sleeper = start_sleeper(node, true);

    kill_sleeper(&sleeper);
    aim_at_sleeper(node, &sleeper);
    post_read(node, node_sge(node, 0, 8), sleeper.rkey, sleeper.memory);
    expect(node, STATUS_BAD_DEST_QP);

    node_open("b");
    assert_int_equal(fabric->open_contexts, 2);
}

static void expect_ended_peer(enum status status, bool reads)
{
    softefa()->set_knobs((struct softefa_knobs){.manual = true, .gone_status = status});
    struct node *node = node_open("a");

    post_receive(node, 0, node_sge(node, 0, 100));
    struct sleeper sleeper = start_sleeper(node, false);
    expect(node, STATUS_OK);
    aim_at_sleeper(node, &sleeper);
    kill_sleeper(&sleeper);
    /* The first request finds the process gone, and the second its QP. */
    for (int i = 0; i < 2; i++) {
        if (reads) {
            post_read(node, node_sge(node, 0, 8), sleeper.rkey, sleeper.memory);
        } else {
            post_send(node, 0, node_sge(node, 0, 8));
        }
        expect(node, status);
    }
    node_teardown(NULL);
}

static void an_ended_peer_may_give_any_of_four_statuses(void **state)
{
    (void)state;
    static const enum status statuses[] = {STATUS_REMOTE_ABORT, STATUS_BAD_DEST_QP,
                                           STATUS_UNRESPONSIVE, STATUS_UNREACHABLE};

    for (size_t i = 0; i < sizeof(statuses) / sizeof(statuses[0]); i++) {
        expect_ended_peer(statuses[i], false);
        expect_ended_peer(statuses[i], true);
    }
}

int run_process_tests(void)
{
    const struct CMUnitTest processes[] = {
        NODE_TEST(any_process_serves_a_sleeping_one),
        NODE_TEST(traffic_flows_while_nobody_polls),
        NODE_TEST(a_process_killed_holding_the_lock_wedges_nobody),
        NODE_TEST(an_ended_peer_may_give_any_of_four_statuses),
    };
    return cmocka_run_group_tests(processes, NULL, NULL);
}
