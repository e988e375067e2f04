/* SPDX-License-Identifier: BSD-3-Clause */
/* A miss in the registration cache: whether to register the buffer, and together with what. */
#include "core/srd/mr_entries.h"

#include <errno.h>

/* Warn after this many uncached transfers, which is enough to have slowed the job. */
#define UNWATCHED_BEFORE_NOTICE 100
/* Neighbours merge up to this size, which bounds what one miss pins and what one release drops. */
#define MERGED_SIZE_MAX (16 * EFAC_MIB)

/* ---- Merging ---- */

static bool is_merged(efac_mr_request plan, efac_mr_request buffer)
{
    return efac_mr_range_size(plan.range) > efac_mr_range_size(buffer.range) ||
           plan.access != buffer.access;
}

static bool can_be_cached(const efac_mr_cache *cache, efac_mr_request plan)
{
    size_t size = efac_mr_range_size(plan.range);
    return size <= cache->limits.share.bytes &&
           (!(plan.access & IBV_ACCESS_REMOTE_WRITE) || size <= cache->device->max_writable_size);
}

/*
 * Takes in an overlapping entry, or two buffers that overlap would evict each other for ever.
 * Refuses to more than double the range, or a buffer that slides along an array would register the
 * array again and again. Never takes over remote write, which a message does not need.
 */
static efac_mr_request merge_overlap(const efac_mr_cache *cache, efac_mr_request plan)
{
    const efac_mr *other = efac_mr_find_overlap(cache, plan.range);
    if (!other || !other->watched || other->windows > 0) {
        return plan;
    }
    efac_mr_request both = {efac_mr_range_spanning(plan.range, other->range),
                            plan.access | (other->access & ~(unsigned)IBV_ACCESS_REMOTE_WRITE)};
    bool pays = efac_mr_range_covers(other->range, plan.range) ||
                efac_mr_range_size(both.range) <= 2 * efac_mr_range_size(plan.range);
    return pays && can_be_cached(cache, both) ? both : plan;
}

/*
 * Takes in the idle entry in `beside`, if there is one. Its size grows by half at least, so merging
 * a long row of blocks pins each only a logarithmic number of times.
 */
static bool merge_neighbour(const efac_mr_cache *cache, efac_mr_request *plan, efac_mr_range beside)
{
    const efac_mr *other = efac_mr_find_overlap(cache, beside);
    if (!other || other->users > 0 || other->access != plan->access ||
        efac_mr_range_size(other->range) > 2 * efac_mr_range_size(plan->range)) {
        return false;
    }
    efac_mr_range both = efac_mr_range_spanning(plan->range, other->range);
    if (efac_mr_range_size(both) > efac_min(MERGED_SIZE_MAX, cache->limits.share.bytes)) {
        return false;
    }
    plan->range = both;
    return true;
}

/*
 * When entries are scarce, takes in those less than a page away. Such a gap lies in the pages of
 * the buffers on its two sides, so nothing more is pinned or needs watching.
 */
static efac_mr_request merge_neighbours(const efac_mr_cache *cache, efac_mr_request plan)
{
    uintptr_t page = cache->page_mask + 1;
    for (bool grew = efac_mr_limits_want_merging(&cache->limits); grew;) {
        efac_mr_range below = {plan.range.start - efac_min(page, plan.range.start),
                               plan.range.start};
        efac_mr_range above = {plan.range.end, plan.range.end + page};
        grew = merge_neighbour(cache, &plan, below) || merge_neighbour(cache, &plan, above);
    }
    return plan;
}

/* ---- Registering ---- */

/* Asks the device once, and returns NULL if it refuses. */
static efac_mr *create_mr(efac_mr_cache *cache, efac_mr_request plan)
{
    size_t size = efac_mr_range_size(plan.range);
    struct ibv_mr *verbs =
        ibv_reg_mr(cache->device->pd, (void *)plan.range.start, size, plan.access);
    if (!verbs) {
        efac_mr_limits_note_refused(&cache->limits, size, errno);
        return NULL;
    }
    efac_mr *mr = efac_alloc(sizeof *mr);
    *mr = (efac_mr){.range = plan.range,
                    .verbs = verbs,
                    .local_key = verbs->lkey,
                    .remote_key = verbs->rkey,
                    .access = plan.access,
                    .users = 1};
    efac_list_append(&cache->busy, &mr->link);
    efac_mr_limits_note_granted(&cache->limits, size);
    return mr;
}

static void warn_user(const efac_mr_cache *cache, const char *text)
{
    if (cache->notice) {
        cache->notice(text);
    }
}

/*
 * Returns whether changes of the range's pages will be reported. Comes before registering, or
 * another thread could change the pages of a merged entry unseen.
 */
static bool start_watching(efac_mr_cache *cache, efac_mr_range range, bool for_window)
{
    if (!cache->watch) {
        return false;
    }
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

/* Replaces the entries that a new one overlaps, and makes it known to look-ups. */
static void add_entry(efac_mr_cache *cache, efac_mr *mr, bool watched, bool for_window)
{
    mr->watched = watched;
    mr->of_window = for_window;
    if (cache->watch) {
        efac_mr_retire_overlaps(cache, mr->range);
        efac_mr_insert(cache, mr);
    }
}

/* Since a window is registered only once, it ignores the limits and may evict any idle entry. */
static efac_mr *register_window(efac_mr_cache *cache, efac_mr_request buffer)
{
    cache->counters->mr_cache_misses++;
    bool watched = start_watching(cache, buffer.range, true);
    efac_mr_request plan = watched ? merge_overlap(cache, buffer) : buffer;
    efac_mr_retire_overlaps(cache, plan.range);
    efac_mr *mr = create_mr(cache, plan);
    if (!mr) {
        bool evicted = cache->limits.refused_bytes &&
                       efac_mr_evict_idle(cache, efac_mr_range_size(buffer.range), UINT64_MAX);
        mr = evicted || is_merged(plan, buffer) ? create_mr(cache, buffer) : NULL;
    }
    if (mr) {
        add_entry(cache, mr, watched, true);
    }
    return mr;
}

/* With `freed` gone. An idle entry that the new one would cover leaves its room to it, too. */
static bool has_room_for(const efac_mr_cache *cache, efac_mr_request buffer, efac_mr_usage freed)
{
    efac_mr_request plan = merge_overlap(cache, buffer);
    const efac_mr *other = efac_mr_find_overlap(cache, buffer.range);
    if (other && other->users == 0 && efac_mr_range_covers(plan.range, other->range)) {
        efac_mr_usage_add(&freed, efac_mr_range_size(other->range));
    } else if (is_merged(merge_neighbours(cache, plan), plan)) {
        freed.entries++;
    }
    return efac_mr_limits_allow(&cache->limits, efac_mr_range_size(plan.range), freed);
}

/* What efac_mr_evict_idle would free. */
static efac_mr_usage evictable(const efac_mr_cache *cache, size_t size, uint64_t time)
{
    efac_mr_usage found = {0};
    EFAC_LIST_FOREACH (link, &cache->idle) {
        const efac_mr *mr = EFAC_CONTAINER(link, efac_mr, link);
        if (found.bytes >= size || mr->idle_since >= time) {
            break;
        }
        efac_mr_usage_add(&found, efac_mr_range_size(mr->range));
    }
    return found;
}

/* Evicts for a buffer that keeps coming while the idlest entries lie unused, if it then fits. */
static bool make_room_for(efac_mr_cache *cache, efac_mr_request buffer)
{
    const efac_mr *idlest = efac_mr_idlest(cache);
    size_t size = efac_mr_range_size(buffer.range);
    uint64_t time =
        efac_mr_limits_turn_away(&cache->limits, buffer, idlest ? idlest->idle_since : UINT64_MAX);
    return has_room_for(cache, buffer, evictable(cache, size, time)) &&
           efac_mr_evict_idle(cache, size, time) && has_room_for(cache, buffer, (efac_mr_usage){0});
}

/*
 * Overlapping entries go first, to make room; neighbours go only once they have been replaced. The
 * last try is always for the buffer alone, in case the device objects to what it is merged with.
 */
static efac_mr *create_merged(efac_mr_cache *cache, efac_mr_request buffer, bool watched,
                              unsigned *refusals)
{
    bool may_merge = watched && *refusals + 1 < EFAC_MR_TRIES_MAX;
    efac_mr_request plan = may_merge ? merge_overlap(cache, buffer) : buffer;
    efac_mr_retire_overlaps(cache, plan.range);
    plan = may_merge ? merge_neighbours(cache, plan) : plan;
    efac_mr *mr = create_mr(cache, plan);
    if (!mr && is_merged(plan, buffer)) {
        ++*refusals;
        mr = create_mr(cache, buffer);
    }
    *refusals = mr ? 0 : *refusals + 1;
    return mr;
}

static efac_mr *register_message(efac_mr_cache *cache, efac_mr_request buffer)
{
    unsigned refusals = efac_mr_limits_refusals_of(&cache->limits, buffer);
    if (refusals >= EFAC_MR_TRIES_MAX ||
        !(has_room_for(cache, buffer, (efac_mr_usage){0}) || make_room_for(cache, buffer))) {
        cache->counters->mr_cache_bypasses++;
        return NULL;
    }
    cache->counters->mr_cache_misses++;
    bool watched = start_watching(cache, buffer.range, false);
    efac_mr *mr = create_merged(cache, buffer, watched, &refusals);
    efac_mr_limits_set_refusals(&cache->limits, buffer, refusals);
    if (mr) {
        add_entry(cache, mr, watched, false);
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

efac_mr *efac_mr_register(efac_mr_cache *cache, efac_mr_request buffer, bool for_window)
{
    if (cache->device->hides_pages_from_fork) {
        return refuse_for_fork(cache);
    }
    return (for_window ? register_window : register_message)(cache, buffer);
}
