/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What one rank tells the others of itself. Plain data, which fits a datagram and holds no payload.
 * Ranks are those of MPI_COMM_WORLD. Uses nothing of Open MPI's.
 */
#ifndef OPAL_COMMON_EFA_WHY_SNAPSHOT_H
#define OPAL_COMMON_EFA_WHY_SNAPSHOT_H

#include "core/efacore.h"

#define WHY_ANY_RANK (-1)
#define WHY_UNKNOWN_RANK (-2) /* of another job, or on a communicator that this rank lacks */
#define WHY_NAME_SIZE 64
#define WHY_RUNS_MAX 8
#define WHY_SCOPES_MAX 8
#define WHY_ITEMS_MAX 224

typedef enum why_state {
    WHY_WAITING, /* in a blocking call */
    WHY_POLLING, /* in MPI_Test or the like, again and again */
    WHY_COMPUTING,
    WHY_SLEEPING, /* outside MPI, and using no processor */
    /* A rank in one of these states gave no answer. */
    WHY_STOPPED,
    WHY_ENDED,
    WHY_UNREACHABLE,
    WHY_SILENT,
    WHY_STATES
} why_state;

typedef enum why_item_kind {
    WHY_RECEIVE,
    WHY_SEND,
    WHY_PROBE,
    WHY_FLAG,        /* coll/efa waits for a rank of this node */
    WHY_WINDOW,      /* osc/efa waits for a rank's message */
    WHY_LOCK_WANTED, /* `peer` is the target, or WHY_ANY_RANK for all */
    WHY_LOCK_HELD,   /* `peer` is the holder; `detail` is the target, or WHY_ANY_RANK for all */
    WHY_UNRECEIVED,
    WHY_HINDRANCE, /* `detail` is an efac_hindrance */
    WHY_NEIGHBOUR, /* a stopped or ended rank here; `detail` is its why_state, `count` its PID */
    WHY_SHARE,     /* `detail` is how many samples found this rank waiting for `peer` */
    WHY_ITEM_KINDS
} why_item_kind;

typedef struct why_item {
    uint8_t kind; /* why_item_kind */
    uint8_t scope;
    bool is_awaited;
    bool is_exclusive;
    int32_t peer;
    int32_t detail; /* a message's tag; otherwise see the kind */
    uint32_t count; /* of equal items */
    uint64_t size;  /* of the first, in bytes */
} why_item;

/* A set of ranks, as arithmetic progressions. It has none if it needs too many. */
typedef struct why_runs {
    uint32_t count;
    struct why_run {
        uint32_t first;
        uint32_t length;
        uint32_t stride;
    } runs[WHY_RUNS_MAX];
} why_runs;

typedef enum why_scope_kind {
    WHY_NO_SCOPE,
    WHY_PREDEFINED,
    WHY_COMMUNICATOR,
    WHY_WIN,
    WHY_SCOPE_KINDS
} why_scope_kind;

/* A communicator or a window. */
typedef struct why_scope {
    uint64_t id; /* the same on all its ranks */
    uint32_t kind;
    uint32_t number; /* this rank's, which stands for a missing name */
    char name[WHY_NAME_SIZE];
    why_runs members;
} why_scope;

typedef struct why_snapshot {
    uint64_t activity;
    int32_t pid;
    uint8_t state; /* why_state */
    bool has_moved;
    bool is_finalizing;
    bool is_blocked;  /* for certain: only the ranks in `needs` can end its call */
    bool has_threads; /* that may call MPI too */
    bool is_guess;    /* the call may be waiting for only some of the awaited items */
    uint32_t idle_seconds;
    uint32_t samples;
    uint32_t samples_waiting;
    uint32_t omitted_awaited; /* items that found no room */
    uint32_t omitted_unreceived;
    char host[WHY_NAME_SIZE];
    char call[WHY_NAME_SIZE];
    char caller[2 * WHY_NAME_SIZE];
    why_runs needs;
    why_scope scopes[WHY_SCOPES_MAX]; /* the first is WHY_NO_SCOPE */
    uint32_t item_count;
    why_item items[];
} why_snapshot;

#define WHY_FOREACH_ITEM(item, snapshot)             \
    for (const why_item *(item) = (snapshot)->items; \
         (item) < (snapshot)->items + (snapshot)->item_count; (item)++)

static inline size_t why_snapshot_size(size_t item_count)
{
    return sizeof(why_snapshot) + item_count * sizeof(why_item);
}

static inline bool why_has_answered(const why_snapshot *snapshot)
{
    return snapshot->state < WHY_STOPPED;
}

/* Is it in MPI, and getting nowhere? */
static inline bool why_is_stalled(const why_snapshot *snapshot)
{
    return snapshot->state <= WHY_POLLING && !snapshot->has_moved;
}

static inline bool why_is_collective(const why_item *item)
{
    return item->kind == WHY_FLAG || (item->kind <= WHY_SEND && item->detail < EFAC_ANY_TAG);
}

/* Checks every length, index and rank of a snapshot from a job of `size` ranks. */
bool why_snapshot_is_valid(const why_snapshot *snapshot, size_t bytes, uint32_t size);

/* Convert from and to a flag for each of `size` ranks. The second only sets flags. */
why_runs why_runs_of(const bool *set, uint32_t size);
void why_runs_mark(const why_runs *runs, bool *set);
/* Returns the run that begins with the set's first member from `from` on; empty if there is none.
 */
struct why_run why_next_run(const bool *set, uint32_t size, uint32_t from);

static inline uint32_t why_run_last(struct why_run run)
{
    return run.first + (run.length - 1) * run.stride;
}

#endif
