/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/mr_cache.h"

#include "core/util/clock.h"
#include "core/util/error.h"

#include <assert.h>
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <unistd.h>

/* The most idle entries: the device's 262,144 registrations are shared by up to 256 ranks. */
#define IDLE_MAX 1000
/* Warn after this many uncached transfers, which is enough to have slowed the job. */
#define UNWATCHED_BEFORE_NOTICE 100
#define LOCK_TRIES 10000
/* Set in the log's count when a release could not be logged, which makes the log overflow. */
#define RELEASE_MISSED (1U << 31)
#define ALL_MEMORY ((efac_mr_range){0, UINTPTR_MAX})

void efac_mr_cache_init(efac_mr_cache *cache, const efac_srd_device *device,
                        void (*notice)(const char *text), efac_counters *counters)
{
    *cache = (efac_mr_cache){.device = device,
                             .notice = notice,
                             .counters = counters,
                             .page_mask = (uintptr_t)getpagesize() - 1,
                             .lowest = UINTPTR_MAX};
    efac_list_init(&cache->idle);
    efac_list_init(&cache->busy);
}

/* Ranges that overlap compare equal, so a search finds some entry that overlaps its key. */
static int compare_ranges(const void *a, const void *b)
{
    const efac_mr_range *left = a;
    const efac_mr_range *right = b;
    return left->end <= right->start ? -1 : left->start >= right->end;
}

static efac_mr_range spanning(efac_mr_range a, efac_mr_range b)
{
    return (efac_mr_range){efac_min(a.start, b.start), efac_max(a.end, b.end)};
}

static efac_mr *find_overlap(const efac_mr_cache *cache, efac_mr_range range)
{
    efac_mr **found = tfind(&range, &cache->tree, compare_ranges);
    return found ? *found : NULL;
}

static void destroy_mr(efac_mr *mr)
{
    efac_list_remove(&mr->link);
    if (mr->verbs) {
        ibv_dereg_mr(mr->verbs);
    }
    free(mr);
}

static void uncache_mr(efac_mr_cache *cache, efac_mr *mr)
{
    assert(mr->cached);
    tdelete(mr, &cache->tree, compare_ranges);
    mr->cached = false;
}

static void retire_mr(efac_mr_cache *cache, efac_mr *mr)
{
    uncache_mr(cache, mr);
    if (mr->users == 0) {
        cache->idle_count--;
        destroy_mr(mr);
    }
}

static size_t retire_overlaps(efac_mr_cache *cache, efac_mr_range range)
{
    size_t count = 0;
    for (efac_mr *mr; (mr = find_overlap(cache, range)); count++) {
        retire_mr(cache, mr);
    }
    return count;
}

static bool retire_idlest(efac_mr_cache *cache)
{
    assert((cache->idle_count == 0) == efac_list_empty(&cache->idle));
    if (cache->idle_count == 0) {
        return false;
    }
    retire_overlaps(cache, EFAC_CONTAINER(cache->idle.next, efac_mr, link)->range);
    return true;
}

bool efac_mr_cache_shed(efac_mr_cache *cache)
{
    bool any = cache->idle_count > 0;
    while (retire_idlest(cache)) {
    }
    return any;
}

void efac_mr_revoke(efac_mr_cache *cache, efac_mr *mr)
{
    if (mr->cached) {
        uncache_mr(cache, mr);
    }
    if (mr->verbs) {
        ibv_dereg_mr(mr->verbs);
        mr->verbs = NULL;
    }
}

void efac_mr_cache_revoke(efac_mr_cache *cache, unsigned access)
{
    cache->revoked |= access;
    EFAC_LIST_FOREACH_SAFE (link, &cache->idle) {
        efac_mr *mr = EFAC_CONTAINER(link, efac_mr, link);
        if (mr->access & access) {
            retire_mr(cache, mr);
        }
    }
    EFAC_LIST_FOREACH (link, &cache->busy) {
        efac_mr *mr = EFAC_CONTAINER(link, efac_mr, link);
        if (mr->access & access) {
            efac_mr_revoke(cache, mr);
        }
    }
}

void efac_mr_cache_clear(efac_mr_cache *cache)
{
    retire_overlaps(cache, ALL_MEMORY);
    EFAC_LIST_FOREACH_SAFE (link, &cache->busy) {
        destroy_mr(EFAC_CONTAINER(link, efac_mr, link));
    }
}

/* Gives up after LOCK_TRIES: the lock's holder may be the code that a signal has interrupted. */
static bool lock_releases(efac_mr_releases *releases)
{
    for (unsigned tries = 0; tries < LOCK_TRIES; tries++) {
        if (!atomic_flag_test_and_set_explicit(&releases->lock, memory_order_acquire)) {
            return true;
        }
    }
    atomic_fetch_or(&releases->count, RELEASE_MISSED);
    return false;
}

static void unlock_releases(efac_mr_releases *releases)
{
    atomic_flag_clear_explicit(&releases->lock, memory_order_release);
}

static efac_mr_range whole_pages(const efac_mr_cache *cache, uintptr_t start, size_t size)
{
    uintptr_t last = start + efac_min(size - 1, UINTPTR_MAX - start);
    return (efac_mr_range){start & ~cache->page_mask,
                           efac_min(last | cache->page_mask, UINTPTR_MAX - 1) + 1};
}

static void store_release(efac_mr_releases *releases, unsigned index, efac_mr_range range)
{
    atomic_store_explicit(&releases->starts[index], range.start, memory_order_relaxed);
    atomic_store_explicit(&releases->ends[index], range.end, memory_order_relaxed);
}

/* Merges into a logged range: hooks and the kernel repeat pages, and freed blocks often adjoin. */
static bool extend_release(efac_mr_releases *releases, unsigned count, efac_mr_range range)
{
    for (unsigned i = count; i-- > 0;) {
        efac_mr_range logged = {releases->starts[i], releases->ends[i]};
        if (logged.start <= range.end && range.start <= logged.end) {
            store_release(releases, i, spanning(logged, range));
            return true;
        }
    }
    return false;
}

static void log_release(efac_mr_releases *releases, efac_mr_range range)
{
    unsigned count = atomic_load(&releases->count);
    if (count > EFAC_MR_RELEASES_MAX || extend_release(releases, count, range)) {
        return;
    }
    if (count < EFAC_MR_RELEASES_MAX) {
        store_release(releases, count, range);
    }
    atomic_fetch_add(&releases->count, 1);
}

void efac_mr_cache_note_release(efac_mr_cache *cache, const void *base, size_t size)
{
    efac_mr_range range = whole_pages(cache, (uintptr_t)base, size);
    if (size == 0 || range.end <= atomic_load(&cache->lowest) ||
        range.start >= atomic_load(&cache->highest)) {
        return;
    }
    if (lock_releases(&cache->releases)) {
        log_release(&cache->releases, range);
        unlock_releases(&cache->releases);
    }
}

/* Takes only one range, because retiring an entry frees memory and so may log another release. */
static efac_mr_range take_release(efac_mr_releases *releases)
{
    for (unsigned tries = 0; !lock_releases(releases); tries++) {
        efac_let_others_run(tries);
    }
    unsigned count = atomic_load(&releases->count);
    efac_mr_range range = ALL_MEMORY;
    if (count > EFAC_MR_RELEASES_MAX) {
        atomic_store(&releases->count, 0);
    } else {
        range = (efac_mr_range){releases->starts[count - 1], releases->ends[count - 1]};
        atomic_fetch_sub(&releases->count, 1);
    }
    unlock_releases(releases);
    return range;
}

void efac_mr_cache_apply_releases(efac_mr_cache *cache)
{
    while (atomic_load(&cache->releases.count) > 0) {
        cache->counters->mr_invalidations += retire_overlaps(cache, take_release(&cache->releases));
    }
}

static efac_mr *create_mr(efac_mr_cache *cache, efac_mr_range range, unsigned access)
{
    struct ibv_mr *verbs;
    do {
        verbs = ibv_reg_mr(cache->device->pd, (void *)range.start, range.end - range.start, access);
    } while (!verbs && errno == ENOMEM && retire_idlest(cache));
    if (!verbs) {
        return NULL;
    }
    efac_mr *mr = efac_alloc(sizeof *mr);
    *mr = (efac_mr){.range = range,
                    .verbs = verbs,
                    .local_key = verbs->lkey,
                    .remote_key = verbs->rkey,
                    .access = access,
                    .users = 1};
    efac_list_append(&cache->busy, &mr->link);
    return mr;
}

static void warn_user(const efac_mr_cache *cache, const char *text)
{
    if (cache->notice) {
        cache->notice(text);
    }
}

/* Returns whether changes of the range's pages will be reported. */
static bool start_watching(efac_mr_cache *cache, efac_mr_range range, bool for_window)
{
    const char *why_not = cache->watch->add(range.start, range.end);
    efac_mr_cache_apply_releases(cache);
    if (why_not && !for_window && ++cache->unwatched == UNWATCHED_BEFORE_NOTICE) {
        efac_error error;
        efac_error_set(&error, 0,
                       "some buffers are registered anew for each transfer, which is slow: %s",
                       why_not);
        warn_user(cache, error.text);
    }
    return !why_not;
}

static void cache_mr(efac_mr_cache *cache, efac_mr *mr)
{
    if (mr->range.start < atomic_load(&cache->lowest)) {
        atomic_store(&cache->lowest, mr->range.start);
    }
    if (mr->range.end > atomic_load(&cache->highest)) {
        atomic_store(&cache->highest, mr->range.end);
    }
    mr->cached = tsearch(mr, &cache->tree, compare_ranges) != NULL;
}

/*
 * Replaces a neighbour with one entry for both ranges, or two buffers that overlap would evict each
 * other for ever. Refuses to more than double the range, or a buffer that slides along an array
 * would register the array again and again.
 */
static efac_mr *create_merged(efac_mr_cache *cache, efac_mr_range range, unsigned access,
                              const efac_mr *neighbour)
{
    efac_mr_range both = spanning(range, neighbour->range);
    bool inside = both.start == neighbour->range.start && both.end == neighbour->range.end;
    if (!inside && both.end - both.start > 2 * (range.end - range.start)) {
        return NULL;
    }
    access |= neighbour->access;
    retire_overlaps(cache, both);
    return create_mr(cache, both, access);
}

static bool mr_covers(const efac_mr *mr, efac_mr_range range, unsigned access)
{
    return mr->range.start <= range.start && range.end <= mr->range.end &&
           (mr->access & access) == access;
}

/* Returns an entry that covers the range and whose pages are known to be unchanged, or NULL. */
static efac_mr *look_up_mr(efac_mr_cache *cache, efac_mr_range range, unsigned access)
{
    if (cache->watch && !cache->watch->works()) {
        cache->watch = NULL;
        cache->counters->mr_invalidations += retire_overlaps(cache, ALL_MEMORY);
    }
    efac_mr_cache_apply_releases(cache);
    efac_mr *mr = find_overlap(cache, range);
    if (!mr || !mr_covers(mr, range, access)) {
        return NULL;
    }
    if (mr->watched) {
        cache->watch->catch_up(range.start, range.end);
        efac_mr_cache_apply_releases(cache);
    }
    return find_overlap(cache, range);
}

/* Watches before it registers, or another thread could change a neighbour's pages unseen. */
static efac_mr *add_entry(efac_mr_cache *cache, efac_mr_range range, unsigned access,
                          bool for_window)
{
    bool watched = start_watching(cache, range, for_window);
    efac_mr *neighbour = find_overlap(cache, range);
    efac_mr *mr = watched && neighbour && neighbour->watched
                      ? create_merged(cache, range, access, neighbour)
                      : NULL;
    if (!mr) {
        retire_overlaps(cache, range);
        mr = create_mr(cache, range, access);
    }
    if (mr) {
        mr->watched = watched;
        mr->of_window = for_window;
        cache_mr(cache, mr);
    }
    return mr;
}

/* Warns once. A child would lack the buffer, and whatever shares its first and last page. */
static efac_mr *refuse_for_fork(efac_mr_cache *cache)
{
    if (!cache->said_why_refused) {
        cache->said_why_refused = true;
        warn_user(cache,
                  "this kernel would hide registered buffers from a forked child, so large "
                  "messages and windows are copied through packets, which is slower than RDMA. "
                  "Fix: use Linux 5.13 or newer.");
    }
    return NULL;
}

static efac_mr *acquire_mr(efac_mr_cache *cache, const void *base, size_t size, unsigned access,
                           bool for_window)
{
    if (cache->device->hides_pages_from_fork) {
        return refuse_for_fork(cache);
    }
    efac_mr_range range = {(uintptr_t)base, (uintptr_t)base + size};
    efac_mr *mr = look_up_mr(cache, range, access);
    if (!mr) {
        cache->counters->mr_cache_misses++;
        return cache->watch ? add_entry(cache, range, access, for_window)
                            : create_mr(cache, range, access);
    }
    cache->counters->mr_cache_hits++;
    if (mr->users++ == 0) {
        cache->idle_count--;
        efac_list_move_to_end(&cache->busy, &mr->link);
    }
    return mr;
}

efac_mr *efac_mr_acquire(efac_mr_cache *cache, const void *base, size_t size, unsigned access)
{
    return acquire_mr(cache, base, size, access, false);
}

efac_mr *efac_mr_acquire_window(efac_mr_cache *cache, const void *base, size_t size,
                                unsigned access)
{
    return acquire_mr(cache, base, size, access, true);
}

void efac_mr_release(efac_mr_cache *cache, efac_mr *mr)
{
    assert(mr->users > 0);
    /* Other users may hold only part of an unwatched entry, so the rest could change unseen. */
    if (mr->cached && !mr->watched && !mr->of_window) {
        uncache_mr(cache, mr);
    }
    if (--mr->users > 0) {
        return;
    }
    if (!mr->cached) {
        destroy_mr(mr);
        return;
    }
    efac_list_move_to_end(&cache->idle, &mr->link);
    if (++cache->idle_count > IDLE_MAX) {
        retire_idlest(cache);
    }
}

void efac_mr_release_window(efac_mr_cache *cache, efac_mr *mr)
{
    mr->of_window = false;
    efac_mr_release(cache, mr);
}
