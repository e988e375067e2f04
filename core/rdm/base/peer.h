/* SPDX-License-Identifier: BSD-3-Clause */
/* Everything about one peer. What only a busy peer needs is in its efac_peer_work. */
#ifndef EFAC_RDM_BASE_PEER_H
#define EFAC_RDM_BASE_PEER_H

#include "core/av/peer_map.h"
#include "core/efacore.h"
#include "core/rdm/base/wire.h"
#include "core/shm/ring.h"
#include "core/srd/rail.h"

/* In the order of the *_sends and *_recvs counters. */
typedef enum efac_link {
    EFAC_LINK_SELF,
    EFAC_LINK_SHM,
    EFAC_LINK_SRD
} efac_link;

/* Reasons why a send cannot take the short path; one test covers them all. */
enum efac_obstacle {
    EFAC_OBSTACLE_NO_HANDLE = 1 << 0,  /* packets need an introduction */
    EFAC_OBSTACLE_UNATTACHED = 1 << 1, /* to its shared memory */
    EFAC_OBSTACLE_BACKLOG = 1 << 2,    /* earlier sends are queued */
    EFAC_OBSTACLE_BACKING_OFF = 1 << 3,
    EFAC_OBSTACLE_THROTTLED = 1 << 4, /* it wants envelopes only */
    EFAC_OBSTACLE_RESETTING = 1 << 5,
    EFAC_OBSTACLE_FAILED = 1 << 6,
    EFAC_OBSTACLE_MULTIRAIL = 1 << 7, /* it has `paths` in place of `srd` */
};

#define EFAC_CREDIT_BITS 12

typedef struct efac_peer_work efac_peer_work;

typedef struct efac_peer {
    efac_peer_entry entry;
    uint32_t receive_sequence; /* of the next packet to act on */
    uint32_t send_sequence;
    uint32_t remote_handle; /* its handle for us */
    uint16_t packet_max;
    uint8_t obstacles;
    uint8_t link; /* efac_link */
    union {
        efac_srd_destination srd;
        struct efac_multirail *paths;
        struct {
            efac_shm_writer *writer;
            int32_t segment;
        } shm;
    };
    efac_peer_work *work;
    uint16_t in_flight; /* work requests */
    uint16_t capabilities;
    bool has_early_packets;
    bool handle_sent; /* it has our handle for it, or soon will */
    bool told_to_throttle;
    bool failure_reported;
    uint32_t retired_handle; /* its handle for us before the last reset */
    int16_t failure;
    uint16_t credits : EFAC_CREDIT_BITS;           /* for unsolicited writedata to it */
    uint16_t credit_state : 16 - EFAC_CREDIT_BITS; /* see credits.c */
    uint64_t name;
} efac_peer;

/* A packet copied to ordinary memory, to wait for the link or for its turn. */
typedef struct efac_packet_copy {
    union {
        efac_list link;     /* going out */
        efac_map_node node; /* come early */
    };
    uint32_t sequence;
    uint32_t immediate;
    uint32_t size;
    uint8_t bytes[];
} efac_packet_copy;

/* Bulk data on its way, which need not keep its place among the envelopes. */
typedef struct efac_transfer efac_transfer;

typedef struct efac_transfer_methods {
    /* Does what the link has room for, and unlinks the transfer when there is no more to do. */
    void (*advance)(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer);
    void (*rdma_completed)(efac_endpoint *endpoint, efac_peer *peer, const efac_srd_tx *tx,
                           unsigned status);
    /* For a queued transfer of a failed peer. NULL where the peer's maps lead to it. */
    void (*fail)(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer, int code);
} efac_transfer_methods;

struct efac_transfer {
    efac_list link;
    const efac_transfer_methods *methods;
};

struct efac_peer_work {
    efac_peer *peer;
    efac_list all;     /* in the endpoint's `working` */
    efac_list waiting; /* in its `waiting`, while something below is queued */

    efac_list packets;
    efac_list sends; /* requests whose packets are not all out, in order */
    efac_list transfers;
    size_t held_bytes; /* of sends that wait only to share a packet */

    efac_map tx_op; /* sends that await a reply, by message id */
    efac_map rx_op; /* receives in progress, by message id */
    efac_map rma;   /* one-sided operations that await a reply, by id */
    efac_map early; /* parcels, by sequence number */

    efac_error *unreported; /* why it failed, until that costs the user something */
    uint64_t give_up_at_us; /* on the replies and data of a peer that has failed */
    uint64_t resume_at_us;  /* 0 unless paused */
    uint32_t backoff_us;
    uint32_t cut_send; /* the id of the eager send that its failure cut short */
    bool has_cut_send;
    bool drained; /* it has failed, and the links were empty once give_up_at_us had passed */
};
void efac_peer_promote(efac_endpoint *endpoint, efac_peer *peer);

efac_peer_work *efac_peer_start_work(efac_endpoint *endpoint, efac_peer *peer);
void efac_peer_end_work(efac_peer *peer);

static inline efac_packet efac_packet_in_copy(const efac_packet_copy *copy)
{
    return efac_packet_of(copy->bytes, copy->size, copy->immediate);
}

static inline efac_peer *efac_peer_of(efac_peer_entry *entry)
{
    return (efac_peer *)entry;
}

static inline efac_peer_work *efac_peer_work_of(efac_endpoint *endpoint, efac_peer *peer)
{
    return peer->work ? peer->work : efac_peer_start_work(endpoint, peer);
}

static inline bool efac_peer_failed(const efac_peer *peer)
{
    return peer->obstacles & EFAC_OBSTACLE_FAILED;
}

static inline bool efac_is_multirail(const efac_peer *peer)
{
    return peer->obstacles & EFAC_OBSTACLE_MULTIRAIL;
}

static inline bool efac_peer_has_answered(const efac_peer *peer)
{
    return peer->remote_handle != EFAC_NO_HANDLE;
}

static inline bool efac_peer_has_connection(const efac_peer *peer)
{
    return peer->handle_sent || efac_peer_has_answered(peer);
}

/* An answer to a reset, or the last packets of a peer that has failed, may be on their way. */
static inline bool efac_peer_is_awaited(const efac_peer *peer)
{
    return peer->obstacles & EFAC_OBSTACLE_RESETTING ||
           (efac_peer_failed(peer) && peer->work && !peer->work->drained);
}

#endif
