/* SPDX-License-Identifier: BSD-3-Clause */
/* Lets the core cache registrations for as long as every release of memory is sure to be seen. */
#include "opal/mca/common/efa/common_efa_memory.h"

#include "opal/mca/common/efa/common_efa_internal.h"

#include "opal/mca/base/mca_base_framework.h"
#include "opal/mca/memory/base/base.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_bool watching;
/* Any thread may unmap memory, even while the endpoint closes. */
static atomic_int threads_in_hook;

/* These outlast the endpoint, as the hooks do. */
static bool started;
static efac_error doubt; /* why a release could go unseen; empty if none can */
static bool doubt_said;
static unsigned long long loader_changes;

static void on_release(uintptr_t start, size_t size)
{
    threads_in_hook++;
    if (watching) {
        efac_memory_released(opal_common_efa_endpoint, (const void *)start, size);
    }
    threads_in_hook--;
}

/* The parent's other threads may have been holding the core's lock. */
static void stop_watching_in_child(void)
{
    watching = false;
}

#define DOUBT(...) snprintf(doubt.text, sizeof doubt.text, __VA_ARGS__)

/* Opening Open MPI's hooks picks the patcher, and keeps them from being put over ours later. */
static bool install_hooks(void *libc)
{
    return libc && mca_base_framework_open(&opal_memory_base_framework, 0) == OPAL_SUCCESS &&
           !opal_list_is_empty(&opal_memory_base_framework.framework_components) &&
           opal_common_efa_install_hooks(libc, on_release);
}

static void start(void)
{
    void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    const char *culprit;
    pthread_atfork(NULL, NULL, stop_watching_in_child);
    if (!install_hooks(libc)) {
        DOUBT("Open MPI's memory hooks are off. Fix: do not exclude the memory/patcher component.");
    } else if (opal_common_efa_allocators_are_known(on_release, &doubt) &&
               (culprit = opal_common_efa_find_unhooked_call())) {
        DOUBT("a replacement for %s does not call libc's. Fix: look for it in LD_PRELOAD and among "
              "the program's libraries, and run without it.",
              culprit);
    }
}

static int count_loader_changes(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)size;
    *(unsigned long long *)count = object->dlpi_adds + object->dlpi_subs;
    return 1;
}

/* The loader maps and unmaps past libc, and a library may have patched it for a while only. */
static void review_libraries(void)
{
    unsigned long long changes = 0;
    dl_iterate_phdr(count_loader_changes, &changes);
    if (changes != loader_changes) {
        loader_changes = changes;
        on_release(0, SIZE_MAX);
        opal_common_efa_allocators_are_known(on_release, &doubt);
    }
}

/* Patching again would blind the other library, whose own cache would then go stale. */
bool opal_common_efa_releases_are_known(void)
{
    const char *lost = watching && !doubt.text[0] ? opal_common_efa_find_lost_hook() : NULL;
    if (lost) {
        DOUBT("a library has patched libc's %s since MPI_Init. Fix: if it is UCX, load it before "
              "MPI_Init; if libfabric, set FI_MR_CACHE_MONITOR to userfaultfd or disabled.",
              lost);
    }
    if (!doubt.text[0]) {
        review_libraries();
    }
    if (doubt.text[0] && !doubt_said) {
        doubt_said = true;
        opal_common_efa_say("cannot see when memory is released, so each large transfer registers "
                            "its buffer anew, which is slow: %s",
                            doubt.text);
    }
    return !doubt.text[0];
}

bool opal_common_efa_watch_memory(void)
{
    if (!started) {
        started = true;
        start();
    }
    watching = !doubt.text[0];
    if (watching) {
        efac_keep_registrations(opal_common_efa_endpoint);
    }
    return watching;
}

void opal_common_efa_unwatch_memory(void)
{
    watching = false;
    while (threads_in_hook > 0) {
        sched_yield();
    }
}
