/* SPDX-License-Identifier: BSD-3-Clause */
/* Cut links, dead NICs and requests that fail on command. */
#include "node.h"
#include "suites.h"

static struct node *a;
static struct node *b;

static int setup(void **state)
{
    node_setup(state);
    a = node_open("a");
    b = node_open("b");
    node_connect(a, b);
    node_fill(a, 0);
    return 0;
}

static void arm(enum softefa_fault_kind kind, struct softefa_fault fault)
{
    struct softefa_knobs knobs = softefa()->knobs();

    fault.armed = true;
    knobs.faults[kind] = fault;
    softefa()->set_knobs(knobs);
}

static void send_expecting(const struct node *from, enum status status)
{
    post_send(from, 0, node_sge(from, 0, 8));
    expect(from, status);
}

static void deliver(const struct node *from, const struct node *to, enum status senders_status)
{
    post_receive(to, 0, node_sge(to, 8, 8));
    send_expecting(from, senders_status);
    assert_int_equal(expect(to, STATUS_OK).bytes, 8);
    assert_memory_equal(to->memory + 8, from->memory, 8);
}

static void a_peer_that_never_answered_is_unreachable(void **state)
{
    (void)state;
    struct node *bystander = node_open("c");

    arm(SOFTEFA_UNREACHABLE, (struct softefa_fault){.host = "b"});
    post_receive(b, 0, node_sge(b, 0, 8));
    send_expecting(a, STATUS_UNREACHABLE);
    send_expecting(b, STATUS_UNREACHABLE);
    expect_nothing(b);
    node_aim(bystander, a);
    deliver(bystander, a, STATUS_OK);
    assert_int_equal(softefa()->counts("b").cut_links, 1);
    assert_int_equal(softefa()->counts(NULL).timeouts, 2);
}

static void a_peer_that_falls_silent_is_unresponsive_until_mended(void **state)
{
    (void)state;
    arm(SOFTEFA_UNREACHABLE, (struct softefa_fault){.after = 2});
    deliver(a, b, STATUS_OK);
    deliver(b, a, STATUS_OK);
    deliver(b, a, STATUS_OK);
    post_read(a, node_sge(a, 0, 8), b->mr->rkey, b->memory);
    expect(a, STATUS_UNRESPONSIVE);
    send_expecting(b, STATUS_UNRESPONSIVE);
    assert_int_equal(softefa()->counts("a").cut_links, 0);

    softefa()->set_knobs((struct softefa_knobs){.manual = true});
    deliver(a, b, STATUS_OK);
}

static void a_dead_nic_flushes_its_own_work(void **state)
{
    (void)state;
    arm(SOFTEFA_FAIL_NIC, (struct softefa_fault){.after = 2});
    deliver(a, b, STATUS_OK);
    post_receive(a, 7, node_sge(a, 8, 8));
    post_receive(b, 0, node_sge(b, 0, 8));
    post_receive(b, 0, node_sge(b, 0, 8));
    post_send(a, 1, node_sge(a, 0, 8));
    post_send(a, 2, node_sge(a, 0, 8));
    assert_int_equal(expect(a, STATUS_FLUSHED).id, 7);
    assert_int_equal(expect(a, STATUS_OK).id, 1);
    assert_int_equal(expect(a, STATUS_FLUSHED).id, 2);
    expect(b, STATUS_OK);
    expect_nothing(b);
    assert_int_equal(softefa()->counts("a").nic_deaths, 1);
}

static void a_dead_nic_acknowledges_a_few_sends_and_falls_silent(void **state)
{
    (void)state;
    arm(SOFTEFA_FAIL_NIC, (struct softefa_fault){.host = "b"});
    for (int i = 0; i < SOFTEFA_SWALLOWED_SENDS; i++) {
        send_expecting(a, STATUS_OK);
    }
    send_expecting(a, STATUS_UNRESPONSIVE);
    expect_nothing(b);
    assert_int_equal(softefa()->counts("b").lost_packets, SOFTEFA_SWALLOWED_SENDS);
}

static void a_dying_nic_loses_what_it_had_not_reported(void **state)
{
    (void)state;
    arm(SOFTEFA_FAIL_NIC, (struct softefa_fault){.host = "b", .after = 1});
    post_receive(a, 0, node_sge(a, 8, 8));
    post_receive(b, 7, node_sge(b, 8, 8));
    post_send(a, 1, node_sge(a, 0, 8));
    post_send(b, 2, node_sge(b, 0, 8));
    assert_int_equal(expect(a, STATUS_OK).id, 1);
    assert_int_equal(expect(b, STATUS_FLUSHED).id, 7);
    assert_int_equal(softefa()->counts("b").lost_packets, 1);
}

static void a_fault_spares_the_hosts_other_nics(void **state)
{
    (void)state;
    arm(SOFTEFA_FAIL_NIC, (struct softefa_fault){.nic = 1});
    deliver(a, b, STATUS_OK);
    assert_int_equal(softefa()->nic_counts("a", 0).sends, 1);
    assert_int_equal(softefa()->nic_counts("a", 1).sends, 0);
    assert_int_equal(softefa()->counts(NULL).nic_deaths, 0);
}

static void a_false_failure_is_delivered(void **state)
{
    (void)state;
    arm(SOFTEFA_FALSE_FAILURE, (struct softefa_fault){.after = 1});
    deliver(a, b, STATUS_OK);
    deliver(a, b, STATUS_UNRESPONSIVE);
    deliver(a, b, STATUS_OK);

    softefa()->set_knobs(
        (struct softefa_knobs){.manual = true, .false_status = STATUS_BAD_RESPONSE});
    arm(SOFTEFA_FALSE_FAILURE, (struct softefa_fault){0});
    deliver(a, b, STATUS_BAD_RESPONSE);
    assert_int_equal(softefa()->counts("a").false_failures, 2);
}

static void an_internal_error_is_not_delivered(void **state)
{
    (void)state;
    arm(SOFTEFA_INTERNAL_ERROR, (struct softefa_fault){0});
    post_receive(b, 0, node_sge(b, 8, 8));
    send_expecting(a, STATUS_INTERNAL_ERROR);
    expect_nothing(b);
    deliver(a, b, STATUS_OK);
    assert_int_equal(softefa()->counts("a").internal_errors, 1);
}

#define FAULT_TEST(test) cmocka_unit_test_setup_teardown(test, setup, node_teardown)

int run_fault_tests(void)
{
    const struct CMUnitTest faults[] = {
        FAULT_TEST(a_peer_that_never_answered_is_unreachable),
        FAULT_TEST(a_peer_that_falls_silent_is_unresponsive_until_mended),
        FAULT_TEST(a_dead_nic_flushes_its_own_work),
        FAULT_TEST(a_dead_nic_acknowledges_a_few_sends_and_falls_silent),
        FAULT_TEST(a_dying_nic_loses_what_it_had_not_reported),
        FAULT_TEST(a_fault_spares_the_hosts_other_nics),
        FAULT_TEST(a_false_failure_is_delivered),
        FAULT_TEST(an_internal_error_is_not_delivered),
    };
    return cmocka_run_group_tests(faults, NULL, NULL);
}
