/* SPDX-License-Identifier: BSD-3-Clause */
/* Open MPI's memory hooks, which keep the registration cache true. */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#include "opal/mca/base/mca_base_framework.h"
#include "opal/mca/memory/base/base.h"
#include "opal/memoryhooks/memory.h"
#include "opal/memoryhooks/memory_internal.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <sched.h>
#include <stdatomic.h>

static atomic_bool watching;
/* Any thread may unmap memory, even while the endpoint closes, and unregistering waits for none. */
static atomic_int threads_in_hook;

static void on_release(void *base, size_t size, void *endpoint, bool from_allocator)
{
    (void)from_allocator;
    threads_in_hook++;
    if (watching) {
        efac_memory_released(endpoint, base, size);
    }
    threads_in_hook--;
}

/*
 * Open MPI's hook reports the pages that mremap moves, but not those that MREMAP_FIXED replaces.
 * Ours takes its place through the same patcher and tells the same listeners.
 */
static void *report_and_remap(void *from, size_t old_size, size_t new_size, int flags, void *to)
{
    if (from != MAP_FAILED && old_size > 0) {
        opal_mem_hooks_release_hook(from, old_size, true);
    }
    if (flags & MREMAP_FIXED) {
        opal_mem_hooks_release_hook(to, new_size, true);
    } else {
        to = NULL; /* the caller passed four arguments */
    }
    return (void *)syscall(SYS_mremap, from, old_size, new_size, flags, to);
}

/* The support level stays set when the component fails to patch a function and is dropped. */
static bool start_hooks(void)
{
    const int needed = OPAL_MEMORY_FREE_SUPPORT | OPAL_MEMORY_MUNMAP_SUPPORT;
    return mca_base_framework_open(&opal_memory_base_framework, 0) == OPAL_SUCCESS &&
           !opal_list_is_empty(&opal_memory_base_framework.framework_components) &&
           (opal_mem_hooks_support_level() & needed) == needed;
}

void opal_common_efa_watch_memory(void)
{
    watching =
        start_hooks() &&
        opal_common_efa_patch_again("mremap", (uintptr_t)report_and_remap) == OPAL_SUCCESS &&
        opal_mem_hooks_register_release(on_release, opal_common_efa_endpoint) == OPAL_SUCCESS;
    if (watching) {
        efac_keep_registrations(opal_common_efa_endpoint);
    } else if (OPAL_PROC_MY_NAME.vpid == 0) {
        opal_common_efa_say("Open MPI's memory hooks are off, so every large message registers its "
                            "buffer anew, which is slow. Fix: do not exclude the memory/patcher "
                            "component.");
    }
}

void opal_common_efa_unwatch_memory(void)
{
    if (watching) {
        opal_mem_hooks_unregister_release(on_release);
        watching = false;
    }
    while (threads_in_hook > 0) {
        sched_yield();
    }
}
