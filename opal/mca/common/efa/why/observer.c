/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * At each tick the observer asks for a *sample*, which the program's thread takes at its next poll.
 * The rank was waiting at that tick if the sample comes before the next, with no activity between.
 */
#include "opal/mca/common/efa/why/observer.h"

#include "core/util/clock.h"
#include "opal/mca/common/efa/why/builder.h"
#include "opal/mca/common/efa/why/mail.h"
#include "opal/mca/common/efa/why/neighbours.h"

#define TICK_US 10000
#define WATCH_US 200000
/* A rank that has used no processor time may be waiting for a core, so it gets this long to poll.
 */
#define LONGEST_WATCH_US 600000
/* A rank that has used this much processor time since its last poll is computing. */
#define COMPUTING_US 10000
/* Ticks get longer if need be, so that samples take at most one part in this many of the time. */
#define TIME_PER_SAMPLE_TIME 20
#define SHARES_MAX 16

atomic_bool why_is_closing;

/* Guarded by the endpoint's lock. */
static struct {
    bool is_wanted;
    uint64_t activity; /* when it was asked for */
    why_snapshot *taken;
    bool was_waiting;
    uint64_t cost_us;
} sample;

typedef struct watch {
    why_snapshot *first; /* taken by the observer itself */
    why_snapshot *last;  /* the newest sample, or NULL */
    bool is_fresh;       /* that came during the last tick */
    unsigned missed;     /* ticks since then */
    uint64_t cpu_us;     /* the program's, at that time */
    uint64_t tick_us;
    uint32_t samples;
    uint32_t samples_waiting;
    uint32_t share_count;
    why_item shares[SHARES_MAX];
} watch;

void why_take_sample(void)
{
    uint64_t start_us = efac_now_us();
    why_call call;
    why_find_call(&call);
    efac_am_enter(opal_common_efa_endpoint);
    if (sample.is_wanted) {
        sample.is_wanted = false;
        sample.taken = why_take_snapshot(&call);
        sample.was_waiting = efac_activity(opal_common_efa_endpoint) == sample.activity;
        sample.cost_us = efac_now_us() - start_us;
    }
    efac_am_leave(opal_common_efa_endpoint);
}

uint32_t why_note_activity(uint64_t activity)
{
    static uint64_t last_activity;
    static uint64_t since_us;
    if (activity != last_activity || since_us == 0) {
        last_activity = activity;
        since_us = efac_now_us();
    }
    return (uint32_t)((efac_now_us() - since_us) / EFAC_US_PER_SECOND);
}

static uint64_t clock_us(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * EFAC_US_PER_SECOND + (uint64_t)time.tv_nsec / 1000;
}

static uint64_t program_cpu_us(void)
{
    uint64_t own_us = clock_us(CLOCK_THREAD_CPUTIME_ID);
    return clock_us(CLOCK_PROCESS_CPUTIME_ID) - own_us;
}

static bool is_computing(const watch *so_far)
{
    return program_cpu_us() >= so_far->cpu_us + COMPUTING_US;
}

static void add_share(watch *so_far, int32_t peer)
{
    uint32_t index = 0;
    while (index < so_far->share_count && so_far->shares[index].peer != peer) {
        index++;
    }
    if (index == so_far->share_count && index < SHARES_MAX) {
        so_far->shares[so_far->share_count++] = (why_item){.kind = WHY_SHARE, .peer = peer};
    }
    if (index < SHARES_MAX) {
        so_far->shares[index].detail++;
    }
}

static void count_waits(watch *so_far)
{
    bool waits = false;
    WHY_FOREACH_ITEM (item, so_far->last) {
        waits |= item->is_awaited;
        if (item->is_awaited && item->peer >= 0) {
            add_share(so_far, item->peer);
        }
    }
    so_far->samples_waiting += waits || so_far->last->state == WHY_WAITING;
}

/* Under the lock. */
static void collect_sample(watch *so_far)
{
    so_far->samples++;
    so_far->is_fresh = sample.taken != NULL;
    if (!so_far->is_fresh) {
        so_far->missed++;
        return;
    }
    free(so_far->last);
    so_far->last = sample.taken;
    sample.taken = NULL;
    if (sample.was_waiting && so_far->missed == 0) {
        count_waits(so_far);
    }
    so_far->missed = 0;
    so_far->cpu_us = program_cpu_us();
    so_far->tick_us = efac_min(efac_max(TICK_US, TIME_PER_SAMPLE_TIME * sample.cost_us), WATCH_US);
}

static void ask_for_sample(void)
{
    sample.is_wanted = true;
    sample.activity = efac_activity(opal_common_efa_endpoint);
    efac_request_sample(opal_common_efa_endpoint);
}

static bool has_seen_enough(const watch *so_far, uint64_t watched_us)
{
    return why_is_closing || watched_us >= LONGEST_WATCH_US ||
           (watched_us >= WATCH_US && (so_far->is_fresh || is_computing(so_far)));
}

/* Begins and ends under the lock, which it gives up between ticks. */
static void take_samples(watch *so_far)
{
    uint64_t start_us = efac_now_us();
    do {
        ask_for_sample();
        efac_guest_leave(opal_common_efa_endpoint);
        for (uint64_t end_us = efac_now_us() + so_far->tick_us; efac_now_us() < end_us;) {
            why_mail_wait(end_us);
        }
        efac_guest_enter(opal_common_efa_endpoint);
        collect_sample(so_far);
    } while (!has_seen_enough(so_far, efac_now_us() - start_us));
    sample.is_wanted = false;
}

static bool is_unacknowledged(const why_item *item)
{
    return item->kind == WHY_HINDRANCE && item->detail == EFAC_UNACKNOWLEDGED;
}

static bool was_unacknowledged(const why_snapshot *before, int32_t peer)
{
    WHY_FOREACH_ITEM (item, before) {
        if (is_unacknowledged(item) && item->peer == peer) {
            return true;
        }
    }
    return false;
}

/* Packets in flight are news only if they have stayed so. */
static void drop_passing_hindrances(why_snapshot *result, const why_snapshot *first)
{
    uint32_t kept = 0;
    WHY_FOREACH_ITEM (item, result) {
        if (!is_unacknowledged(item) ||
            (!result->has_moved && was_unacknowledged(first, item->peer))) {
            result->items[kept++] = *item;
        }
    }
    result->item_count = kept;
}

/* Under the lock. */
static why_snapshot *conclude(watch *so_far)
{
    why_snapshot *result = why_take_snapshot(NULL);
    bool has_moved = result->activity != so_far->first->activity;
    result->state = has_moved || is_computing(so_far) ? WHY_COMPUTING : WHY_SLEEPING;
    if (so_far->is_fresh) {
        free(result);
        result = so_far->last;
        so_far->last = NULL;
    }
    result->has_moved = has_moved;
    result->idle_seconds = why_note_activity(efac_activity(opal_common_efa_endpoint));
    result->samples = so_far->samples;
    result->samples_waiting = so_far->samples_waiting;
    drop_passing_hindrances(result, so_far->first);
    for (uint32_t i = 0; i < so_far->share_count && result->item_count < WHY_ITEMS_MAX; i++) {
        result->items[result->item_count++] = so_far->shares[i];
    }
    return result;
}

why_snapshot *why_observe(void)
{
    efac_guest_enter(opal_common_efa_endpoint);
    watch so_far = {
        .first = why_take_snapshot(NULL), .cpu_us = program_cpu_us(), .tick_us = TICK_US};
    take_samples(&so_far);
    why_snapshot *result = conclude(&so_far);
    efac_guest_leave(opal_common_efa_endpoint);
    free(so_far.first);
    free(so_far.last);
    why_add_neighbours(result);
    return result;
}
