/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/mr_releases.h"

#include "core/util/clock.h"

#define LOCK_TRIES 10000
/* Set in the log's count when a release could not be logged, which makes the log overflow. */
#define RELEASE_MISSED (1U << 31)

/* Gives up after LOCK_TRIES: the lock's holder may be the code that a signal has interrupted. */
static bool lock_releases(efac_mr_releases *releases)
{
    for (unsigned tries = 0; tries < LOCK_TRIES; tries++) {
        if (!atomic_flag_test_and_set_explicit(&releases->lock, memory_order_acquire)) {
            return true;
        }
    }
    atomic_fetch_or(&releases->count, RELEASE_MISSED);
    return false;
}

static void unlock_releases(efac_mr_releases *releases)
{
    atomic_flag_clear_explicit(&releases->lock, memory_order_release);
}

static void store_release(efac_mr_releases *releases, unsigned index, efac_mr_range range)
{
    atomic_store_explicit(&releases->starts[index], range.start, memory_order_relaxed);
    atomic_store_explicit(&releases->ends[index], range.end, memory_order_relaxed);
}

/* Merges into a logged range: hooks and the kernel repeat pages, and freed blocks often adjoin. */
static bool extend_release(efac_mr_releases *releases, unsigned count, efac_mr_range range)
{
    for (unsigned i = count; i-- > 0;) {
        efac_mr_range logged = {releases->starts[i], releases->ends[i]};
        if (logged.start <= range.end && range.start <= logged.end) {
            store_release(releases, i, efac_mr_range_spanning(logged, range));
            return true;
        }
    }
    return false;
}

static void log_release(efac_mr_releases *releases, efac_mr_range range)
{
    unsigned count = atomic_load(&releases->count);
    if (count > EFAC_MR_RELEASES_MAX || extend_release(releases, count, range)) {
        return;
    }
    if (count < EFAC_MR_RELEASES_MAX) {
        store_release(releases, count, range);
    }
    atomic_fetch_add(&releases->count, 1);
}

void efac_mr_releases_add(efac_mr_releases *releases, efac_mr_range range)
{
    if (lock_releases(releases)) {
        log_release(releases, range);
        unlock_releases(releases);
    }
}

efac_mr_range efac_mr_releases_take(efac_mr_releases *releases)
{
    for (unsigned tries = 0; !lock_releases(releases); tries++) {
        efac_let_others_run(tries);
    }
    unsigned count = atomic_load(&releases->count);
    efac_mr_range range = EFAC_ALL_MEMORY;
    if (count > EFAC_MR_RELEASES_MAX) {
        atomic_store(&releases->count, 0);
    } else {
        range = (efac_mr_range){releases->starts[count - 1], releases->ends[count - 1]};
        atomic_fetch_sub(&releases->count, 1);
    }
    unlock_releases(releases);
    return range;
}
