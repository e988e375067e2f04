/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tells a receiver that is slow from one that is starved: that waits, perhaps through other ranks,
 * for a send that its own throttle holds back. What a rank waits for cannot be known, so it counts
 * as starved once it has polled for a *spell* without its unexpected messages shrinking.
 *
 * So the queue drains or an overdraft comes, and no wait lasts for ever. Each overdraft lengthens
 * the spell, until it outlasts the waits of a receiver that is only slow.
 */
#ifndef EFAC_RDM_TAG_STARVATION_H
#define EFAC_RDM_TAG_STARVATION_H

#include "core/rdm/base/endpoint.h"

/* A spell takes at least this many polls, so time spent outside MPI hardly counts. */
#define EFAC_SPELL_POLLS_MIN 20

/* Begins a new spell. */
void efac_starvation_restart(efac_endpoint *endpoint);
/* Counts a poll. Returns true if it ends a spell. */
bool efac_starvation_review(efac_endpoint *endpoint);

#endif
