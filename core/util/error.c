/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/util/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static efac_fatal_handler *fatal_handler;

int efac_error_set(efac_error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return code;
}

void efac_set_fatal_handler(efac_fatal_handler *handler)
{
    fatal_handler = handler;
}

void efac_fatal(const char *format, ...)
{
    efac_error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.text, sizeof error.text, format, arguments);
    va_end(arguments);
    if (fatal_handler) {
        fatal_handler(error.text);
    } else {
        fprintf(stderr, "ompi-efa: %s\n", error.text);
    }
    abort();
}

void efac_out_of_memory(size_t size)
{
    efac_fatal("out of memory for %zu bytes. Fix: run fewer ranks per node, raise the memory "
               "limit, or lower mtl_efa_unexpected_budget.",
               size);
}

static void *check_allocated(void *memory, size_t size)
{
    if (!memory) {
        efac_out_of_memory(size);
    }
    return memory;
}

void *efac_alloc(size_t size)
{
    return check_allocated(malloc(efac_max(size, 1)), size);
}

void *efac_alloc_zeroed(size_t size)
{
    return check_allocated(calloc(1, efac_max(size, 1)), size);
}

void *efac_alloc_pages(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return check_allocated(memory == MAP_FAILED ? NULL : memory, size);
}

void *efac_grow(void *items, size_t item_size, size_t *capacity, size_t needed)
{
    if (needed <= *capacity) {
        return items;
    }
    /* Grow by a quarter, not double: these tables count towards the memory cost of a peer. */
    size_t grown = efac_max(needed, *capacity + *capacity / 4 + 16);
    char *resized = check_allocated(realloc(items, grown * item_size), grown * item_size);
    memset(resized + *capacity * item_size, 0, (grown - *capacity) * item_size);
    *capacity = grown;
    return resized;
}
