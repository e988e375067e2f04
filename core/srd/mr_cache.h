/* SPDX-License-Identifier: BSD-3-Clause */
/* Registrations of user buffers, kept for reuse until their memory is released. */
#ifndef EFAC_SRD_MR_CACHE_H
#define EFAC_SRD_MR_CACHE_H

#include "core/srd/device.h"
#include "core/util/counters.h"
#include "core/util/list.h"
#include "core/util/page_watch.h"

#include <stdatomic.h>

#define EFAC_MR_RELEASES_MAX 256

typedef struct efac_mr_range {
    uintptr_t start;
    uintptr_t end;
} efac_mr_range;

typedef struct efac_mr {
    efac_mr_range range;  /* first: the tree compares these */
    struct ibv_mr *verbs; /* NULL once revoked; the device then refuses the keys */
    uint32_t local_key;
    uint32_t remote_key;
    unsigned access;
    unsigned users;
    bool cached;    /* in the tree; otherwise it goes with its last user */
    bool watched;   /* changes of its pages are reported; if not, it is cached only while in use */
    bool of_window; /* a window keeps all its pages in use */
    efac_list link; /* in `idle` or `busy` */
} efac_mr;

/*
 * Memory that was released since the cache last looked. Releases are reported from inside free()
 * and munmap(), on any thread, where nothing may allocate, so they are only noted here.
 */
typedef struct efac_mr_releases {
    atomic_flag lock;
    _Atomic unsigned count; /* past EFAC_MR_RELEASES_MAX: everything is suspect */
    /* Atomic, since signal handlers write them too. */
    _Atomic uintptr_t starts[EFAC_MR_RELEASES_MAX];
    _Atomic uintptr_t ends[EFAC_MR_RELEASES_MAX];
} efac_mr_releases;

typedef struct efac_mr_cache {
    const efac_srd_device *device;
    void (*notice)(const char *text); /* or NULL */
    efac_counters *counters;
    const efac_page_watch *watch; /* NULL when nothing is cached */
    unsigned revoked;             /* the kinds of access that ever were */
    void *tree;                   /* of registrations that do not overlap */
    efac_list idle;               /* the least recently used first */
    efac_list busy;
    size_t idle_count;
    size_t unwatched; /* transfers whose pages could not be watched */
    bool said_why_refused;
    uintptr_t page_mask;
    _Atomic uintptr_t lowest; /* bounds of all that was ever cached */
    _Atomic uintptr_t highest;
    efac_mr_releases releases;
} efac_mr_cache;

void efac_mr_cache_init(efac_mr_cache *cache, const efac_srd_device *device,
                        void (*notice)(const char *text), efac_counters *counters);
void efac_mr_cache_clear(efac_mr_cache *cache);

/*
 * Returns NULL when the device will not register it, even with the idle entries gone, or when a
 * forked child would then lack its pages.
 */
efac_mr *efac_mr_acquire(efac_mr_cache *cache, const void *base, size_t size, unsigned access);
void efac_mr_release(efac_mr_cache *cache, efac_mr *mr);
/* The same for a window. */
efac_mr *efac_mr_acquire_window(efac_mr_cache *cache, const void *base, size_t size,
                                unsigned access);
void efac_mr_release_window(efac_mr_cache *cache, efac_mr *mr);
/* Unpins every idle entry. Returns false when there was none. */
bool efac_mr_cache_shed(efac_mr_cache *cache);
/* Deregisters one that is in use. Its other users fall back on packets. */
void efac_mr_revoke(efac_mr_cache *cache, efac_mr *mr);
/* Deregisters all that give any of this access, in use or not. */
void efac_mr_cache_revoke(efac_mr_cache *cache, unsigned access);

/* Covers whole pages, as the kernel does. Safe on any thread and inside the allocator. */
void efac_mr_cache_note_release(efac_mr_cache *cache, const void *base, size_t size);
void efac_mr_cache_apply_releases(efac_mr_cache *cache);

#endif
