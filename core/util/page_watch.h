/* SPDX-License-Identifier: BSD-3-Clause */
/* How the registration cache controls the code that watches pages for unmapping and remapping. */
#ifndef EFAC_UTIL_PAGE_WATCH_H
#define EFAC_UTIL_PAGE_WATCH_H

#include <stdbool.h>
#include <stdint.h>

/* Each of these functions may report changed pages, by calling efac_memory_released. */
typedef struct efac_page_watch {
    /* Before each look-up: is every change still reported? If not, caching stops for good. */
    bool (*works)(void);
    /* Before a registration. Returns NULL if these pages will be watched, else why not. */
    const char *(*add)(uintptr_t start, uintptr_t end);
    /* Before a hit: reports whatever may have happened to these pages and is not reported yet. */
    void (*catch_up)(uintptr_t start, uintptr_t end);
} efac_page_watch;

#endif
