/* SPDX-License-Identifier: BSD-3-Clause */
/* Giving the link to a peer's queues: packets first, then sends in their order, then transfers. */
#include "core/rdm/ep/ep.h"
#include "core/rdm/tag/budget.h"
#include "core/rdm/tag/tx_op.h"

/* A progress call gives up on a list of stalled peers after this many that got nowhere. */
#define FRUITLESS_FLUSHES_MAX 16

/* Stops at the first transfer that has run out of room, since those behind it would too. */
static void flush_transfers(efac_endpoint *endpoint, efac_peer *peer)
{
    EFAC_LIST_FOREACH_SAFE (link, &peer->work->transfers) {
        efac_transfer *transfer = EFAC_CONTAINER(link, efac_transfer, link);
        const efac_transfer_methods *methods = transfer->methods;
        const efac_list *before = link->prev;
        methods->advance(endpoint, peer, transfer);
        if (before->next == link && !methods->needs_no_room) {
            return;
        }
    }
}

/* Throttled sends do not count: the peer is scheduled when it resumes them. */
static bool has_queued(const efac_peer *peer)
{
    const efac_peer_work *work = peer->work;
    return !efac_list_empty(&work->packets) ||
           (!efac_list_empty(&work->sends) && !efac_sends_are_throttled(peer)) ||
           !efac_list_empty(&work->transfers) ||
           (efac_is_multirail(peer) && efac_multirail_has_backlog(peer));
}

static efac_stall stall_of(const efac_peer *peer)
{
    unsigned pauses = EFAC_OBSTACLE_BACKING_OFF | EFAC_OBSTACLE_RESETTING;
    return peer->link != EFAC_LINK_SRD ? EFAC_STALL_SHM
           : peer->obstacles & pauses  ? EFAC_STALL_PEER
                                       : EFAC_STALL_SLOTS;
}

/* Puts the peer at the end of the list for what it now waits for, if anything. */
static void file_flushed(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_unschedule(peer->work);
    if (has_queued(peer)) {
        efac_list_append(&endpoint->stalled[stall_of(peer)], &peer->work->waiting);
        endpoint->has_waiting = true;
    }
}

void efac_flush_peer(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_peer_work *work = peer->work;
    if (!efac_list_empty(&work->packets)) {
        efac_flush_packets(endpoint, peer);
    }
    if (EFAC_UNLIKELY(efac_is_multirail(peer))) {
        efac_multirail_advance(endpoint, peer);
    }
    if (!(peer->obstacles & EFAC_OBSTACLE_RESETTING)) {
        efac_flush_sends(endpoint, peer);
        flush_transfers(endpoint, peer);
    }
    if (efac_peer_failed(peer)) {
        efac_peer_fail_queued(endpoint, peer, peer->failure);
    }
    assert(efac_list_empty(&work->sends) == !(peer->obstacles & EFAC_OBSTACLE_BACKLOG));
    file_flushed(endpoint, peer);
}

static efac_peer *peer_waiting_at(efac_list *link)
{
    return EFAC_CONTAINER(link, efac_peer_work, waiting)->peer;
}

/*
 * Flushes the peers of one list in turn. Those that get nowhere keep their places if another was
 * served, so the same peer is not always the one that finds room.
 */
static void flush_stalled(efac_endpoint *endpoint, efac_list *list)
{
    efac_peer *fruitless[FRUITLESS_FLUSHES_MAX];
    unsigned count = 0;
    bool served = false;
    const efac_list *last = list->prev;
    for (bool done = false; !done && !efac_list_empty(list) && count < FRUITLESS_FLUSHES_MAX;) {
        efac_peer *peer = peer_waiting_at(list->next);
        unsigned in_flight = peer->in_flight;
        done = list->next == last;
        efac_flush_peer(endpoint, peer);
        if (peer->in_flight == in_flight && list->prev == &peer->work->waiting) {
            fruitless[count++] = peer;
        } else {
            served = true;
        }
    }
    while (served && count > 0) {
        efac_peer_work *work = fruitless[--count]->work;
        if (!work->is_due && list->next != &work->waiting) {
            efac_list_move_to_end(list->next, &work->waiting);
        }
    }
}

static bool has_stalled_peers(const efac_endpoint *endpoint)
{
    return !efac_list_empty(&endpoint->stalled[EFAC_STALL_SLOTS]) ||
           !efac_list_empty(&endpoint->stalled[EFAC_STALL_PEER]) ||
           !efac_list_empty(&endpoint->stalled[EFAC_STALL_SHM]);
}

/* Stalled peers go first, having waited longer. */
void efac_flush_waiting(efac_endpoint *endpoint)
{
    for (efac_list *list = endpoint->stalled; list < endpoint->stalled + EFAC_STALLS; list++) {
        if (!efac_list_empty(list)) {
            flush_stalled(endpoint, list);
        }
    }
    while (!efac_list_empty(&endpoint->due)) {
        efac_flush_peer(endpoint, peer_waiting_at(endpoint->due.next));
    }
    endpoint->has_waiting = has_stalled_peers(endpoint);
}
