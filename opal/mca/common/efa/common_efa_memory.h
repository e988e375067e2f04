/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of the watch on memory, which common_efa_memory.c puts together. */
#ifndef OPAL_COMMON_EFA_MEMORY_H
#define OPAL_COMMON_EFA_MEMORY_H

#include "core/util/error.h"

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Tells the core that pages are about to change, or are new. Safe inside malloc, on any thread. */
void opal_common_efa_pages_changed(uintptr_t start, size_t size);

typedef struct opal_common_efa_mapping {
    uintptr_t start;
    uintptr_t end;
    char permissions[sizeof "rwxp"];
    bool is_heap;
    bool is_own; /* only this process can replace its pages: nobody can truncate a file under it */
} opal_common_efa_mapping;

/* Returns NULL to go on to the next mapping, or the reason to stop. */
typedef const char *opal_common_efa_visitor(opal_common_efa_mapping mapping, void *context);

/* Visits each mapping that the range touches, without malloc. Returns NULL, or cause and fix. */
const char *opal_common_efa_visit_mappings(uintptr_t start, uintptr_t end,
                                           opal_common_efa_visitor *visit, void *context);

/* Starts a thread that passes on the kernel's reports. Returns 0 or an errno. */
int opal_common_efa_open_userfaultfd(void);
void opal_common_efa_close_userfaultfd(void);
/* Has the kernel report a mapping's changes, at least up to `end`. Returns NULL, or why not. */
const char *opal_common_efa_subscribe(opal_common_efa_mapping mapping, uintptr_t end);
/* Waits for the kernel's pending reports, and reports the range if it is no longer subscribed. */
void opal_common_efa_confirm(uintptr_t start, uintptr_t end);

/* mremap, also of a range that subscriptions have split. Returns a negated errno on failure. */
long opal_common_efa_remap(uintptr_t from, size_t old_size, size_t new_size, long flags,
                           uintptr_t to);

/* Diverts libc's calls that change mappings, for good. Returns false if it cannot. */
bool opal_common_efa_install_hooks(void *libc);
/* Tries each call now, and returns the name of one that gets past the hooks, or NULL. */
const char *opal_common_efa_find_unhooked_call(void);
/* Returns the name of a hooked function that something else has patched since, or NULL. Quick. */
const char *opal_common_efa_find_lost_hook(void);

/*
 * Fills in `doubt` if a loaded object may release memory without passing the hooks. A sanitizer's
 * allocator is made to report its releases instead.
 */
void opal_common_efa_check_allocators(efac_error *doubt);

/* Returns the address of `name` if this object defines it, or NULL. Takes no lock. */
void *opal_common_efa_definition_in(const struct dl_phdr_info *loaded, const char *name);

#endif
