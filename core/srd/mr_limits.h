/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How much the registration cache may hold, and which buffers get a place when it is full.
 *
 * Evicting the least recently used entry would make every buffer of a cycle that is too long evict
 * one that is about to be needed. So a full cache keeps what it has and turns buffers away, until
 * one of them has come EFAC_MR_ASKS_TO_EVICT times while the idlest entry was not used once.
 */
#ifndef EFAC_SRD_MR_LIMITS_H
#define EFAC_SRD_MR_LIMITS_H

#include "core/srd/device.h"
#include "core/srd/mr_releases.h"
#include "core/util/id_table.h"

#define EFAC_MR_ASKS_TO_EVICT 3
/* How often the device is asked to register a buffer that it refuses. */
#define EFAC_MR_TRIES_MAX 2
/* The most buffers that are remembered as turned away or refused. */
#define EFAC_MR_OUTSIDERS_MAX 16384

/* A range to register, and the verbs access that it needs. */
typedef struct efac_mr_request {
    efac_mr_range range;
    unsigned access;
} efac_mr_request;

typedef struct efac_mr_usage {
    size_t entries;
    size_t bytes;
} efac_mr_usage;

typedef struct efac_mr_limits {
    efac_mr_usage share;      /* of the device; windows do not count against it */
    efac_mr_usage held;       /* every registration of the cache */
    efac_mr_usage in_windows; /* the part of `held` that windows use */
    size_t refused_bytes;     /* a value of held.bytes that was refused, or 0 */
    uint64_t forget_at_us;    /* when to forget all refusals; 0 if there are none */
    uint64_t clock;           /* orders releases and the buffers that are turned away */
    uint64_t random;
    efac_id_table outsiders;
    struct efac_mr_outsider *outsider_slots;
} efac_mr_limits;

/* Gives the cache its part of a device that `ranks` ranks use. */
void efac_mr_limits_share(efac_mr_limits *limits, const efac_srd_device *device, unsigned ranks);
void efac_mr_limits_clear(efac_mr_limits *limits);

/* Is there room for an entry once `freed` has gone? One larger than the share needs none of it. */
bool efac_mr_limits_allow(const efac_mr_limits *limits, size_t size, efac_mr_usage freed);
bool efac_mr_limits_are_exceeded(const efac_mr_limits *limits);
/* Are entries so scarce that it pays to pin neighbouring buffers again, as one? */
bool efac_mr_limits_want_merging(const efac_mr_limits *limits);

/*
 * Notes that a buffer found no room, while the idlest entry has been idle since `idle_since`.
 * Returns a time of `clock`: entries that have been idle since before it may be evicted.
 */
uint64_t efac_mr_limits_turn_away(efac_mr_limits *limits, efac_mr_request buffer,
                                  uint64_t idle_since);

/* Note the device's answer to a registration of `size` bytes. `error` is an errno. */
void efac_mr_limits_note_granted(efac_mr_limits *limits, size_t size);
void efac_mr_limits_note_refused(efac_mr_limits *limits, size_t size, int error);

/* How often the device has refused a message's buffer lately. Setting 0 starts afresh. */
unsigned efac_mr_limits_refusals_of(efac_mr_limits *limits, efac_mr_request buffer);
void efac_mr_limits_set_refusals(efac_mr_limits *limits, efac_mr_request buffer, unsigned refusals);

static inline void efac_mr_usage_add(efac_mr_usage *usage, size_t size)
{
    usage->entries++;
    usage->bytes += size;
}

static inline void efac_mr_usage_remove(efac_mr_usage *usage, size_t size)
{
    usage->entries--;
    usage->bytes -= size;
}

#endif
