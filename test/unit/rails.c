/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/unit/rails.h"

#include "core/rdm/link/link.h"

#include <stdio.h>

node *a;
node *b;
unsigned warnings;

static void count_notice(const char *text)
{
    assert_non_null(strstr(text, "efa_"));
    warnings++;
}

static void count_notice_about(const char *what, uint64_t name, const char *text)
{
    (void)what;
    (void)name;
    count_notice(text);
}

node *open_with_rails(unsigned rails)
{
    fixture.config.rails = rails;
    fixture.config.queue_limit = 32;
    fixture.config.rendezvous_size = LARGE;
    fixture.config.callbacks.notice = count_notice;
    fixture.config.callbacks.notice_about = count_notice_about;
    warnings = 0;
    return node_open();
}

bool is_quiet(const node *from, const node *to)
{
    const efac_peer *peer = peer_of(from, to);
    return peer->in_flight == 0 && efac_peer_is_idle(peer);
}

void await_quiet(void)
{
    RUN_UNTIL(is_quiet(a, b) && is_quiet(b, a));
}

void connect_with_rails(unsigned of_a, unsigned of_b)
{
    a = open_with_rails(of_a);
    b = open_with_rails(of_b);
    shake_hands(a, b);
    efac_admit(a->endpoint, address_of(a, b));
    efac_admit(b->endpoint, address_of(b, a));
    await_quiet();
    a->endpoint->counters = b->endpoint->counters = (efac_counters){0};
    softefa()->reset_counts();
}

void start_afresh(void **state)
{
    assert_int_equal(fixture_teardown(state), 0);
    one_sided_setup(state);
}

uint32_t nic_of(const node *owner, unsigned rail)
{
    return (uint32_t)strtoul(owner->endpoint->rail[rail].device.name + strlen("efa_"), NULL, 10);
}

void arm(enum softefa_fault_kind kind, const node *victim, unsigned rail)
{
    struct softefa_knobs knobs = softefa()->knobs();
    struct softefa_fault *fault = &knobs.faults[kind];
    *fault = (struct softefa_fault){.armed = true, .nic = nic_of(victim, rail)};
    snprintf(fault->host, sizeof fault->host, "%s", victim->host);
    softefa()->set_knobs(knobs);
}

void toggle_black_hole(const node *from, const node *to, unsigned path)
{
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.qkey_status = SOFTEFA_SWALLOW;
    softefa()->set_knobs(knobs);
    peer_of(from, to)->multirail->path[path].to.qkey ^= 1;
}

uint64_t vanished(const node *sender)
{
    return device_counts(sender).wrong_qkeys;
}

void fail_path(const node *from, const node *to, unsigned path)
{
    efac_path_fail(from->endpoint, peer_of(from, to), path, EFAC_SRD_UNRESPONSIVE);
}

int take_error(const node *at)
{
    efac_error_event event;
    return (int)efac_events_read_error(at->endpoint, &event, NULL);
}

void expect_nothing_more(void)
{
    await_quiet();
    const node *both[] = {a, b};
    for (size_t i = 0; i < EFAC_COUNT_OF(both); i++) {
        assert_int_equal(both[i]->counters->unexpected_messages, 0);
        assert_int_equal(take_error(both[i]), -FI_EAGAIN);
        expect_no_event(both[i]);
    }
}

burst post_burst(size_t count, size_t size)
{
    burst made = {count, fixture_alloc(count * sizeof(void *)),
                  fixture_alloc(count * sizeof(void *))};
    for (size_t i = 0; i < count; i++) {
        made.receives[i] = post_receive(b, a, MESSAGE(.size = size));
        made.sends[i] = post_send(a, b, MESSAGE(.size = size));
    }
    return made;
}

void expect_burst(burst posted)
{
    for (size_t i = 0; i < posted.count; i++) {
        expect_delivery(posted.sends[i], posted.receives[i]);
    }
    expect_nothing_more();
}

size_t rtx_bytes(const efac_rtx_queue *rtx)
{
    size_t bytes = 0;
    EFAC_LIST_FOREACH (link, &rtx->entries) {
        bytes += efac_rtx_entry_at(link)->size;
    }
    return bytes;
}
