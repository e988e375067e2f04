/* SPDX-License-Identifier: BSD-3-Clause */
/* What waits for a peer's link. These calls only queue; efac_flush_peer does the sending. */
#ifndef EFAC_RDM_BASE_QUEUE_H
#define EFAC_RDM_BASE_QUEUE_H

#include "core/rdm/base/peer.h"
#include "core/rdm/base/wire.h"

/* A packet in ordinary memory: queued for the link, or arrived ahead of its turn. */
typedef struct efac_packet_copy {
    efac_op op; /* a queued packet uses only op.link */
    uint32_t immediate;
    uint32_t size;
    uint32_t rail; /* that it is queued for */
    uint8_t bytes[];
} efac_packet_copy;

/* Bulk data on its way, which need not keep its place among the envelopes. */
typedef struct efac_transfer efac_transfer;

typedef struct efac_transfer_methods {
    /* Does what the link has room for, and unlinks the transfer when there is no more to do. */
    void (*advance)(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer);
    /* Ends a queued transfer of a failed peer. NULL if it is ended as one of the peer's `ops`. */
    void (*fail)(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer, int code);
    /* It does not wait for room on the link, so it goes before those that do. There are few. */
    bool needs_no_room;
} efac_transfer_methods;

struct efac_transfer {
    efac_list link;
    const efac_transfer_methods *methods;
};

/* Makes the next progress call flush the peer, and later ones in turn until nothing is queued. */
void efac_schedule(efac_endpoint *endpoint, efac_peer *peer);
/* Makes every peer that has something queued due. */
void efac_schedule_stalled(efac_endpoint *endpoint);
void efac_unschedule(efac_peer_work *work);

efac_packet_copy *efac_packet_copy_new(efac_endpoint *endpoint, size_t size);
void efac_packet_copy_free(efac_endpoint *endpoint, efac_packet_copy *copy);
/* Returns room for the caller to write the packet into. */
uint8_t *efac_queue_packet(efac_endpoint *endpoint, efac_peer *peer, unsigned rail, size_t size,
                           uint32_t immediate);
void efac_dequeue_packet(efac_endpoint *endpoint, efac_packet_copy *copy);

void efac_queue_transfer(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer,
                         const efac_transfer_methods *methods);
/* Like efac_queue_transfer, but advances the transfer at once unless others are waiting. */
void efac_start_transfer(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer,
                         const efac_transfer_methods *methods);
void efac_fail_transfers(efac_endpoint *endpoint, efac_peer *peer, int code);

static inline efac_packet efac_packet_in_copy(const efac_packet_copy *copy)
{
    return efac_packet_of(copy->bytes, copy->size, copy->immediate);
}

#endif
