/* SPDX-License-Identifier: BSD-3-Clause */
/* Buffers that have been used once and not registered, for as long as their pages stay the same. */
#ifndef EFAC_SRD_MR_SIGHTINGS_H
#define EFAC_SRD_MR_SIGHTINGS_H

#include "core/srd/mr_releases.h"

#include <stdbool.h>

/* Searching this many takes a small part of the time that copying one buffer does. */
#define EFAC_MR_SIGHTINGS_MAX 1024

/* A zeroed set is empty. */
typedef struct efac_mr_sightings {
    efac_mr_range *ranges;
    size_t count;
    uint64_t random;
} efac_mr_sightings;

/*
 * Neighbours share an entry, so the blocks of an array take few. A full set gives one up at random,
 * so that even of a longer cycle some buffers are found again.
 */
void efac_mr_sightings_add(efac_mr_sightings *sightings, efac_mr_range range);
bool efac_mr_sightings_overlap(const efac_mr_sightings *sightings, efac_mr_range range);
void efac_mr_sightings_drop(efac_mr_sightings *sightings, efac_mr_range released);
void efac_mr_sightings_clear(efac_mr_sightings *sightings);

#endif
