/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Lets the core cache registrations for as long as every release of memory is sure to be seen. The
 * kernel reports through userfaultfd, and hooks in libc add the guard pages that it leaves out.
 */
#include "opal/mca/common/efa/common_efa_memory.h"

#include "core/util/clock.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stdio.h>

/* Compared one by one, since glibc lowers its count of unloads when dlmopen adds a namespace. */
typedef struct loader_counts {
    unsigned long long loads;
    unsigned long long unloads;
} loader_counts;

static atomic_bool watching;
static bool kernel_reports;
/* Any thread may unmap memory, even while the endpoint closes. */
static atomic_int threads_in_hook;

/* These outlast the endpoint, since the hooks are never removed. */
static bool started;
static efac_error doubt; /* why a release could go unseen; empty if none can */
static bool doubt_said;
static loader_counts reviewed;

void opal_common_efa_pages_changed(uintptr_t start, size_t size)
{
    threads_in_hook++;
    if (watching) {
        efac_memory_released(opal_common_efa_endpoint, (const void *)start, size);
    }
    threads_in_hook--;
}

/* A forked child must not call the core, whose lock another thread may have held at the fork. */
static void stop_watching_in_child(void)
{
    watching = false;
}

#define DOUBT(...) snprintf(doubt.text, sizeof doubt.text, __VA_ARGS__)

static int read_loader_counts(struct dl_phdr_info *object, IGNORED size_t size, void *counts)
{
    *(loader_counts *)counts = (loader_counts){object->dlpi_adds, object->dlpi_subs};
    return 1;
}

/* Drops the cache if a library was loaded or unloaded: the loader's own mmap bypasses the hooks. */
static void review_libraries(void)
{
    loader_counts now = {0};
    dl_iterate_phdr(read_loader_counts, &now);
    if (now.loads != reviewed.loads || now.unloads != reviewed.unloads) {
        reviewed = now;
        opal_common_efa_pages_changed(0, SIZE_MAX);
        opal_common_efa_check_allocators(&doubt);
    }
}

static void start_hooks(void)
{
    void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    pthread_atfork(NULL, NULL, stop_watching_in_child);
    if (!libc || !opal_common_efa_install_ompi_hooks(libc) ||
        !opal_common_efa_install_hooks(libc)) {
        DOUBT("Open MPI's memory hooks are off. Fix: do not exclude the components memory/patcher "
              "and patcher/overwrite, and let the process change its own code.");
        return;
    }
    review_libraries();
    const char *culprit = doubt.text[0] ? NULL : opal_common_efa_find_unhooked_call();
    if (culprit) {
        DOUBT("a replacement for %s does not call libc's. Fix: look for it in LD_PRELOAD and among "
              "the program's libraries, and run without it.",
              culprit);
    }
}

static void start_kernel_reports(void)
{
    int error = opal_common_efa_open_userfaultfd();
    if (error) {
        DOUBT("userfaultfd is not available (%s). Fix: allow it in the container's seccomp "
              "profile; on ARM, use Linux 6.10 or newer. A program that releases memory only "
              "through libc may set mtl_efa_disable to userfaultfd.",
              strerror(error));
    }
}

/* A lost hook is not put back: the library that replaced it would then miss releases itself. */
static bool releases_are_known(void)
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
    return watching && !doubt.text[0];
}

static const char *watch_mapping(opal_common_efa_mapping mapping, void *end)
{
    if (!mapping.is_own) {
        return "the buffers are in shared or file mappings, whose pages another process could "
               "replace. Fix: use private memory, or make an MPI window on the buffers.";
    }
    return kernel_reports ? opal_common_efa_subscribe(mapping, *(uintptr_t *)end) : NULL;
}

static const char *watch_pages(uintptr_t start, uintptr_t end)
{
    return opal_common_efa_visit_mappings(start, end, watch_mapping, &end);
}

static void catch_up(uintptr_t start, uintptr_t end)
{
    if (kernel_reports) {
        opal_common_efa_confirm(start, end);
    }
}

/* Gives the core the watch even if it cannot work, so that the first look-up prints the reason. */
bool opal_common_efa_watch_memory(bool with_userfaultfd)
{
    static const efac_page_watch watch = {releases_are_known, watch_pages, catch_up};
    kernel_reports = with_userfaultfd;
    if (!started) {
        started = true;
        start_hooks();
    }
    if (kernel_reports && !doubt.text[0]) {
        start_kernel_reports();
    }
    watching = !doubt.text[0];
    efac_keep_registrations(opal_common_efa_endpoint, &watch);
    return watching;
}

void opal_common_efa_unwatch_memory(void)
{
    watching = false;
    opal_common_efa_close_userfaultfd();
    for (unsigned tries = 0; threads_in_hook > 0; tries++) {
        efac_let_others_run(tries);
    }
}
