/* SPDX-License-Identifier: BSD-3-Clause */
/* Datagrams, which must leave the endpoint's connections and the program's buffers alone. */
#include "test/unit/fixture.h"

#include <string.h>

static struct {
    unsigned count;
    uint64_t name;
    size_t size;
} arrived;

static unsigned reports;
static int reported_status;

static void note_arrival(uint64_t name, const void *bytes, size_t size)
{
    assert_pattern(bytes, size, 7);
    arrived.count++;
    arrived.name = name;
    arrived.size = size;
}

static void note_report(uint64_t name, int status)
{
    (void)name;
    reports++;
    reported_status = status;
}

static void ignore_completion(efac_request *request)
{
    (void)request;
}

static node *open_listening_node(void)
{
    fixture.config.callbacks.datagram_arrived = note_arrival;
    arrived.count = 0;
    return node_open();
}

/* Only the guest polls, at both ends. Returns the datagram's status. */
static int send_as_guest(node *from, node *to, size_t size)
{
    static uint8_t bytes[EFAC_DATAGRAM_SIZE_MAX];
    pattern_fill(bytes, size, 7);
    reports = 0;
    REQUIRE(efac_send_datagram(from->endpoint, &to->address, 0, bytes, size));
    from->asleep = to->asleep = true;
    RUN_UNTIL(!efac_serve_datagrams(from->endpoint, true, note_report));
    if (to->endpoint && reported_status == 0) {
        unsigned before = arrived.count;
        RUN_UNTIL(efac_serve_datagrams(to->endpoint, true, note_report) || arrived.count > before);
    }
    from->asleep = to->asleep = false;
    assert_int_equal(reports, 1);
    return reported_status;
}

TEST(a_datagram_makes_no_peer_and_is_no_activity)
{
    node *a = open_listening_node(), *b = open_listening_node();
    uint64_t activity = efac_activity(b->endpoint);
    set_disorder(3, 30);
    assert_int_equal(send_as_guest(a, b, EFAC_DATAGRAM_SIZE_MAX), 0);
    assert_int_equal(arrived.count, 1);
    assert_int_equal(arrived.name, a->rank);
    assert_int_equal(arrived.size, EFAC_DATAGRAM_SIZE_MAX);
    assert_null(efac_peer_map_next(&a->endpoint->av.peers, NULL));
    assert_null(efac_peer_map_next(&b->endpoint->av.peers, NULL));
    assert_int_equal(efac_activity(b->endpoint), activity);
}

static void set_cut(const node *isolated, bool is_cut)
{
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.faults[SOFTEFA_UNREACHABLE] = (struct softefa_fault){.armed = is_cut};
    memcpy(knobs.faults[SOFTEFA_UNREACHABLE].host, isolated->host, sizeof isolated->host);
    softefa()->set_knobs(knobs);
}

TEST(a_lost_datagram_fails_no_peer)
{
    node *a = open_listening_node(), *b = open_listening_node();
    const efac_peer *peer = peer_of(a, b);
    set_cut(b, true);
    assert_int_equal(send_as_guest(a, b, 16), -FI_EHOSTUNREACH);
    set_cut(b, false);
    assert_int_equal(send_as_guest(a, b, 16), 0);
    node_close(b, EFAC_CLOSE_DELIVER);
    assert_true(efac_failure_is_an_end(send_as_guest(a, b, 16)));
    assert_false(efac_peer_failed(peer));
}

TEST(the_guest_leaves_messages_to_the_program)
{
    node *a = open_listening_node(), *b = open_listening_node();
    uint8_t byte = 0;
    efac_request receive = {.envelope = {.tag = 5}, .buffer = &byte, .size = 1};
    efac_request send = {.envelope = {.tag = 5}, .buffer = &(uint8_t){9}, .size = 1};
    receive.complete = send.complete = ignore_completion;
    efac_receive(b->endpoint, &receive);
    assert_int_equal(efac_send(a->endpoint, address_of(a, b), &send), 0);
    assert_int_equal(send_as_guest(a, b, 16), 0);
    assert_int_equal(byte, 0);
    assert_false(efac_is_settled(b->endpoint));
    RUN_UNTIL(receive.received == 1);
    assert_int_equal(byte, 9);
    RUN_UNTIL(efac_is_settled(a->endpoint) && efac_is_settled(b->endpoint));
}

SUITE("datagrams", ON_BOTH_DEVICES(a_datagram_makes_no_peer_and_is_no_activity),
      ON_SRD(a_lost_datagram_fails_no_peer), ON_SRD(the_guest_leaves_messages_to_the_program))
