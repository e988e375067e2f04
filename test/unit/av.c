/* SPDX-License-Identifier: BSD-3-Clause */
/* The address vector, and the sources of events. */
#include "test/unit/operation.h"

static const enum fi_av_type types[] = {FI_AV_MAP, FI_AV_TABLE};

static node *open_with(enum fi_av_type type, bool strict)
{
    fixture.config.av_type = type;
    fixture.config.av_strict = strict;
    return node_open();
}

static void push_events(const node *at, const node *from, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        efac_events_push(at->endpoint, peer_of(at, from)->entry.index, (efac_event){.data = i});
    }
}

static void push_error(const node *at, const node *from)
{
    efac_events_push_error(at->endpoint, peer_of(at, from)->entry.index, -FI_EIO,
                           &(efac_error){"broken"});
}

TEST(traffic_translates_nothing)
{
    for (size_t i = 0; i < EFAC_COUNT_OF(types); i++) {
        node *a = open_with(types[i], false);
        node *b = node_open();
        for (size_t size = 1; size <= EFAC_MIB; size *= 32) {
            transfer(a, b, MESSAGE(.size = size));
            transfer(b, a, MESSAGE(.size = size));
        }
        assert_int_equal(a->counters->av_translations + b->counters->av_translations, 0);
        assert_int_equal(address_of(a, b) == 0, types[i] == FI_AV_TABLE);
    }
}

TEST(only_a_reader_with_a_buffer_translates_and_only_on_a_map)
{
    for (size_t i = 0; i < EFAC_COUNT_OF(types); i++) {
        node *a = open_with(types[i], false);
        node *b = node_open();
        node *c = node_open();
        uint64_t each = types[i] == FI_AV_MAP;
        efac_event events[4];
        efac_error_event error;
        fi_addr_t sources[4];
        push_events(a, b, 3);
        push_events(a, c, 1);
        push_error(a, b);
        push_error(a, c);

        assert_int_equal(efac_events_read_error(a->endpoint, &error, sources), -FI_EAGAIN);
        assert_int_equal(efac_events_read_from(a->endpoint, events, 1, NULL), 1);
        assert_int_equal(efac_events_read_from(a->endpoint, events, 1, NULL), 1);
        assert_int_equal(a->counters->av_translations, 0);

        assert_int_equal(efac_events_read_from(a->endpoint, events, 4, sources), 2);
        assert_int_equal(sources[0], address_of(a, b));
        assert_int_equal(sources[1], address_of(a, c));
        assert_int_equal(efac_events_read_from(a->endpoint, events, 4, sources), -FI_EAVAIL);
        assert_int_equal(efac_events_read_error(a->endpoint, &error, NULL), 1);
        assert_int_equal(a->counters->av_translations, 2 * each);

        assert_int_equal(efac_events_read_error(a->endpoint, &error, sources), 1);
        assert_int_equal(sources[0], address_of(a, c));
        assert_int_equal(error.code, -FI_EIO);
        assert_string_equal(error.error.text, "broken");
        assert_int_equal(efac_events_read_from(a->endpoint, events, 4, sources), -FI_EAGAIN);
        assert_int_equal(a->counters->av_translations, 3 * each);
    }
}

TEST(a_source_that_was_removed_is_not_available)
{
    for (size_t i = 0; i < EFAC_COUNT_OF(types); i++) {
        node *a = open_with(types[i], false);
        node *b = node_open();
        push_events(a, b, 1);
        assert_int_equal(efac_av_remove(a->endpoint, address_of(a, b)), 0);
        address_of(a, node_open());
        efac_event event;
        fi_addr_t source;
        assert_int_equal(efac_events_read_from(a->endpoint, &event, 1, &source), 1);
        assert_int_equal(source, FI_ADDR_NOTAVAIL);
    }
}

TEST(a_queue_that_is_never_empty_keeps_its_order_and_its_size)
{
    const uint64_t backlog = 10;
    node *a = node_open();
    push_events(a, a, backlog);
    for (uint64_t next = 0; next < 1000; next++) {
        efac_event event;
        efac_events_push(a->endpoint, 0, (efac_event){.data = next + backlog});
        assert_int_equal(efac_events_read_from(a->endpoint, &event, 1, NULL), 1);
        assert_int_equal(event.data, next);
    }
    assert_true(a->endpoint->events.capacity < 10 * backlog);
}

static void expect_refusal(const node *at, fi_addr_t address)
{
    operation *send = prepare_send(at, MESSAGE(.size = 8));
    uint64_t name;
    assert_false(efac_try_send(at->endpoint, address, send->request.envelope, send->bytes, 8));
    assert_int_equal(efac_send(at->endpoint, address, &send->request), -FI_EINVAL);
    assert_int_equal(efac_av_name(at->endpoint, address, &name), -FI_EINVAL);
    assert_int_equal(efac_av_remove(at->endpoint, address), -FI_EINVAL);
    assert_false(send->done);
}

TEST(strict_mode_refuses_stale_addresses)
{
    for (size_t i = 0; i < EFAC_COUNT_OF(types); i++) {
        node *a = open_with(types[i], true);
        node *b = node_open();
        shake_hands(a, b);
        fi_addr_t stale = address_of(a, b);
        assert_int_equal(efac_av_remove(a->endpoint, stale), 0);
        expect_refusal(a, stale);
        assert_int_not_equal(address_of(a, b), stale);
        expect_refusal(a, stale);
        transfer(a, b, MESSAGE(.size = 8));
    }
}

TEST(strict_mode_refuses_foreign_addresses)
{
    for (size_t i = 0; i < EFAC_COUNT_OF(types); i++) {
        node *a = open_with(types[i], true);
        node *b = open_with(FI_AV_MAP, true);
        shake_hands(a, b);
        expect_refusal(a, address_of(b, a));
        expect_refusal(a, address_of(a, b) + 1);
        expect_refusal(a, FI_ADDR_NOTAVAIL);
    }
}

TEST(the_strict_flag_is_copied_at_open)
{
    for (int strict = 0; strict < 2; strict++) {
        node *a = open_with(FI_AV_MAP, strict);
        fi_addr_t stale = address_of(a, node_open());
        assert_int_equal(efac_av_remove(a->endpoint, stale), 0);
        a->endpoint->config.av_strict = !strict;
        operation *send = prepare_send(a, MESSAGE(.size = 8));
        assert_int_equal(efac_send(a->endpoint, stale, &send->request), strict ? -FI_EINVAL : 0);
    }
}

SUITE("av", ON_BOTH_LINKS(traffic_translates_nothing),
      ON_SHM(only_a_reader_with_a_buffer_translates_and_only_on_a_map),
      ON_SHM(a_source_that_was_removed_is_not_available),
      ON_SHM(a_queue_that_is_never_empty_keeps_its_order_and_its_size),
      ON_BOTH_LINKS(strict_mode_refuses_stale_addresses),
      ON_BOTH_LINKS(strict_mode_refuses_foreign_addresses),
      ON_SHM(the_strict_flag_is_copied_at_open))
