/* SPDX-License-Identifier: BSD-3-Clause */
/* What waits for a peer's link: parcels first, then sends in their order, then transfers. */
#ifndef EFAC_RDM_BACKLOG_H
#define EFAC_RDM_BACKLOG_H

#include "core/rdm/endpoint.h"

/* A nonblocking send may be held for coalescing only behind this many packets in flight. */
#define EFAC_HOLD_BEHIND 8
#define EFAC_COALESCED_SIZE_MAX EFAC_KIB

void efac_flush_peer(efac_endpoint *endpoint, efac_peer *peer);
void efac_flush_waiting(efac_endpoint *endpoint);

/* Not over several rails, where a purge hands each operation back on its own. */
static inline bool efac_can_coalesce(const efac_peer *peer, const efac_request *request)
{
    return peer->link == EFAC_LINK_SRD && !efac_is_multirail(peer) &&
           request->size <= EFAC_COALESCED_SIZE_MAX && !(request->envelope.flags & EFAC_SEND_SYNC);
}

#endif
