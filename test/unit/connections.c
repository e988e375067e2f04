/* SPDX-License-Identifier: BSD-3-Clause */
/* How two endpoints meet: address handles, the handshake, and the wire version. */
#include "test/unit/operation.h"

static uint64_t commands_to_reach(const node *from, const node *to)
{
    uint64_t before = device_counts(from).firmware_commands;
    shake_hands(from, to);
    return device_counts(from).firmware_commands - before;
}

TEST(peers_on_one_host_share_an_address_handle)
{
    node *a = node_open();
    node *first = node_open_on("shared");
    node *second = node_open_on("shared");
    assert_null(peer_of(a, first)->srd.remote->ah);
    assert_int_equal(commands_to_reach(a, first), 1);
    assert_int_equal(commands_to_reach(a, second), 0);
    assert_int_equal(commands_to_reach(a, node_open()), 1);
    assert_ptr_equal(peer_of(a, first)->srd.remote, peer_of(a, second)->srd.remote);
}

TEST(address_handle_outlives_all_but_its_last_peer)
{
    fixture.config.implicit_av_size = 0;
    node *a = node_open();
    node *peers[] = {node_open_on("shared"), node_open_on("shared")};
    shake_hands(a, peers[0]);
    shake_hands(a, peers[1]);
    for (uint64_t i = 0; i < 2; i++) {
        uint64_t commands = device_counts(a).firmware_commands;
        transfer(a, peers[i], MESSAGE(.size = 8));
        assert_int_equal(efac_av_remove(a->endpoint, address_of(a, peers[i])), 0);
        RUN_UNTIL(a->counters->peer_evictions == i + 1);
        assert_int_equal(device_counts(a).firmware_commands - commands, i);
    }
}

static void assert_handles_known(const node *a, const node *b)
{
    assert_int_equal(peer_of(a, b)->remote_handle, peer_of(b, a)->entry.handle);
    assert_int_equal(peer_of(b, a)->remote_handle, peer_of(a, b)->entry.handle);
    uint64_t lookups = a->counters->peer_hash_lookups + b->counters->peer_hash_lookups;
    shake_hands(a, b);
    assert_int_equal(a->counters->peer_hash_lookups + b->counters->peer_hash_lookups, lookups);
}

TEST(first_send_does_not_wait_and_is_answered_once)
{
    node *a = node_open();
    node *b = node_open();
    const operation *send = post_send(a, b, MESSAGE(.size = 8));
    assert_true(send->done);
    expect_delivery(send, post_receive(b, a, send->shape));
    settle();
    assert_int_equal(a->counters->receive_completions, 1);
    assert_int_equal(b->counters->receive_completions, 1);
    assert_handles_known(a, b);
}

TEST(simultaneous_first_sends_need_no_answer)
{
    node *a = node_open();
    node *b = node_open();
    const operation *there = post_send(a, b, MESSAGE(.size = 8));
    const operation *back = post_send(b, a, MESSAGE(.size = 8));
    expect_delivery(there, post_receive(b, a, there->shape));
    expect_delivery(back, post_receive(a, b, back->shape));
    settle();
    assert_int_equal(a->counters->receive_completions + b->counters->receive_completions, 2);
    assert_handles_known(a, b);
}

/* The connection header shortens packets until the handshake ends, in the middle of these. */
TEST(simultaneous_first_sends_of_any_size)
{
    const size_t sizes[] = {0, 8250, 8900, 30000, 100000, 300000};
    fixture.config.queue_limit = 8;
    for (uint64_t seed = 0; seed < 3 * EFAC_COUNT_OF(sizes); seed++) {
        set_disorder(seed, seed % 2 * 20);
        node *a = node_open();
        node *b = node_open();
        message shape = {.size = sizes[seed / 3], .flags = seed % 3 ? 0 : EFAC_SEND_SYNC};
        const operation *there = post_send(a, b, shape);
        const operation *back = post_send(b, a, shape);
        const operation *receive = post_receive(a, b, shape);
        expect_delivery(there, post_receive(b, a, shape));
        expect_delivery(back, receive);
        assert_handles_known(a, b);
    }
}

TEST(address_of_another_wire_version_is_refused)
{
    node *a = node_open();
    efac_address address = node_open()->address;
    fi_addr_t inserted;
    efac_error error;
    assert_int_equal(efac_av_insert(a->endpoint, &address, sizeof address - 1, &inserted, &error),
                     -FI_EINVAL);
    address.version = 999;
    assert_int_equal(efac_av_insert(a->endpoint, &address, sizeof address, &inserted, &error),
                     -FI_EINVAL);
    assert_non_null(strstr(error.text, "wire version 999"));
    assert_non_null(strstr(error.text, "Fix:"));
    assert_int_equal(a->endpoint->av.count + a->endpoint->av.implicit_count, 0);
}

TEST(conn_header_of_another_wire_version_is_dropped)
{
    node *a = node_open();
    node *b = node_open();
    fixture.expects_malformed = true;
    a->endpoint->address.version++;
    const operation *receive = post_receive(b, NULL, MESSAGE(.size = 8));
    post_send(a, b, receive->shape);
    RUN_UNTIL(b->counters->malformed_packets == 1);
    settle();
    assert_false(receive->done);
    assert_int_equal(b->endpoint->av.count + b->endpoint->av.implicit_count, 0);
    assert_int_equal(a->counters->receive_completions, 0);
}

SUITE("connections", ON_SRD(peers_on_one_host_share_an_address_handle),
      ON_SRD(address_handle_outlives_all_but_its_last_peer),
      ON_BOTH_LINKS(first_send_does_not_wait_and_is_answered_once),
      ON_BOTH_LINKS(simultaneous_first_sends_need_no_answer),
      ON_EVERY_PATH(simultaneous_first_sends_of_any_size),
      ON_BOTH_LINKS(address_of_another_wire_version_is_refused),
      ON_BOTH_LINKS(conn_header_of_another_wire_version_is_dropped))
