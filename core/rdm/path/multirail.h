/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The link to a peer when both ends have several rails. Path N joins our rail N to its rail N.
 * Everything but a signal goes through the journal, so that it can be sent again on another path.
 */
#ifndef EFAC_RDM_PATH_MULTIRAIL_H
#define EFAC_RDM_PATH_MULTIRAIL_H

#include "core/rdm/base/frame.h"
#include "core/rdm/path/path.h"

/* As efac_begin_packet and efac_commit_packet. A EAGER_FIRST may be of any size. */
bool efac_multirail_begin(efac_endpoint *endpoint, efac_peer *peer, size_t body_size, bool control,
                          efac_outgoing *outgoing);
uint32_t efac_multirail_commit(efac_endpoint *endpoint, efac_peer *peer,
                               const efac_outgoing *outgoing, efac_header header);
/* Posts what the paths have room for: signals, refused packets, then the journal. */
void efac_multirail_advance(efac_endpoint *endpoint, efac_peer *peer);
/* Has efac_multirail_advance, or efac_stripes_finish, anything left to do? */
bool efac_multirail_have_backlog(const efac_multirail *paths);
bool efac_multirail_are_idle(const efac_multirail *paths);
void efac_path_completed(efac_endpoint *endpoint, unsigned path, efac_srd_tx *tx, unsigned status);

static const efac_body no_body;

static inline bool has_conn_header(const efac_peer *peer)
{
    return peer->obstacles & EFAC_OBSTACLE_NO_HANDLE;
}

static inline efac_header efac_ack_header(const efac_peer *peer, bool wants_answer)
{
    return (efac_header){.kind = EFAC_PACKET_ACK, .ack = {peer->receive_sequence, wants_answer}};
}

bool efac_control_is_due(const efac_multirail *paths);
void efac_control_send_due(efac_endpoint *endpoint, efac_peer *peer);
void efac_control_refused(efac_multirail *paths, efac_packet_type type);

/* Makes the device find out whether each idle path to a peer of the device still works. */
void efac_send_keepalive(efac_endpoint *endpoint, efac_peer *peer);
/* Its device reaches ours, so it would wait for ever for what we no longer send. */
void efac_send_given_up(efac_endpoint *endpoint, efac_peer *peer);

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
/* For a closing endpoint: counts as lost what the peer has not acknowledged. */
void efac_multirail_count_unacknowledged(efac_endpoint *endpoint, efac_peer *peer);
/* Purges without a SACK, and ends each operation with `code`. The device holds none of them. */
void efac_multirail_abandon(efac_endpoint *endpoint, efac_peer *peer, int code);
bool efac_handle_multirail_control(efac_endpoint *endpoint, efac_peer *peer,
                                   const efac_header *header, efac_body body);
/* Returns false for a malformed packet. */
bool efac_handle_link_control(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                              efac_body body);

/* Probes when an acknowledgement or a SACK is overdue: a dying NIC may have swallowed it. */
void efac_multirail_review(efac_endpoint *endpoint, efac_peer *peer);

#endif
