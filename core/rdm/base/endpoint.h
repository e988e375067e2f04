/* SPDX-License-Identifier: BSD-3-Clause */
/* The endpoint's state, and how public calls enter and leave it. */
#ifndef EFAC_RDM_BASE_ENDPOINT_H
#define EFAC_RDM_BASE_ENDPOINT_H

#include "core/av/av.h"
#include "core/rdm/base/events.h"
#include "core/rdm/base/peer.h"
#include "core/rdm/rma/state.h"
#include "core/rdm/tag/state.h"
#include "core/srd/send.h"

#include <pthread.h>

typedef struct efac_inbox {
    efac_shm_segment *segment;
    unsigned ring_count;
    efac_shm_reader queue;
    efac_shm_reader rings[EFAC_SHM_RINGS_MAX];
    uint32_t job_serial;
    bool job_in_use[EFAC_SHM_JOBS];
} efac_inbox;

typedef struct efac_streams {
    struct efac_rx_op *receives[EFAC_STREAM_SLOTS];
    bool taken[EFAC_STREAM_SLOTS];
    uint32_t opened;
} efac_streams;

typedef struct efac_budget {
    size_t used;         /* by unexpected messages */
    uint32_t *throttled; /* handles of the peers that were told to send envelopes only */
    size_t throttled_count;
    size_t throttled_capacity;
    size_t held_sends; /* ours, that a peer's budget turned into envelopes */
    uint64_t held_since_us;
    bool held_noticed;
} efac_budget;

typedef struct efac_watchdog {
    uint64_t sweep_at_us;
    unsigned periods;
    uint64_t *awaited; /* names of peers, for the owner to hear of */
    size_t count;
    size_t capacity;
} efac_watchdog;

/* The peers that are no longer needed, until they have ended. */
typedef struct efac_departures {
    uint64_t *incarnations;
    size_t count;
    size_t capacity;
    uint64_t review_at_us;
    uint64_t interval_us;
} efac_departures;

enum efac_announcement {
    EFAC_ANNOUNCE_EVENTS = 1 << 0,
    EFAC_ANNOUNCE_WAITS = 1 << 1,
};

enum {
    EFAC_MESSAGE_POOLS = 2
};

struct efac_endpoint {
    const bool *threaded; /* may turn true at any time */
    bool locked;          /* by efac_lock, so that a call ends as it began */
    uint8_t unannounced;  /* efac_announcement */
    bool poll_due; /* a sender that never waits must still hear from its peers now and then */
    uint8_t calls_until_periodic_work;
    efac_list *completed; /* requests whose callbacks are due, linked through link.next */
    efac_list **completed_end;
    efac_srd_rail *rail; /* the first of `rail_count`; NULL without a device */
    int (*poll_device)(efac_endpoint *endpoint); /* NULL until a peer may use the device */
    efac_list waiting;
    efac_matcher matcher;
    efac_av av;
    efac_counters counters;
    efac_inbox inbox;

    uint32_t in_flight_max; /* how many work requests one peer may have in flight */
    uint32_t max_rdma_size;
    uint8_t rail_count;
    uint8_t arrival_rail; /* of the packet in hand */
    size_t unfinished_sends;
    size_t lost_sends;
    size_t resets_pending;
    bool lost_data; /* chunks cannot be traced to their sends, but show that one is lost */
    bool ah_eviction_tried;
    efac_list working;
    efac_pool message_pools[EFAC_MESSAGE_POOLS];
    efac_pool rx_ops;
    efac_pool tx_ops;
    efac_pool rma_op;
    efac_pool discards; /* the receives of efac_discard_unexpected */
    efac_regions regions;
    uint32_t next_rma_id;
    uint32_t credits_out; /* granted, and not yet seen used */
    efac_budget budget;
    efac_streams streams;
    efac_event_queue events;
    efac_watchdog watchdog;
    efac_departures departures;
    efac_config config;
    efac_address address;
    efac_rail_address more_rails[EFAC_RAILS_MAX - 1]; /* the rest of `address` */
    pthread_mutex_t lock;
    efac_error why_no_device;
    efac_error why_these_devices;
};
void efac_announce(efac_endpoint *endpoint, unsigned announcements);

EFAC_INLINE void efac_lock(efac_endpoint *endpoint)
{
    if (EFAC_UNLIKELY(*endpoint->threaded)) {
        pthread_mutex_lock(&endpoint->lock);
        endpoint->locked = true;
    }
}

EFAC_INLINE bool efac_try_lock(efac_endpoint *endpoint)
{
    if (EFAC_UNLIKELY(*endpoint->threaded)) {
        if (pthread_mutex_trylock(&endpoint->lock) != 0) {
            return false;
        }
        endpoint->locked = true;
    }
    return true;
}

EFAC_INLINE void efac_unlock(efac_endpoint *endpoint)
{
    if (EFAC_UNLIKELY(endpoint->locked)) {
        endpoint->locked = false;
        pthread_mutex_unlock(&endpoint->lock);
    }
}

/* The callback is only queued: it runs in efac_leave, when the state is whole and unlocked. */
EFAC_INLINE void efac_complete(efac_endpoint *endpoint, efac_request *request, int status)
{
    request->status = status;
    request->link.next = NULL;
    *endpoint->completed_end = &request->link;
    endpoint->completed_end = &request->link.next;
}

EFAC_INLINE efac_list *efac_take_completed(efac_endpoint *endpoint)
{
    efac_list *completed = endpoint->completed;
    endpoint->completed = NULL;
    endpoint->completed_end = &endpoint->completed;
    return completed;
}

/* Ends a public call that began with efac_lock. */
EFAC_INLINE void efac_leave(efac_endpoint *endpoint)
{
    if (endpoint->rail) {
        efac_srd_ring_doorbell(endpoint->rail);
    }
    efac_list *link = efac_take_completed(endpoint);
    unsigned announcements = endpoint->unannounced;
    endpoint->unannounced = 0;
    efac_unlock(endpoint);
    if (EFAC_UNLIKELY(announcements)) {
        efac_announce(endpoint, announcements);
    }
    while (link) {
        efac_request *request = EFAC_CONTAINER(link, efac_request, link);
        link = link->next;
        request->complete(request);
    }
}

_Static_assert(offsetof(efac_counters, srd_sends) ==
                       offsetof(efac_counters, self_sends) + EFAC_LINK_SRD * sizeof(uint64_t) &&
                   offsetof(efac_counters, srd_recvs) ==
                       offsetof(efac_counters, self_recvs) + EFAC_LINK_SRD * sizeof(uint64_t),
               "the counters of the links are indexed by link");

EFAC_INLINE void efac_count_by_link(efac_counters *counters, size_t self_offset, efac_link link)
{
    ++*(uint64_t *)((char *)counters + self_offset + link * sizeof(uint64_t));
}

EFAC_INLINE void efac_count_send(efac_endpoint *endpoint, const efac_peer *peer)
{
    efac_count_by_link(&endpoint->counters, offsetof(efac_counters, self_sends), peer->link);
}

EFAC_INLINE void efac_count_arrival(efac_endpoint *endpoint, const efac_peer *peer)
{
    efac_count_by_link(&endpoint->counters, offsetof(efac_counters, self_recvs), peer->link);
}

EFAC_INLINE void efac_complete_send(efac_endpoint *endpoint, efac_request *request, int status)
{
    endpoint->unfinished_sends--;
    efac_complete(endpoint, request, status);
}

#define EFAC_FOREACH_RAIL(each, endpoint)                                                   \
    for (efac_srd_rail * (each) = (endpoint)->rail, *each##_end = efac_rails_end(endpoint); \
         (each) != each##_end; (each)++)

static inline efac_srd_rail *efac_rails_end(const efac_endpoint *endpoint)
{
    return endpoint->rail ? endpoint->rail + endpoint->rail_count : NULL;
}

#endif
