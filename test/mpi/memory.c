/* The registration cache: a buffer used again is a hit, and new pages at its address are not. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "test/mpi/reuse.h"

static void map_at(void *address, size_t length, int fixed)
{
    CHECK(mmap(address, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | fixed, -1,
               0) == address);
}

static void unmap_and_map(void *address, size_t length)
{
    CHECK_EQUAL(munmap(address, length), 0);
    map_at(address, length, MAP_FIXED_NOREPLACE);
}

static void unmap_and_map_a_part(void *address, size_t length)
{
    (void)length;
    unmap_and_map((uint8_t *)address + 256 * KIB, 64 * KIB);
}

/* The kernel takes the whole page, of which the message has only the rest. */
static void unmap_one_byte(void *address, size_t length)
{
    (void)length;
    unmap_and_map(address, 1);
}

static void discard_by_number(void *address, size_t length)
{
    CHECK_EQUAL(syscall(SYS_madvise, address, length, MADV_DONTNEED), 0);
}

static void map_over(void *address, size_t length)
{
    map_at(address, length, MAP_FIXED);
}

static void discard(void *address, size_t length)
{
    CHECK_EQUAL(madvise(address, length, MADV_DONTNEED), 0);
}

/* Before Linux 6.13 this call takes no such advice, and the plain one stands in. */
static void discard_through_a_pidfd(void *address, size_t length)
{
    struct iovec range = {address, length};
    long self = syscall(SYS_pidfd_open, getpid(), 0);
    if (syscall(SYS_process_madvise, self, &range, 1, MADV_DONTNEED, 0) < 0) {
        discard(address, length);
    }
    close((int)self);
}

static void move_other_pages_in(void *address, size_t length)
{
    struct message other = message_create(MIB);
    CHECK(mremap(other.mapping, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, address) == address);
}

static void shrink_and_grow(void *address, size_t length)
{
    CHECK(mremap(address, length, length / 2, 0) == address);
    CHECK(mremap(address, length / 2, length, 0) == address);
}

static void lower_and_raise_the_break(void *address, size_t length)
{
    uint8_t *end = (uint8_t *)address + length;
    CHECK_THAT(sbrk(0) == end, "malloc has moved the break");
    CHECK_EQUAL(brk(address), 0);
    CHECK_EQUAL(brk(end), 0);
}

static void shrink_and_grow_by_sbrk(void *address, size_t length)
{
    CHECK_THAT(sbrk(0) == (uint8_t *)address + length, "malloc has moved the break");
    CHECK((intptr_t)sbrk(-(intptr_t)length) != -1);
    CHECK(sbrk((intptr_t)length) == address);
}

/* Replaces the segment that is there, if one is. */
static void attach_a_segment(void *address, size_t length)
{
    int segment = shmget(IPC_PRIVATE, length, 0600);
    CHECK(segment >= 0 && shmat(segment, address, SHM_REMAP) == address);
    CHECK_EQUAL(shmctl(segment, IPC_RMID, NULL), 0);
}

static int mapped_file;

/* No call names the pages that this takes. */
static void truncate_the_file(void *address, size_t length)
{
    (void)address;
    CHECK(ftruncate(mapped_file, 0) == 0 && ftruncate(mapped_file, (off_t)length) == 0);
}

static void same_pages(const struct test *test)
{
    reuse_one_address(test, NULL, "mr_cache_hits");
}

static void after_munmap(const struct test *test)
{
    reuse_one_address(test, unmap_and_map, "mr_invalidations");
}

static void after_partial_munmap(const struct test *test)
{
    reuse_one_address(test, unmap_and_map_a_part, "mr_invalidations");
}

static void after_unaligned_munmap(const struct test *test)
{
    reuse_one_address(test, unmap_one_byte, "mr_invalidations");
}

static void after_syscall(const struct test *test)
{
    reuse_one_address(test, discard_by_number, "mr_invalidations");
    reuse_one_address(test, discard_through_a_pidfd, "mr_invalidations");
}

static void after_shmat(const struct test *test)
{
    reuse_one_address(test, attach_a_segment, "mr_cache_misses");
}

static void truncate_under(const struct test *test, int sharing)
{
    struct message message = message_create(MIB);
    mapped_file = memfd_create("message", 0);
    truncate_the_file(message.mapping, message.mapping_size);
    CHECK(mmap(message.mapping, message.mapping_size, PROT_READ | PROT_WRITE, sharing | MAP_FIXED,
               mapped_file, 0) == message.mapping);
    message_blank(&message);
    reuse_message(test, message, truncate_the_file, "mr_cache_misses");
    message_destroy(&message);
    close(mapped_file);
}

static void after_truncation(const struct test *test)
{
    truncate_under(test, MAP_SHARED);
    truncate_under(test, MAP_PRIVATE);
}

/* Before Linux 6.13 there are no guard pages, and discarding stands in. */
static void guard_and_unguard(void *address, size_t length)
{
    const int install = 102;
    const int remove = 103;
    if (madvise(address, length, install) == 0) {
        CHECK_EQUAL(madvise(address, length, remove), 0);
    } else {
        discard(address, length);
    }
}

static void after_guard_pages(const struct test *test)
{
    reuse_one_address(test, guard_and_unguard, "mr_invalidations");
}

/* Holds with the cache off too. */
static void new_pages(const struct test *test)
{
    reuse_one_address(test, unmap_and_map, "mr_cache_misses");
}

static void after_map_fixed(const struct test *test)
{
    reuse_one_address(test, map_over, "mr_invalidations");
}

static void after_madvise(const struct test *test)
{
    reuse_one_address(test, discard, "mr_invalidations");
}

static void after_mremap(const struct test *test)
{
    /* Without a device the hooks are Open MPI's or UCX's, which drop mremap's last argument. */
    if (strcmp(test->link, "srd") == 0) {
        reuse_one_address(test, move_other_pages_in, "mr_invalidations");
    }
    reuse_one_address(test, shrink_and_grow, "mr_invalidations");
}

static void after_brk(const struct test *test)
{
    struct message message = message_create(MIB);
    move_to_the_break(&message);
    reuse_message(test, message, lower_and_raise_the_break, "mr_invalidations");
    reuse_message(test, message, shrink_and_grow_by_sbrk, "mr_invalidations");
    destroy_at_the_break(&message);
}

const struct test_case memory_cases[] = {
    {"memory/reuse", SCOPE_PAIR, same_pages},
    {"memory/munmap", SCOPE_PAIR, after_munmap},
    {"memory/partial-munmap", SCOPE_PAIR, after_partial_munmap},
    {"memory/unaligned-munmap", SCOPE_PAIR, after_unaligned_munmap},
    {"memory/syscall", SCOPE_PAIR, after_syscall},
    {"memory/shmat", SCOPE_PAIR, after_shmat},
    {"memory/truncated-file", SCOPE_PAIR, after_truncation},
    {"memory/guard-pages", SCOPE_PAIR, after_guard_pages},
    {"memory/new-pages", SCOPE_PAIR, new_pages},
    {"memory/map-fixed", SCOPE_PAIR, after_map_fixed},
    {"memory/madvise", SCOPE_PAIR, after_madvise},
    {"memory/mremap", SCOPE_PAIR, after_mremap},
    {"memory/brk", SCOPE_PAIR, after_brk},
    {0},
};
