/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Exactly-once delivery over several rails. Every packet but link control goes through the
 * retransmit queue, so that it can be sent again on another path.
 */
#ifndef EFAC_RDM_PATH_MULTIRAIL_H
#define EFAC_RDM_PATH_MULTIRAIL_H

#include "core/rdm/base/frame.h"
#include "core/rdm/base/queue.h"
#include "core/rdm/path/path.h"

/* Like efac_begin_packet and efac_commit_packet. An EAGER_FIRST may be of any size. */
bool efac_multirail_begin(efac_endpoint *endpoint, efac_peer *peer, size_t body_size, bool control,
                          efac_outgoing *outgoing);
uint32_t efac_multirail_commit(efac_endpoint *endpoint, efac_peer *peer,
                               const efac_outgoing *outgoing, efac_header header);
/* Posts link control, and then the retransmit queue, as far as the paths have room. */
void efac_multirail_advance(efac_endpoint *endpoint, efac_peer *peer);
/* Is anything left for efac_multirail_advance to do? False for a peer with one path. */
bool efac_multirail_has_backlog(const efac_peer *peer);

/* ---- control.c ---- */

bool efac_control_is_due(const efac_multirail *paths);
void efac_control_send_due(efac_endpoint *endpoint, efac_peer *peer);
/* Makes a link control packet due again after RNR. */
void efac_control_refused(efac_multirail *paths, efac_packet_type type);
/* Sends a packet on each idle path to a peer, so that the device tests it. */
void efac_send_keepalive(efac_endpoint *endpoint, efac_peer *peer);
void efac_send_given_up(efac_endpoint *endpoint, efac_peer *peer, unsigned rail);

/* ---- failover.c ---- */

/* Returns false for a malformed packet. */
bool efac_handle_link_control(efac_endpoint *endpoint, efac_peer *peer, unsigned rail,
                              const efac_header *header, efac_body body);
/* Sends keepalives when an ACK or a SACK is overdue: a dying NIC may have swallowed it. */
void efac_multirail_review(efac_endpoint *endpoint, efac_peer *peer);

/* Counts the completed sends in the retransmit queue as lost, and leaves them there. */
void efac_multirail_count_unacknowledged(efac_endpoint *endpoint, efac_peer *peer);
/* Gives up the retransmit queue, of which the device holds nothing. RDMAs end with `code`. */
void efac_multirail_abandon(efac_endpoint *endpoint, efac_peer *peer, int code);

/* Call after acting on packets: acting may send an ACK that covers only the first of them. */
static inline void efac_multirail_owe_ack(efac_endpoint *endpoint, efac_peer *peer)
{
    peer->multirail->ack_due = true;
    efac_schedule(endpoint, peer);
}

/* Small packets keep to one path, where they are less often out of order. */
static inline uint8_t efac_multirail_home(const efac_multirail *paths)
{
    return (uint8_t)__builtin_ctz(paths->live);
}

#endif
