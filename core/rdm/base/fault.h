/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_RDM_BASE_FAULT_H
#define EFAC_RDM_BASE_FAULT_H

#include "core/rdm/base/peer.h"

extern const efac_error efac_ended;

/* Only marks the peer, so it is safe in the middle of an operation. */
void efac_peer_fail(efac_endpoint *endpoint, efac_peer *peer, int code, const efac_error *error);
void efac_fail_peer_with_status(efac_endpoint *endpoint, efac_peer *peer, const efac_srd_rail *rail,
                                unsigned status);
void efac_peer_report_failure(efac_endpoint *endpoint, efac_peer *peer);

/* Does its work hold a cause of failure that has yet to be reported, and cannot be guessed? */
bool efac_peer_holds_cause(const efac_peer *peer);

/* Only marks the rail. The next chores retire it, when no completion of it is half handled. */
EFAC_COLD void efac_rail_note_failure(efac_endpoint *endpoint, efac_srd_rail *rail,
                                      unsigned status);

EFAC_COLD void efac_drop_malformed(efac_endpoint *endpoint);
bool efac_stop_resetting(efac_endpoint *endpoint, efac_peer *peer);
/* The device may report a peer that has finalized as gone, reset, silent or unreachable. */
bool efac_may_have_ended(int code);

/* Accounts for a packet that will never arrive. */
void efac_packet_lost(efac_endpoint *endpoint, efac_peer *peer, const efac_packet *packet);
void efac_drop_queued_packet(efac_endpoint *endpoint, efac_peer *peer, efac_packet_copy *copy);
bool efac_is_a_loss(const efac_peer *peer, int32_t rank);
void efac_drop_queued_packets(efac_endpoint *endpoint, efac_peer *peer);

#endif
