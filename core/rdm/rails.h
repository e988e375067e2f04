/* SPDX-License-Identifier: BSD-3-Clause */
/* The endpoint's NICs: opening them, polling several, and giving up one that has failed. */
#ifndef EFAC_RDM_RAILS_H
#define EFAC_RDM_RAILS_H

#include "core/rdm/endpoint.h"

/* Fails only for what the user asked for: a job that stays on its node needs no device. */
int efac_rails_open(efac_endpoint *endpoint, efac_error *error);
void efac_rails_close(efac_endpoint *endpoint);

/* Only marks the rail. The next chores retire it, when no completion of it is half handled. */
EFAC_COLD void efac_rail_note_failure(efac_endpoint *endpoint, efac_srd_rail *rail,
                                      unsigned status);
void efac_rails_review(efac_endpoint *endpoint);
/* Fails a new peer of the device if no rail to it is left. */
void efac_rails_check_new_peer(efac_endpoint *endpoint, efac_peer *peer);

#define EFAC_FOREACH_RAIL(each, endpoint)                                                   \
    for (efac_srd_rail * (each) = (endpoint)->rail, *each##_end = efac_rails_end(endpoint); \
         (each) != each##_end; (each)++)

static inline efac_srd_rail *efac_rails_end(const efac_endpoint *endpoint)
{
    return endpoint->rail ? endpoint->rail + endpoint->rail_count : NULL;
}

#endif
