/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/base/fault.h"
#include "core/rdm/ep/arrival.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/link/completion.h"
#include "core/rdm/link/link.h"
#include "core/rdm/path/multirail.h"
#include "core/rdm/rma/rma.h"
#include "core/rdm/tag/budget.h"
#include "core/srd/receive.h"

#define CALLS_PER_PERIOD 64
#define PERIODS_PER_CLOCK_READING 4
#define PEERS_PER_PERIOD 16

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

EFAC_INLINE void handle_receive(efac_endpoint *endpoint, efac_srd_rail *rail,
                                const efac_srd_completion *completion, bool several_rails)
{
    efac_packet packet = efac_packet_received(completion);
    if (EFAC_UNLIKELY(completion->status != EFAC_SRD_OK ||
                      (packet.bytes && packet.size > rail->device.mtu))) {
        efac_rail_note_failure(endpoint, rail,
                               completion->status ? completion->status : EFAC_SRD_INTERNAL_ERROR);
        return;
    }
    if (EFAC_LIKELY(packet.bytes)) {
        efac_arrive_on(endpoint, packet.bytes, packet.size, packet.immediate, several_rails);
    } else {
        efac_writedata_arrived(endpoint, completion);
    }
    efac_srd_release_receive(rail, completion->context);
}

EFAC_INLINE int poll_rail(efac_endpoint *endpoint, efac_srd_rail *rail, bool several_rails)
{
    efac_srd_completion completions[EFAC_POLL_BATCH];
    unsigned count = efac_srd_poll(rail, completions, EFAC_POLL_BATCH);
    if (count == 0) {
        return 0;
    }
    for (const efac_srd_completion *each = completions; each < completions + count; each++) {
        if (each->event != EFAC_SRD_SENT) {
            handle_receive(endpoint, rail, each, several_rails);
        } else if (several_rails) {
            efac_handle_any_completion(endpoint, endpoint->arrival_rail, each->context,
                                       each->status);
        } else {
            efac_handle_completion(endpoint, each->context, each->status);
        }
    }
    efac_srd_refill(rail, count < EFAC_POLL_BATCH);
    return (int)count;
}

static int poll_only_rail(efac_endpoint *endpoint)
{
    return poll_rail(endpoint, endpoint->rail, false);
}

static int poll_each_rail(efac_endpoint *endpoint)
{
    int count = 0;
    for (uint8_t index = 0; index < endpoint->rail_count; index++) {
        endpoint->arrival_rail = index;
        count +=
            endpoint->rail[index].retired ? 0 : poll_rail(endpoint, &endpoint->rail[index], true);
    }
    return count;
}

void efac_start_polling_device(efac_endpoint *endpoint)
{
    bool simple = endpoint->rail_count == 1 && !endpoint->rail->retired;
    endpoint->poll_device = simple ? poll_only_rail : poll_each_rail;
}

EFAC_INLINE int poll_links(efac_endpoint *endpoint)
{
    int count = poll_inbox(endpoint);
    return endpoint->poll_device ? count + endpoint->poll_device(endpoint) : count;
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
    for (unsigned count = 0; count < PEERS_PER_PERIOD && !done; count++) {
        efac_peer *peer = EFAC_CONTAINER(working->next, efac_peer_work, all)->peer;
        done = working->next == last;
        efac_list_move_to_end(working, working->next);
        if (efac_peer_is_quiet(peer) && !efac_peer_holds_cause(peer)) {
            efac_peer_end_work(peer);
            continue;
        }
        if (efac_is_multirail(peer)) {
            efac_multirail_review(endpoint, peer);
        }
        if (links_are_empty) {
            efac_peer_check_on(endpoint, peer);
        }
    }
}

/* What need not be done on every call, and must not be done in the middle of a packet. */
EFAC_NOINLINE static void do_periodic_work(efac_endpoint *endpoint, bool links_are_empty)
{
    endpoint->calls_until_periodic_work = CALLS_PER_PERIOD;
    if (!endpoint->poll_device) {
        poll_each_rail(endpoint);
    }
    efac_rails_review(endpoint);
    if (endpoint->rail && ++endpoint->watchdog.periods % PERIODS_PER_CLOCK_READING == 0) {
        efac_watchdog_sweep(endpoint);
    }
    efac_budget_review(endpoint);
    efac_evict_implicit_peers(endpoint);
    efac_departures_review(endpoint);
    review_busy_peers(endpoint, links_are_empty);
}

EFAC_INLINE int progress(efac_endpoint *endpoint)
{
    int count = poll_links(endpoint);
    if (EFAC_UNLIKELY(endpoint->calls_until_periodic_work-- <= 1)) {
        do_periodic_work(endpoint, count == 0);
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
    if (!efac_try_lock(endpoint)) {
        return false;
    }
    uint64_t received = endpoint->counters.receive_completions;
    progress(endpoint);
    if (endpoint->rail) {
        efac_srd_ring_doorbell(endpoint->rail);
    }
    bool busy = endpoint->counters.receive_completions != received;
    efac_unlock(endpoint);
    return busy;
}

int efac_progress(efac_endpoint *endpoint)
{
    /* Whoever holds the lock is either making progress or about to leave. */
    if (!efac_try_lock(endpoint)) {
        return 0;
    }
    int count = progress(endpoint);
    efac_leave(endpoint);
    return count;
}
