#include "test/mpi/levels.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test/mpi/harness.h"

/* glibc counts the free blocks in its thread cache as in use. A full cache counts the same. */
static void fill_thread_cache(void)
{
    enum {
        LARGEST = 1032,
        STEP = 16,
        BLOCKS = 32
    };
    for (size_t bytes = 24; bytes <= LARGEST; bytes += STEP) {
        void *volatile blocks[BLOCKS];
        for (size_t i = 0; i < BLOCKS; i++) {
            blocks[i] = malloc(bytes);
        }
        for (size_t i = 0; i < BLOCKS; i++) {
            free(blocks[i]);
        }
    }
}

int64_t heap_bytes(void)
{
    fill_thread_cache();
    size_t (*sanitizers)(void) =
        (size_t(*)(void))dlsym(NULL, "__sanitizer_get_current_allocated_bytes");
    struct mallinfo2 glibc = mallinfo2();
    size_t bytes = sanitizers ? sanitizers() : glibc.uordblks + glibc.hblkhd;
    CHECK_THAT(bytes > 0, "this allocator does not say what it holds");
    return (int64_t)bytes;
}

int64_t mappings_named(const char *text)
{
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
