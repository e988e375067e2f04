/* SPDX-License-Identifier: BSD-3-Clause */
/* A message whose envelope has arrived and whose data has not, or whose sender awaits a reply. */
#ifndef EFAC_RDM_TAG_RX_OP_H
#define EFAC_RDM_TAG_RX_OP_H

#include "core/rdm/base/frame.h"
#include "core/rdm/tag/match.h"
#include "core/shm/cma.h"

typedef enum efac_rx_phase {
    EFAC_RX_DATA,      /* DATA packets bring the data */
    EFAC_RX_RTS,       /* nothing moves until it is matched */
    EFAC_RX_STREAMING, /* headerless packets */
    EFAC_RX_READING,   /* RDMA */
    EFAC_RX_STRIPED,   /* RDMA over several rails */
    EFAC_RX_COPYING,   /* CMA */
    EFAC_RX_FAILED,    /* before it was matched */
} efac_rx_phase;

typedef struct efac_rx_op {
    efac_map_node node;
    uint32_t id;
    uint8_t phase; /* efac_rx_phase */
    bool wants_ack;
    uint8_t carried; /* bytes in `carry` */
    efac_peer *peer;
    efac_request *request; /* NULL until matched */
    size_t size;           /* the message's */
    size_t expected;       /* how much of it will come */
    size_t arrived;
    uint8_t *staging; /* holds the data of an eager message that began as unexpected */
    efac_rts rts;
    efac_transfer transfer;
    union {
        struct {
            efac_mr *mr;
            size_t posted;
            uint32_t in_flight;
            unsigned status; /* the first failure's */
        } read;
        struct {
            uint32_t immediate;
            uint8_t *seen; /* a bit for each chunk */
        } stream;
        efac_cma_job copy;
        efac_device_keys keys;                /* of an offer over several rails */
        uint8_t carry[EFAC_ELEMENT_SIZE_MAX]; /* for a packer: the start of an element */
    };
} efac_rx_op;

/* NULL if the peer has a message of that id in progress. */
efac_rx_op *efac_rx_new(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, size_t size);
efac_rx_op *efac_rx_find(const efac_peer *peer, uint32_t id);
/* Gives a message a buffer of its own, out of the budget. */
void efac_rx_stage(efac_endpoint *endpoint, efac_rx_op *rx_op);
/* Gives the message its receive, and sets moving whatever waited for that. */
void efac_rx_match(efac_endpoint *endpoint, efac_rx_op *rx_op, efac_request *request);
/* Puts data in its place, and finishes with the last. Returns false if it has no place. */
bool efac_rx_land(efac_endpoint *endpoint, efac_rx_op *rx_op, uint64_t offset, efac_body data);
/* Completes the receive, if there is one, and frees the inbound. */
void efac_rx_finish(efac_endpoint *endpoint, efac_rx_op *rx_op, int status);

/* A packer takes its data in order only. */
static inline bool efac_rx_takes_any_order(const efac_rx_op *rx_op)
{
    return rx_op->staging || (rx_op->request && !rx_op->request->packer);
}

/* Copies a whole message into a receive's buffer, as much as fits. */
EFAC_INLINE void efac_write_whole(const efac_endpoint *endpoint, const efac_request *request,
                                  const void *from, size_t size)
{
    if (EFAC_UNLIKELY(request->size == 0)) {
        return;
    }
    size = efac_min(size, request->size);
    if (EFAC_UNLIKELY(request->packer)) {
        efac_prefetch(from, size);
        endpoint->config.callbacks.unpack(request->packer, from, size, true);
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

/* For a message that is all there. */
EFAC_INLINE void efac_deliver_whole(efac_endpoint *endpoint, efac_request *request, int32_t rank,
                                    int32_t tag, efac_body data)
{
    request->envelope.rank = rank;
    request->envelope.tag = tag;
    efac_complete_receive(endpoint, request, data.size);
    efac_write_whole(endpoint, request, data.bytes, data.size);
}

void efac_rendezvous_start(efac_endpoint *endpoint, efac_rx_op *rx_op);
/* Gives back what the present phase holds. */
void efac_rendezvous_release(efac_endpoint *endpoint, efac_rx_op *rx_op, int status);
/* Returns false for a malformed packet. */
bool efac_rendezvous_handle_headerless(efac_endpoint *endpoint, const efac_packet *packet);
/* Fetches an eager offer into a buffer of its own, like a message that began as unexpected. */
void efac_rendezvous_stage(efac_endpoint *endpoint, efac_rx_op *rx_op);

/* A receive with no room, which frees itself. */
typedef struct efac_discard {
    efac_request request;
    efac_endpoint *endpoint;
} efac_discard;

void efac_unexpected_init(efac_endpoint *endpoint);
void efac_unexpected_clear(efac_endpoint *endpoint);

void efac_unexpected_add_whole(efac_endpoint *endpoint, efac_peer *peer, efac_match_queue *queue,
                               efac_envelope envelope, efac_body data);
void efac_unexpected_add_rx_op(efac_endpoint *endpoint, efac_rx_op *rx_op, efac_match_queue *queue,
                               efac_envelope envelope);
size_t efac_unexpected_size(const efac_message *message);
/* Gives a message that has left its queue to a receive, and frees it. */
void efac_unexpected_deliver(efac_endpoint *endpoint, efac_message *message, efac_request *request);

/* The common case: the oldest receive wants this whole message. Returns its queue, or NULL. */
EFAC_INLINE const efac_match_queue *efac_deliver_to_head(efac_endpoint *endpoint,
                                                         const efac_peer *peer,
                                                         efac_envelope envelope, efac_body data)
{
    size_t number = efac_match_queue_number(envelope.context, envelope.tag);
    efac_match_queue *queue = efac_match_existing_queue(&endpoint->matcher, number);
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
/* A chunk needs no turn once its message is known, unless a packer takes the data. */
bool efac_can_land_early(const efac_peer *peer, const efac_header *header);
bool efac_handle_eager(efac_endpoint *endpoint, efac_peer *peer, efac_envelope envelope,
                       efac_body data);
bool efac_handle_batch(efac_endpoint *endpoint, efac_peer *peer, efac_body body);
bool efac_handle_eager_first(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                             efac_body body);
bool efac_handle_rts(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                     efac_body body);
bool efac_handle_data(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                      efac_body body);

size_t efac_fail_queued_sends(efac_endpoint *endpoint, efac_peer *peer, int code);
size_t efac_fail_unanswered_sends(efac_endpoint *endpoint, efac_peer *peer, int code);
void efac_fail_receives(efac_endpoint *endpoint, efac_peer *peer);

#endif
