/* SPDX-License-Identifier: BSD-3-Clause */
/* tag/: matched messages. */
#ifndef EFAC_RDM_TAG_STATE_H
#define EFAC_RDM_TAG_STATE_H

#include "core/rdm/base/peer.h"
#include "core/rdm/base/wire.h"
#include "core/shm/segment.h"
#include "core/util/id_table.h"
#include "core/util/list.h"
#include "core/util/pool.h"

/* See chains.h. */
typedef struct efac_chains {
    struct efac_message **youngest; /* of each chain; NULL while there is no table */
    size_t chain_count;
    size_t message_count;
    unsigned shape;
} efac_chains;

/* Chains that do not suit the searches are rebuilt this often, and then give way to a full index.
 */
#define EFAC_RECHAININGS_MAX 2
#define EFAC_CURSORS 4

typedef struct efac_cursor {
    int32_t rank;
    int32_t tag;
    efac_list *passed; /* the pattern accepts no message up to this one; NULL if unused */
} efac_cursor;

/* See cursors.h. */
typedef struct efac_cursors {
    efac_cursor recent[EFAC_CURSORS]; /* the latest first */
    size_t first_steps;               /* of searches that had to start from the head */
} efac_cursors;

typedef struct efac_match_queue {
    efac_list posted;           /* receives not in the index, all younger than those in it */
    efac_id_table posted_index; /* by pattern */
    efac_list unexpected;
    efac_chains unexpected_chains;  /* the lean index ... */
    efac_id_table unexpected_index; /* ... or else the full one */
    uint8_t posted_shapes;          /* a bit for each shape of pattern in the index */
    uint8_t unexpected_shapes;
    uint8_t rechainings;             /* for another shape, since the queue was empty */
    efac_cursors unexpected_cursors; /* beside the chains, for what those do not serve */
} efac_match_queue;

typedef struct efac_matcher {
    efac_match_queue **queues; /* two for each context: negative tags have their own */
    size_t queue_count;
    uint64_t next_order;
    size_t index_bytes; /* of the unexpected messages' indexes */
    efac_pool index_entries;
} efac_matcher;

/* The receives whose data comes in headerless packets, by the slot in the immediate. */
typedef struct efac_streams {
    struct efac_rx_op *receives[EFAC_STREAM_SLOTS];
    bool taken[EFAC_STREAM_SLOTS];
    uint32_t opened;
} efac_streams;

/* All senders' windows together; see window.h. */
typedef struct efac_windows {
    size_t senders;
    size_t awaited; /* packets that have been granted and have not landed */
} efac_windows;

/* A stretch of polling while senders are throttled; see starvation.h. */
typedef struct efac_spell {
    uint64_t polled_us;
    uint64_t reviewed_at_us;
    int64_t room; /* below the limit, when it began */
} efac_spell;

typedef struct efac_budget {
    size_t used;           /* by unexpected messages and early packets, without the index */
    size_t limit;          /* past this, a sender that adds a message is throttled */
    size_t restore_below;  /* 0 while the limit is the budget and nobody is throttled */
    size_t last_overdraft; /* 0 if the budget has been restored since */
    size_t overdrafts;     /* since then */
    efac_spell spell;
    uint32_t *throttled; /* handles of the peers that we have throttled */
    size_t throttled_count;
    size_t throttled_capacity;
    bool warned;
    bool lifted;
} efac_budget;

#define EFAC_LOANS_MAX 32

typedef struct efac_loan {
    uint32_t holder; /* its handle */
    bool recalled;
    uint64_t used_at; /* by `large_arrivals` */
} efac_loan;

/* See head.h. */
typedef struct efac_heads {
    size_t unfinished[EFAC_LINK_SRD + 1]; /* bytes of our large sends, by link */
    uint64_t large_arrivals;
    efac_loan loans[EFAC_LOANS_MAX];
} efac_heads;

#define EFAC_MESSAGE_POOLS 2

typedef struct efac_tag_state {
    efac_matcher matcher;
    efac_budget budget;
    efac_pool message_pools[EFAC_MESSAGE_POOLS];
    efac_pool rx_ops;
    efac_pool tx_ops;
    efac_streams streams;
    uint64_t sends_expecting_cts; /* so far; the helper stays watchful while this grows */
    efac_list awaiting_caller; /* transfers from GPU memory whose next piece only a caller copies */
    efac_windows windows;
    efac_heads heads;
    bool cma_job_taken[EFAC_SHM_JOBS];
    uint32_t cma_jobs_started;
} efac_tag_state;

#endif
