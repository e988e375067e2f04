/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A log of memory released since the registration cache last looked. Releases are reported from
 * inside free() and munmap(), on any thread, where nothing may allocate, so the cache applies them
 * later.
 */
#ifndef EFAC_SRD_MR_RELEASES_H
#define EFAC_SRD_MR_RELEASES_H

#include "core/util/compiler.h"

#include <stdatomic.h>
#include <stdint.h>

#define EFAC_MR_RELEASES_MAX 256
#define EFAC_ALL_MEMORY ((efac_mr_range){0, UINTPTR_MAX})

typedef struct efac_mr_range {
    uintptr_t start;
    uintptr_t end;
} efac_mr_range;

/* A zeroed log is empty. */
typedef struct efac_mr_releases {
    atomic_flag lock;
    _Atomic unsigned count; /* above EFAC_MR_RELEASES_MAX: any memory may have been released */
    /* Atomic, since signal handlers write them too. */
    _Atomic uintptr_t starts[EFAC_MR_RELEASES_MAX];
    _Atomic uintptr_t ends[EFAC_MR_RELEASES_MAX];
} efac_mr_releases;

/* Safe on any thread, in a signal handler and inside the allocator. */
void efac_mr_releases_add(efac_mr_releases *releases, efac_mr_range range);
/* Takes a range from a log that is not empty. After an overflow it is EFAC_ALL_MEMORY. */
efac_mr_range efac_mr_releases_take(efac_mr_releases *releases);

static inline size_t efac_mr_range_size(efac_mr_range range)
{
    return range.end - range.start;
}

static inline bool efac_mr_range_covers(efac_mr_range outer, efac_mr_range inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline efac_mr_range efac_mr_range_spanning(efac_mr_range a, efac_mr_range b)
{
    return (efac_mr_range){efac_min(a.start, b.start), efac_max(a.end, b.end)};
}

#endif
