/* SPDX-License-Identifier: BSD-3-Clause */
/* Putting packets on a peer's link, whichever it is. */
#ifndef EFAC_RDM_TRANSMIT_H
#define EFAC_RDM_TRANSMIT_H

#include "core/rdm/endpoint.h"

/* Room on a link. It must be committed before anything else is sent. */
typedef struct efac_outgoing {
    uint8_t *bytes; /* where the caller writes */
    void *slot;
    size_t size;
} efac_outgoing;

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

/* Makes progress calls look at the peer until its queues are empty. */
void efac_schedule(efac_endpoint *endpoint, efac_peer *peer);
void efac_queue_packet(efac_endpoint *endpoint, efac_peer *peer, efac_packet_copy *copy);
void efac_queue_transfer(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer,
                         const efac_transfer_methods *methods);
/* As efac_queue_transfer, but starts at once unless other transfers are waiting. */
void efac_start_transfer(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer,
                         const efac_transfer_methods *methods);
void efac_flush_packets(efac_endpoint *endpoint, efac_peer *peer);

/* Writes a packet as it is, and its immediate, into a slot of efac_framed_size. */
void efac_frame(const efac_endpoint *endpoint, const efac_peer *peer, efac_srd_tx *tx,
                bool has_conn_header, efac_header header, efac_body body);

/* Pauses the peer, for longer each time until something gets through. */
void efac_back_off(efac_endpoint *endpoint, efac_peer *peer);
void efac_end_back_off(efac_peer *peer);
/* May a peer that is backing off be sent a packet now? */
bool efac_pause_is_over(efac_peer *peer);

static inline size_t efac_framed_size(const efac_endpoint *endpoint, bool has_conn_header,
                                      size_t body_size)
{
    size_t conn_header = has_conn_header ? efac_conn_header_size(endpoint->address.more_rails) : 0;
    return conn_header + sizeof(efac_header) + body_size;
}

static inline size_t efac_headers_size(const efac_endpoint *endpoint, const efac_peer *peer)
{
    return efac_framed_size(endpoint, peer->obstacles & EFAC_OBSTACLE_NO_HANDLE, 0);
}

static inline size_t efac_body_max(const efac_endpoint *endpoint, const efac_peer *peer)
{
    return peer->packet_max - efac_headers_size(endpoint, peer);
}

EFAC_INLINE void efac_note_posted_to(efac_peer *peer, efac_srd_tx *tx,
                                     const efac_srd_destination *to)
{
    tx->owner = peer;
    peer->in_flight++;
    efac_srd_remote_use(to->remote);
}

EFAC_INLINE void efac_note_posted(efac_peer *peer, efac_srd_tx *tx)
{
    efac_note_posted_to(peer, tx, &peer->srd);
}

#endif
