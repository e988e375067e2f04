/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The helper thread, which makes progress while the program computes. It looks once a *tick*
 * whether the program still polls, and takes the endpoint over if not.
 *
 *             efac_alert_helper            a tick with few polls
 *   asleep ----------------------> ticking ---------------------> serving, with naps that
 *      ^                            |   ^-----------------------  grow while nothing moves
 *      '------ nothing to guard ----'        the program calls
 */
#include "core/rdm/ep/ep.h"
#include "core/rdm/base/endpoint.h"
#include "core/util/clock.h"
#include "core/util/thread.h"

#include <errno.h>
#include <unistd.h>

/* It takes up to two ticks to notice that the program has gone. */
#define WATCHFUL_TICK_US 600
#define DOZING_TICK_US 7000
#define SHORTEST_NAP_US 16
#define FIRST_NAP_US 250     /* after taking over */
#define LONGEST_TURN_US 1000 /* a fork waits for the turn to end */
#define CALLER_LONGEST_NAP_US 200

/* Held during a fork, and while a helper or guest has its turn, so that no child inherits a lock.
 */
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_for_fork(void)
{
    pthread_mutex_lock(&fork_lock);
}

static void unlock_after_fork(void)
{
    pthread_mutex_unlock(&fork_lock);
}

static void add_fork_handlers(void)
{
    pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork);
}

static void begin_turn(efac_endpoint *endpoint)
{
    efac_lock_take_over(&endpoint->lock);
    pthread_mutex_lock(&fork_lock);
    endpoint->caller_is_away = true;
}

static void end_turn(efac_endpoint *endpoint)
{
    endpoint->caller_is_away = false;
    pthread_mutex_unlock(&fork_lock);
    efac_lock_hand_back(&endpoint->lock);
}

/* ---- Alertness ---- */

static bool has_work_in_flight(const efac_endpoint *endpoint)
{
    EFAC_FOREACH_RAIL (rail, endpoint) {
        if (!rail->retired && rail->free_tx_count < rail->sq_depth) {
            return true;
        }
    }
    return false;
}

/* Grows whenever something happens that would wake a sleeping helper. */
static uint64_t alerting_events(const efac_endpoint *endpoint)
{
    return endpoint->counters.send_completions + endpoint->works_started;
}

/* Grows with each send that a receiver soon waits for: one that was held, or may not be read. */
static uint64_t urgent_sends(const efac_endpoint *endpoint)
{
    return endpoint->counters.coalesced_sends + endpoint->tag.sends_expecting_cts;
}

static efac_alertness alertness_needed(efac_endpoint *endpoint)
{
    const efac_helper *helper = &endpoint->ep.helper;
    if (helper->never_sleeps || urgent_sends(endpoint) != helper->urgent_sends) {
        return EFAC_HELPER_WATCHFUL;
    }
    bool serves_others = endpoint->rma.regions.count > 0 || helper->blocked_callers > 0;
    bool guards = alerting_events(endpoint) != helper->alerting_events ||
                  has_work_in_flight(endpoint) || serves_others || efac_has_busy_peer(endpoint);
    return guards ? EFAC_HELPER_DOZING : EFAC_HELPER_ASLEEP;
}

static void forget_recent_traffic(efac_endpoint *endpoint)
{
    endpoint->ep.helper.urgent_sends = urgent_sends(endpoint);
    endpoint->ep.helper.alerting_events = alerting_events(endpoint);
}

static void lower_alertness(efac_endpoint *endpoint)
{
    efac_alertness needed = alertness_needed(endpoint);
    if (needed < atomic_load_explicit(&endpoint->lock.alertness, memory_order_relaxed)) {
        atomic_store_explicit(&endpoint->lock.alertness, (uint8_t)needed, memory_order_relaxed);
    }
}

/* Recent traffic keeps the alertness up, or a stream would have to wake the helper again and again.
 */
void efac_helper_answer(efac_endpoint *endpoint)
{
    atomic_store_explicit(&endpoint->ep.helper.asking, false, memory_order_relaxed);
    lower_alertness(endpoint);
    forget_recent_traffic(endpoint);
}

/* ---- The thread ---- */

/* Grows with each packet or byte that gets through, but not with refusals. */
static uint64_t traffic(const efac_endpoint *endpoint)
{
    const efac_counters *counters = &endpoint->counters;
    return counters->receive_completions + counters->send_completions + counters->shm_sends +
           counters->streamed_bytes + counters->cma_bytes - endpoint->path.refusals;
}

/* Makes progress until nothing moves or a caller wants in. Returns whether anything moved. */
static bool serve(efac_endpoint *endpoint, uint64_t napped_us)
{
    begin_turn(endpoint);
    uint64_t first = traffic(endpoint);
    uint64_t before = first;
    uint64_t end_us = efac_now_us() + LONGEST_TURN_US;
    efac_progress_after_nap(endpoint, napped_us);
    while (traffic(endpoint) != before && !atomic_load(&endpoint->lock.wanted) &&
           efac_now_us() < end_us) {
        before = traffic(endpoint);
        efac_progress_for_helper(endpoint);
    }
    bool moved = traffic(endpoint) != first;
    endpoint->counters.helper_turns++;
    forget_recent_traffic(endpoint); /* the program has stopped, and no send is held any more */
    lower_alertness(endpoint);
    end_turn(endpoint);
    return moved;
}

/* Called with the nap mutex, which it gives up meanwhile. */
static void run_errand(efac_endpoint *endpoint)
{
    efac_errand *errand = endpoint->ep.helper.errand;
    pthread_mutex_unlock(&endpoint->lock.nap_mutex);
    errand->call(errand->argument);
    pthread_mutex_lock(&endpoint->lock.nap_mutex);
    endpoint->ep.helper.errand = NULL;
    atomic_store(&errand->done, true);
}

static bool wait_until(efac_lock_state *lock, uint64_t end_us)
{
    struct timespec end = {(time_t)(end_us / EFAC_US_PER_SECOND),
                           (long)(end_us % EFAC_US_PER_SECOND * 1000)};
    return pthread_cond_timedwait(&lock->nap_ended, &lock->nap_mutex, &end) == ETIMEDOUT;
}

/*
 * Naps for at most a tick of the present alertness, and runs errands. An alert starts a tick, and
 * makes `*nap_us` say so. Returns false to stop.
 */
static bool nap(efac_endpoint *endpoint, uint64_t *nap_us)
{
    efac_lock_state *lock = &endpoint->lock;
    efac_helper *helper = &endpoint->ep.helper;
    uint64_t end_us = efac_now_us() + *nap_us;
    pthread_mutex_lock(&lock->nap_mutex);
    for (bool over = false; !over && !helper->stops;) {
        unsigned alertness = atomic_load_explicit(&lock->alertness, memory_order_relaxed);
        if (helper->errand) {
            run_errand(endpoint);
        } else if (alertness == EFAC_HELPER_ASLEEP) {
            pthread_cond_wait(&lock->nap_ended, &lock->nap_mutex);
            end_us = efac_now_us() + DOZING_TICK_US;
        } else {
            end_us = alertness == EFAC_HELPER_WATCHFUL
                         ? efac_min(end_us, efac_now_us() + WATCHFUL_TICK_US)
                         : end_us;
            over = wait_until(lock, end_us);
        }
        if (!over) {
            *nap_us = DOZING_TICK_US;
            atomic_store(&helper->asking, true);
        }
    }
    bool goes_on = !helper->stops;
    pthread_mutex_unlock(&lock->nap_mutex);
    return goes_on;
}

static void *run_helper(void *argument)
{
    efac_endpoint *endpoint = argument;
    efac_thread_wake_promptly();
    uint64_t nap_us = DOZING_TICK_US;
    for (uint64_t since_us = efac_now_us(); nap(endpoint, &nap_us); since_us = efac_now_us()) {
        uint64_t napped_us = efac_now_us() - since_us;
        bool unanswered = atomic_exchange(&endpoint->ep.helper.asking, true);
        if (efac_lock_is_taken_over(&endpoint->lock)) {
            bool moved = serve(endpoint, napped_us);
            nap_us = moved ? SHORTEST_NAP_US : efac_min(2 * nap_us, DOZING_TICK_US);
        } else if (unanswered && nap_us == DOZING_TICK_US) {
            serve(endpoint, napped_us);
            nap_us = FIRST_NAP_US;
        } else {
            nap_us = DOZING_TICK_US;
        }
    }
    return NULL;
}

int efac_start_helper(efac_endpoint *endpoint, bool never_sleeps)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    efac_helper *helper = &endpoint->ep.helper;
    pthread_once(&once, add_fork_handlers);
    efac_lock_admit_helper(&endpoint->lock);
    helper->never_sleeps = never_sleeps;
    atomic_store(&endpoint->lock.alertness, (uint8_t)alertness_needed(endpoint));
    int error = efac_thread_start(&helper->thread, "efa-progress", run_helper, endpoint);
    helper->process = error ? 0 : getpid();
    return -error;
}

/* A forked child has no helper. */
static bool has_helper(const efac_endpoint *endpoint)
{
    return endpoint->ep.helper.process == getpid();
}

void efac_stop_helper(efac_endpoint *endpoint)
{
    if (has_helper(endpoint)) {
        pthread_mutex_lock(&endpoint->lock.nap_mutex);
        endpoint->ep.helper.stops = true;
        pthread_mutex_unlock(&endpoint->lock.nap_mutex);
        efac_lock_wake_helper(&endpoint->lock);
        pthread_join(endpoint->ep.helper.thread, NULL);
        endpoint->ep.helper.process = 0;
    }
}

void efac_hold_nothing(efac_endpoint *endpoint)
{
    efac_lock(endpoint);
    endpoint->lacks_helper = true;
    efac_flush_waiting(endpoint);
    efac_ring_doorbell(endpoint);
    efac_unlock(endpoint);
}

/* ---- The guest ---- */

void efac_guest_enter(efac_endpoint *endpoint)
{
    begin_turn(endpoint);
}

void efac_guest_leave(efac_endpoint *endpoint)
{
    efac_ring_doorbell(endpoint);
    bool wakes_helper = endpoint->lock.duties & EFAC_DUTY_WAKE_HELPER;
    end_turn(endpoint);
    if (wakes_helper) {
        efac_lock_wake_helper(&endpoint->lock);
    }
}

/* ---- Blocking calls ---- */

static bool hand_over(efac_endpoint *endpoint, efac_errand *errand)
{
    pthread_mutex_lock(&endpoint->lock.nap_mutex);
    bool taken = has_helper(endpoint) && !endpoint->ep.helper.errand;
    if (taken) {
        endpoint->ep.helper.errand = errand;
    }
    pthread_mutex_unlock(&endpoint->lock.nap_mutex);
    efac_lock_wake_helper(&endpoint->lock);
    return taken;
}

static void count_blocked_caller(efac_endpoint *endpoint, int change)
{
    efac_lock(endpoint);
    endpoint->ep.helper.blocked_callers += change;
    efac_alert_helper(&endpoint->lock, EFAC_HELPER_DOZING);
    efac_unlock(endpoint);
}

/* A second such call cannot queue behind the first, which may be waiting for it. */
void efac_progress_during(efac_endpoint *endpoint, void (*call)(void *), void *argument)
{
    efac_errand errand = {.call = call, .argument = argument};
    if (!hand_over(endpoint, &errand)) {
        count_blocked_caller(endpoint, 1);
        call(argument);
        count_blocked_caller(endpoint, -1);
        return;
    }
    for (uint64_t nap_us = SHORTEST_NAP_US; !atomic_load(&errand.done);) {
        if (efac_progress(endpoint)) {
            nap_us = SHORTEST_NAP_US;
        } else {
            nanosleep(&(struct timespec){.tv_nsec = (long)nap_us * 1000}, NULL);
            nap_us = efac_min(2 * nap_us, CALLER_LONGEST_NAP_US);
        }
    }
}
