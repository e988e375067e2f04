/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Path N joins our rail N to the peer's rail N. Slots, address handles (AH), back-off and failure
 * work alike on one path and on several. A peer with one path keeps it in `srd` and `in_flight`;
 * one with several has an efac_multirail.
 */
#ifndef EFAC_RDM_PATH_PATH_H
#define EFAC_RDM_PATH_PATH_H

#include "core/rdm/base/endpoint.h"
#include "core/rdm/path/retransmit.h"

typedef struct efac_path {
    efac_srd_destination to;
    uint32_t in_flight;
    uint8_t status; /* with which the device failed the path; 0 if the peer did */
} efac_path;

/*
 * Each set has a bit for each path. A path that fails goes through these states:
 *
 *          an error, or the            nothing in flight:           the SACK comes: what it
 *          peer's PATH_DOWN            send PATH_DOWN               lacks is replayed
 *   live ------------------> unpurged ----------------> path_down_sent ----------------> dead
 *                                ^------------------------------'
 *                                  no SACK within the timeout
 */
typedef struct efac_multirail {
    efac_rtx_queue rtx;
    uint8_t count;
    uint8_t turn; /* the path that bulk data took last */
    uint8_t live;
    uint8_t unpurged;
    uint8_t path_down_sent; /* a subset of `unpurged` */
    uint8_t doubtful;       /* a write failed there, and may land yet */
    uint8_t down_by_peer;   /* packets that still come from there are dropped */
    uint8_t keys_revoked;   /* the peer's windows cannot be reached there */
    uint8_t keepalives_due;
    bool ack_due;
    bool sack_due;
    uint64_t timeout_us;      /* for an ACK or a SACK */
    uint64_t keepalive_at_us; /* 0 while neither is awaited */
    efac_path path[];
} efac_multirail;

/* Call once the rails are open. */
void efac_path_init(efac_endpoint *endpoint);
void efac_paths_open(efac_endpoint *endpoint, efac_peer *peer, const efac_address *address);
void efac_paths_close(efac_endpoint *endpoint, efac_peer *peer);
/* Makes the AHs that let the peer's RDMA in, if there are any to spare. Returns those paths. */
unsigned efac_paths_admit(efac_endpoint *endpoint, efac_peer *peer);
/* Returns the implicit peer that should be reset to free its AH, once; or NULL. */
efac_peer *efac_path_take_peer_to_reset(efac_endpoint *endpoint);

/* Returns a slot on a live path, or NULL: there is no room, or the path has just failed. */
efac_srd_tx *efac_path_reserve(efac_endpoint *endpoint, efac_peer *peer, unsigned rail, size_t size,
                               bool control);
/* Posts a packet in a slot of efac_headers_size plus the body's size. */
void efac_path_post_packet(efac_endpoint *endpoint, efac_peer *peer, unsigned rail, efac_srd_tx *tx,
                           bool has_conn_header, efac_header header, efac_body body);

/* Pauses the peer after RNR, for longer each time until something gets through. */
void efac_back_off(efac_endpoint *endpoint, efac_peer *peer);
void efac_end_back_off(efac_peer *peer);
/* Says how long nobody has polled. That time counts towards the pauses that begin now. */
void efac_path_set_lateness(efac_endpoint *endpoint, uint64_t lateness_us);

/*
 * These end no operation, so they are safe in the middle of one. They drop the packets queued for
 * the path, and the last path fails the peer.
 */
void efac_path_fail(efac_endpoint *endpoint, efac_peer *peer, unsigned rail, unsigned status);
void efac_path_closed_by_peer(efac_endpoint *endpoint, efac_peer *peer, unsigned rail);
void efac_peer_has_given_up(efac_endpoint *endpoint, efac_peer *peer);

static inline uint8_t efac_path_bit(unsigned rail)
{
    return (uint8_t)(1U << rail);
}

static inline unsigned efac_path_count(const efac_peer *peer)
{
    return efac_is_multirail(peer) ? peer->multirail->count : 1;
}

static inline unsigned efac_live_paths(const efac_peer *peer)
{
    return efac_is_multirail(peer) ? peer->multirail->live : 1;
}

/* Returns the next path of a set, which is not empty, in rotation. */
static inline uint8_t efac_multirail_take_turn(efac_multirail *paths, unsigned set)
{
    do {
        paths->turn = (uint8_t)((paths->turn + 1) % paths->count);
    } while (!(set & efac_path_bit(paths->turn)));
    return paths->turn;
}

/* NULL for a peer with one path. Fast paths pass a constant NULL to the functions below. */
EFAC_INLINE efac_path *efac_path_of(const efac_peer *peer, unsigned rail)
{
    return EFAC_UNLIKELY(efac_is_multirail(peer)) ? &peer->multirail->path[rail] : NULL;
}

EFAC_INLINE const efac_srd_destination *efac_path_destination(const efac_peer *peer,
                                                              const efac_path *path)
{
    return path ? &path->to : &peer->srd;
}

/* Counts a slot as in flight, and returns where its work request goes. */
EFAC_INLINE const efac_srd_destination *efac_path_use(efac_peer *peer, efac_path *path,
                                                      efac_srd_tx *tx)
{
    tx->owner = peer;
    peer->in_flight++;
    if (path) {
        path->in_flight++;
    }
    efac_srd_remote_use(efac_path_destination(peer, path)->remote);
    return efac_path_destination(peer, path);
}

/* Frees a slot whose work request has completed. The slot knows its peer, so none is looked up. */
EFAC_INLINE void efac_path_release(efac_endpoint *endpoint, unsigned rail, efac_path *path,
                                   efac_srd_tx *tx)
{
    efac_peer *peer = tx->owner;
    assert(peer->in_flight > 0 && path == efac_path_of(peer, rail));
    peer->in_flight--;
    if (path) {
        path->in_flight--;
    }
    efac_srd_remote_unuse(&endpoint->rail[rail].remotes, efac_path_destination(peer, path)->remote);
    efac_srd_tx_put(&endpoint->rail[rail], tx);
    endpoint->counters.send_completions++;
}

#endif
