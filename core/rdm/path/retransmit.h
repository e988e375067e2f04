/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The retransmit queue: what has been sent to a peer over several rails and is not yet known to
 * have arrived, in posting order. A completion does not prove arrival: the peer's NIC may die
 * holding the packet.
 */
#ifndef EFAC_RDM_PATH_RETRANSMIT_H
#define EFAC_RDM_PATH_RETRANSMIT_H

#include "core/rdm/base/wire.h"
#include "core/util/blocks.h"
#include "core/util/list.h"

#define EFAC_NO_PATH UINT8_MAX

typedef enum efac_rtx_kind {
    EFAC_RTX_PACKETS, /* one packet, or an EAGER_FIRST with all its DATA packets */
    EFAC_RTX_RDMA,    /* a piece; it leaves when its work requests have succeeded */
    EFAC_RTX_FLUSH,   /* calls back when all entries ahead of it have left */
} efac_rtx_kind;

/* The part of an RDMA that one path carries; see rdma.h. */
typedef struct efac_piece {
    struct efac_rdma *rdma;
    struct efac_mr *mr; /* NULL for data that is copied through a packet buffer */
    size_t offset;
    size_t size;
    size_t posted;      /* bytes */
    uint32_t unposted;  /* work requests */
    uint32_t in_flight; /* work requests */
    uint8_t rail;
    uint8_t status; /* of a work request that failed */
} efac_piece;

/* `status` is -FI_ECANCELED if something ahead of the flush was purged and not replayed. */
typedef void efac_flush_callback(void *context, int status);

typedef struct efac_rtx_entry {
    efac_list link;
    uint8_t kind;         /* efac_rtx_kind */
    uint8_t path;         /* EFAC_NO_PATH until one is chosen */
    bool has_conn_header; /* as the peer needed when it was queued */
    uint32_t room;        /* bytes of `body` in each packet */
    uint32_t requests;    /* packets that it takes; 1 for a piece */
    uint32_t posted;
    size_t size; /* of `body` */
    union {
        efac_piece piece;
        struct {
            efac_flush_callback *callback;
            void *context;
        } flush;
    };
    efac_header header;
    uint8_t body[];
} efac_rtx_entry;

typedef struct efac_rtx_queue {
    efac_list entries;
    efac_list *unposted;   /* the first entry that may await posting, or `entries` */
    uint32_t acknowledged; /* the peer has every packet before this one */
    bool lost_some;
    efac_blocks *blocks; /* where entries come from */
} efac_rtx_queue;

typedef enum efac_outcome {
    EFAC_UNDELIVERED,
    EFAC_OUTCOME_UNKNOWN, /* there is no SACK, or it is an RDMA, which no SACK covers */
} efac_outcome;

/* One operation that a purge hands back. Valid only inside the callback. */
typedef struct efac_purged {
    efac_outcome outcome;
    int32_t id;     /* a message's tag, which for an active message is its id; otherwise 0 */
    uint64_t flags; /* FI_TAGGED or FI_RMA; neither for the protocol's own packets */
    efac_body payload;
    efac_rtx_entry *entry;
} efac_purged;

/* Returns an entry to post in the operation's place, or NULL to give the operation up. */
typedef efac_rtx_entry *efac_purge_callback(void *context, const efac_purged *purged);

void efac_rtx_init(efac_rtx_queue *rtx, efac_blocks *blocks);
efac_rtx_entry *efac_rtx_entry_new(efac_rtx_queue *rtx, efac_rtx_kind kind, size_t size);
/* The copy is unposted, and on no path. */
efac_rtx_entry *efac_rtx_entry_copy(efac_rtx_queue *rtx, const efac_rtx_entry *entry);
void efac_rtx_append(efac_rtx_queue *rtx, efac_rtx_entry *entry);
/* Frees the entry, and completes the flushes that waited for it alone. */
void efac_rtx_release(efac_rtx_queue *rtx, efac_rtx_entry *entry);
/* Calls back once all that is in the queue now has left it, which may be at once. */
void efac_rtx_flush(efac_rtx_queue *rtx, efac_flush_callback *callback, void *context);

/* Releases the packets before `received`. Returns false if that is not news. */
bool efac_rtx_acknowledge(efac_rtx_queue *rtx, uint32_t received);
/*
 * Empties a path, or with EFAC_NO_PATH the whole queue. `sack` may be NULL. For each operation not
 * known to be delivered, in posting order: calls back, frees its buffer, then completes the flushes
 * behind it. The callback must not change the queue.
 */
void efac_rtx_purge(efac_rtx_queue *rtx, uint8_t path, const efac_sack *sack,
                    efac_purge_callback *callback, void *context);

/* What a purge would say of an entry that is not known to be delivered. */
efac_purged efac_rtx_describe(efac_rtx_entry *entry, const efac_sack *sack);

static inline efac_rtx_entry *efac_rtx_entry_at(efac_list *link)
{
    return EFAC_CONTAINER(link, efac_rtx_entry, link);
}

static inline bool efac_rtx_is_posted(const efac_rtx_queue *rtx)
{
    return rtx->unposted == &rtx->entries;
}

/* No packet goes further ahead than a SACK can describe. */
static inline bool efac_rtx_may_post(const efac_rtx_queue *rtx, uint32_t sequence)
{
    return (int32_t)(sequence - rtx->acknowledged) < EFAC_SACK_PACKETS;
}

#endif
