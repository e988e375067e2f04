/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_RDM_LINK_LINK_H
#define EFAC_RDM_LINK_LINK_H

#include "core/rdm/base/frame.h"

/* Fails only for what the user asked for: a job that stays on its node needs no device. */
int efac_rails_open(efac_endpoint *endpoint, efac_error *error);
void efac_rails_close(efac_endpoint *endpoint);
void efac_rails_review(efac_endpoint *endpoint);
/* Fails a new peer of the device if no rail to it is left. */
void efac_rails_check_new_peer(efac_endpoint *endpoint, efac_peer *peer);

/*
 * Checks that the address, which its further rails follow, can be reached, and finds or makes its
 * peer. A new one is a stranger.
 */
int efac_peer_for_address(efac_endpoint *endpoint, const efac_address *address, efac_peer **peer,
                          efac_error *error);
bool efac_peer_is_idle(const efac_peer *peer);

static inline bool efac_peer_is_quiet(const efac_peer *peer)
{
    return peer->in_flight == 0 && efac_peer_is_idle(peer) && !efac_peer_is_awaited(peer);
}
/* Frees what a peer holds outside its entry. It has no operation under way. */
void efac_peer_release(efac_endpoint *endpoint, efac_peer *peer);

/*
 * These return false when the link has no room now. They never fail the peer under the caller's
 * feet: they mark it, and its queues are emptied by the next efac_flush_peer. The raw
 * calls and efac_begin_rdma are not for a peer that has paths.
 */
bool efac_begin_raw(efac_endpoint *endpoint, efac_peer *peer, size_t size, bool control,
                    efac_outgoing *outgoing);
void efac_commit_raw(efac_endpoint *endpoint, efac_peer *peer, const efac_outgoing *outgoing,
                     uint32_t immediate);
bool efac_begin_packet(efac_endpoint *endpoint, efac_peer *peer, size_t body_size,
                       efac_outgoing *outgoing);
/* Gives the header its sequence number, and returns that. */
uint32_t efac_commit_packet(efac_endpoint *endpoint, efac_peer *peer, const efac_outgoing *outgoing,
                            efac_header header);
/* With `bounce` the slot comes with a registered packet buffer. */
efac_srd_tx *efac_begin_rdma(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer,
                             bool bounce);
/* Attaches a peer of this node if need be. Returns false if it has failed. */
bool efac_attach(efac_endpoint *endpoint, efac_peer *peer);

/* Sends now, or queues a copy. */
void efac_send_control(efac_endpoint *endpoint, efac_peer *peer, efac_header header,
                       const void *body, size_t body_size);
void efac_send_reply(efac_endpoint *endpoint, efac_peer *peer, efac_packet_type type,
                     uint32_t message_id, const void *body, size_t body_size);
void efac_flush_packets(efac_endpoint *endpoint, efac_peer *peer);

void efac_handle_reset(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header);
void efac_handle_reset_reply(efac_endpoint *endpoint, efac_peer *peer, bool agreed);
/* Over several rails a RESET could be lost, and nothing would send it again. */
bool efac_can_reset(const efac_peer *peer);
void efac_start_reset(efac_endpoint *endpoint, efac_peer *peer);
/* A reset does not wait for these, so one may outlive its session. It never starts one. */
efac_peer *efac_sender_of_unsequenced(efac_endpoint *endpoint, const efac_conn_header *conn_header,
                                      efac_packet_type type);
/* Returns false if the introduction is from a session that has ended. */
bool efac_join_connection(efac_endpoint *endpoint, efac_peer *peer, uint32_t handle);

/* Frees the strangers whose resets are done, and starts more if there are too many. */
void efac_evict_implicit_peers(efac_endpoint *endpoint);
/* Returns true if one was freed now; otherwise try again after a pause. */
bool efac_free_an_address_handle(efac_endpoint *endpoint);

/* For one that has no operation under way. */
void efac_evict_peer(efac_endpoint *endpoint, efac_peer *peer);

/* Frees those that have ended, if it is time to look. */
void efac_departures_review(efac_endpoint *endpoint);

/* Tries the rails in the set `rails`, and returns the keys of those that took it. */
efac_device_keys efac_register_buffer(efac_endpoint *endpoint, efac_registration *registration,
                                      unsigned rails, const void *base, size_t size,
                                      unsigned access);
/* The same for a window, on every rail. */
efac_device_keys efac_register_window(efac_endpoint *endpoint, efac_registration *registration,
                                      const void *base, size_t size, unsigned access);
void efac_deregister_buffer(efac_endpoint *endpoint, efac_registration *registration);

#endif
