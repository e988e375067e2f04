/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Failed peers and lost sends. What a failed peer has sent is still delivered. The user is told
 * once, and if the peer may simply have finalized, only when something is lost by it.
 *
 *            efac_peer_fail            its last packets have
 *   working ----------------> failed ------------------------> drained
 *                               |        had time to arrive       |
 *                        the next flush fails            periodic work fails the
 *                        what is queued for it           operations that await it
 */
#ifndef EFAC_RDM_BASE_FAULT_H
#define EFAC_RDM_BASE_FAULT_H

#include "core/rdm/base/queue.h"

extern const efac_error efac_peer_ended;

/* Could a peer that has finalized cause this failure? */
bool efac_may_have_ended(int code);
/* These only mark, so they are safe in the middle of an operation. */
void efac_peer_fail(efac_endpoint *endpoint, efac_peer *peer, int code, const efac_error *error);
void efac_fail_peer_with_status(efac_endpoint *endpoint, efac_peer *peer, const efac_srd_rail *rail,
                                unsigned status);
EFAC_COLD void efac_rail_note_failure(efac_endpoint *endpoint, efac_srd_rail *rail,
                                      unsigned status);
/* Queues the error event of a failed peer, unless it has had one. */
void efac_peer_report_failure(efac_endpoint *endpoint, efac_peer *peer);
/* Does a failed peer's work still hold an unreported cause, or the id of a partial send? */
bool efac_peer_must_keep_work(const efac_peer *peer);
/* Returns whether a reset was pending. */
bool efac_stop_resetting(efac_endpoint *endpoint, efac_peer *peer);
EFAC_COLD void efac_drop_malformed(efac_endpoint *endpoint);

/* ---- loss.c: a send is counted as its request, or once that is complete, as its packet ---- */

void efac_lose_send(efac_endpoint *endpoint, efac_peer *peer, efac_envelope envelope, size_t size,
                    bool may_have_arrived);
/* Does this packet begin a send that has been reported complete? */
bool efac_begins_completed_send(const efac_peer *peer, const efac_header *header, efac_body body);
/* Notes a loss if packets of this type carry part of a longer message. */
void efac_lose_payload(efac_endpoint *endpoint, efac_peer *peer, efac_packet_type type);
void efac_lose_packet(efac_endpoint *endpoint, efac_peer *peer, const efac_packet *packet,
                      bool may_have_arrived);
void efac_lose_queued_packet(efac_endpoint *endpoint, efac_peer *peer, efac_packet_copy *copy);

#endif
