/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The end of a path. Once its work requests are back, a PATH_DOWN asks the peer to take nothing
 * more from it. The SACK that answers says what did arrive, and the rest is replayed on the others.
 */
#ifndef EFAC_RDM_FAILOVER_H
#define EFAC_RDM_FAILOVER_H

#include "core/rdm/paths.h"

/* These only mark, so they are safe in the middle of an operation. The last path fails the peer. */
void efac_path_fail(efac_endpoint *endpoint, efac_peer *peer, unsigned path, unsigned status);
/* For a path that could not be set up. */
void efac_path_refuse(efac_endpoint *endpoint, efac_peer *peer, unsigned path, int code,
                      const efac_error *error);
void efac_peer_has_given_up(efac_endpoint *endpoint, efac_peer *peer);

/* Did the packet in hand come on a path that the peer has had fenced? Counts it if so. */
bool efac_multirail_arrival_is_late(efac_endpoint *endpoint, const efac_peer *peer);
/* After acting on packets, not before: acting may send an ACK that covers only the first. */
void efac_multirail_owe_ack(efac_endpoint *endpoint, efac_peer *peer);
/* Both return false if the peer claims a packet that was never sent. */
bool efac_multirail_acknowledge(efac_peer *peer, uint32_t received);
bool efac_handle_sack(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                      const efac_sack *sack);
void efac_handle_path_down(efac_endpoint *endpoint, efac_peer *peer, uint32_t down,
                           uint32_t revoke);

/* Probes when an acknowledgement or a SACK is overdue: a dying NIC may have swallowed it. */
void efac_multirail_review(efac_endpoint *endpoint, efac_peer *peer);
/* For a closing endpoint: counts as lost what the peer has not acknowledged. */
void efac_multirail_count_unacknowledged(efac_endpoint *endpoint, efac_peer *peer);
/* Purges without a SACK, and ends each operation with `code`. The device holds none of them. */
void efac_multirail_abandon(efac_endpoint *endpoint, efac_peer *peer, int code);

#endif
