/* SPDX-License-Identifier: BSD-3-Clause */
/* Everything about one peer. What only a busy peer needs is in its efac_peer_work. */
#ifndef EFAC_RDM_BASE_PEER_H
#define EFAC_RDM_BASE_PEER_H

#include "core/av/peer_map.h"
#include "core/efacore.h"
#include "core/rdm/rma/state.h"
#include "core/shm/ring.h"
#include "core/srd/rail.h"

/* In the order of the *_sends and *_recvs counters. */
typedef enum efac_link {
    EFAC_LINK_SELF,
    EFAC_LINK_SHM,
    EFAC_LINK_SRD
} efac_link;

/* Reasons why a send cannot take the fast path, which tests them all at once. */
enum efac_obstacle {
    EFAC_OBSTACLE_NO_HANDLE = 1 << 0,  /* packets need a connection header */
    EFAC_OBSTACLE_UNATTACHED = 1 << 1, /* its shared memory is not yet mapped */
    EFAC_OBSTACLE_BACKLOG = 1 << 2,    /* earlier sends are queued */
    EFAC_OBSTACLE_BACKING_OFF = 1 << 3,
    EFAC_OBSTACLE_THROTTLED = 1 << 4, /* queued sends wait until it says to resume */
    EFAC_OBSTACLE_RESETTING = 1 << 5,
    EFAC_OBSTACLE_FAILED = 1 << 6,
    EFAC_OBSTACLE_MULTIRAIL = 1 << 7, /* it has `multirail` in place of `srd` */
};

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
        struct efac_multirail *multirail;
        struct {
            efac_shm_writer *writer;
            int32_t segment;
        } shm;
    };
    efac_peer_work *work;
    uint16_t in_flight; /* work requests, on all rails */
    uint16_t capabilities;
    bool has_early_packets;
    bool handle_sent; /* it has our handle for it, or soon will */
    bool told_to_throttle;
    bool failure_reported : 1;
    bool has_loan : 1;       /* we may send it heads; see tag/head.h */
    uint32_t retired_handle; /* its handle for us before the last reset */
    int16_t failure;
    efac_rma_peer rma;
    uint64_t name;
} efac_peer;

/* Each kind has its own ids. */
typedef enum efac_op_kind {
    EFAC_OP_TX,           /* a send that awaits a reply, by message id */
    EFAC_OP_RX,           /* a message that is arriving, by message id */
    EFAC_OP_RMA,          /* a one-sided operation that awaits a reply */
    EFAC_OP_EARLY_PACKET, /* a packet that came ahead of its turn, by sequence number */
    EFAC_OP_KINDS
} efac_op_kind;

/* The first member of anything that a peer's packets name by id. */
typedef struct efac_op {
    efac_id_node node; /* in the endpoint's `ops` */
    efac_list link;    /* in the peer's `ops` */
} efac_op;

struct efac_peer_work {
    efac_peer *peer;
    efac_list all;     /* in the endpoint's `working` */
    efac_list waiting; /* in the endpoint's `due` or `stalled`, while something is queued */

    /* The three queues, in the order in which they get the link. */
    efac_list packets; /* efac_packet_copy */
    efac_list sends;   /* efac_request, until all is out that needs no CTS */
    efac_list transfers;
    size_t held_bytes; /* of sends that wait only to share a packet */

    efac_list ops[EFAC_OP_KINDS];
    size_t op_count;
    struct efac_window *window; /* while it sends us rendezvous data in packets; see tag/window.h */

    efac_error *unreported; /* why the peer failed, kept until the user must be told */
    uint64_t drain_at_us;   /* when to stop waiting for a failed peer's last packets */
    uint64_t resume_at_us;  /* when its back-off ends; 0 if it has ended */
    uint32_t backoff_us;
    uint32_t partial_send; /* the id of the eager message or head that is only partly out */
    bool has_partial_send;
    bool is_due;
    bool drained; /* the peer has failed, and its last packets have had time to arrive */
};

/* Moves an implicit peer into the address vector. */
void efac_peer_promote(efac_endpoint *endpoint, efac_peer *peer);
efac_peer_work *efac_peer_start_work(efac_endpoint *endpoint, efac_peer *peer);
void efac_peer_end_work(efac_endpoint *endpoint, efac_peer *peer);
/* Is nothing queued for the peer, and no operation under way? See also efac_peer_is_idle. */
bool efac_peer_has_no_work(const efac_peer *peer);
/* May this end agree to reset the connection now? */
bool efac_peer_can_reset(const efac_peer *peer);

/* Returns the item that begins with the efac_op, or NULL. */
void *efac_op_find(const efac_endpoint *endpoint, const efac_peer *peer, efac_op_kind kind,
                   uint32_t id);
void efac_op_add(efac_endpoint *endpoint, efac_peer *peer, efac_op_kind kind, uint32_t id,
                 efac_op *op);
void efac_op_remove(efac_endpoint *endpoint, efac_peer *peer, efac_op *op);
/* Frees the id for another operation. This one stays in the peer's list. */
void efac_op_give_up_id(efac_endpoint *endpoint, efac_op *op);

static inline void *efac_op_at(efac_list *link)
{
    return EFAC_CONTAINER(link, efac_op, link);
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

/* May a RESET_REPLY, or the last packets of a failed peer, still be on their way? */
static inline bool efac_peer_is_awaited(const efac_peer *peer)
{
    return peer->obstacles & EFAC_OBSTACLE_RESETTING ||
           (efac_peer_failed(peer) && peer->work && !peer->work->drained);
}

#endif
