/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeping the implicit AV within its bound, and finding room for an address handle. MPI cannot
 * drop a peer's packets, so a stranger goes only after a reset that both ends agree on.
 */
#ifndef EFAC_RDM_EVICTION_H
#define EFAC_RDM_EVICTION_H

#include "core/rdm/endpoint.h"

/* Frees the strangers whose resets are done, and starts more if there are too many. */
void efac_evict_implicit_peers(efac_endpoint *endpoint);
/* Returns true if one was freed now; otherwise try again after a pause. */
bool efac_free_an_address_handle(efac_endpoint *endpoint);

void efac_handle_reset(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header);
void efac_handle_reset_reply(efac_endpoint *endpoint, efac_peer *peer, bool agreed);

/* For one that has no operation under way. */
void efac_evict_peer(efac_endpoint *endpoint, efac_peer *peer);

#endif
