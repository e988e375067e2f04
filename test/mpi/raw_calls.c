/* A preloaded library that enters the kernel by itself, as some allocators do: in munmap and
 * madvise, or with OWN_ALLOCATOR for the blocks of its own malloc. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "test/raw_syscall.h"

#ifdef OWN_ALLOCATOR

#include <malloc.h>
#include <unistd.h>

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's own */
void __libc_free(void *block);

/* Drops the pages of a large block, but for those at its ends, which hold glibc's records. */
__attribute__((visibility("default"))) void free(void *block)
{
    size_t page = (size_t)getpagesize();
    size_t size = malloc_usable_size(block);
    if (size > 4 * page) {
        uint8_t *start = (uint8_t *)block + 2 * page - (uintptr_t)block % page;
        raw_syscall(SYS_madvise, start, size - size % page - 3 * page, MADV_DONTNEED, 0);
    }
    __libc_free(block);
}

#else

__attribute__((visibility("default"))) int munmap(void *addr, size_t len)
{
    return raw_syscall(SYS_munmap, addr, len, 0, 0) ? -1 : 0;
}

__attribute__((visibility("default"))) int madvise(void *addr, size_t len, int advice)
{
    return raw_syscall(SYS_madvise, addr, len, advice, 0) ? -1 : 0;
}

#endif
