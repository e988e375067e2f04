/* SPDX-License-Identifier: BSD-3-Clause */
/* ep/: the event loop, and the calls that span the other folders. */
#ifndef EFAC_RDM_EP_STATE_H
#define EFAC_RDM_EP_STATE_H

#include "core/rdm/base/peer.h"
#include "core/rdm/base/wire.h"
#include "core/shm/ring.h"
#include "core/srd/cq.h"
#include "core/util/pool.h"

#include <pthread.h>
#include <sys/types.h>

/* A blocking call that the helper makes for a caller, who makes progress meanwhile. */
typedef struct efac_errand {
    void (*call)(void *argument);
    void *argument;
    atomic_bool done;
} efac_errand;

typedef struct efac_helper {
    atomic_bool asking; /* set at each tick; the caller's periodic work clears it */
    bool never_sleeps;
    int blocked_callers; /* in efac_progress_during, with the helper taken */
    /* Counts at the last review of the alertness, which stays up while they grow. */
    uint64_t urgent_sends;
    uint64_t alerting_events;
    pthread_t thread;
    pid_t process; /* in which the thread runs, or 0 */
    /* The nap mutex guards these. */
    efac_errand *errand;
    bool stops;
} efac_helper;

/* Packets that the guest has found in a CQ and left. */
typedef struct efac_parked {
    struct efac_parked_arrival {
        efac_srd_completion completion;
        unsigned rail;
    } * arrivals;
    size_t count;
    size_t capacity;
} efac_parked;

typedef struct efac_am_state {
    efac_am_handler *handler;
    bool is_handling;
    unsigned batches; /* how many callers have begun */
    /* The message between efac_am_begin and efac_am_commit. */
    efac_peer *peer;
    bool may_hold;
    bool is_packet; /* it is in `packet`, and not in a batch */
    efac_outgoing packet;
} efac_am_state;

typedef struct efac_datagrams {
    efac_list queued;
    efac_list posted;
    unsigned posted_count;
} efac_datagrams;

/* The search for a program that polls in vain. */
typedef struct efac_idleness {
    uint64_t review_at_us;
    uint64_t activity; /* at the last review */
} efac_idleness;

typedef struct efac_ep_state {
    unsigned ring_count;
    efac_shm_reader queue; /* of the inbox */
    efac_shm_reader rings[EFAC_SHM_RINGS_MAX];
    unsigned polls_while_throttling;
    atomic_uint periods;  /* how often the periodic work has run */
    uint64_t sweep_at_us; /* when the watchdog is next due */
    efac_pool discards;   /* efac_discard */
    efac_helper helper;
    efac_parked parked;
    efac_am_state am;
    bool wants_sample;
    efac_idleness idleness;
    efac_datagrams datagrams;
} efac_ep_state;

#endif
