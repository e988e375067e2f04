/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_UTIL_COPY_H
#define EFAC_UTIL_COPY_H

#include "core/util/compiler.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define EFAC_COPY_TINY_MAX 16
#define EFAC_COPY_SHORT_MAX (2 * EFAC_KIB + EFAC_CACHE_LINE)
#define EFAC_PREFETCH_MAX (4 * EFAC_KIB)

/* Copies up to 16 bytes. Two moves that may overlap cover a range of sizes with no loop or call. */
EFAC_INLINE void efac_copy_tiny(void *destination, const void *source, size_t size)
{
    uint8_t *to = destination;
    const uint8_t *from = source;
    if (size >= 8) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size > 0) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

/*
 * Prefetches data that is about to be unpacked; unpacking alone would take the cache misses one at
 * a time. Skips sizes above EFAC_PREFETCH_MAX, which the processor streams better by itself.
 */
static inline void efac_prefetch(const void *bytes, size_t size)
{
    for (size_t offset = 0; size <= EFAC_PREFETCH_MAX && offset < size; offset += EFAC_CACHE_LINE) {
        __builtin_prefetch((const uint8_t *)bytes + offset);
    }
}

/* Prefetches lines for writing, all at once; stores alone would wait for them one by one. */
static inline void efac_claim_lines(const void *bytes, size_t size)
{
    for (size_t offset = 0; offset < size; offset += EFAC_CACHE_LINE) {
#ifdef __x86_64__
        /* Without -mprfchw the builtin only fetches a shared copy. */
        __asm__ volatile("prefetchw (%0)" : : "r"((const uint8_t *)bytes + offset));
#else
        __builtin_prefetch((const uint8_t *)bytes + offset, 1);
#endif
    }
}

/* As memcpy, but the pointers may be null when size is 0. */
EFAC_INLINE void efac_copy(void *destination, const void *source, size_t size)
{
    if (size <= EFAC_COPY_TINY_MAX) {
        efac_copy_tiny(destination, source, size);
    } else {
        memcpy(destination, source, size);
    }
}

/* Can efac_overwrite replace another core's lines without fetching them? */
bool efac_overwrites_without_fetching(void);
EFAC_EXPORT void efac_overwrite_long(void *to, const void *from, size_t size);

/* As efac_copy, to lines that another core has read. A short copy's are best claimed ahead. */
EFAC_INLINE void efac_overwrite(void *to, const void *from, size_t size)
{
    if (size <= EFAC_COPY_SHORT_MAX) {
        efac_copy(to, from, size);
    } else {
        efac_overwrite_long(to, from, size);
    }
}

#endif
