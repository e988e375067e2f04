/* SPDX-License-Identifier: BSD-3-Clause */
/* Trapped doorbells: their count, and the batch limit. */
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "node.h"
#include "suites.h"
#include "test/softefa/device/qp.h"

enum {
    BATCH = 40
};

static struct node *open_trapped(uint32_t limit)
{
    if (!FABRIC_CAN_TRAP_DOORBELLS) {
        skip();
    }
    softefa()->set_knobs(
        (struct softefa_knobs){.manual = true, .trap_doorbells = true, .doorbell_batch = limit});
    struct node *node = node_open(NULL);
    node_aim(node, node);
    return node;
}

static void send_batch(const struct node *node, uint32_t count)
{
    struct ibv_qp_ex *qp = post_begin(node, 0);

    for (uint32_t i = 0; i < count; i++) {
        post_receive(node, 0, node_sge(node, 0, 8));
        ibv_wr_send(qp);
        ibv_wr_set_inline_data(qp, &i, sizeof(i));
        ibv_wr_set_ud_addr(qp, node->ah, node->peer_qpn, node->peer_qkey);
    }
    assert_int_equal(ibv_wr_complete(qp), 0);
    for (uint32_t i = 0; i < 2 * count; i++) {
        expect(node, STATUS_OK);
    }
}

static void expect_doorbells(uint32_t limit, uint64_t doorbells, uint64_t full_batches)
{
    struct node *node = open_trapped(limit);

    softefa()->reset_counts();
    send_batch(node, BATCH);
    assert_int_equal(softefa()->counts(NULL).doorbells, doorbells);
    assert_int_equal(softefa()->counts(NULL).full_batches, full_batches);
}

static void libefa_rings_as_often_as_the_limit_demands(void **state)
{
    (void)state;
    expect_doorbells(0, 3, 2);
    expect_doorbells(1, BATCH, BATCH);
    expect_doorbells(NIC_MAX_SQ_DEPTH, 1, 0);
}

/* libefa keeps to the limit that it was told, so the device is made to hold a lower one. */
static void exceed_the_limit(void)
{
    struct node *node = open_trapped(5);

    qp_context(&fabric->qps[node->qp->handle])->doorbell_batch = 4;
    send_batch(node, 4);
    send_batch(node, 5);
}

static void a_batch_over_the_limit_aborts(void **state)
{
    (void)state;
    open_trapped(0);
    expect_abort(exceed_the_limit, "announces 5 blocks of 64 bytes, and the batch limit is 4");
}

static void clients_handler(int number)
{
    static const char text[] = "the client's handler ran";

    if (number == SIGBUS && write(STDERR_FILENO, text, sizeof(text)) > 0) {
        abort();
    }
    _exit(EXIT_FAILURE);
}

static void store_beyond_a_file(void)
{
    signal(SIGBUS, clients_handler);
    send_batch(open_trapped(0), 1);
    volatile uint32_t *beyond = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0);
    *beyond = 1;
}

static void other_bus_errors_reach_the_client(void **state)
{
    (void)state;
    open_trapped(0);
    expect_abort(store_beyond_a_file, "the client's handler ran");
}

int run_doorbell_tests(void)
{
    const struct CMUnitTest doorbells[] = {
        NODE_TEST(libefa_rings_as_often_as_the_limit_demands),
        NODE_TEST(a_batch_over_the_limit_aborts),
        NODE_TEST(other_bus_errors_reach_the_client),
    };
    return cmocka_run_group_tests(doorbells, NULL, NULL);
}
