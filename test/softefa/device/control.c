/* SPDX-License-Identifier: BSD-3-Clause */
/* The functions behind softefa.h. */
#include <stdlib.h>

#include "engine.h"
#include "fault.h"
#include "hold.h"
#include "host.h"
#include "knobs.h"
#include "schedule.h"

/* Enough for every piece and every retry of a request to be delayed as long as can be. */
enum {
    DRAIN_STEPS = 32 * FABRIC_WHEEL_STEPS
};

static void attach(void)
{
    if (!fabric_attach()) {
        abort();
    }
}

static void attach_and_lock(void)
{
    attach();
    fabric_lock();
}

static void set_host(const char *name)
{
    if (!host_choose(name)) {
        abort();
    }
}

static void set_profile(const char *name)
{
    const struct profile *profile = profile_find(name);

    if (!profile) {
        complain("there is no profile '%s'. softefa-run --help lists them.", name);
        abort();
    }
    attach_and_lock();
    fabric->profile = *profile;
    fabric_unlock();
}

static struct softefa_knobs get_knobs(void)
{
    attach_and_lock();
    struct softefa_knobs knobs = fabric->knobs;
    fabric_unlock();
    return knobs;
}

static void check_range(const char *name, uint32_t value, uint32_t most)
{
    if (value > most) {
        complain("%s is %u. Choose from 0 to %u.", name, value, most);
        abort();
    }
}

static void check_constant(const char *name, double value, double least)
{
    if (!wire_constant_fits(value, least)) {
        complain("the wire's %s is %g. Choose 0, or from %g to %d.", name, value, least,
                 WIRE_MAX_CONSTANT);
        abort();
    }
}

static void check_wire(const struct softefa_wire *wire)
{
    check_range("the wire's slow", wire->slow, WIRE_MAX_SLOW);
#define CHECK_CONSTANT(field, least, help) check_constant(#field, wire->field, least);
    WIRE_CONSTANTS(CHECK_CONSTANT)
#undef CHECK_CONSTANT
}

static void set_knobs(struct softefa_knobs knobs)
{
    attach();
#define CHECK_KNOB(field, flag, argument, least, most, help) check_range(#field, knobs.field, most);
    NUMERIC_KNOBS(CHECK_KNOB)
#undef CHECK_KNOB
    check_wire(&knobs.wire);
    for (size_t kind = 0; kind < SOFTEFA_FAULT_KINDS; kind++) {
        check_range("a fault's nic", knobs.faults[kind].nic, fabric->nics_per_host - 1);
    }
    fabric_lock();
    schedule_set_knobs(knobs);
    fault_follow_knobs();
    hold_follow_knobs();
    fabric_unlock();
}

static bool step(void)
{
    attach();
    return softefa_engine_run(1);
}

static bool drain(void)
{
    attach();
    return !softefa_engine_run(DRAIN_STEPS);
}

static const struct host *host_to_count(const char *name)
{
    attach_and_lock();
    const struct host *host = host_find(name);
    fabric_unlock();
    if (!host) {
        complain("there is no host '%s' to count. Open a context on it first.", name);
        abort();
    }
    return host;
}

static struct softefa_counts get_counts(const char *name)
{
    const struct host *host = name ? host_to_count(name) : NULL;

    attach_and_lock();
    struct softefa_counts counts = host_counts(host);
    fabric_unlock();
    return counts;
}

static struct softefa_counts get_nic_counts(const char *name, uint32_t number)
{
    const struct host *host = host_to_count(name ? name : "");

    check_range("the NIC to count", number, fabric->nics_per_host - 1);
    fabric_lock();
    struct softefa_counts counts = host_nic(host, number)->counts;
    fabric_unlock();
    return counts;
}

static void reset_counts(void)
{
    attach_and_lock();
    for (uint32_t i = 0; i < nic_count(); i++) {
        uint64_t locked = fabric->nics[i].counts.locked_bytes;
        fabric->nics[i].counts =
            (struct softefa_counts){.locked_bytes = locked, .peak_locked_bytes = locked};
    }
    fabric_unlock();
}

static uint64_t clock_ns(void)
{
    attach_and_lock();
    uint64_t now_ns = fabric->wire_clock_ns;
    fabric_unlock();
    return now_ns;
}

EXPORTED const struct softefa_control softefa_control_table = {
    .set_host = set_host,
    .set_profile = set_profile,
    .knobs = get_knobs,
    .set_knobs = set_knobs,
    .step = step,
    .drain = drain,
    .counts = get_counts,
    .nic_counts = get_nic_counts,
    .reset_counts = reset_counts,
    .clock_ns = clock_ns,
};
