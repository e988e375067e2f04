/* SPDX-License-Identifier: BSD-3-Clause */
/* An RDMA operation cut into a piece for each path. A piece that fails moves to another path. */
#ifndef EFAC_RDM_PATH_RDMA_H
#define EFAC_RDM_PATH_RDMA_H

#include "core/rdm/path/path.h"

typedef struct efac_stripe_order {
    bool writes;
    bool in_window; /* the keys outlive the operation */
    uint8_t *local;
    size_t size; /* not 0 */
    uint64_t remote;
    efac_device_keys keys;
    /* `status` is -FI_EAGAIN if the data must go in packets after all. */
    void (*done)(efac_endpoint *endpoint, efac_peer *peer, void *context, int status);
    void *context;
} efac_stripe_order;

typedef struct efac_stripe {
    efac_transfer transfer; /* queued until it is cut; afterwards, among the finished */
    efac_stripe_order order;
    size_t pieces;
    int status;
} efac_stripe;

static inline efac_stripe *stripe_of(efac_transfer *transfer)
{
    return EFAC_CONTAINER(transfer, efac_stripe, transfer);
}
/* Calls `done` for those that are. It may send, so this is never called while posting or purging.
 */
void efac_stripes_finish(efac_endpoint *endpoint, efac_peer *peer);

/* Returns false when out of room. */
bool efac_stripe_post_piece(efac_endpoint *endpoint, efac_peer *peer, efac_rtx_entry *piece);
void efac_stripe_piece_completed(efac_endpoint *endpoint, efac_peer *peer, const efac_srd_tx *tx,
                                 unsigned status);
/* These two are for a purge, which frees the piece. */
efac_rtx_entry *efac_stripe_replay_piece(efac_endpoint *endpoint, efac_peer *peer,
                                         const efac_rtx_entry *piece);
void efac_stripe_end_piece(efac_endpoint *endpoint, efac_peer *peer, const efac_rtx_entry *piece,
                           int status);
unsigned efac_usable_paths(const efac_multirail *paths, const efac_stripe_order *order);
void efac_stripe_mark_finished(efac_endpoint *endpoint, efac_peer *peer, efac_stripe *stripe);

/* Returns false, having done nothing, if no path can carry it. */
bool efac_stripe_start(efac_endpoint *endpoint, efac_peer *peer, const efac_stripe_order *order);

#endif
