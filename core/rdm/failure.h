/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A peer that cannot be sent to. What it has sent is still delivered. The user hears of it once,
 * and only when something is lost: a peer that finalizes before our HANDSHAKE arrives is no error.
 */
#ifndef EFAC_RDM_FAILURE_H
#define EFAC_RDM_FAILURE_H

#include "core/rdm/endpoint.h"

/* Only marks the peer, so it is safe in the middle of an operation. */
void efac_peer_fail(efac_endpoint *endpoint, efac_peer *peer, int code, const efac_error *error);
void efac_peer_report_failure(efac_endpoint *endpoint, efac_peer *peer);
/* Ends what a failed peer has queued for sending. */
void efac_peer_fail_queued(efac_endpoint *endpoint, efac_peer *peer);
/*
 * Notices a peer of this node that has closed, and ends what waits for a failed peer. Call it only
 * when the links are empty: the peer's last words may be in them.
 */
void efac_peer_check_on(efac_endpoint *endpoint, efac_peer *peer);
/* Frees a peer's operations and packets, for an endpoint that is going. */
void efac_peer_abandon(efac_endpoint *endpoint, efac_peer *peer);

/* Accounts for a packet that will never arrive. */
void efac_packet_lost(efac_endpoint *endpoint, efac_peer *peer, const efac_packet *packet);
void efac_drop_queued_packet(efac_endpoint *endpoint, efac_peer *peer, efac_packet_copy *copy);

/* Does its work hold a cause of failure that has yet to be reported, and cannot be guessed? */
bool efac_peer_holds_cause(const efac_peer *peer);

#endif
