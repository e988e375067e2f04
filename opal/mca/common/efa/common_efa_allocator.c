/* SPDX-License-Identifier: BSD-3-Clause */
/* Which allocators the process has, and whether their releases can be seen. */
#include "opal/mca/common/efa/common_efa_memory.h"

#include "core/util/compiler.h"

#include <stdatomic.h>
#include <stdio.h>

/* No test can try these: an allocator releases memory when it likes, and malloc owns the break. */
static const char *const allocator_calls[] = {"free", "realloc", "sbrk", "brk"};
/* Symbols of libc, its loader, jemalloc and tcmalloc, whose system calls are known to be seen. */
static const char *const marks_of_known_allocators[] = {"gnu_get_libc_version", "_dl_debug_state",
                                                        "mallctl", "tc_malloc"};

typedef void malloc_hook(const void *block, size_t size);
typedef void free_hook(const void *block);
typedef int hook_installer(malloc_hook *on_malloc, free_hook *on_free);
typedef int ownership_query(const void *block);
typedef size_t size_query(const void *block);

/*
 * Atomic, since threads that were running before MPI_Init call the hooks too. Call each through
 * atomic_load: GCC makes a plain read of an atomic pointer that is called directly.
 */
static ownership_query *_Atomic sanitizer_owns;
static size_query *_Atomic sanitizer_size_of;

static void on_sanitizer_malloc(const void *block, size_t size)
{
    (void)block;
    (void)size;
}

static void on_sanitizer_free(const void *block)
{
    if (block && (*atomic_load(&sanitizer_owns))(block)) {
        opal_common_efa_pages_changed((uintptr_t)block, (*atomic_load(&sanitizer_size_of))(block));
    }
}

#define FIND(type, name) ((type *)opal_common_efa_definition_in(object, name))

/* A sanitizer makes its own system calls, but can report every free. Asks it to, once. */
static bool is_hooked_sanitizer(const struct dl_phdr_info *object)
{
    static hook_installer *installed;
    hook_installer *install = FIND(hook_installer, "__sanitizer_install_malloc_and_free_hooks");
    if (install && !installed) {
        sanitizer_owns = FIND(ownership_query, "__sanitizer_get_ownership");
        sanitizer_size_of = FIND(size_query, "__sanitizer_get_allocated_size");
        if (sanitizer_owns && sanitizer_size_of &&
            install(on_sanitizer_malloc, on_sanitizer_free)) {
            installed = install;
        }
    }
    return install && install == installed;
}

static bool defines_any(const struct dl_phdr_info *object, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (opal_common_efa_definition_in(object, names[i])) {
            return true;
        }
    }
    return false;
}

typedef struct search {
    efac_error *doubt;
    long long loaded; /* objects in all of the loader's namespaces */
    long long listed; /* objects in ours */
} search;

static int check_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    search *state = context;
    state->loaded = (long long)(object->dlpi_adds - object->dlpi_subs);
    state->listed++;
    if (!defines_any(object, allocator_calls, EFAC_COUNT_OF(allocator_calls)) ||
        defines_any(object, marks_of_known_allocators, EFAC_COUNT_OF(marks_of_known_allocators)) ||
        is_hooked_sanitizer(object)) {
        return 0;
    }
    snprintf(state->doubt->text, sizeof state->doubt->text,
             "%.256s has an allocator of its own. Fix: use libc's, jemalloc or tcmalloc.",
             object->dlpi_name[0] ? object->dlpi_name : "the program");
    return 1;
}

/* dl_iterate_phdr lists only our namespace, so objects that it counts but omits are in another. */
void opal_common_efa_check_allocators(efac_error *doubt)
{
    search state = {.doubt = doubt};
    if (dl_iterate_phdr(check_object, &state) == 0 && state.loaded > state.listed) {
        *doubt = (efac_error){"the process has a second libc, from dlmopen or LD_AUDIT. Fix: load "
                              "that library with dlopen, or run without it."};
    }
}
