/* SPDX-License-Identifier: BSD-3-Clause */
/* What link/ offers the folders above it. */
#ifndef EFAC_RDM_LINK_LINK_H
#define EFAC_RDM_LINK_LINK_H

#include "core/rdm/path/multirail.h"

/* ---- rails.c ---- */

/* Fails only for a setting that cannot be met: a job that stays on its node needs no device. */
int efac_rails_open(efac_endpoint *endpoint, efac_error *error);
void efac_rails_close(efac_endpoint *endpoint);
/* From now on every progress call polls the device. */
void efac_start_polling_device(efac_endpoint *endpoint);
/* Retires failed rails, which must not happen in the middle of a poll. */
void efac_rails_review(efac_endpoint *endpoint);

/* ---- peers.c ---- */

/* Finds the peer of an address (its further rails follow it), or makes an implicit one. */
int efac_peer_for_address(efac_endpoint *endpoint, const efac_address *address, efac_peer **peer,
                          efac_error *error);
/* Frees what an idle peer holds outside its entry. */
void efac_peer_release(efac_endpoint *endpoint, efac_peer *peer);
/* Idle: nothing is queued, under way or unacknowledged. Quiet: nor in flight or awaited. */
bool efac_peer_is_idle(const efac_peer *peer);
bool efac_peer_is_quiet(const efac_peer *peer);

/* ---- send.c ---- */

/*
 * These return false when the link has no room now. If the peer fails meanwhile it is only marked,
 * and the next flush empties its queues. A raw packet has no headers, and needs a single path.
 */
bool efac_begin_packet(efac_endpoint *endpoint, efac_peer *peer, size_t body_size,
                       efac_outgoing *outgoing);
bool efac_begin_raw(efac_endpoint *endpoint, efac_peer *peer, size_t size, efac_outgoing *outgoing);
/* Copies payload into a packet that has been begun. */
EFAC_INLINE void efac_write_payload(efac_link link, void *to, const void *from, size_t size)
{
    if (link == EFAC_LINK_SRD) {
        efac_copy(to, from, size);
    } else {
        efac_overwrite(to, from, size);
    }
}

/* Gives the header its sequence number, and returns that. */
uint32_t efac_commit_packet(efac_endpoint *endpoint, efac_peer *peer, const efac_outgoing *outgoing,
                            efac_header header);
void efac_commit_raw(efac_endpoint *endpoint, efac_peer *peer, const efac_outgoing *outgoing,
                     uint32_t immediate);
/* These send now, or queue a copy. */
void efac_send_control(efac_endpoint *endpoint, efac_peer *peer, efac_header header,
                       const void *body, size_t body_size);
void efac_send_reply(efac_endpoint *endpoint, efac_peer *peer, efac_packet_type type,
                     uint32_t message_id, const void *body, size_t body_size);
void efac_flush_packets(efac_endpoint *endpoint, efac_peer *peer);
/* Maps the inbox of a peer on this node, if need be. Returns false if the peer has failed. */
bool efac_attach(efac_endpoint *endpoint, efac_peer *peer);

/* ---- connection.c ---- */

/* Finds or makes the sender; NULL for a stale packet. Returns false for a malformed one. */
bool efac_accept_conn_header(efac_endpoint *endpoint, const efac_packet *packet,
                             efac_peer **sender);
void efac_start_reset(efac_endpoint *endpoint, efac_peer *peer);
void efac_handle_reset(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header);
void efac_handle_reset_reply(efac_endpoint *endpoint, efac_peer *peer, bool agreed);

/* ---- eviction.c and departures.c ---- */

/* Frees the implicit peers whose resets are done, and starts the resets that are wanted. */
void efac_evict_implicit_peers(efac_endpoint *endpoint);
/* Frees an idle implicit peer. */
void efac_evict_peer(efac_endpoint *endpoint, efac_peer *peer);
/* Frees the peers that are no longer needed and have ended, if it is time to look. */
void efac_departures_review(efac_endpoint *endpoint);

/* ---- registration.c ---- */

/* One buffer, registered for peers' RDMA on each rail. */
typedef struct efac_registration {
    efac_mr *on_rail[EFAC_RAILS_MAX];
    bool of_window;
} efac_registration;

static inline bool efac_may_copy_large(const efac_endpoint *endpoint)
{
    return !(endpoint->config.disabled & EFAC_FEATURE_LARGE_COPIES);
}

/* Without a helper thread, a large message in packets would wait for its sender's next call. */
static inline bool efac_shuns_copies(const efac_endpoint *endpoint)
{
    return endpoint->lacks_helper || !efac_may_copy_large(endpoint);
}

/* Below 1 MiB, copying a message once costs less than two firmware commands at each end. */
static inline bool efac_registers_at_once(const efac_endpoint *endpoint, size_t size)
{
    return size >= EFAC_MIB || efac_shuns_copies(endpoint);
}

/* Is a message's buffer better registered than copied through packets? Asking counts as a use. */
bool efac_registering_pays(efac_endpoint *endpoint, const void *base, size_t size);
/* Returns the keys of those `rails` that took the buffer. Set `of_window` first. */
efac_device_keys efac_register_buffer(efac_endpoint *endpoint, efac_registration *registration,
                                      unsigned rails, const void *base, size_t size,
                                      unsigned access);
/* The same on one rail, and leaves the others alone. Returns whether the rail took the buffer. */
bool efac_register_on_rail(efac_endpoint *endpoint, efac_registration *registration, unsigned index,
                           const void *base, size_t size, unsigned access);
/* With `revoke` the keys stop working at once, even for the registrations' other users. */
void efac_deregister_buffer(efac_endpoint *endpoint, efac_registration *registration, bool revoke);

/* ---- completion.c ---- */

void efac_handle_unusual_completion(efac_endpoint *endpoint, unsigned rail, efac_srd_tx *tx,
                                    unsigned status);

/* Acts on a send completion. `several_rails` is a constant; if false, no peer is multirail. */
EFAC_INLINE void efac_handle_completion(efac_endpoint *endpoint, unsigned rail, efac_srd_tx *tx,
                                        unsigned status, bool several_rails)
{
    efac_peer *peer = tx->owner;
    if (EFAC_UNLIKELY(status != EFAC_SRD_OK || tx->rdma_context ||
                      peer->obstacles & EFAC_OBSTACLE_BACKING_OFF)) {
        efac_handle_unusual_completion(endpoint, rail, tx, status);
    }
    efac_path_release(endpoint, rail, several_rails ? efac_path_of(peer, rail) : NULL, tx);
    if (several_rails && efac_multirail_has_backlog(peer)) {
        efac_schedule(endpoint, peer);
    }
}

#endif
