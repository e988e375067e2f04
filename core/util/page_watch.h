/* SPDX-License-Identifier: BSD-3-Clause */
/* What the registration cache asks of whoever reports to efac_memory_released. */
#ifndef EFAC_UTIL_PAGE_WATCH_H
#define EFAC_UTIL_PAGE_WATCH_H

#include <stdbool.h>
#include <stdint.h>

/* Each of these may call efac_memory_released. */
typedef struct efac_page_watch {
    /* Before each look-up: is every change still reported? After a no, nothing is cached again. */
    bool (*works)(void);
    /* Before a registration. Returns NULL if these pages will be watched, else why not. */
    const char *(*add)(uintptr_t start, uintptr_t end);
    /* Before a hit: reports whatever may have happened to these pages and is not reported yet. */
    void (*catch_up)(uintptr_t start, uintptr_t end);
} efac_page_watch;

#endif
