/* SPDX-License-Identifier: BSD-3-Clause */
/* Open MPI's memory hooks, which keep the registration cache true. We add no hooks of our own. */
#include "opal/mca/common/efa/common_efa_internal.h"

#include "opal/mca/base/mca_base_framework.h"
#include "opal/mca/memory/base/base.h"
#include "opal/memoryhooks/memory.h"

static bool watching;

static void on_release(void *base, size_t size, void *endpoint, bool from_allocator)
{
    (void)from_allocator;
    efac_memory_released(endpoint, base, size);
}

void opal_common_efa_watch_memory(void)
{
    const int needed = OPAL_MEMORY_FREE_SUPPORT | OPAL_MEMORY_MUNMAP_SUPPORT;
    watching =
        mca_base_framework_open(&opal_memory_base_framework, 0) == OPAL_SUCCESS &&
        (opal_mem_hooks_support_level() & needed) == needed &&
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
}
