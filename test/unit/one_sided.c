/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "test/unit/one_sided.h"

#include <stdio.h>

#ifdef HAVE_EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE
#define BUILT_WITH_WRITES true
#else
#define BUILT_WITH_WRITES false
#endif
#ifdef HAVE_EFADV_WC_IS_UNSOLICITED
#define BUILT_WITH_UNSOLICITED true
#else
#define BUILT_WITH_UNSOLICITED false
#endif

static const char *route;

bool route_is(const char *name)
{
    return strcmp(route, name) == 0;
}

static bool route_is_local(void)
{
    return route_is("self") || route_is("cma") || route_is("shm");
}

int one_sided_setup(void **state)
{
    route = *state;
    void *profile = route_is_local() ? NULL : *state;
    int status = fixture_setup(&profile);
    fixture.config.rma = true;
    fixture.config.cma = !route_is("shm");
    return status;
}

bool route_reads(void)
{
    return !route_is_local() && !route_is("c5n");
}

bool route_writes(void)
{
    return route_reads() && !route_is("hpc7g") && BUILT_WITH_WRITES;
}

bool route_takes_unsolicited(void)
{
    return route_writes() && !route_is("hpc7a") && BUILT_WITH_UNSOLICITED;
}

static void need(bool present, const char *feature, int version)
{
    if (!present) {
        print_message("skipped: %s needs a build against rdma-core %d\n", feature, version);
        skip();
    }
}

void need_writes(void)
{
    need(BUILT_WITH_WRITES, "RDMA write", 46);
}

void need_unsolicited(void)
{
    need(BUILT_WITH_UNSOLICITED, "unsolicited write receive", 52);
}

window window_between(node *origin, node *target, size_t size, unsigned access)
{
    window made = {.origin = origin, .target = target, .bytes = fixture_alloc(size)};
    assert_int_equal(efac_register(target->endpoint, made.bytes, size, access, &made.key), 0);
    efac_part_keys *part_keys = fixture_alloc(sizeof *part_keys);
    efac_query_part_keys(target->endpoint, &made.key, part_keys);
    made.part_keys = part_keys;
    return made;
}

window open_window(size_t size)
{
    node *origin;
    node *target;
    if (route_is("self")) {
        origin = target = node_open();
    } else {
        open_pair(&origin, &target);
    }
    return window_between(origin, target, size, ALL_ACCESS);
}

/* A put's buffer is the caller's again, so whoever reads it later gets the wrong data. */
static void complete(efac_request *request)
{
    rma *completed = EFAC_CONTAINER(request, rma, core.request);
    assert_false(completed->done);
    completed->done = true;
    if (completed->core.operation < EFAC_GET) {
        memset(completed->bytes, 0, request->size);
    }
}

rma *prepare_rma(const window *in, efac_rma_operation what, size_t offset, size_t size)
{
    static uint32_t serial;
    rma *made = fixture_alloc(sizeof *made);
    made->bytes = fixture_alloc(size);
    made->serial = ++serial;
    made->core = (efac_rma){.request = {.buffer = made->bytes, .size = size, .complete = complete},
                            .operation = what,
                            .data = made->serial,
                            .address = (uintptr_t)in->bytes + offset,
                            .key = in->key,
                            .part_keys = in->part_keys,
                            .operand = 1};
    if (what < EFAC_GET) {
        pattern_fill(made->bytes, size, made->serial);
    }
    return made;
}

rma *start_rma(const window *in, rma *prepared)
{
    fi_addr_t target = address_of(in->origin, in->target);
    assert_int_equal(efac_rma_start(in->origin->endpoint, target, &prepared->core), 0);
    return prepared;
}

rma *post_rma(const window *in, efac_rma_operation what, size_t offset, size_t size)
{
    return start_rma(in, prepare_rma(in, what, offset, size));
}

int await_rma(const rma *started)
{
    RUN_UNTIL(started->done);
    return started->core.request.status;
}

void expect_zeros(const uint8_t *bytes, size_t size)
{
    for (size_t offset = 0; offset < size; offset++) {
        REQUIRE(bytes[offset] == 0);
    }
}

efac_event await_writedata(const node *at, fi_addr_t *source)
{
    efac_event event;
    RUN_UNTIL(efac_events_read_from(at->endpoint, &event, 1, source) == 1);
    assert_int_equal(event.flags, FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
    return event;
}

void expect_no_event(const node *at)
{
    efac_event event;
    assert_int_equal(efac_events_read_from(at->endpoint, &event, 1, NULL), -FI_EAGAIN);
}

void move(const window *in, efac_rma_operation what, size_t offset, size_t size)
{
    rma *moved = prepare_rma(in, what, offset, size);
    const uint8_t *destination = what == EFAC_GET ? moved->bytes : in->bytes + offset;
    memset(in->bytes, 0, in->key.size);
    if (what == EFAC_GET) {
        pattern_fill(in->bytes + offset, size, moved->serial);
    }
    start_rma(in, moved);
    if (what == EFAC_WRITEDATA) {
        efac_event event = await_writedata(in->target, NULL);
        assert_pattern(destination, size, moved->serial);
        assert_int_equal(event.length, size);
        assert_int_equal(event.data, moved->serial);
    }
    assert_int_equal(await_rma(moved), 0);
    assert_pattern(destination, size, moved->serial);
    expect_zeros(in->bytes, offset);
    expect_zeros(in->bytes + offset + size, in->key.size - offset - size);
    settle();
    expect_no_event(in->target);
}

void warm_up(const window *in)
{
    move(in, EFAC_WRITEDATA, 0, 0);
    in->origin->endpoint->counters = (efac_counters){0};
    in->target->endpoint->counters = (efac_counters){0};
    softefa()->reset_counts();
}

void arm_false_rnr(const node *sender)
{
    struct softefa_knobs knobs = softefa()->knobs();
    struct softefa_fault *fault = &knobs.faults[SOFTEFA_FALSE_FAILURE];
    *fault = (struct softefa_fault){0};
    softefa()->set_knobs(knobs);
    fault->armed = true;
    snprintf(fault->host, sizeof fault->host, "%s", sender->host);
    knobs.false_status = EFAC_SRD_RNR;
    softefa()->set_knobs(knobs);
}
