/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one RDMA engine, for rendezvous reads, puts and gets. An operation has a piece for each path
 * that it uses, and a piece takes one work request or more.
 *
 *           its turn, and `prepare` agrees           the last piece has ended
 *   queued --------------------------------> cut -----------------------------> `done`
 *     ^---------------------------------------'                         (moved, refused or failed)
 *       RNR: repeated after a back-off
 */
#ifndef EFAC_RDM_PATH_RDMA_H
#define EFAC_RDM_PATH_RDMA_H

#include "core/rdm/base/queue.h"
#include "core/rdm/path/path.h"

typedef struct efac_rdma_order efac_rdma_order;

struct efac_rdma_order {
    uint8_t *local;
    size_t size;
    size_t lead; /* bytes before `local` that are registered with it */
    uint64_t remote;
    efac_device_keys keys;
    bool writes;
    bool in_window;          /* the keys outlive the operation */
    const uint32_t *cq_data; /* or NULL; only for a write of one work request, on one rail */
    /* Optional. Runs before anything is posted, may set `cq_data`, and returns false to wait. */
    bool (*prepare)(efac_endpoint *endpoint, efac_peer *peer, efac_rdma_order *order);
    /* `status` is -FI_EAGAIN if the data must go in packets instead. */
    void (*done)(efac_endpoint *endpoint, efac_peer *peer, void *context, int status);
    void *context;
};

typedef struct efac_rdma {
    efac_transfer transfer;
    efac_rdma_order order;
    unsigned pieces;  /* that have not ended */
    int status;       /* as for `done`, or -FI_EBUSY after RNR */
    efac_piece whole; /* on one rail; over several, pieces live in the retransmit queue */
} efac_rdma;

/* What a slot's rdma_context points to. */
typedef struct efac_rdma_handler {
    void (*completed)(efac_endpoint *endpoint, efac_peer *peer, const efac_srd_tx *tx,
                      unsigned status);
} efac_rdma_handler;

/* Returns false, having done nothing, if no path has a key. Otherwise `done` may run at once. */
bool efac_rdma_start(efac_endpoint *endpoint, efac_peer *peer, const efac_rdma_order *order);

/* ---- piece.c ---- */

void efac_piece_init(const efac_endpoint *endpoint, efac_piece *piece, efac_rdma *rdma,
                     unsigned rail, size_t offset, size_t size);
/* Returns false while work requests are left that there is no room for. */
bool efac_piece_post(efac_endpoint *endpoint, efac_peer *peer, efac_piece *piece);
/* Ends a piece with `code`, or with 0 as the device left it. Returns true if it was the last. */
bool efac_piece_end(efac_endpoint *endpoint, efac_piece *piece, int code);
/* For a purge: ends the piece, and returns a new entry that repeats it on another path, or NULL. */
efac_rtx_entry *efac_piece_replay(efac_endpoint *endpoint, efac_peer *peer, efac_piece *piece);
/* Adds no entry to the queue. */
efac_rtx_entry *efac_piece_new_entry(efac_endpoint *endpoint, efac_peer *peer, efac_rdma *rdma,
                                     unsigned rail, size_t offset, size_t size);
/* Runs `done`, which may send. While posting or purging, leave that to the next flush instead. */
void efac_rdma_finish(efac_endpoint *endpoint, efac_peer *peer, efac_rdma *rdma);
void efac_rdma_finish_later(efac_endpoint *endpoint, efac_peer *peer, efac_rdma *rdma);

static inline bool efac_piece_is_over(const efac_piece *piece)
{
    return piece->unposted == 0 && piece->in_flight == 0;
}

static inline unsigned efac_rdma_usable_paths(const efac_peer *peer, const efac_rdma_order *order)
{
    unsigned revoked =
        order->in_window && efac_is_multirail(peer) ? peer->multirail->keys_revoked : 0;
    return order->keys.rails & efac_live_paths(peer) & ~revoked;
}

#endif
