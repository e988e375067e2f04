/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The sending side of matched messages. A send that takes several packets, or awaits a reply, has
 * an efac_tx_op:
 *
 *            EAGER_FIRST                  the last DATA is out, and any SYNC_ACK is in
 *   queued --------------> sending DATA ------------------------------------------------> complete
 *     |                         ^ CTS; further ones grant more packets                      ^
 *     '- RTS, any head ---> awaiting a reply ---------------------- FIN --------------------'
 *
 * A large message that is all head (see head.h) goes as a synchronous eager one.
 */
#ifndef EFAC_RDM_TAG_TX_OP_H
#define EFAC_RDM_TAG_TX_OP_H

#include "core/rdm/link/link.h"
#include "core/rdm/tag/bounce.h"

/* A nonblocking send may be held to share a packet only behind this many packets in flight. */
#define EFAC_HOLD_BEHIND 8
#define EFAC_COALESCED_SIZE_MAX EFAC_KIB
/* In shared memory the reader unpacks one packet while the next is packed, so those are short. */
#define EFAC_SHM_SHORT_CHUNK (4 * EFAC_KIB)

typedef struct efac_tx_op {
    efac_op op;
    uint32_t id;
    uint32_t stream; /* the immediate of its first headerless packet, or 0 */
    efac_peer *peer;
    efac_request *request;
    size_t sent;
    size_t unasked; /* how much goes in packets without a CTS: a head, or an eager message */
    size_t size;    /* how much is to go in packets */
    size_t granted; /* how much of that the receiver has room for */
    efac_registration *registration; /* while the receiver may read the buffer */
    efac_transfer transfer;
    bool sent_rts;
    bool listed; /* among the peer's `ops` */
    bool awaits_reply;
    uint8_t carried; /* bytes packed ahead, because a packet ended inside an element */
    uint8_t carry[EFAC_ELEMENT_SIZE_MAX];
} efac_tx_op;

/* Both return false while the link has no room for the first packet. */
bool efac_tx_start_eager(efac_endpoint *endpoint, efac_peer *peer, efac_request *request);
bool efac_tx_start_rendezvous(efac_endpoint *endpoint, efac_peer *peer, efac_request *request,
                              size_t head);
/* Returns true once the last packet that needs no CTS is out. */
bool efac_tx_send_unasked(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op);
/* Completes the send, which has left the peer's `sends`, and frees the operation. */
void efac_tx_finish(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op, int status);
/* Queues the transfers again that the helper could not go on with. */
void efac_tx_resume_for_caller(efac_endpoint *endpoint);
/* Returns the send behind an RTS that has had no reply, or NULL. */
const efac_request *efac_tx_awaiting_rendezvous(const efac_endpoint *endpoint,
                                                const efac_peer *peer, uint32_t id);
/* Acts on SYNC_ACK, FIN, CTS or ASSIST. Returns false for a malformed packet. */
bool efac_tx_handle_reply(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                          efac_body body);

/* ---- send.c ---- */

/* Sends what the link has room for, from the peer's `sends`. */
void efac_flush_sends(efac_endpoint *endpoint, efac_peer *peer);
/* Both complete the sends with `code`, and count them as lost. */
void efac_fail_queued_sends(efac_endpoint *endpoint, efac_peer *peer, int code);
void efac_fail_unanswered_sends(efac_endpoint *endpoint, efac_peer *peer, int code);

/* Completes a send that may be from GPU memory. */
EFAC_INLINE void efac_end_send(efac_endpoint *endpoint, efac_request *request, int status)
{
    if (EFAC_UNLIKELY(efac_is_on_gpu(request))) {
        efac_bounce_free(request->bounce);
    }
    efac_complete_send(endpoint, request, status);
}

/* Not over several rails, where a purge describes each send on its own. */
static inline bool efac_can_coalesce(const efac_peer *peer, const efac_request *request)
{
    return peer->link == EFAC_LINK_SRD && !efac_is_multirail(peer) &&
           request->size <= EFAC_COALESCED_SIZE_MAX && !(request->envelope.flags & EFAC_SEND_SYNC);
}

EFAC_INLINE void efac_append_send(efac_endpoint *endpoint, efac_peer_work *work,
                                  efac_request *request)
{
    request->awaits_match = false;
    request->tx_op = NULL;
    endpoint->unfinished_sends++;
    efac_list_append(&work->sends, &request->link);
}

/* Queues a nonblocking standard send only if it fits the packet that others are held for. */
EFAC_INLINE bool efac_join_held_sends(efac_endpoint *endpoint, efac_peer *peer,
                                      efac_request *request)
{
    efac_peer_work *work = peer->work;
    if (!work || work->held_bytes == 0 || request->size > EFAC_COALESCED_SIZE_MAX) {
        return false;
    }
    size_t held = work->held_bytes + sizeof(efac_batch_entry) + request->size;
    if (held > efac_body_max(endpoint, peer)) {
        return false;
    }
    work->held_bytes = held;
    efac_append_send(endpoint, work, request);
    return true;
}

/*
 * Queues a send. Returns true if it is held to share a packet, which pays only while the device is
 * busy and until a packet's worth has gathered. Otherwise the caller flushes the peer.
 */
EFAC_INLINE bool efac_queue_send(efac_endpoint *endpoint, efac_peer *peer, efac_request *request)
{
    efac_peer_work *work = efac_peer_work_of(endpoint, peer);
    peer->obstacles |= EFAC_OBSTACLE_BACKLOG;
    efac_append_send(endpoint, work, request);
    size_t held = work->held_bytes + sizeof(efac_batch_entry) + request->size;
    if (!(request->envelope.flags & EFAC_SEND_MAY_HOLD) || peer->in_flight < EFAC_HOLD_BEHIND ||
        !efac_can_coalesce(peer, request) || held > efac_body_max(endpoint, peer)) {
        return false;
    }
    work->held_bytes = held;
    efac_schedule(endpoint, peer);
    return true;
}

#endif
