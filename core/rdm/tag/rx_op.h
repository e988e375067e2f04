/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The receiving side of matched messages. A message whose data has yet to come, or whose sender
 * awaits a reply, has an efac_rx_op. Its phases:
 *
 *   DATA, after an EAGER_FIRST ----------------------------------------------> complete
 *
 *           matched                                            send FIN
 *   RTS --------+-----> READING (RDMA) or COPYING (CMA) ---------------------> complete
 *               |                  | refused
 *               '------------------'-- send CTS --> STREAMING or DATA -------> complete
 *
 * DATA packets bring an RTS's head (see head.h) in any phase, and the message is complete only with
 * them. The phases move the rest, its tail. If the sender fails before the message is matched, it
 * waits as FAILED for its receive.
 */
#ifndef EFAC_RDM_TAG_RX_OP_H
#define EFAC_RDM_TAG_RX_OP_H

#include "core/rdm/base/endpoint.h"
#include "core/rdm/base/queue.h"
#include "core/rdm/tag/bounce.h"
#include "core/rdm/tag/match.h"
#include "core/shm/cma.h"

typedef enum efac_rx_phase {
    EFAC_RX_DATA, /* DATA packets bring the data */
    EFAC_RX_RTS,  /* the tail waits for the match */
    EFAC_RX_READING,
    EFAC_RX_COPYING,
    EFAC_RX_STREAMING, /* headerless packets bring the data */
    EFAC_RX_FAILED,
} efac_rx_phase;

typedef struct efac_rx_op {
    efac_op op;
    uint32_t id;
    uint8_t phase; /* efac_rx_phase */
    bool wants_ack;
    uint8_t carried; /* bytes in `carry` */
    bool in_window;
    uint32_t granted; /* packets, in all */
    uint32_t awaited; /* those of them that have not landed */
    efac_peer *peer;
    efac_request *request; /* NULL until matched */
    size_t size;           /* the message's */
    size_t expected;       /* how much of it will come */
    size_t arrived;
    uint32_t head_arrived; /* the part of `arrived` that belongs to an RTS's head */
    uint32_t staged_end;   /* nothing has landed in `staging` from here on */
    uint8_t *staging;      /* holds an eager message or a head that began as unexpected */
    efac_bounce *bounce;   /* for GPU memory */
    efac_rts rts;
    efac_transfer transfer; /* its link also serves the window */
    union {
        struct {
            uint32_t immediate;
            uint32_t seen_size;
            uint8_t *seen; /* a bit for each packet */
        } stream;
        efac_cma_job copy;
        uint8_t carry[EFAC_ELEMENT_SIZE_MAX]; /* for a packer: the start of a cut element */
    };
} efac_rx_op;

/* Returns NULL if a message of that id is still arriving from the peer. */
efac_rx_op *efac_rx_new(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, size_t size);
/* Gives an unexpected message a buffer for what comes unasked, out of the budget. */
void efac_rx_stage(efac_endpoint *endpoint, efac_rx_op *rx_op);
/* Once matched: passes staged data on to the receive, so that the rest is copied only once. */
void efac_rx_unstage(efac_endpoint *endpoint, efac_rx_op *rx_op);
/* Does so too, and finishes if the message is all there. */
void efac_rx_settle(efac_endpoint *endpoint, efac_rx_op *rx_op);
/* Copies data to its place, and finishes with the last. Returns false if it has no place. */
bool efac_rx_land(efac_endpoint *endpoint, efac_rx_op *rx_op, uint64_t offset, efac_body data);
/* Gives back the window, the stream or the CMA job that the present phase holds. */
void efac_rx_leave_phase(efac_endpoint *endpoint, efac_rx_op *rx_op, int status);
/* Completes the receive, if there is one, and frees the operation. */
void efac_rx_finish(efac_endpoint *endpoint, efac_rx_op *rx_op, int status);
void efac_unpack_whole(const efac_endpoint *endpoint, efac_request *request, const void *from,
                       size_t size);
/* Ends the messages that still need something from a peer that has failed. */
void efac_fail_receives(efac_endpoint *endpoint, efac_peer *peer);

/* ---- rendezvous.c ---- */

/* Gives the message its receive, and starts whatever waited for that. */
void efac_rx_match(efac_endpoint *endpoint, efac_rx_op *rx_op, efac_request *request);

/* ---- unexpected.c ---- */

void efac_tag_init(efac_endpoint *endpoint);
/* Call when no peer is left. */
void efac_tag_clear(efac_endpoint *endpoint);
void efac_unexpected_add_whole(efac_endpoint *endpoint, efac_peer *peer, efac_match_queue *queue,
                               efac_envelope envelope, efac_body data);
void efac_unexpected_add_rx_op(efac_endpoint *endpoint, efac_rx_op *rx_op, efac_match_queue *queue,
                               efac_envelope envelope);
/* Call before taking more memory: what lies free for messages of other sizes is given back. */
void efac_unexpected_trim_pools(efac_endpoint *endpoint);
size_t efac_unexpected_size(const efac_message *message);
/* Gives a dequeued message to a receive, and frees it. Returns a peer to flush, or NULL. */
efac_peer *efac_unexpected_deliver(efac_endpoint *endpoint, efac_message *message,
                                   efac_request *request);

/* ---- Handlers of packets; each returns false for a malformed one ---- */

bool efac_handle_eager(efac_endpoint *endpoint, efac_peer *peer, efac_envelope envelope,
                       efac_body data);
bool efac_handle_batch(efac_endpoint *endpoint, efac_peer *peer, efac_body body);
bool efac_handle_eager_first(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                             efac_body body);
bool efac_handle_rts(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                     efac_body body);
bool efac_handle_data(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                      efac_body body);
bool efac_handle_headerless(efac_endpoint *endpoint, const efac_packet *packet);
/* May this packet be acted on ahead of its turn? */
bool efac_can_land_early(const efac_endpoint *endpoint, const efac_peer *peer,
                         const efac_header *header);

static inline efac_rx_op *efac_rx_find(const efac_endpoint *endpoint, const efac_peer *peer,
                                       uint32_t id)
{
    return efac_op_find(endpoint, peer, EFAC_OP_RX, id);
}

static inline uint32_t efac_stream_slot(uint32_t immediate)
{
    return (immediate >> (EFAC_STREAM_CHUNK_BITS + EFAC_STREAM_GENERATION_BITS)) %
           EFAC_STREAM_SLOTS;
}

EFAC_INLINE bool efac_envelope_is_valid(efac_envelope envelope)
{
    return envelope.rank >= 0 && envelope.tag != EFAC_ANY_TAG;
}

/* A packer takes its data in order only. */
static inline bool efac_rx_takes_any_order(const efac_rx_op *rx_op)
{
    return !rx_op->request || !rx_op->request->packer;
}

static inline size_t efac_rx_tail_size(const efac_rx_op *rx_op)
{
    return rx_op->expected - rx_op->rts.head;
}

/* Copies a whole message into a receive's buffer, as much as fits. */
EFAC_INLINE void efac_write_whole(const efac_endpoint *endpoint, efac_request *request,
                                  const void *from, size_t size)
{
    if (EFAC_UNLIKELY(request->size == 0)) {
        return;
    }
    size = efac_min(size, request->size);
    if (EFAC_UNLIKELY(request->packer)) {
        efac_unpack_whole(endpoint, request, from, size);
    } else {
        efac_copy(request->buffer, from, size);
    }
}

EFAC_INLINE void efac_complete_receive(efac_endpoint *endpoint, efac_request *request,
                                       size_t message_size)
{
    request->received = efac_min(message_size, request->size);
    efac_complete(endpoint, request, message_size > request->size ? -FI_ETRUNC : 0);
}

/* Completes a receive with a message that is all there. */
EFAC_INLINE void efac_deliver_whole(efac_endpoint *endpoint, efac_request *request, int32_t rank,
                                    int32_t tag, efac_body data)
{
    request->envelope.rank = rank;
    request->envelope.tag = tag;
    efac_complete_receive(endpoint, request, data.size);
    efac_write_whole(endpoint, request, data.bytes, data.size);
}

/* The common case: the oldest receive wants this whole message. Returns its queue, or else NULL. */
EFAC_INLINE const efac_match_queue *efac_deliver_to_head(efac_endpoint *endpoint,
                                                         const efac_peer *peer,
                                                         efac_envelope envelope, efac_body data)
{
    size_t number = efac_match_queue_number(envelope.context, envelope.tag);
    efac_match_queue *queue = efac_match_existing_queue(&endpoint->tag.matcher, number);
    if (EFAC_UNLIKELY(!queue || !efac_envelope_is_valid(envelope) ||
                      efac_av_is_implicit(&peer->entry))) {
        return NULL;
    }
    efac_request *request = efac_match_take_head(queue, envelope.rank, envelope.tag);
    if (!request) {
        return NULL;
    }
    efac_count_arrival(endpoint, peer);
    efac_deliver_whole(endpoint, request, envelope.rank, envelope.tag, data);
    return queue;
}

#endif
