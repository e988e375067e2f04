/* SPDX-License-Identifier: BSD-3-Clause */
/* RDMA reads and writes. */
#include <sys/mman.h>

#include "node.h"
#include "suites.h"

enum {
    LARGE_BYTES = 200001
};

static const uint32_t immediate = 0xa1b2c3d4;

static struct node *initiator;
static struct node *responder;

static void open_pair(struct node_options initiators, struct node_options responders)
{
    initiator = node_open_with("a", initiators);
    responder = node_open_with("b", responders);
    node_connect(initiator, responder);
}

static int setup(void **state)
{
    node_setup(state);
    open_pair((struct node_options){0}, (struct node_options){0});
    return 0;
}

static void write_start_of_memory(uint32_t bytes, const uint32_t *value)
{
    post_write(initiator, node_sge(initiator, 0, bytes), responder->mr->rkey, responder->memory,
               value);
}

static void a_read_fetches_exactly_its_range(void **state)
{
    (void)state;
    node_fill(responder, 3);
    post_read(initiator, node_sge(initiator, 1, LARGE_BYTES), responder->mr->rkey,
              responder->memory + 5);

    assert_int_equal(expect(initiator, STATUS_OK).opcode, IBV_WC_SEND);
    assert_memory_equal(initiator->memory + 1, responder->memory + 5, LARGE_BYTES);
    assert_int_equal(initiator->memory[0] | initiator->memory[LARGE_BYTES + 1], 0);
    expect_nothing(responder);
    assert_int_equal(softefa()->counts("a").reads, 1);
}

static void a_write_lands_unannounced(void **state)
{
    (void)state;
    node_fill(initiator, 5);
    write_start_of_memory(LARGE_BYTES, NULL);

    expect(initiator, STATUS_OK);
    assert_memory_equal(responder->memory, initiator->memory, LARGE_BYTES);
    assert_int_equal(responder->memory[LARGE_BYTES], 0);
    expect_nothing(responder);
    assert_int_equal(softefa()->counts("a").writes, 1);
}

static void a_write_with_immediate_takes_a_receive_without_filling_it(void **state)
{
    (void)state;
    node_fill(initiator, 7);
    write_start_of_memory(LARGE_BYTES, &immediate);
    expect(initiator, STATUS_RNR);

    post_receive(responder, 4, node_sge(responder, LARGE_BYTES, 8));
    write_start_of_memory(LARGE_BYTES, &immediate);
    expect(initiator, STATUS_OK);
    struct completion arrival = expect(responder, STATUS_OK);
    assert_int_equal(arrival.id, 4);
    assert_int_equal(arrival.immediate, immediate);
    assert_int_equal(arrival.ah, node_ah_number(responder));
    assert_memory_equal(responder->memory, initiator->memory, LARGE_BYTES);
    assert_int_equal(responder->memory[LARGE_BYTES], 0);
#ifdef HAVE_EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE
    assert_int_equal(arrival.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
    assert_int_equal(arrival.bytes, LARGE_BYTES);
#endif
}

static void rdma_waits_for_the_responders_ah(void **state)
{
    (void)state;
    initiator = node_open("a");
    responder = node_open("b");
    node_aim(initiator, responder);

    post_read(initiator, node_sge(initiator, 0, 8), responder->mr->rkey, responder->memory);
    expect(initiator, STATUS_UNKNOWN_PEER);
    write_start_of_memory(8, NULL);
    expect(initiator, STATUS_UNKNOWN_PEER);
    node_aim(responder, initiator);
    write_start_of_memory(8, NULL);
    expect(initiator, STATUS_OK);
}

static void expect_read(uint32_t rkey, const uint8_t *remote, enum status status)
{
    post_read(initiator, node_sge(initiator, 0, 8), rkey, remote);
    expect(initiator, status);
}

static void remote_keys_and_ranges_are_checked(void **state)
{
    (void)state;
    uint8_t *start = responder->memory + 8;
    struct ibv_mr *mr = ibv_reg_mr(responder->pd, start, 16, IBV_ACCESS_REMOTE_READ);
    uint32_t rkey = mr->rkey;

    expect_read(rkey, start + 8, STATUS_OK);
    expect_read(rkey, start + 9, STATUS_BAD_RKEY);
    expect_read(rkey, start - 1, STATUS_BAD_RKEY);
    expect_read(mr->lkey, start, STATUS_BAD_RKEY);
    expect_read(initiator->mr->rkey, initiator->memory, STATUS_BAD_RKEY);
    assert_int_equal(ibv_dereg_mr(mr), 0);
    expect_read(rkey, start, STATUS_BAD_RKEY);
}

static void access_flags_are_checked(void **state)
{
    (void)state;
    struct ibv_mr *readable =
        ibv_reg_mr(responder->pd, responder->memory, 8, IBV_ACCESS_REMOTE_READ);
    struct ibv_mr *local = ibv_reg_mr(responder->pd, responder->memory, 8, IBV_ACCESS_LOCAL_WRITE);
    struct ibv_mr *constant = ibv_reg_mr(initiator->pd, initiator->memory, 8, 0);
    struct ibv_sge unwritable = {(uintptr_t)initiator->memory, 8, constant->lkey};

    expect_read(local->rkey, responder->memory, STATUS_BAD_RKEY);
    post_write(initiator, unwritable, readable->rkey, responder->memory, NULL);
    expect(initiator, STATUS_BAD_RKEY);
    post_read(initiator, unwritable, readable->rkey, responder->memory);
    expect(initiator, STATUS_BAD_LKEY);
    assert_int_equal(ibv_dereg_mr(readable) | ibv_dereg_mr(local) | ibv_dereg_mr(constant), 0);
}

static void an_empty_rdma_needs_one_buffer(void **state)
{
    (void)state;
    write_start_of_memory(0, NULL);
    expect(initiator, STATUS_OK);
    write_start_of_memory(0, NULL);
    node_last_wqe(initiator)->length = 0;
    expect(initiator, STATUS_BAD_LENGTH);
}

static void read_unmapped_memory(void)
{
    void *page = mmap(NULL, 8, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    open_pair((struct node_options){0}, (struct node_options){0});
    struct ibv_mr *mr = ibv_reg_mr(responder->pd, page, 8, IBV_ACCESS_REMOTE_READ);
    munmap(page, 8);
    expect_read(mr->rkey, page, STATUS_OK);
}

static void using_unmapped_memory_aborts(void **state)
{
    (void)state;
    expect_abort(read_unmapped_memory, "was unmapped");
}

#ifdef HAVE_EFADV_WC_IS_UNSOLICITED
static const struct node_options unsolicited = {.unsolicited = true};

static void an_unsolicited_write_takes_no_receive(void **state)
{
    (void)state;
    open_pair(unsolicited, unsolicited);
    write_start_of_memory(8, &immediate);
    expect(initiator, STATUS_OK);
    struct completion arrival = expect(responder, STATUS_OK);
    assert_true(arrival.unsolicited);
    assert_int_equal(arrival.immediate, immediate);
}

static void both_ends_must_agree_on_unsolicited_writes(void **state)
{
    (void)state;
    open_pair((struct node_options){0}, unsolicited);
    write_start_of_memory(8, &immediate);
    expect(initiator, STATUS_FEATURE_MISMATCH);
}

static void flood_with_unsolicited_writes(void)
{
    open_pair(unsolicited, unsolicited);
    for (int i = 0; i <= responder->cq->cqe; i++) {
        write_start_of_memory(8, &immediate);
        expect(initiator, STATUS_OK);
    }
}

static void unsolicited_writes_can_overflow_a_cq(void **state)
{
    (void)state;
    expect_abort(flood_with_unsolicited_writes, "CQ overflow");
}
#endif

#define PAIR_TEST(test) cmocka_unit_test_setup_teardown(test, setup, node_teardown)

int run_rdma_tests(void)
{
    const struct CMUnitTest rdma[] = {
        PAIR_TEST(a_read_fetches_exactly_its_range),
        PAIR_TEST(a_write_lands_unannounced),
        PAIR_TEST(a_write_with_immediate_takes_a_receive_without_filling_it),
        NODE_TEST(rdma_waits_for_the_responders_ah),
        PAIR_TEST(remote_keys_and_ranges_are_checked),
        PAIR_TEST(access_flags_are_checked),
        PAIR_TEST(an_empty_rdma_needs_one_buffer),
        NODE_TEST(using_unmapped_memory_aborts),
#ifdef HAVE_EFADV_WC_IS_UNSOLICITED
        NODE_TEST(an_unsolicited_write_takes_no_receive),
        NODE_TEST(both_ends_must_agree_on_unsolicited_writes),
        NODE_TEST(unsolicited_writes_can_overflow_a_cq),
#endif
    };
    return cmocka_run_group_tests(rdma, NULL, NULL);
}
