/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/mr_sightings.h"

#include "core/util/error.h"
#include "core/util/random.h"

#include <stdlib.h>

static bool overlap(efac_mr_range a, efac_mr_range b)
{
    return a.start < b.end && b.start < a.end;
}

void efac_mr_sightings_add(efac_mr_sightings *sightings, efac_mr_range range)
{
    if (!sightings->ranges) {
        sightings->ranges = efac_alloc(EFAC_MR_SIGHTINGS_MAX * sizeof range);
    }
    for (size_t slot = 0; slot < sightings->count; slot++) {
        efac_mr_range *other = &sightings->ranges[slot];
        if (other->end == range.start || other->start == range.end) {
            *other = efac_mr_range_spanning(*other, range);
            return;
        }
    }
    size_t slot = sightings->count < EFAC_MR_SIGHTINGS_MAX
                      ? sightings->count++
                      : efac_random_below(&sightings->random, EFAC_MR_SIGHTINGS_MAX);
    sightings->ranges[slot] = range;
}

bool efac_mr_sightings_overlap(const efac_mr_sightings *sightings, efac_mr_range range)
{
    for (size_t slot = 0; slot < sightings->count; slot++) {
        if (overlap(sightings->ranges[slot], range)) {
            return true;
        }
    }
    return false;
}

void efac_mr_sightings_drop(efac_mr_sightings *sightings, efac_mr_range released)
{
    for (size_t slot = sightings->count; slot-- > 0;) {
        if (overlap(sightings->ranges[slot], released)) {
            sightings->ranges[slot] = sightings->ranges[--sightings->count];
        }
    }
}

void efac_mr_sightings_clear(efac_mr_sightings *sightings)
{
    free(sightings->ranges);
    *sightings = (efac_mr_sightings){0};
}
