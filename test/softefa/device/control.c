/* SPDX-License-Identifier: BSD-3-Clause */
/* The functions behind softefa.h. */
#include <stdlib.h>

#include "engine.h"
#include "host.h"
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

static void set_knobs(struct softefa_knobs knobs)
{
    if (knobs.rnr_percent > 100) {
        complain("rnr_percent is %u. Choose from 0 to 100.", knobs.rnr_percent);
        abort();
    }
    attach_and_lock();
    schedule_set_knobs(knobs);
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

static struct softefa_counts get_counts(const char *name)
{
    attach_and_lock();
    const struct host *host = name ? host_find(name) : NULL;
    struct softefa_counts counts = host_counts(host);
    fabric_unlock();
    if (name && !host) {
        complain("there is no host '%s' to count. Open a context on it first.", name);
        abort();
    }
    return counts;
}

static void reset_counts(void)
{
    attach_and_lock();
    for (uint32_t i = 0; i < nic_count(); i++) {
        fabric->nics[i].counts = (struct softefa_counts){0};
    }
    fabric_unlock();
}

EXPORTED const struct softefa_control softefa_control_table = {
    .set_host = set_host,
    .set_profile = set_profile,
    .knobs = get_knobs,
    .set_knobs = set_knobs,
    .step = step,
    .drain = drain,
    .counts = get_counts,
    .reset_counts = reset_counts,
};
