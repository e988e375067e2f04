/* SPDX-License-Identifier: BSD-3-Clause */
/* The entries of the registration cache: finding, using and ending them. */
#include "core/srd/mr_entries.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>
#include <unistd.h>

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
    efac_mr_limits_share(&cache->limits, device, 1);
}

/* Ranges that overlap compare equal, so a search finds some entry that overlaps its key. */
static int compare_ranges(const void *a, const void *b)
{
    const efac_mr_range *left = a;
    const efac_mr_range *right = b;
    return left->end <= right->start ? -1 : left->start >= right->end;
}

efac_mr *efac_mr_find_overlap(const efac_mr_cache *cache, efac_mr_range range)
{
    efac_mr **found = tfind(&range, &cache->tree, compare_ranges);
    return found ? *found : NULL;
}

efac_mr *efac_mr_idlest(const efac_mr_cache *cache)
{
    assert((cache->idle_count == 0) == efac_list_empty(&cache->idle));
    return cache->idle_count ? EFAC_CONTAINER(cache->idle.next, efac_mr, link) : NULL;
}

static void widen_bounds(efac_mr_cache *cache, efac_mr_range range)
{
    if (range.start < atomic_load(&cache->lowest)) {
        atomic_store(&cache->lowest, range.start);
    }
    if (range.end > atomic_load(&cache->highest)) {
        atomic_store(&cache->highest, range.end);
    }
}

void efac_mr_insert(efac_mr_cache *cache, efac_mr *mr)
{
    widen_bounds(cache, mr->range);
    mr->cached = tsearch(mr, &cache->tree, compare_ranges) != NULL;
}

/* ---- Ending registrations ---- */

static void deregister_mr(efac_mr_cache *cache, efac_mr *mr)
{
    if (mr->verbs) {
        ibv_dereg_mr(mr->verbs);
        mr->verbs = NULL;
        efac_mr_usage_remove(&cache->limits.held, efac_mr_range_size(mr->range));
    }
}

static void destroy_mr(efac_mr_cache *cache, efac_mr *mr)
{
    efac_list_remove(&mr->link);
    deregister_mr(cache, mr);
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
        destroy_mr(cache, mr);
    }
}

size_t efac_mr_retire_overlaps(efac_mr_cache *cache, efac_mr_range range)
{
    size_t count = 0;
    for (efac_mr *mr; (mr = efac_mr_find_overlap(cache, range)); count++) {
        retire_mr(cache, mr);
    }
    return count;
}

bool efac_mr_evict_idle(efac_mr_cache *cache, size_t size, uint64_t time)
{
    size_t freed = 0;
    for (efac_mr *mr; freed < size && (mr = efac_mr_idlest(cache)) && mr->idle_since < time;) {
        freed += efac_mr_range_size(mr->range);
        efac_mr_retire_overlaps(cache, mr->range);
    }
    return freed > 0;
}

bool efac_mr_cache_shed(efac_mr_cache *cache)
{
    return efac_mr_evict_idle(cache, SIZE_MAX, UINT64_MAX);
}

void efac_mr_revoke(efac_mr_cache *cache, efac_mr *mr)
{
    if (mr->cached) {
        uncache_mr(cache, mr);
    }
    if (mr->verbs && mr->windows > 0) {
        efac_mr_usage_remove(&cache->limits.in_windows, efac_mr_range_size(mr->range));
    }
    deregister_mr(cache, mr);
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
    efac_mr_retire_overlaps(cache, EFAC_ALL_MEMORY);
    EFAC_LIST_FOREACH_SAFE (link, &cache->busy) {
        destroy_mr(cache, EFAC_CONTAINER(link, efac_mr, link));
    }
    efac_mr_limits_clear(&cache->limits);
    efac_mr_sightings_clear(&cache->sightings);
}

/* ---- Released memory ---- */

static efac_mr_range whole_pages(const efac_mr_cache *cache, uintptr_t start, size_t size)
{
    uintptr_t last = start + efac_min(size - 1, UINTPTR_MAX - start);
    return (efac_mr_range){start & ~cache->page_mask,
                           efac_min(last | cache->page_mask, UINTPTR_MAX - 1) + 1};
}

void efac_mr_cache_note_release(efac_mr_cache *cache, const void *base, size_t size)
{
    efac_mr_range range = whole_pages(cache, (uintptr_t)base, size);
    if (size == 0 || range.end <= atomic_load(&cache->lowest) ||
        range.start >= atomic_load(&cache->highest)) {
        return;
    }
    efac_mr_releases_add(&cache->releases, range);
}

/* Takes one range at a time: retiring an entry frees memory, which may log another release. */
void efac_mr_cache_apply_releases(efac_mr_cache *cache)
{
    while (atomic_load(&cache->releases.count) > 0) {
        efac_mr_range range = efac_mr_releases_take(&cache->releases);
        cache->counters->mr_invalidations += efac_mr_retire_overlaps(cache, range);
        efac_mr_sightings_drop(&cache->sightings, range);
    }
}

/* ---- Acquiring and releasing ---- */

static void drop_stale_entries(efac_mr_cache *cache)
{
    if (cache->watch && !cache->watch->works()) {
        cache->watch = NULL;
        cache->counters->mr_invalidations += efac_mr_retire_overlaps(cache, EFAC_ALL_MEMORY);
    }
    efac_mr_cache_apply_releases(cache);
}

static bool was_sighted(efac_mr_cache *cache, efac_mr_range range)
{
    if (!efac_mr_sightings_overlap(&cache->sightings, range)) {
        return false;
    }
    cache->watch->catch_up(range.start, range.end);
    efac_mr_cache_apply_releases(cache);
    return efac_mr_sightings_overlap(&cache->sightings, range);
}

/* Pages that cannot be watched are new each time, since their registration could not be kept. */
bool efac_mr_is_reused(efac_mr_cache *cache, const void *base, size_t size)
{
    efac_mr_range range = {(uintptr_t)base, (uintptr_t)base + size};
    drop_stale_entries(cache);
    if (cache->watch && (efac_mr_find_overlap(cache, range) || was_sighted(cache, range))) {
        return true;
    }
    if (cache->watch && !cache->watch->add(range.start, range.end)) {
        efac_mr_cache_apply_releases(cache);
        widen_bounds(cache, range);
        efac_mr_sightings_add(&cache->sightings, range);
    }
    cache->counters->mr_first_uses++;
    return false;
}

/* Returns an entry that covers the range and whose pages are known to be unchanged, or NULL. */
static efac_mr *look_up_mr(efac_mr_cache *cache, efac_mr_range range, unsigned access)
{
    drop_stale_entries(cache);
    efac_mr *mr = efac_mr_find_overlap(cache, range);
    if (!mr || !efac_mr_range_covers(mr->range, range) || (mr->access & access) != access) {
        return NULL;
    }
    if (mr->watched) {
        cache->watch->catch_up(range.start, range.end);
        efac_mr_cache_apply_releases(cache);
    }
    return efac_mr_find_overlap(cache, range);
}

static efac_mr *acquire_mr(efac_mr_cache *cache, const void *base, size_t size, unsigned access,
                           bool for_window)
{
    efac_mr_request buffer = {{(uintptr_t)base, (uintptr_t)base + size}, access};
    efac_mr *mr =
        cache->device->hides_pages_from_fork ? NULL : look_up_mr(cache, buffer.range, access);
    if (!mr) {
        return efac_mr_register(cache, buffer, for_window);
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
    efac_mr *mr = acquire_mr(cache, base, size, access, true);
    if (mr && mr->windows++ == 0) {
        efac_mr_usage_add(&cache->limits.in_windows, efac_mr_range_size(mr->range));
    }
    return mr;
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
    if (mr->cached && efac_mr_range_size(mr->range) > cache->limits.share.bytes) {
        uncache_mr(cache, mr);
    }
    if (!mr->cached) {
        destroy_mr(cache, mr);
        return;
    }
    mr->idle_since = cache->limits.clock;
    efac_list_move_to_end(&cache->idle, &mr->link);
    cache->idle_count++;
}

void efac_mr_release_window(efac_mr_cache *cache, efac_mr *mr)
{
    assert(mr->windows > 0);
    if (--mr->windows == 0 && mr->verbs) {
        efac_mr_usage_remove(&cache->limits.in_windows, efac_mr_range_size(mr->range));
    }
    /* From now on the entry counts against the share. */
    if (mr->cached && mr->windows == 0 && efac_mr_limits_are_exceeded(&cache->limits)) {
        uncache_mr(cache, mr);
    }
    mr->of_window = false;
    efac_mr_release(cache, mr);
}
