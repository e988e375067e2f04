/* SPDX-License-Identifier: BSD-3-Clause */
/* Between the parts of the watch on memory: common_efa_{memory,hooks,allocator,symbols}.c. */
#ifndef OPAL_COMMON_EFA_MEMORY_H
#define OPAL_COMMON_EFA_MEMORY_H

#include "core/util/error.h"

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Hears that these pages are about to change, or are new. It runs inside malloc, on any thread. */
typedef void opal_common_efa_listener(uintptr_t start, size_t size);

/* Diverts libc's calls that change mappings, for good. Returns false if it cannot. */
bool opal_common_efa_install_hooks(void *libc, opal_common_efa_listener *listener);
/* The name of a call that gets past the hooks when it is tried now, or NULL. */
const char *opal_common_efa_find_unhooked_call(void);
/* The name of a function of libc that something has patched since, or NULL. Quick. */
const char *opal_common_efa_find_lost_hook(void);

/*
 * Returns false, and why, if something that is loaded may release memory past the hooks. An
 * allocator that can report its releases itself is made to.
 */
bool opal_common_efa_allocators_are_known(opal_common_efa_listener *listener, efac_error *doubt);

/* The object's own definition, or NULL. Takes no lock. */
void *opal_common_efa_definition_in(const struct dl_phdr_info *object, const char *name);

#endif
