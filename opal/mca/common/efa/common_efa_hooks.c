/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Our replacements for libc's calls that change mappings. Open MPI's hooks miss sbrk once UCX has
 * patched it, syscall(), the target of MREMAP_FIXED and newer kinds of madvise, and cannot tell
 * when they are patched over. Ours take their place, and notify Open MPI's and UCX's caches too.
 */
#include "ompi_config.h"

#include "opal/mca/common/efa/common_efa_memory.h"

#include "core/util/compiler.h"
#include "opal/mca/common/efa/common_efa_patch.h"
#include "opal/mca/common/efa/common_efa_syscall.h"

#include "opal/memoryhooks/memory_internal.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#define ERRNO_MAX 4095
/* How much of a function we watch for changes: more than any patcher's jump. */
#define ENTRY_BYTES 32
/* Linux's MADV_DONTNEED_LOCKED, and MADV_HWPOISON, from which all advice takes pages away. */
#define ADVICE_DONTNEED_LOCKED 24
#define ADVICE_FIRST_DESTRUCTIVE 100
/* The same on both architectures; older headers lack it. */
#define CALL_PROCESS_MADVISE 440

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's break */
extern void *__curbrk;

typedef void ucx_listener(void *start, size_t size);

/*
 * UCX's entry for releases that it cannot see, as our hooks replace its own. Threads that ran
 * before MPI_Init read it too, so call it through atomic_load: GCC makes a direct call a plain
 * read.
 */
static ucx_listener *_Atomic tell_ucx;
/* The page that opal_common_efa_find_unhooked_call releases, and whether a hook saw that. */
static _Atomic uintptr_t test_page;
static atomic_bool test_page_reported;

static void report_release(long start, long size)
{
    if ((uintptr_t)start == atomic_load_explicit(&test_page, memory_order_relaxed)) {
        atomic_store_explicit(&test_page_reported, true, memory_order_relaxed);
    }
    opal_common_efa_pages_changed((uintptr_t)start, (size_t)size);
    opal_mem_hooks_release_hook((void *)start, (size_t)size, true);
    if (tell_ucx) {
        (*atomic_load(&tell_ucx))((void *)start, (size_t)size);
    }
}

static bool discards_pages(int advice)
{
    return advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE ||
           advice == ADVICE_DONTNEED_LOCKED || advice >= ADVICE_FIRST_DESTRUCTIVE;
}

static long current_break(void)
{
    return enter_kernel(SYS_brk, (long[ARGUMENTS]){0});
}

static void report_attach(int segment, long address, int flags)
{
    struct shmid_ds status;
    if (flags & SHM_REMAP && shmctl(segment, IPC_STAT, &status) == 0) {
        report_release(address - address % SHMLBA, (long)status.shm_segsz);
    }
}

static void report_before(long number, const long argument[ARGUMENTS])
{
    bool releases = number == SYS_munmap || number == SYS_mremap ||
                    (number == SYS_mmap && argument[3] & MAP_FIXED) ||
                    (number == SYS_madvise && discards_pages((int)argument[2]));
    if (releases && argument[1] != 0) {
        report_release(argument[0], argument[1]);
    }
    if (number == SYS_mremap && argument[3] & MREMAP_FIXED) {
        report_release(argument[4], argument[2]);
    } else if (number == SYS_shmat) {
        report_attach((int)argument[0], argument[1], (int)argument[2]);
    } else if (number == CALL_PROCESS_MADVISE && discards_pages((int)argument[3])) {
        opal_common_efa_pages_changed(0, SIZE_MAX);
    } else if (number == SYS_brk && argument[0] != 0) {
        long shrinks_by = current_break() - argument[0];
        if (shrinks_by > 0) {
            report_release(argument[0], shrinks_by);
        }
    }
}

/* Reports a new mapping too: the pages that were there may have gone unseen, as the loader's do. */
static long hook_syscall(long number, long first, long second, long third, long fourth, long fifth,
                         long sixth)
{
    const long argument[ARGUMENTS] = {first, second, third, fourth, fifth, sixth};
    report_before(number, argument);
    long result = number == SYS_mremap
                      ? opal_common_efa_remap((uintptr_t)first, (size_t)second, (size_t)third,
                                              fourth, (uintptr_t)fifth)
                      : enter_kernel(number, argument);
    if (result < 0 && result >= -ERRNO_MAX) {
        errno = (int)-result;
        return -1;
    }
    if (number == SYS_mmap || number == SYS_mremap) {
        opal_common_efa_pages_changed((uintptr_t)result,
                                      (size_t)(number == SYS_mmap ? second : third));
    }
    return result;
}

static long hook_mmap(long start, long size, int protection, int flags, int file, long offset)
{
    return hook_syscall(SYS_mmap, start, size, protection, flags, file, offset);
}

static int hook_munmap(long start, long size)
{
    return (int)hook_syscall(SYS_munmap, start, size, 0, 0, 0, 0);
}

/* The last argument is passed only with a flag that uses it. */
static long hook_mremap(long from, long old_size, long new_size, int flags, long to)
{
    return hook_syscall(SYS_mremap, from, old_size, new_size, flags,
                        flags & ~MREMAP_MAYMOVE ? to : 0, 0);
}

static int hook_madvise(long start, long size, int advice)
{
#ifdef __SANITIZE_THREAD__
    /* glibc discards an ending thread's stack when the sanitizer can no longer run its atomics. */
    uintptr_t below_frame = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)(start + size);
    if (below_frame < 256 * EFAC_KIB) {
        return (int)enter_kernel(SYS_madvise, (long[ARGUMENTS]){start, size, advice});
    }
#endif
    return (int)hook_syscall(SYS_madvise, start, size, advice, 0, 0, 0);
}

static long hook_process_madvise(int process, long ranges, long count, int advice, unsigned flags)
{
    return hook_syscall(CALL_PROCESS_MADVISE, process, ranges, count, advice, flags, 0);
}

static long hook_shmat(int segment, long address, int flags)
{
    return hook_syscall(SYS_shmat, segment, address, flags, 0, 0, 0);
}

static int hook_brk(long wanted)
{
    __curbrk = (void *)hook_syscall(SYS_brk, wanted, 0, 0, 0, 0, 0);
    if ((uintptr_t)__curbrk < (uintptr_t)wanted) {
        errno = ENOMEM;
        return -1;
    }
    return 0;
}

static long hook_sbrk(long increment)
{
    long before = __curbrk ? (long)__curbrk : current_break();
    long wanted;
    if (__builtin_add_overflow(before, increment, &wanted) || wanted < 0) {
        errno = ENOMEM;
        return -1;
    }
    return increment == 0 || hook_brk(wanted) == 0 ? before : -1;
}

/* A function with no replacement is only watched, in case another allocator is patched in. */
static struct hook {
    const char *name;
    void *replacement;
    bool optional; /* an older libc lacks it */
    void *entry;
    uint8_t bytes[ENTRY_BYTES];
} hooks[] = {
    {.name = "mmap", .replacement = (void *)hook_mmap},
    {.name = "munmap", .replacement = (void *)hook_munmap},
    {.name = "mremap", .replacement = (void *)hook_mremap},
    {.name = "madvise", .replacement = (void *)hook_madvise},
    {.name = "process_madvise", .replacement = (void *)hook_process_madvise, .optional = true},
    {.name = "shmat", .replacement = (void *)hook_shmat},
    {.name = "brk", .replacement = (void *)hook_brk},
    {.name = "sbrk", .replacement = (void *)hook_sbrk},
    {.name = "syscall", .replacement = (void *)hook_syscall},
    {.name = "free"},
    {.name = "realloc"},
};

#define FOREACH_HOOK(each) \
    for (struct hook * (each) = hooks; (each) < hooks + EFAC_COUNT_OF(hooks); (each)++)

bool opal_common_efa_install_hooks(void *libc)
{
    void *ucx = dlopen("libucm.so.0", RTLD_LAZY | RTLD_NOLOAD);
    tell_ucx = ucx ? (ucx_listener *)dlsym(ucx, "ucm_vm_munmap") : NULL;
    FOREACH_HOOK (hook) {
        hook->entry = dlsym(libc, hook->name);
        if (!hook->entry && hook->optional) {
            hook->entry = hook->bytes; /* and so never changes */
        } else if (!hook->entry ||
                   (hook->replacement && !opal_common_efa_patch(hook->entry, hook->replacement))) {
            return false;
        }
    }
    FOREACH_HOOK (hook) {
        memmove(hook->bytes, hook->entry, ENTRY_BYTES);
    }
    return true;
}

const char *opal_common_efa_find_lost_hook(void)
{
    FOREACH_HOOK (hook) {
        if (memcmp(hook->bytes, hook->entry, ENTRY_BYTES) != 0) {
            return hook->name;
        }
    }
    return NULL;
}

static void check_reported(const char *call, const char **unhooked)
{
    if (!atomic_exchange(&test_page_reported, false) && !*unhooked) {
        *unhooked = call;
    }
}

/* Calls by name, as the program does, so that any preloaded replacement is tried. */
const char *opal_common_efa_find_unhooked_call(void)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    size_t size = (size_t)getpagesize();
    const char *unhooked = NULL;
    void *page = mmap(NULL, size, PROT_READ, flags, -1, 0);
    if (page == MAP_FAILED) {
        return "mmap";
    }
    test_page = (uintptr_t)page;
    (void)mmap(page, size, PROT_READ, flags | MAP_FIXED, -1, 0);
    check_reported("mmap", &unhooked);
    (void)mmap64(page, size, PROT_READ, flags | MAP_FIXED, -1, 0);
    check_reported("mmap64", &unhooked);
    (void)mremap(page, size, size, 0);
    check_reported("mremap", &unhooked);
    madvise(page, size, MADV_DONTNEED);
    check_reported("madvise", &unhooked);
    syscall(SYS_madvise, page, size, MADV_DONTNEED);
    check_reported("syscall", &unhooked);
    munmap(page, size);
    check_reported("munmap", &unhooked);
    return unhooked;
}
