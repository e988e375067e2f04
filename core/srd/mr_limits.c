/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/mr_limits.h"

#include "core/util/clock.h"
#include "core/util/random.h"

#include <errno.h>
#include <stdlib.h>

/* The rest of the device is left for packet buffers and windows. */
#define PERCENT_FOR_CACHES 90
/* After this a refusal is forgotten: other processes may have made room meanwhile. */
#define REFUSAL_LASTS_US (60 * EFAC_US_PER_SECOND)

/* A buffer that was turned away or refused. */
typedef struct efac_mr_outsider {
    efac_id_node node;
    uint64_t since; /* the time of the first of `asks` */
    unsigned asks;
    unsigned refusals;
} efac_mr_outsider;

static size_t share_of(uint64_t limit, unsigned ranks)
{
    return efac_max(efac_min(limit, SIZE_MAX / 100) * PERCENT_FOR_CACHES / 100 / ranks, 1);
}

/* The largest registration is also about all that an EFA device can register, in small pages. */
void efac_mr_limits_share(efac_mr_limits *limits, const efac_srd_device *device, unsigned ranks)
{
    limits->share =
        (efac_mr_usage){share_of(device->max_mrs, ranks), share_of(device->max_mr_size, ranks)};
}

void efac_mr_limits_clear(efac_mr_limits *limits)
{
    efac_id_table_clear(&limits->outsiders);
    free(limits->outsider_slots);
    limits->outsider_slots = NULL;
}

/* ---- Room ---- */

static bool fits_share(const efac_mr_limits *limits, efac_mr_usage added, efac_mr_usage freed)
{
    size_t entries = limits->held.entries - limits->in_windows.entries + added.entries;
    size_t bytes = limits->held.bytes - limits->in_windows.bytes + added.bytes;
    return entries <= limits->share.entries + freed.entries &&
           bytes <= limits->share.bytes + freed.bytes;
}

bool efac_mr_limits_allow(const efac_mr_limits *limits, size_t size, efac_mr_usage freed)
{
    if (limits->refused_bytes && limits->held.bytes + size >= limits->refused_bytes + freed.bytes) {
        return false;
    }
    return size > limits->share.bytes || fits_share(limits, (efac_mr_usage){1, size}, freed);
}

bool efac_mr_limits_are_exceeded(const efac_mr_limits *limits)
{
    return !fits_share(limits, (efac_mr_usage){0}, (efac_mr_usage){0});
}

/* Not when bytes are short: a merged registration is made before those that it replaces go. */
bool efac_mr_limits_want_merging(const efac_mr_limits *limits)
{
    return !limits->refused_bytes && limits->held.entries >= limits->share.entries / 4;
}

/* ---- Buffers that have no entry ---- */

/* Two buffers with one id would only share their counts. */
static uint64_t id_of(efac_mr_request buffer)
{
    uint64_t shape = (uint64_t)efac_mr_range_size(buffer.range) << 8 | buffer.access;
    return buffer.range.start + shape * UINT64_C(0xff51afd7ed558ccd);
}

static efac_mr_outsider *find_outsider(const efac_mr_limits *limits, efac_mr_request buffer)
{
    return (efac_mr_outsider *)efac_id_find(&limits->outsiders, id_of(buffer));
}

/* A full table gives up a slot at random, so that even of a longer cycle some buffers stay. */
static efac_mr_outsider *take_slot(efac_mr_limits *limits)
{
    if (!limits->outsider_slots) {
        limits->outsider_slots = efac_alloc(EFAC_MR_OUTSIDERS_MAX * sizeof(efac_mr_outsider));
    }
    if (limits->outsiders.count < EFAC_MR_OUTSIDERS_MAX) {
        return &limits->outsider_slots[limits->outsiders.count];
    }
    efac_mr_outsider *slot =
        &limits->outsider_slots[efac_random_below(&limits->random, EFAC_MR_OUTSIDERS_MAX)];
    efac_id_remove(&limits->outsiders, &slot->node);
    return slot;
}

static efac_mr_outsider *find_or_add_outsider(efac_mr_limits *limits, efac_mr_request buffer)
{
    efac_mr_outsider *outsider = find_outsider(limits, buffer);
    if (!outsider) {
        outsider = take_slot(limits);
        *outsider = (efac_mr_outsider){0};
        efac_id_add(&limits->outsiders, &outsider->node, id_of(buffer));
    }
    return outsider;
}

uint64_t efac_mr_limits_turn_away(efac_mr_limits *limits, efac_mr_request buffer,
                                  uint64_t idle_since)
{
    efac_mr_outsider *outsider = find_or_add_outsider(limits, buffer);
    if (idle_since >= outsider->since) {
        outsider->since = ++limits->clock;
        outsider->asks = 0;
    }
    outsider->asks += outsider->asks < EFAC_MR_ASKS_TO_EVICT;
    return outsider->asks == EFAC_MR_ASKS_TO_EVICT ? outsider->since : 0;
}

/* ---- Refusals ---- */

void efac_mr_limits_note_granted(efac_mr_limits *limits, size_t size)
{
    efac_mr_usage_add(&limits->held, size);
    if (limits->held.bytes >= limits->refused_bytes) {
        limits->refused_bytes = 0;
    }
}

/*
 * ENOMEM is how the cache learns RLIMIT_MEMLOCK, and what other processes have left of the device.
 * The limit's value would not tell: CAP_IPC_LOCK lifts it, and all pinned memory counts against it.
 */
void efac_mr_limits_note_refused(efac_mr_limits *limits, size_t size, int error)
{
    size_t bytes = limits->held.bytes + size;
    if (error == ENOMEM && (!limits->refused_bytes || bytes < limits->refused_bytes)) {
        limits->refused_bytes = bytes;
    }
    if (!limits->forget_at_us) {
        limits->forget_at_us = efac_now_us() + REFUSAL_LASTS_US;
    }
}

static void forget_old_refusals(efac_mr_limits *limits)
{
    if (!limits->forget_at_us || efac_now_us() < limits->forget_at_us) {
        return;
    }
    limits->forget_at_us = 0;
    limits->refused_bytes = 0;
    for (size_t slot = 0; slot < limits->outsiders.count; slot++) {
        limits->outsider_slots[slot].refusals = 0;
    }
}

unsigned efac_mr_limits_refusals_of(efac_mr_limits *limits, efac_mr_request buffer)
{
    forget_old_refusals(limits);
    const efac_mr_outsider *outsider = find_outsider(limits, buffer);
    return outsider ? outsider->refusals : 0;
}

void efac_mr_limits_set_refusals(efac_mr_limits *limits, efac_mr_request buffer, unsigned refusals)
{
    efac_mr_outsider *outsider =
        refusals ? find_or_add_outsider(limits, buffer) : find_outsider(limits, buffer);
    if (outsider) {
        outsider->refusals = refusals;
        outsider->since = refusals ? outsider->since : 0;
    }
}
