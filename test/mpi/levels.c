#include "test/mpi/levels.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test/mpi/harness.h"

#define NO_THREAD_CACHES "glibc.malloc.tcache_count=0"

/*
 * glibc counts the free blocks in each thread's cache as in use. The helper thread's cache fills a
 * block at a time, whenever that thread happens to run, which looks just like a leak.
 */
static void check_thread_caches_are_off(void)
{
    const char *tunables = getenv("GLIBC_TUNABLES");
    CHECK_THAT(tunables && strstr(tunables, NO_THREAD_CACHES),
               "glibc's thread caches would count as growth. Fix: pass -x GLIBC_TUNABLES=%s.",
               NO_THREAD_CACHES);
}

int64_t heap_bytes(void)
{
    check_thread_caches_are_off();
    size_t (*sanitizers)(void) =
        (size_t(*)(void))dlsym(NULL, "__sanitizer_get_current_allocated_bytes");
    struct mallinfo2 glibc = mallinfo2();
    size_t bytes = sanitizers ? sanitizers() : glibc.uordblks + glibc.hblkhd;
    CHECK_THAT(bytes > 0, "this allocator does not say what it holds");
    return (int64_t)bytes;
}

/* AddressSanitizer holds freed blocks back, and each large one has a mapping of its own. */
static void release_quarantine(void)
{
    void (*purge)(void) = (void (*)(void))dlsym(NULL, "__sanitizer_purge_allocator");
    if (purge) {
        purge();
    }
}

int64_t mappings_named(const char *text)
{
    release_quarantine();
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps != NULL);
    int64_t count = 0;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
        count += strstr(line, text) != NULL;
    }
    free(line);
    fclose(maps);
    return count;
}
