/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_RDM_EP_EP_H
#define EFAC_RDM_EP_EP_H

#include "core/rdm/base/peer.h"

/* Frees the endpoint and all that it holds. */
void efac_endpoint_destroy(efac_endpoint *endpoint);

#define EFAC_POLL_BATCH 64

/* Acts on what has arrived or completed; sends only the replies to that. Frees no peer. */
int efac_poll_links(efac_endpoint *endpoint);
/* From now on every progress call polls the device, in the way that its rails need. */
void efac_start_polling_device(efac_endpoint *endpoint);
/* efac_progress, for a caller that holds the lock and will deal with the completions. */
int efac_progress_locked(efac_endpoint *endpoint);

void efac_dispatch(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                   efac_body body);

void efac_flush_peer(efac_endpoint *endpoint, efac_peer *peer);
void efac_flush_waiting(efac_endpoint *endpoint);

/* Does nothing until the probe interval has passed. */
void efac_watchdog_sweep(efac_endpoint *endpoint);
/* Ends the receives that have waited long for a peer that has failed and been heard out. */
void efac_watchdog_fail_receives(efac_endpoint *endpoint, efac_peer *peer);

/* Ends what a failed peer has queued for sending. */
void efac_peer_fail_queued(efac_endpoint *endpoint, efac_peer *peer);
/*
 * Notices a peer of this node that has closed, and ends what waits for a failed peer. Call it only
 * when the links are empty: the peer's last words may be in them.
 */
void efac_peer_check_on(efac_endpoint *endpoint, efac_peer *peer);
/* Frees a peer's operations and packets, for an endpoint that is going. */
void efac_peer_abandon(efac_endpoint *endpoint, efac_peer *peer);

/* Does a closing endpoint send this packet again, after it completed with this status? */
bool efac_close_reposts(efac_packet_type type, bool resource_management, unsigned status);

#endif
