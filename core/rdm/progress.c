/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/progress.h"

#include "core/rdm/arrival.h"
#include "core/rdm/backlog.h"
#include "core/rdm/budget.h"
#include "core/rdm/completion.h"
#include "core/rdm/eviction.h"
#include "core/rdm/failure.h"
#include "core/rdm/rma_target.h"
#include "core/srd/receive.h"

#define CALLS_BETWEEN_CHORES 64
#define PEERS_PER_CHORES 16

EFAC_COLD _Noreturn static void report_damage(void)
{
    efac_fatal("this rank's shared-memory queue has been overwritten. Fix: look for a stray write "
               "in the application, with AddressSanitizer or valgrind.");
}

/*
 * Stops after a packet that completed a receive and left that context nothing posted: whatever
 * follows could only become unexpected, and looking at it would cost the waiter a cache miss.
 */
EFAC_INLINE int poll_reader(efac_endpoint *endpoint, efac_shm_reader *reader, bool is_ring)
{
    int count = 0;
    efac_shm_record *record;
    uint32_t size;
    while (count < EFAC_POLL_BATCH && (size = efac_shm_peek(reader, &record))) {
        if (EFAC_UNLIKELY(size > EFAC_SHM_PACKET_MAX)) {
            report_damage();
        }
        bool satisfied = efac_arrive(endpoint, record->bytes, size, record->immediate);
        (is_ring ? efac_shm_ring_consume : efac_shm_queue_consume)(reader, size);
        count++;
        if (satisfied) {
            break;
        }
    }
    return count;
}

EFAC_NOINLINE static int poll_ring(efac_endpoint *endpoint, efac_shm_reader *reader)
{
    return poll_reader(endpoint, reader, true);
}

EFAC_NOINLINE static int poll_queue(efac_endpoint *endpoint)
{
    return poll_reader(endpoint, &endpoint->inbox.queue, false);
}

EFAC_INLINE int poll_inbox(efac_endpoint *endpoint)
{
    efac_inbox *inbox = &endpoint->inbox;
    efac_shm_record *record;
    int count = efac_shm_peek(&inbox->queue, &record) ? poll_queue(endpoint) : 0;
    size_t rings =
        efac_min(atomic_load_explicit(&inbox->segment->rings_claimed, memory_order_relaxed),
                 inbox->ring_count);
    for (size_t ring = 0; ring < rings; ring++) {
        if (efac_shm_peek(&inbox->rings[ring], &record)) {
            count += poll_ring(endpoint, &inbox->rings[ring]);
        }
    }
    return count;
}

EFAC_COLD _Noreturn static void report_failed_receive(const efac_srd_rail *rail, unsigned status)
{
    efac_error error;
    efac_srd_status_explain(status, rail->device.name, &error);
    efac_fatal("cannot receive: %s", error.text);
}

EFAC_NOINLINE static int poll_rail(efac_endpoint *endpoint, efac_srd_rail *rail)
{
    efac_srd_completion completions[EFAC_POLL_BATCH];
    unsigned count = efac_srd_poll(rail, completions, EFAC_POLL_BATCH);
    if (count == 0) {
        return 0;
    }
    for (const efac_srd_completion *each = completions; each < completions + count; each++) {
        if (each->event == EFAC_SRD_SENT) {
            efac_handle_completion(endpoint, each->context, each->status);
            continue;
        }
        efac_packet packet = efac_packet_received(each);
        if (EFAC_UNLIKELY(each->status != EFAC_SRD_OK ||
                          (packet.bytes && packet.size > rail->device.mtu))) {
            report_failed_receive(rail, each->status);
        }
        if (EFAC_LIKELY(packet.bytes)) {
            efac_arrive(endpoint, packet.bytes, packet.size, packet.immediate);
        } else {
            efac_writedata_arrived(endpoint, each);
        }
        efac_srd_release_receive(rail, each->context);
    }
    efac_srd_refill(rail, count < EFAC_POLL_BATCH);
    return (int)count;
}

EFAC_INLINE int poll_links(efac_endpoint *endpoint)
{
    int count = poll_inbox(endpoint);
    return endpoint->polled_rail ? count + poll_rail(endpoint, endpoint->polled_rail) : count;
}

int efac_poll_links(efac_endpoint *endpoint)
{
    return poll_links(endpoint);
}

/* Frees the work of peers that have gone quiet, and looks whether the others are still there. */
static void review_busy_peers(efac_endpoint *endpoint, bool links_are_empty)
{
    efac_list *working = &endpoint->working;
    const efac_list *last = working->prev;
    bool done = efac_list_empty(working);
    for (unsigned count = 0; count < PEERS_PER_CHORES && !done; count++) {
        efac_peer *peer = EFAC_CONTAINER(working->next, efac_peer_work, all)->peer;
        done = working->next == last;
        efac_list_move_to_end(working, working->next);
        if (peer->in_flight == 0 && efac_peer_is_idle(peer) && !efac_peer_is_awaited(peer)) {
            efac_peer_end_work(peer);
        } else if (links_are_empty) {
            efac_peer_check_on(endpoint, peer);
        }
    }
}

/* What need not be done on every call, and must not be done in the middle of a packet. */
EFAC_NOINLINE static void do_chores(efac_endpoint *endpoint, bool links_are_empty)
{
    endpoint->calls_until_chores = CALLS_BETWEEN_CHORES;
    if (endpoint->rail) {
        efac_mr_cache_apply_releases(&endpoint->rail->registrations);
    }
    if (endpoint->rail && !endpoint->polled_rail) {
        poll_rail(endpoint, endpoint->rail);
    }
    efac_budget_review(endpoint);
    efac_evict_strangers(endpoint);
    review_busy_peers(endpoint, links_are_empty);
}

EFAC_INLINE int progress(efac_endpoint *endpoint)
{
    int count = poll_links(endpoint);
    if (EFAC_UNLIKELY(endpoint->calls_until_chores-- <= 1)) {
        do_chores(endpoint, count == 0);
    }
    if (!efac_list_empty(&endpoint->waiting)) {
        efac_flush_waiting(endpoint);
    }
    return count + (endpoint->completed != NULL);
}

int efac_progress_locked(efac_endpoint *endpoint)
{
    return progress(endpoint);
}

bool efac_progress_quietly(efac_endpoint *endpoint)
{
    if (pthread_mutex_trylock(&endpoint->lock) != 0) {
        return false;
    }
    uint64_t received = endpoint->counters.receive_completions;
    progress(endpoint);
    if (endpoint->rail) {
        efac_srd_ring_doorbell(endpoint->rail);
    }
    bool busy = endpoint->counters.receive_completions != received;
    pthread_mutex_unlock(&endpoint->lock);
    return busy;
}

int efac_progress(efac_endpoint *endpoint)
{
    /* Whoever holds the lock is either making progress or about to leave. */
    if (EFAC_UNLIKELY(endpoint->threaded) && pthread_mutex_trylock(&endpoint->lock) != 0) {
        return 0;
    }
    int count = progress(endpoint);
    efac_leave(endpoint);
    return count;
}
