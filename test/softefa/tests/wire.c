/* SPDX-License-Identifier: BSD-3-Clause */
/* The modelled wire: exact times under manual stepping, and lower bounds in real time. */
#include <unistd.h>
#include <time.h>

#include "node.h"
#include "suites.h"
#include "test/softefa/device/fabric.h"

/* In nanoseconds. A NIC moves one byte in each. */
enum {
    LATENCY = 20000,
    GAP = 500,
    BLOCK = 100000, /* a large transfer: its bytes, and so its time */
    MOST_STEPS = 10000,
};

#define SET_WIRE(...)               \
    set_wire((struct softefa_wire){ \
        .latency = LATENCY / 1e3, .gap = GAP / 1e3, .bandwidth = 1, __VA_ARGS__})

static struct node *near;
static struct node *far;
static uint64_t start_ns;

/* Times count from here. */
static void set_wire(struct softefa_wire wire)
{
    assert_true(softefa()->drain());
    softefa()->set_knobs((struct softefa_knobs){.manual = true, .wire = wire});
    start_ns = softefa()->clock_ns();
}

static uint64_t elapsed_ns(void)
{
    return softefa()->clock_ns() - start_ns;
}

static int setup(void **state)
{
    node_setup(state);
    near = node_open("a");
    far = node_open("b");
    node_connect(near, far);
    return 0;
}

/* Steps until the node has a completion, and returns the time. */
static uint64_t time_of_completion(const struct node *node, enum status status)
{
    struct completion completion;

    for (int steps = 0; !node_poll(node, &completion); steps++) {
        assert_in_range(steps, 0, MOST_STEPS);
        softefa()->step();
    }
    assert_int_equal(completion.status, status);
    return elapsed_ns();
}

static void expect_at(const struct node *node, uint64_t time_ns)
{
    assert_int_equal(time_of_completion(node, STATUS_OK), time_ns);
}

static void post_message(uint32_t bytes)
{
    post_receive(far, 0, node_sge(far, 0, bytes));
    post_send(near, 0, node_sge(near, 0, bytes));
}

static void write_block(const struct node *from, const struct node *to)
{
    post_write(from, node_sge(from, 0, BLOCK), to->mr->rkey, to->memory, NULL);
}

static void a_send_arrives_after_one_trip_and_completes_after_two(void **state)
{
    (void)state;
    for (uint64_t slow = 1; slow <= 1000; slow *= 1000) {
        SET_WIRE(.slow = (uint32_t)slow);
        post_message(100);
        expect_at(far, slow * (GAP + 100 + LATENCY));
        expect_at(near, slow * (GAP + 100 + 2 * LATENCY));
    }
}

static void a_write_lands_only_when_it_arrives(void **state)
{
    (void)state;
    SET_WIRE(.slow = 1);
    node_fill(near, 0);
    write_block(near, far);
    for (int steps = 0; !far->memory[0]; steps++) {
        assert_in_range(steps, 0, MOST_STEPS);
        softefa()->step();
    }
    assert_int_equal(elapsed_ns(), GAP + BLOCK + LATENCY);
    expect_at(near, GAP + BLOCK + 2 * LATENCY);
}

static void a_read_completes_with_its_data(void **state)
{
    (void)state;
    SET_WIRE(.slow = 1);
    node_fill(far, 0);
    post_read(near, node_sge(near, 0, BLOCK), far->mr->rkey, far->memory);
    expect_at(near, GAP + BLOCK + 2 * LATENCY);
    assert_memory_equal(near->memory, far->memory, BLOCK);
}

static void expect_burst(uint32_t bytes, uint64_t interval_ns)
{
    SET_WIRE(.slow = 1);
    for (int i = 0; i < NODE_DEPTH / 2; i++) {
        post_message(bytes);
    }
    for (uint64_t i = 0; i < NODE_DEPTH / 2; i++) {
        expect_at(far, GAP + bytes + LATENCY + i * interval_ns);
    }
}

static void a_burst_is_paced_by_the_gap_or_the_bandwidth(void **state)
{
    (void)state;
    expect_burst(8, GAP);
    expect_burst(4000, 4000);
}

static void only_the_first_packet_pays_for_its_hops(void **state)
{
    (void)state;
    SET_WIRE(.slow = 1, .packet = 4);
    post_message(NIC_MAX_SEND_BYTES / 2);
    expect_at(far, GAP + NIC_MAX_SEND_BYTES / 2 + LATENCY + 2000);
    expect(near, STATUS_OK);
    SET_WIRE(.slow = 1, .packet = 4);
    write_block(near, far);
    expect_at(near, GAP + BLOCK + 2 * LATENCY + 4000);
}

static void the_two_directions_do_not_share_bandwidth(void **state)
{
    (void)state;
    SET_WIRE(.slow = 1);
    write_block(near, far);
    write_block(far, near);
    expect_at(near, GAP + BLOCK + 2 * LATENCY);
    expect_at(far, GAP + BLOCK + 2 * LATENCY);
}

static void a_read_takes_the_responders_outbound_bandwidth(void **state)
{
    (void)state;
    SET_WIRE(.slow = 1);
    write_block(far, near);
    post_read(near, node_sge(near, 0, BLOCK), far->mr->rkey, far->memory);
    expect_at(near, GAP + 2 * BLOCK + LATENCY);
}

/* Writes a block from `near` to `far` and one between two more nodes, all at once. Returns when the
 * later one completes, without the gap and the trips. */
static uint64_t time_beside(struct node *from, struct node *to, double uplink)
{
    SET_WIRE(.slow = 1, .uplink = uplink);
    write_block(near, far);
    write_block(from, to);
    time_of_completion(near, STATUS_OK);
    return time_of_completion(from, STATUS_OK) - GAP - 2 * LATENCY;
}

/* The two NICs of each host are behind one uplink. */
static void expect_sharing(const char *from_host, const char *to_host, uint32_t nic, double uplink,
                           uint64_t time_ns)
{
    struct node *from = node_open_with(from_host, (struct node_options){.nic = nic});
    struct node *to = node_open_with(to_host, (struct node_options){.nic = nic});

    node_connect(from, to);
    assert_int_equal(time_beside(from, to, uplink), time_ns);
    node_teardown(NULL);
    setup(NULL);
}

static void the_qps_of_a_nic_share_its_bandwidth(void **state)
{
    (void)state;
    expect_sharing("c", "d", 0, 0, BLOCK);
    expect_sharing("a", "d", 0, 0, 2 * BLOCK);
    expect_sharing("c", "b", 0, 0, 2 * BLOCK);
}

static void the_nics_of_an_uplink_share_its_bandwidth(void **state)
{
    (void)state;
    expect_sharing("a", "b", 1, 0, BLOCK);
    expect_sharing("c", "d", 1, 1.25, BLOCK);
    expect_sharing("a", "d", 1, 1.25, 2 * BLOCK * 4 / 5);
    expect_sharing("c", "b", 1, 1.25, 2 * BLOCK * 4 / 5);
}

static void nics_behind_different_uplinks_share_nothing(void **state)
{
    (void)state;
    fabric->uplink_of[1] = 1;
    expect_sharing("a", "b", 1, 1.25, BLOCK);
    fabric->uplink_of[1] = 0;
}

static void each_refusal_costs_a_round_trip(void **state)
{
    (void)state;
    SET_WIRE(.slow = 1);
    post_send(near, 0, node_sge(near, 0, 8));
    assert_int_equal(time_of_completion(near, STATUS_RNR),
                     GAP + (1 + NODE_RNR_RETRY) * (8 + 2 * LATENCY));
}

static void a_destroyed_qp_takes_its_requests_off_the_wire(void **state)
{
    (void)state;
    SET_WIRE(.slow = 1);
    post_message(8);
    softefa()->step();
    node_replace_qp(near);
    expect_nothing(far);
    expect_nothing(near);
}

static void firmware_commands_take_time_and_queries_none(void **state)
{
    (void)state;
    struct ibv_device_attr device;
    size_t page = (size_t)getpagesize();
    uint8_t *aligned = near->memory + page - (uintptr_t)near->memory % page;

    SET_WIRE(.slow = 2, .command = 100, .page = 1);
    assert_int_equal(ibv_query_device(near->context, &device), 0);
    assert_int_equal(elapsed_ns(), 0);
    struct ibv_mr *mr = ibv_reg_mr(near->pd, aligned + 1, 2 * page, 0);
    assert_int_equal(elapsed_ns(), 2 * 103000);
    assert_int_equal(ibv_dereg_mr(mr), 0);
    assert_int_equal(ibv_destroy_ah(node_create_ah(near, near->gid)), 0);
    assert_int_equal(elapsed_ns(), 2 * 403000);
}

static uint64_t real_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void await_not_before(const struct node *node, uint64_t earliest_ns)
{
    struct completion completion;

    while (!node_poll(node, &completion)) {
        assert_true(real_ns() < earliest_ns + UINT64_C(120000000000));
    }
    assert_true(real_ns() >= earliest_ns);
}

static void without_manual_stepping_the_delays_are_real(void **state)
{
    (void)state;
    const uint64_t slow = 1000;

    softefa()->set_knobs((struct softefa_knobs){
        .disorder = true, .wire = {.slow = slow, .latency = LATENCY / 1e3, .command = 10}});
    uint64_t before_ns = real_ns();
    post_message(8);
    await_not_before(far, before_ns + slow * LATENCY);
    await_not_before(near, before_ns + 2 * slow * LATENCY);
    before_ns = real_ns();
    assert_int_equal(ibv_dealloc_pd(ibv_alloc_pd(near->context)), 0);
    assert_true(real_ns() >= before_ns + 2 * slow * 10000);
}

static void set_a_negative_latency(void)
{
    softefa()->set_knobs((struct softefa_knobs){.wire = {.slow = 1, .latency = -1}});
}

static void a_bad_constant_is_explained(void **state)
{
    (void)state;
    expect_abort(set_a_negative_latency, "the wire's latency is -1. Choose");
}

#define WIRE_TEST(test) cmocka_unit_test_setup_teardown(test, setup, node_teardown)

int run_wire_tests(void)
{
    const struct CMUnitTest wire[] = {
        WIRE_TEST(a_send_arrives_after_one_trip_and_completes_after_two),
        WIRE_TEST(a_write_lands_only_when_it_arrives),
        WIRE_TEST(a_read_completes_with_its_data),
        WIRE_TEST(a_burst_is_paced_by_the_gap_or_the_bandwidth),
        WIRE_TEST(only_the_first_packet_pays_for_its_hops),
        WIRE_TEST(the_two_directions_do_not_share_bandwidth),
        WIRE_TEST(a_read_takes_the_responders_outbound_bandwidth),
        WIRE_TEST(the_qps_of_a_nic_share_its_bandwidth),
        WIRE_TEST(the_nics_of_an_uplink_share_its_bandwidth),
        WIRE_TEST(nics_behind_different_uplinks_share_nothing),
        WIRE_TEST(each_refusal_costs_a_round_trip),
        WIRE_TEST(a_destroyed_qp_takes_its_requests_off_the_wire),
        WIRE_TEST(firmware_commands_take_time_and_queries_none),
        WIRE_TEST(without_manual_stepping_the_delays_are_real),
        WIRE_TEST(a_bad_constant_is_explained),
    };
    return cmocka_run_group_tests(wire, NULL, NULL);
}
