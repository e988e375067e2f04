/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tells a receiver that is slow from one that is starved: that waits, perhaps through other ranks,
 * for a send that its own throttle holds back. What a rank waits for cannot be known, so its
 * behaviour is judged, each time that it has polled for a spell. It is starved if
 *
 *   - its unexpected messages have not shrunk, or
 *   - it took them only rarely, and none of its posted receives was matched.
 *
 * So a spell either drains the queue or ends in an overdraft, and no wait lasts for ever.
 */
#ifndef EFAC_RDM_TAG_STARVATION_H
#define EFAC_RDM_TAG_STARVATION_H

#include "core/rdm/base/endpoint.h"

/* A spell takes at least this many reviews, so time spent outside MPI hardly counts. */
#define EFAC_SPELL_REVIEWS_MIN 20

/* Begins a new spell. */
void efac_starvation_restart(efac_endpoint *endpoint);
/* Counts 64 polls. Returns true if they end a spell in which the application was starved. */
bool efac_starvation_review(efac_endpoint *endpoint);

#endif
