/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/mr_cache.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

/* The device's 262,144 registrations are shared by up to 256 ranks. */
#define IDLE_MAX 1000

void efac_mr_cache_init(efac_mr_cache *cache, struct ibv_pd *pd, efac_counters *counters)
{
    *cache = (efac_mr_cache){.pd = pd, .counters = counters, .lowest = UINTPTR_MAX};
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

static efac_mr *find_overlap(const efac_mr_cache *cache, efac_mr_range range)
{
    efac_mr **found = tfind(&range, &cache->tree, compare_ranges);
    return found ? *found : NULL;
}

static void destroy(efac_mr *mr)
{
    efac_list_remove(&mr->link);
    if (mr->verbs) {
        ibv_dereg_mr(mr->verbs);
    }
    free(mr);
}

static void uncache(efac_mr_cache *cache, efac_mr *mr)
{
    tdelete(mr, &cache->tree, compare_ranges);
    mr->cached = false;
}

static void retire(efac_mr_cache *cache, efac_mr *mr)
{
    uncache(cache, mr);
    if (mr->users == 0) {
        cache->idle_count--;
        destroy(mr);
    }
}

static size_t retire_overlaps(efac_mr_cache *cache, efac_mr_range range)
{
    size_t count = 0;
    for (efac_mr *mr; (mr = find_overlap(cache, range)); count++) {
        retire(cache, mr);
    }
    return count;
}

static bool retire_idlest(efac_mr_cache *cache)
{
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
        uncache(cache, mr);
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
            retire(cache, mr);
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
    retire_overlaps(cache, (efac_mr_range){0, UINTPTR_MAX});
    EFAC_LIST_FOREACH_SAFE (link, &cache->busy) {
        destroy(EFAC_CONTAINER(link, efac_mr, link));
    }
}

static void lock_releases(efac_mr_releases *releases)
{
    while (atomic_flag_test_and_set_explicit(&releases->lock, memory_order_acquire)) {
    }
}

static void unlock_releases(efac_mr_releases *releases)
{
    atomic_flag_clear_explicit(&releases->lock, memory_order_release);
}

void efac_mr_cache_note_release(efac_mr_cache *cache, const void *base, size_t size)
{
    efac_mr_range range = {(uintptr_t)base, (uintptr_t)base + size};
    if (size == 0 || range.end <= atomic_load(&cache->lowest) ||
        range.start >= atomic_load(&cache->highest)) {
        return;
    }
    efac_mr_releases *releases = &cache->releases;
    lock_releases(releases);
    unsigned count = atomic_load(&releases->count);
    if (count < EFAC_MR_RELEASES_MAX) {
        releases->ranges[count] = range;
    }
    atomic_store(&releases->count, (unsigned)efac_min(count + 1, EFAC_MR_RELEASES_MAX + 1));
    unlock_releases(releases);
}

/* One at a time, because retiring frees memory and may so report another release. */
static efac_mr_range take_release(efac_mr_releases *releases)
{
    lock_releases(releases);
    unsigned count = atomic_load(&releases->count);
    bool overflowed = count > EFAC_MR_RELEASES_MAX;
    efac_mr_range range =
        overflowed ? (efac_mr_range){0, UINTPTR_MAX} : releases->ranges[count - 1];
    atomic_store(&releases->count, overflowed ? 0 : count - 1);
    unlock_releases(releases);
    return range;
}

void efac_mr_cache_apply_releases(efac_mr_cache *cache)
{
    while (atomic_load(&cache->releases.count) > 0) {
        cache->counters->mr_invalidations += retire_overlaps(cache, take_release(&cache->releases));
    }
}

static efac_mr *create(efac_mr_cache *cache, efac_mr_range range, unsigned access)
{
    struct ibv_mr *verbs;
    do {
        verbs = ibv_reg_mr(cache->pd, (void *)range.start, range.end - range.start, access);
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

static void keep(efac_mr_cache *cache, efac_mr *mr)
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
 * Replaces a neighbour with one entry for both, or two buffers that overlap would evict each other
 * for ever. The size bound keeps a window that slides over an array from pinning it again and
 * again.
 */
static efac_mr *create_merged(efac_mr_cache *cache, efac_mr_range range, unsigned access,
                              const efac_mr *neighbour)
{
    efac_mr_range both = {efac_min(range.start, neighbour->range.start),
                          efac_max(range.end, neighbour->range.end)};
    bool inside = both.start == neighbour->range.start && both.end == neighbour->range.end;
    if (!inside && both.end - both.start > 2 * (range.end - range.start)) {
        return NULL;
    }
    access |= neighbour->access;
    retire_overlaps(cache, both);
    return create(cache, both, access);
}

static bool serves(const efac_mr *mr, efac_mr_range range, unsigned access)
{
    return mr->range.start <= range.start && range.end <= mr->range.end &&
           (mr->access & access) == access;
}

efac_mr *efac_mr_acquire(efac_mr_cache *cache, const void *base, size_t size, unsigned access)
{
    efac_mr_range range = {(uintptr_t)base, (uintptr_t)base + size};
    efac_mr_cache_apply_releases(cache);
    efac_mr *mr = find_overlap(cache, range);
    if (mr && serves(mr, range, access)) {
        cache->counters->mr_cache_hits++;
        if (mr->users++ == 0) {
            cache->idle_count--;
            efac_list_move_to_end(&cache->busy, &mr->link);
        }
        return mr;
    }
    cache->counters->mr_cache_misses++;
    mr = mr ? create_merged(cache, range, access, mr) : NULL;
    if (!mr) {
        retire_overlaps(cache, range);
        mr = create(cache, range, access);
    }
    if (mr && cache->keeps) {
        keep(cache, mr);
    }
    return mr;
}

void efac_mr_release(efac_mr_cache *cache, efac_mr *mr)
{
    if (--mr->users > 0) {
        return;
    }
    if (!mr->cached) {
        destroy(mr);
        return;
    }
    efac_list_move_to_end(&cache->idle, &mr->link);
    if (++cache->idle_count > IDLE_MAX) {
        retire_idlest(cache);
    }
}
