/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A cache of registrations of user buffers, kept for reuse until their memory is released.
 *
 *   acquire --> busy and cached --- last release ---> idle and cached
 *                    |          <----- acquire ------      |
 *                    | dropped, revoked, or                | dropped, revoked, or evicted
 *                    v released while unwatched            v
 *               busy, not cached -- last release --> deregistered and freed
 *
 * An entry is dropped when its memory is released or a new entry overlaps it. Revoking a busy entry
 * deregisters it at once. Without a page watch, entries start as "busy, not cached". mr_limits.h
 * says how many entries there may be, and when one is evicted.
 */
#ifndef EFAC_SRD_MR_CACHE_H
#define EFAC_SRD_MR_CACHE_H

#include "core/srd/mr_limits.h"
#include "core/srd/mr_sightings.h"
#include "core/util/counters.h"
#include "core/util/list.h"
#include "core/util/page_watch.h"

typedef struct efac_mr {
    efac_mr_range range;  /* must be first: the tree compares entries as ranges */
    struct ibv_mr *verbs; /* NULL once revoked; the device then refuses the keys */
    uint32_t local_key;
    uint32_t remote_key;
    unsigned access;
    unsigned users;
    unsigned windows;    /* how many of the users are windows */
    uint64_t idle_since; /* by the clock of the limits */
    bool cached;         /* in the tree; otherwise freed by its last user's release */
    bool watched;   /* changes of its pages are reported; if not, it is cached only while in use */
    bool of_window; /* an MPI window uses all its pages, so they cannot change */
    efac_list link; /* in `idle` or `busy` */
} efac_mr;

typedef struct efac_mr_cache {
    const efac_srd_device *device;
    void (*notice)(const char *text); /* or NULL */
    efac_counters *counters;
    const efac_page_watch *watch; /* NULL when nothing is cached */
    unsigned revoked;             /* every kind of access that was ever revoked */
    void *tree;                   /* of registrations that do not overlap */
    efac_list idle;               /* the least recently used first */
    efac_list busy;
    size_t idle_count;
    efac_mr_limits limits;
    efac_mr_sightings sightings;
    size_t unwatched; /* transfers whose pages could not be watched */
    bool said_why_refused;
    uintptr_t page_mask;
    _Atomic uintptr_t lowest; /* bounds of all that was ever cached or sighted */
    _Atomic uintptr_t highest;
    efac_mr_releases releases;
} efac_mr_cache;

void efac_mr_cache_init(efac_mr_cache *cache, const efac_srd_device *device,
                        void (*notice)(const char *text), efac_counters *counters);
void efac_mr_cache_clear(efac_mr_cache *cache);

/* Have the buffer's present pages been used before? If not, remembers this use. */
bool efac_mr_is_reused(efac_mr_cache *cache, const void *base, size_t size);
/*
 * Finds or makes a registration. Returns NULL when the cache has no room, when the device refuses
 * or has lately refused the buffer, or when registering would hide its pages from a forked child.
 */
efac_mr *efac_mr_acquire(efac_mr_cache *cache, const void *base, size_t size, unsigned access);
void efac_mr_release(efac_mr_cache *cache, efac_mr *mr);
/* As efac_mr_acquire and efac_mr_release, for an MPI window, which the limits do not bind. */
efac_mr *efac_mr_acquire_window(efac_mr_cache *cache, const void *base, size_t size,
                                unsigned access);
void efac_mr_release_window(efac_mr_cache *cache, efac_mr *mr);
/* Deregisters every idle entry. Returns false when there was none. */
bool efac_mr_cache_shed(efac_mr_cache *cache);
/* Deregisters an entry that is in use. The entry's other users fall back on packets. */
void efac_mr_revoke(efac_mr_cache *cache, efac_mr *mr);
/* Deregisters every entry, busy or idle, that grants any of `access`. */
void efac_mr_cache_revoke(efac_mr_cache *cache, unsigned access);

/* Logs a release, of whole pages as in the kernel. Safe on any thread and inside the allocator. */
void efac_mr_cache_note_release(efac_mr_cache *cache, const void *base, size_t size);
void efac_mr_cache_apply_releases(efac_mr_cache *cache);

#endif
