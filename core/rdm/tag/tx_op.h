/* SPDX-License-Identifier: BSD-3-Clause */
/* A send that takes more than one packet, or that waits for a reply. */
#ifndef EFAC_RDM_TAG_TX_OP_H
#define EFAC_RDM_TAG_TX_OP_H

#include "core/rdm/base/endpoint.h"

/* Why a message is offered rather than sent. */
typedef enum efac_rts_reason {
    EFAC_NO_RTS,
    EFAC_RTS_LARGE,
    EFAC_RTS_THROTTLED, /* by the receiver's budget */
    EFAC_RTS_SLOW_RING, /* it stays eager: the receiver takes it without waiting for a match */
} efac_rts_reason;

typedef struct efac_tx_op {
    efac_map_node node;
    uint32_t id;
    uint32_t stream; /* the immediate of its first headerless chunk, or 0 */
    efac_request *request;
    size_t sent;
    size_t size; /* what is to go in packets */
    efac_mr *mr;
    efac_registration *registration; /* in its place, over several rails */
    efac_transfer transfer;
    efac_rts_reason reason;
    bool mapped; /* in the peer's `outbound` */
    bool awaits_reply;
    uint8_t carried; /* bytes packed ahead, because a chunk ended inside an element */
    uint8_t carry[EFAC_ELEMENT_SIZE_MAX];
} efac_tx_op;

/* Both return false while the link has no room for the envelope. */
bool efac_tx_start_eager(efac_endpoint *endpoint, efac_peer *peer, efac_request *request);
bool efac_tx_start_rendezvous(efac_endpoint *endpoint, efac_peer *peer, efac_request *request,
                              efac_rts_reason reason);
/* Returns true once the last chunk is out. */
bool efac_tx_send_chunks(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op);
/* For a send that is in no queue. */
void efac_tx_finish(efac_endpoint *endpoint, efac_peer *peer, efac_tx_op *tx_op, int status);

/* The send behind an RTS that has had no reply, or NULL. */
const efac_request *efac_tx_awaiting_rendezvous(const efac_peer *peer, uint32_t id);

/* SYNC_ACK, FIN, CTS and ASSIST. Returns false for a malformed packet. */
bool efac_tx_handle_reply(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                          efac_body body);

/* In shared memory the reader works on one packet while the next is written, so they are short. */
#define EFAC_SHM_SHORT_CHUNK (4 * EFAC_KIB)

/* Copies all of a send's data. */
EFAC_INLINE void efac_read_whole(const efac_endpoint *endpoint, const efac_request *request,
                                 void *to)
{
    if (request->packer) {
        efac_claim_lines(to, request->size);
        endpoint->config.callbacks.pack(request->packer, to, request->size);
    } else {
        efac_copy(to, request->buffer, request->size);
    }
}

/* A nonblocking send may be held for coalescing only behind this many packets in flight. */
#define EFAC_HOLD_BEHIND 8
#define EFAC_COALESCED_SIZE_MAX EFAC_KIB

/* Not over several rails, where a purge hands each operation back on its own. */
static inline bool efac_can_coalesce(const efac_peer *peer, const efac_request *request)
{
    return peer->link == EFAC_LINK_SRD && !efac_is_multirail(peer) &&
           request->size <= EFAC_COALESCED_SIZE_MAX && !(request->envelope.flags & EFAC_SEND_SYNC);
}
void efac_flush_sends(efac_endpoint *endpoint, efac_peer *peer);
/* Holding pays only while the device is busy, and only until a packet's worth has gathered. */
bool efac_hold_send(const efac_endpoint *endpoint, efac_peer *peer, const efac_request *request);

#endif
