/* SPDX-License-Identifier: BSD-3-Clause */
/* The endpoint's state, and how public calls enter and leave it. */
#ifndef EFAC_RDM_BASE_ENDPOINT_H
#define EFAC_RDM_BASE_ENDPOINT_H

#include "core/av/av.h"
#include "core/rdm/base/events.h"
#include "core/rdm/base/lock.h"
#include "core/rdm/base/peer.h"
#include "core/rdm/ep/state.h"
#include "core/rdm/link/state.h"
#include "core/rdm/path/state.h"
#include "core/rdm/tag/state.h"
#include "core/srd/send.h"
#include "core/util/blocks.h"

#include <assert.h>

/* Callbacks other than completions that efac_leave owes the owner. */
enum efac_announcement {
    EFAC_ANNOUNCE_EVENTS = 1 << 0,
    EFAC_ANNOUNCE_WAITS = 1 << 1,
    EFAC_ANNOUNCE_SAMPLE = 1 << 2,
};

/* What a peer waits for, once a flush has left something in its queues. */
typedef enum efac_stall {
    EFAC_STALL_SLOTS, /* of the device's send queue */
    EFAC_STALL_PEER,  /* the end of a back-off or a reset */
    EFAC_STALL_SHM,   /* room in its inbox, or its part of a copy */
    EFAC_STALLS
} efac_stall;

struct efac_endpoint {
    efac_lock_state lock;
    uint8_t unannounced; /* efac_announcement */
    bool poll_due;       /* a ring was full, so the send call should poll before it returns */
    bool has_waiting;    /* if false, `due` and `stalled` are empty */
    uint8_t calls_until_periodic_work;
    uint8_t rail_count;
    efac_list *completed; /* requests whose callbacks are due, linked through link.next */
    efac_list **completed_end;
    efac_srd_rail *rail; /* the first of `rail_count`; NULL without a device */
    efac_shm_segment *inbox;
    /* The work of a peer that has something queued is in one of these lists. */
    efac_list due;
    efac_list stalled[EFAC_STALLS];
    efac_av av;
    efac_counters counters;

    /* Only the folder of the same name writes each of these. */
    efac_path_state path;
    efac_link_state link;
    efac_tag_state tag;
    efac_rma_state rma;
    efac_ep_state ep;

    efac_list working; /* the work of all peers that have any */
    uint64_t works_started;
    efac_id_table ops;       /* efac_op */
    size_t unfinished_sends; /* one-sided operations too */
    size_t resets_pending;
    bool lacks_helper;   /* sends move only in calls, so none should need a later one */
    bool caller_is_away; /* the helper or the guest has the lock */
    efac_losses losses;
    bool lost_data; /* a packet was lost that cannot be traced to its send */
    efac_event_queue events;
    efac_config config;
    efac_address address;
    efac_rail_address more_rails[EFAC_RAILS_MAX - 1]; /* the rest of `address` */
    efac_blocks blocks;
};

EFAC_INLINE void efac_lock(efac_endpoint *endpoint)
{
    if (EFAC_UNLIKELY(!efac_lock_enter(&endpoint->lock))) {
        efac_lock_take_mutex(&endpoint->lock, true);
    }
}

EFAC_INLINE bool efac_try_lock(efac_endpoint *endpoint)
{
    return EFAC_LIKELY(efac_lock_enter(&endpoint->lock)) ||
           efac_lock_take_mutex(&endpoint->lock, false);
}

EFAC_INLINE void efac_unlock(efac_endpoint *endpoint)
{
    efac_lock_release(&endpoint->lock);
}

/* Only queues the callback. It runs in efac_leave, when the state is consistent and unlocked. */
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

/* Returns NULL only for an address that strict mode refuses. */
EFAC_INLINE efac_peer *efac_peer_at(const efac_endpoint *endpoint, fi_addr_t address)
{
    return efac_peer_of(efac_av_resolve(&endpoint->av, address));
}

EFAC_INLINE void efac_ring_doorbell(efac_endpoint *endpoint)
{
    if (endpoint->rail) {
        efac_srd_ring_doorbell(endpoint->rail);
    }
}

/* Ends a public call that began with efac_lock: rings the doorbell, unlocks, runs callbacks. */
EFAC_INLINE void efac_leave(efac_endpoint *endpoint)
{
    efac_ring_doorbell(endpoint);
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
    assert(endpoint->unfinished_sends > 0);
    endpoint->unfinished_sends--;
    efac_complete(endpoint, request, status);
}

#define EFAC_FOREACH_RAIL(each, endpoint)                                                   \
    for (efac_srd_rail * (each) = (endpoint)->rail, *each##_end = efac_rails_end(endpoint); \
         (each) != each##_end; (each)++)

#define EFAC_FOREACH_PEER(each, endpoint)                                      \
    for (efac_peer * (each) = NULL; ((each) = efac_peer_of(efac_peer_map_next( \
                                         &(endpoint)->av.peers, (efac_peer_entry *)(each))));)

static inline efac_srd_rail *efac_rails_end(const efac_endpoint *endpoint)
{
    return endpoint->rail ? endpoint->rail + endpoint->rail_count : NULL;
}

#endif
