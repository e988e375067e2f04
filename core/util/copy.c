/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/util/copy.h"

/* The sanitizers cannot see into assembly. */
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

#include <cpuid.h>

#define CPUID_FEATURES 7
#define CPUID_EBX_ERMS (1U << 9)
/* Zen 3 is very slow to "rep movsb" to a page offset that is less than this above the source's. */
#define ALIASED_DISTANCE 32
#define PAGE_OFFSETS (4 * EFAC_KIB)

static bool has_erms; /* enhanced "rep movsb" */

__attribute__((constructor)) static void detect_erms(void)
{
    unsigned eax, ebx, ecx, edx;
    has_erms = __get_cpuid_count(CPUID_FEATURES, 0, &eax, &ebx, &ecx, &edx) && ebx & CPUID_EBX_ERMS;
}

bool efac_overwrites_without_fetching(void)
{
    return has_erms;
}

static bool is_aliased(const void *to, const void *from)
{
    uintptr_t distance = ((uintptr_t)to - (uintptr_t)from) % PAGE_OFFSETS;
    return distance > 0 && distance < ALIASED_DISTANCE;
}

/* Not plain memcpy: newer glibc avoids "rep movsb" on AMD, and is then up to four times slower. */
void efac_overwrite_long(void *to, const void *from, size_t size)
{
    if (has_erms && !is_aliased(to, from)) {
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
        return;
    }
    for (size_t done = 0; done < size; done += EFAC_PREFETCH_MAX) {
        size_t part = efac_min(size - done, EFAC_PREFETCH_MAX);
        efac_claim_lines((uint8_t *)to + done, part);
        memcpy((uint8_t *)to + done, (const uint8_t *)from + done, part);
    }
}

#else

bool efac_overwrites_without_fetching(void)
{
    return false;
}

void efac_overwrite_long(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

#endif
