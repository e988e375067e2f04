/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/pages.h"

#include "core/util/compiler.h"

#include <fcntl.h>
#include <unistd.h>

/* The kernel's page map has a word for each page. */
#define FILE_OR_SHARED (UINT64_C(1) << 61)
#define PAGES_PER_READ 512

static bool read_private(int page_map, size_t first, size_t count)
{
    uint64_t words[PAGES_PER_READ];
    size_t size = count * sizeof words[0];
    bool all = pread(page_map, words, size, (off_t)(first * sizeof words[0])) == (ssize_t)size;
    for (size_t i = 0; all && i < count; i++) {
        all = !(words[i] & FILE_OR_SHARED);
    }
    return all;
}

bool efac_pages_are_private(uintptr_t start, uintptr_t end)
{
    int page_map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (page_map < 0) {
        return false;
    }
    size_t page_size = (size_t)getpagesize();
    size_t end_page = efac_divide_up(end, page_size);
    bool all = true;
    for (size_t page = start / page_size; all && page < end_page; page += PAGES_PER_READ) {
        all = read_private(page_map, page, efac_min(end_page - page, PAGES_PER_READ));
    }
    close(page_map);
    return all;
}
