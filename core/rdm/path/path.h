/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_RDM_PATH_PATH_H
#define EFAC_RDM_PATH_PATH_H

#include "core/rdm/base/peer.h"
#include "core/rdm/path/retransmit.h"

typedef struct efac_path {
    efac_srd_destination to;
    efac_list refused; /* parcels that met RNR; the journal knows them by this path */
    uint32_t in_flight;
    uint8_t status; /* with which the device failed it; 0 if the peer did */
} efac_path;

/* Sets of paths have a bit for each. */
typedef struct efac_multirail {
    efac_rtx_queue rtx;
    efac_list finished_stripes;
    uint8_t count;
    uint8_t turn; /* the path that bulk data took last */
    uint8_t live;
    uint8_t unpurged;       /* failed, and waiting for the peer's SACK */
    uint8_t path_down_sent; /* of those */
    uint8_t doubtful;       /* a write failed there, and may land yet */
    uint8_t down_by_peer;   /* what comes from there now is late */
    uint8_t keys_revoked;   /* the peer's windows cannot be reached there */
    uint8_t keepalives_due;
    bool ack_due;
    bool sack_due;
    uint64_t timeout_us;
    uint64_t keepalive_at_us; /* 0 while nothing is awaited */
    efac_path path[];
} efac_multirail;

void efac_multirail_open(efac_endpoint *endpoint, efac_peer *peer, const efac_address *address,
                         unsigned count);
void efac_path_drop_refused(efac_path *path);
void efac_multirail_close(efac_endpoint *endpoint, efac_peer *peer);
/* The next of a set, which is not empty, in rotation. */
uint8_t efac_multirail_take_turn(efac_multirail *paths, unsigned set);

/* These only mark, so they are safe in the middle of an operation. The last path fails the peer. */
void efac_path_fail(efac_endpoint *endpoint, efac_peer *peer, unsigned path, unsigned status);
/* For a path that could not be set up. */
void efac_path_refuse(efac_endpoint *endpoint, efac_peer *peer, unsigned path, int code,
                      const efac_error *error);
void efac_peer_has_given_up(efac_endpoint *endpoint, efac_peer *peer);

/* Returns the live paths on which the peer's RDMA is let in, making the AHs that are to spare. */
unsigned efac_multirail_admit(efac_endpoint *endpoint, efac_peer *peer);

/* A slot on a live path, counted as in flight, or NULL. */
efac_srd_tx *efac_path_reserve(efac_endpoint *endpoint, efac_peer *peer, unsigned path, size_t size,
                               bool control);
void efac_path_release(efac_endpoint *endpoint, efac_peer *peer, unsigned path, efac_srd_tx *tx);

static inline uint8_t efac_path_bit(unsigned path)
{
    return (uint8_t)(1U << path);
}

/* Small packets keep to one path, where they are less often out of order. */
static inline uint8_t efac_multirail_home(const efac_multirail *paths)
{
    return (uint8_t)__builtin_ctz(paths->live);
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
/* Returns true if that was the last. */
bool efac_path_invalidate(efac_endpoint *endpoint, efac_peer *peer, unsigned path, unsigned status);
efac_srd_tx *efac_path_take_slot(efac_endpoint *endpoint, efac_peer *peer, unsigned index,
                                 size_t size, bool control);

#endif
