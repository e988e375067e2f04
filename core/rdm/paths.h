/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The link to a peer when both ends have several rails. Path N joins our rail N to its rail N.
 * Everything but a signal goes through the journal, so that it can be sent again on another path.
 */
#ifndef EFAC_RDM_PATHS_H
#define EFAC_RDM_PATHS_H

#include "core/rdm/journal.h"
#include "core/rdm/transmit.h"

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
void efac_multirail_close(efac_endpoint *endpoint, efac_peer *peer);

/* As efac_begin_packet and efac_commit_packet. A EAGER_FIRST may be of any size. */
bool efac_multirail_begin(efac_endpoint *endpoint, efac_peer *peer, size_t body_size, bool control,
                          efac_outgoing *outgoing);
uint32_t efac_multirail_commit(efac_endpoint *endpoint, efac_peer *peer,
                               const efac_outgoing *outgoing, efac_header header);
/* Posts what the paths have room for: signals, refused packets, then the journal. */
void efac_multirail_advance(efac_endpoint *endpoint, efac_peer *peer);
/* Has efac_multirail_advance, or efac_stripes_finish, anything left to do? */
bool efac_multirail_have_backlog(const efac_multirail *paths);
bool efac_multirail_are_idle(const efac_multirail *paths);

/* Returns the live paths on which the peer's RDMA is let in, making the AHs that are to spare. */
unsigned efac_multirail_admit(efac_endpoint *endpoint, efac_peer *peer);

/* A slot on a live path, counted as in flight, or NULL. */
efac_srd_tx *efac_path_reserve(efac_endpoint *endpoint, efac_peer *peer, unsigned path, size_t size,
                               bool control);
void efac_path_release(efac_endpoint *endpoint, efac_peer *peer, unsigned path, efac_srd_tx *tx);
void efac_path_completed(efac_endpoint *endpoint, unsigned path, efac_srd_tx *tx, unsigned status);
void efac_path_drop_refused(efac_path *path);
/* The next of a set, which is not empty, in rotation. */
uint8_t efac_multirail_take_turn(efac_multirail *paths, unsigned set);

static inline uint8_t efac_path_bit(unsigned path)
{
    return (uint8_t)(1U << path);
}

/* Small packets keep to one path, where they are less often out of order. */
static inline uint8_t efac_multirail_home(const efac_multirail *paths)
{
    return (uint8_t)__builtin_ctz(paths->live);
}

#endif
