/* SPDX-License-Identifier: BSD-3-Clause */
/* "Receiver not ready", for want of a receive and on purpose. */
#include "node.h"
#include "suites.h"

static struct node *sender;
static struct node *receiver;

static void open_pair(bool retry_forever, uint32_t rnr_percent)
{
    sender = node_open_with("a", (struct node_options){.retry_forever = retry_forever});
    receiver = node_open("b");
    node_connect(sender, receiver);
    softefa()->set_knobs((struct softefa_knobs){.manual = true, .rnr_percent = rnr_percent});
}

static void a_send_fails_once_its_retries_are_spent(void **state)
{
    (void)state;
    open_pair(false, 0);
    post_send(sender, 0, node_sge(sender, 0, 8));
    expect(sender, STATUS_RNR);
    assert_int_equal(softefa()->counts("a").rnr_refusals, 1 + NODE_RNR_RETRY);
    assert_int_equal(softefa()->counts("a").rnr_errors, 1);
}

static void a_retry_finds_a_late_receive(void **state)
{
    (void)state;
    open_pair(false, 0);
    post_send(sender, 0, node_sge(sender, 0, 8));
    assert_true(softefa()->step());
    post_receive(receiver, 0, node_sge(receiver, 0, 8));
    expect(sender, STATUS_OK);
    assert_int_equal(softefa()->counts("a").rnr_refusals, 1);
}

static void the_default_retries_for_ever(void **state)
{
    (void)state;
    open_pair(true, 0);
    post_send(sender, 0, node_sge(sender, 0, 8));
    assert_false(softefa()->drain());
    expect_nothing(sender);
    post_receive(receiver, 0, node_sge(receiver, 0, 8));
    expect(sender, STATUS_OK);
}

static void the_chosen_share_is_refused_and_not_delivered(void **state)
{
    (void)state;
    uint32_t refused = 0;
    struct completion completion = {0};

    open_pair(false, 25);
    post_receive(receiver, 0, node_sge(receiver, 0, 8));
    for (int i = 0; i < 1000; i++) {
        post_send(sender, 0, node_sge(sender, 0, 8));
        assert_true(softefa()->drain() && node_poll(sender, &completion));
        if (completion.status == STATUS_RNR) {
            expect_nothing(receiver);
            refused++;
        } else {
            expect(receiver, STATUS_OK);
            post_receive(receiver, 0, node_sge(receiver, 0, 8));
        }
    }
    assert_in_range(refused, 200, 300);
    assert_int_equal(softefa()->counts(NULL).rnr_errors, refused);
}

static void endless_retries_outlast_a_chosen_refusal(void **state)
{
    (void)state;
    open_pair(true, 100);
    post_receive(receiver, 0, node_sge(receiver, 0, 8));
    post_send(sender, 0, node_sge(sender, 0, 8));
    expect(sender, STATUS_OK);
    assert_int_equal(softefa()->counts(NULL).rnr_refusals, 1);
}

int run_rnr_tests(void)
{
    const struct CMUnitTest rnr[] = {
        NODE_TEST(a_send_fails_once_its_retries_are_spent),
        NODE_TEST(a_retry_finds_a_late_receive),
        NODE_TEST(the_default_retries_for_ever),
        NODE_TEST(the_chosen_share_is_refused_and_not_delivered),
        NODE_TEST(endless_retries_outlast_a_chosen_refusal),
    };
    return cmocka_run_group_tests(rnr, NULL, NULL);
}
