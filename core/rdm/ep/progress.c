/* SPDX-License-Identifier: BSD-3-Clause */
/* The event loop: poll the links, do the periodic work when it is due, flush the waiting peers. */
#include "core/rdm/base/fault.h"
#include "core/rdm/ep/arrival.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/link/link.h"
#include "core/rdm/rma/rma.h"
#include "core/rdm/tag/budget.h"
#include "core/rdm/tag/tx_op.h"
#include "core/srd/receive.h"

#define CALLS_PER_PERIOD 64
#define PERIODS_PER_CLOCK_READING 4
#define PERIODS_PER_IDLENESS_REVIEW 16
#define PEERS_PER_PERIOD 16

EFAC_COLD _Noreturn static void report_damage(void)
{
    efac_fatal("this rank's shared-memory queue has been overwritten. Fix: look for a stray write "
               "in the application, with AddressSanitizer or valgrind.");
}

/*
 * Stops after a packet that may have ended the caller's wait. What follows is likely to become
 * unexpected, which costs a cache miss at least and at worst a second copy.
 */
EFAC_INLINE int poll_reader(efac_endpoint *endpoint, efac_shm_reader *reader, bool is_ring)
{
    int count = 0;
    efac_shm_record *record;
    uint32_t size;
    while (count < EFAC_POLL_BATCH && (size = efac_shm_peek(reader, &record))) {
        if (EFAC_UNLIKELY(!efac_shm_size_is_valid(reader, size))) {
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
    return poll_reader(endpoint, &endpoint->ep.queue, false);
}

EFAC_INLINE int poll_inbox(efac_endpoint *endpoint)
{
    efac_ep_state *ep = &endpoint->ep;
    efac_shm_record *record;
    int count = efac_shm_peek(&ep->queue, &record) ? poll_queue(endpoint) : 0;
    size_t rings =
        efac_min(atomic_load_explicit(&endpoint->inbox->rings_claimed, memory_order_relaxed),
                 ep->ring_count);
    for (size_t ring = 0; ring < rings; ring++) {
        if (efac_shm_peek(&ep->rings[ring], &record)) {
            count += poll_ring(endpoint, &ep->rings[ring]);
        }
    }
    return count;
}

EFAC_INLINE void handle_receive(efac_endpoint *endpoint, efac_srd_rail *rail, unsigned index,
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
        efac_arrive_on(endpoint, index, packet.bytes, packet.size, packet.immediate, several_rails);
    } else {
        efac_writedata_arrived(endpoint, completion);
    }
    efac_srd_release_receive(rail, completion->context);
}

EFAC_INLINE int poll_rail(efac_endpoint *endpoint, unsigned index, bool several_rails)
{
    efac_srd_rail *rail = &endpoint->rail[index];
    efac_srd_completion completions[EFAC_POLL_BATCH];
    unsigned count = efac_srd_poll(rail, completions, EFAC_POLL_BATCH);
    if (count == 0) {
        return 0;
    }
    for (const efac_srd_completion *each = completions; each < completions + count; each++) {
        if (each->event == EFAC_SRD_SENT) {
            efac_handle_completion(endpoint, index, each->context, each->status, several_rails);
        } else {
            handle_receive(endpoint, rail, index, each, several_rails);
        }
    }
    efac_srd_refill(rail, count < EFAC_POLL_BATCH);
    return (int)count;
}

EFAC_NOINLINE static int poll_only_rail(efac_endpoint *endpoint)
{
    return poll_rail(endpoint, 0, false);
}

static int poll_each_rail(efac_endpoint *endpoint)
{
    int count = 0;
    for (unsigned index = 0; index < endpoint->rail_count; index++) {
        count += endpoint->rail[index].retired ? 0 : poll_rail(endpoint, index, true);
    }
    return count;
}

EFAC_INLINE int poll_links(efac_endpoint *endpoint)
{
    int count = poll_inbox(endpoint);
    efac_polling polling = endpoint->link.polling;
    if (polling == EFAC_POLL_NO_RAIL) {
        return count;
    }
    return count +
           (polling == EFAC_POLL_ONE_RAIL ? poll_only_rail(endpoint) : poll_each_rail(endpoint));
}

int efac_poll_links(efac_endpoint *endpoint)
{
    return poll_links(endpoint);
}

/* Frees the work of peers that have gone quiet, and checks that the others are still there. */
static void review_busy_peers(efac_endpoint *endpoint, bool links_are_empty)
{
    efac_list *working = &endpoint->working;
    const efac_list *last = working->prev;
    bool done = efac_list_empty(working);
    for (unsigned count = 0; count < PEERS_PER_PERIOD && !done; count++) {
        efac_peer *peer = EFAC_CONTAINER(working->next, efac_peer_work, all)->peer;
        done = working->next == last;
        efac_list_move_to_end(working, working->next);
        if (efac_peer_is_quiet(peer) && !efac_peer_must_keep_work(peer)) {
            efac_peer_end_work(endpoint, peer);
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

bool efac_has_busy_peer(efac_endpoint *endpoint)
{
    EFAC_LIST_FOREACH_SAFE (link, &endpoint->working) {
        efac_peer *peer = EFAC_CONTAINER(link, efac_peer_work, all)->peer;
        if (!efac_peer_is_quiet(peer)) {
            return true;
        }
        if (!efac_peer_must_keep_work(peer)) {
            efac_peer_end_work(endpoint, peer);
        }
    }
    return false;
}

void efac_handle_parked(efac_endpoint *endpoint)
{
    efac_parked *parked = &endpoint->ep.parked;
    for (size_t i = 0; i < parked->count; i++) {
        unsigned index = parked->arrivals[i].rail;
        handle_receive(endpoint, &endpoint->rail[index], index, &parked->arrivals[i].completion,
                       endpoint->rail_count > 1);
        efac_srd_post_receives(&endpoint->rail[index]);
    }
    parked->count = 0;
}

static unsigned periods_of(const efac_endpoint *endpoint)
{
    return atomic_load_explicit(&endpoint->ep.periods, memory_order_relaxed);
}

unsigned efac_poll_count(const efac_endpoint *endpoint)
{
    return periods_of(endpoint);
}

static void review_device(efac_endpoint *endpoint, unsigned periods)
{
    if (endpoint->link.polling == EFAC_POLL_NO_RAIL) {
        poll_each_rail(endpoint);
    }
    efac_rails_review(endpoint);
    if (periods % PERIODS_PER_CLOCK_READING == 0) {
        efac_watchdog_sweep(endpoint);
    }
}

/* The work that need not be done in every call, and must not be done in the middle of a packet. */
EFAC_INLINE void do_periodic_work(efac_endpoint *endpoint, bool links_are_empty)
{
    unsigned periods = periods_of(endpoint) + 1;
    atomic_store_explicit(&endpoint->ep.periods, periods, memory_order_relaxed);
    if (endpoint->rail) {
        review_device(endpoint, periods);
    }
    if (endpoint->av.implicit_count > 0) {
        efac_evict_implicit_peers(endpoint);
    }
    if (endpoint->link.departures.count > 0) {
        efac_departures_review(endpoint);
    }
    review_busy_peers(endpoint, links_are_empty);
}

/* The budget sees each poll, since a program may poll only once between long computations. */
static bool period_ends_while_throttling(efac_endpoint *endpoint)
{
    efac_budget_review(endpoint);
    endpoint->calls_until_periodic_work = 1;
    return ++endpoint->ep.polls_while_throttling % CALLS_PER_PERIOD == 0;
}

/* The helper does none of this: its polling says nothing of what the program waits for. */
EFAC_NOINLINE static void end_callers_period(efac_endpoint *endpoint, bool links_are_empty)
{
    endpoint->calls_until_periodic_work = CALLS_PER_PERIOD;
    if (endpoint->ep.wants_sample) {
        endpoint->ep.wants_sample = false;
        endpoint->unannounced |= EFAC_ANNOUNCE_SAMPLE;
    }
    if (endpoint->ep.parked.count > 0) {
        efac_handle_parked(endpoint);
        links_are_empty = false;
    }
    if (!efac_list_empty(&endpoint->tag.awaiting_caller)) {
        efac_tx_resume_for_caller(endpoint);
    }
    if (efac_budget_is_throttling(endpoint) && !period_ends_while_throttling(endpoint)) {
        return;
    }
    do_periodic_work(endpoint, links_are_empty);
    if (periods_of(endpoint) % PERIODS_PER_IDLENESS_REVIEW == 0) {
        efac_review_idleness(endpoint);
    }
    if (atomic_load_explicit(&endpoint->ep.helper.asking, memory_order_relaxed)) {
        efac_helper_answer(endpoint);
    }
}

EFAC_INLINE int progress(efac_endpoint *endpoint)
{
    int count = poll_links(endpoint);
    if (EFAC_UNLIKELY(endpoint->calls_until_periodic_work-- <= 1)) {
        end_callers_period(endpoint, count == 0);
    }
    if (endpoint->has_waiting) {
        efac_flush_waiting(endpoint);
    }
    return count + (endpoint->completed != NULL);
}

int efac_progress_locked(efac_endpoint *endpoint)
{
    return progress(endpoint);
}

static void park(efac_endpoint *endpoint, unsigned rail, const efac_srd_completion *completion)
{
    efac_parked *parked = &endpoint->ep.parked;
    parked->arrivals = efac_grow(parked->arrivals, sizeof parked->arrivals[0], &parked->capacity,
                                 parked->count + 1);
    parked->arrivals[parked->count++] = (struct efac_parked_arrival){*completion, rail};
    endpoint->calls_until_periodic_work = 1;
}

static bool is_datagram(const efac_srd_completion *completion)
{
    if (completion->status != EFAC_SRD_OK || completion->immediate != EFAC_IMMEDIATE_LONG) {
        return false;
    }
    efac_packet packet = efac_packet_received(completion);
    return efac_packet_type_of(&packet) == EFAC_PACKET_DATAGRAM;
}

/* Other arrivals are parked, since they fill the caller's buffers. */
static void poll_rail_and_park(efac_endpoint *endpoint, unsigned index)
{
    efac_srd_rail *rail = &endpoint->rail[index];
    efac_srd_completion completions[EFAC_POLL_BATCH];
    unsigned count;
    do {
        count = efac_srd_poll(rail, completions, EFAC_POLL_BATCH);
        for (const efac_srd_completion *each = completions; each < completions + count; each++) {
            if (each->event == EFAC_SRD_SENT) {
                efac_handle_completion(endpoint, index, each->context, each->status, true);
            } else if (is_datagram(each)) {
                handle_receive(endpoint, rail, index, each, true);
                efac_srd_post_receives(rail);
            } else {
                park(endpoint, index, each);
            }
        }
    } while (count == EFAC_POLL_BATCH);
}

void efac_poll_and_park(efac_endpoint *endpoint)
{
    for (unsigned index = 0; index < endpoint->rail_count; index++) {
        if (!endpoint->rail[index].retired) {
            poll_rail_and_park(endpoint, index);
        }
    }
}

static void progress_for_helper(efac_endpoint *endpoint, bool after_nap)
{
    efac_handle_parked(endpoint); /* by the guest */
    int count = efac_poll_links(endpoint);
    if (after_nap) {
        do_periodic_work(endpoint, count == 0);
        efac_schedule_stalled(endpoint);
    }
    efac_flush_waiting(endpoint);
    efac_ring_doorbell(endpoint);
}

void efac_progress_for_helper(efac_endpoint *endpoint)
{
    progress_for_helper(endpoint, false);
}

void efac_progress_after_nap(efac_endpoint *endpoint, uint64_t napped_us)
{
    efac_path_set_lateness(endpoint, napped_us);
    progress_for_helper(endpoint, true);
    efac_path_set_lateness(endpoint, 0);
}

int efac_progress(efac_endpoint *endpoint)
{
    /* A thread that holds the lock is either making progress or about to release it. */
    if (!efac_try_lock(endpoint)) {
        return 0;
    }
    int count = progress(endpoint);
    efac_leave(endpoint);
    return count;
}
