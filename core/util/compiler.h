/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_UTIL_COMPILER_H
#define EFAC_UTIL_COMPILER_H

#include <stdbool.h>
#include <stddef.h>

#define EFAC_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define EFAC_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define EFAC_INLINE static inline __attribute__((always_inline))
#define EFAC_NOINLINE __attribute__((noinline))
#define EFAC_COLD __attribute__((cold, noinline))
#define EFAC_PRINTF(format_at, arguments_at) \
    __attribute__((format(printf, format_at, arguments_at)))
#define EFAC_EXPORT __attribute__((visibility("default")))

#define EFAC_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define EFAC_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define EFAC_CACHE_LINE 64
#define EFAC_KIB ((size_t)1024)
#define EFAC_MIB (1024 * EFAC_KIB)

static inline size_t efac_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t efac_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* alignment is a power of two. */
static inline size_t efac_align_up(size_t value, size_t alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}

static inline size_t efac_divide_up(size_t value, size_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

#endif
