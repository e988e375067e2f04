/* mremap still works on a mapping that the kernel's watch keeps in pieces. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "test/mpi/message.h"

#define SIZE (2 * MIB)
#define PIECE (SIZE / 8)
#define CALL_MSEAL 462 /* Linux 6.10, on both architectures */
#define WRITABLE (PROT_READ | PROT_WRITE)
#define MOST_MAPPINGS ((size_t)1 << 17) /* above the kernel's default vm.max_map_count */

static uint8_t *map(void *at, size_t size, int protection)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0);
    uint8_t *memory = mmap(at, size, protection, flags, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

/* Each piece has a value of its own. */
static void fill(uint8_t *memory, size_t size, uint8_t first)
{
    for (size_t i = 0; i < size / PIECE; i++) {
        memset(memory + i * PIECE, first + (int)i, PIECE);
    }
}

static void check(const uint8_t *memory, size_t size, uint8_t first)
{
    for (size_t i = 0; i < size; i += KIB) {
        CHECK_EQUAL(memory[i], first + i / PIECE);
    }
}

static void pass(const struct test *test, uint8_t *memory, size_t size, uint8_t first)
{
    if (test->sender) {
        fill(memory, size, first);
        MPI_Send(memory, (int)size, MPI_BYTE, test->peer, 1, MPI_COMM_WORLD);
    } else {
        MPI_Recv(memory, (int)size, MPI_BYTE, test->peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check(memory, size, first);
    }
}

static void keep_whole(uint8_t *memory)
{
    (void)memory;
}

static void replace_a_piece(uint8_t *memory)
{
    map(memory + PIECE, PIECE, WRITABLE);
}

static void replace_the_end(uint8_t *memory)
{
    map(memory + SIZE - PIECE, PIECE, WRITABLE);
}

/* SIZE bytes that have been used and changed, and as many after them that cannot be touched. */
static uint8_t *used_buffer(const struct test *test, void (*change)(uint8_t *))
{
    uint8_t *memory = map(NULL, 2 * SIZE, PROT_NONE);
    CHECK_EQUAL(mprotect(memory, SIZE, WRITABLE), 0);
    uint64_t hits = counter("mr_cache_hits");
    pass(test, memory, SIZE, 10);
    pass(test, memory, SIZE, 20);
    CHECK(counter("mr_cache_hits") > hits);
    change(memory);
    pass(test, memory, SIZE, 30);
    return memory;
}

static void check_and_unmap(const struct test *test, uint8_t *memory, size_t size)
{
    CHECK_THAT(memory != MAP_FAILED, "mremap: %s", strerror(errno));
    check(memory, size < SIZE ? size : SIZE, 30);
    pass(test, memory, size, 40);
    CHECK_EQUAL(munmap(memory, size), 0);
}

static void grows(const struct test *test)
{
    void (*const changes[])(uint8_t *) = {keep_whole, replace_a_piece, replace_the_end};
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        uint8_t *memory = used_buffer(test, changes[i]);
        CHECK(mremap(memory, SIZE, 2 * SIZE, 0) == MAP_FAILED && errno == ENOMEM);
        check_and_unmap(test, mremap(memory, SIZE - 1, 2 * SIZE - 1, MREMAP_MAYMOVE), 2 * SIZE);
        CHECK_EQUAL(munmap(memory + SIZE, SIZE), 0);

        memory = used_buffer(test, changes[i]);
        CHECK_EQUAL(munmap(memory + SIZE, SIZE), 0);
        check_and_unmap(test, mremap(memory, SIZE, 2 * SIZE, 0), 2 * SIZE);
    }
}

static void moves(const struct test *test)
{
    for (size_t size = SIZE / 2; size <= 2 * SIZE; size *= 2) {
        uint8_t *memory = used_buffer(test, replace_a_piece);
        uint8_t *target = map(NULL, size, WRITABLE);
        pass(test, target, size, 50);
        void *moved = mremap(memory, SIZE, size, MREMAP_MAYMOVE | MREMAP_FIXED, target);
        CHECK(moved == target && msync(memory + SIZE - PIECE, PIECE, 0) != 0);
        check_and_unmap(test, target, size);
        CHECK_EQUAL(munmap(memory + SIZE, SIZE), 0);
    }
}

static void leaves_empty_pages(const struct test *test)
{
    uint8_t *memory = used_buffer(test, replace_a_piece);
    check_and_unmap(test, mremap(memory, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL),
                    SIZE);
    CHECK(memory[0] == 0 && memory[SIZE - 1] == 0);
    pass(test, memory, SIZE, 50);
    CHECK_EQUAL(munmap(memory, 2 * SIZE), 0);
}

/* Linux 6.17 moves unlike mappings in one call, but not those that a userfaultfd has. */
static void moves_with_a_guard_page(const struct test *test)
{
    uint8_t *memory = used_buffer(test, keep_whole);
    uint8_t *target = map(NULL, 2 * SIZE, PROT_NONE);
    CHECK(mremap(memory, 2 * SIZE, 2 * SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
    check_and_unmap(test, target, SIZE);
    CHECK_EQUAL(munmap(target + SIZE, SIZE), 0);
}

/* What lies under a gap in the source stays, whether the gap is inside or at the end. */
static void moves_with_a_gap(const struct test *test)
{
    for (size_t gap = 4 * PIECE; gap < SIZE; gap += 3 * PIECE) {
        uint8_t *memory = used_buffer(test, replace_a_piece);
        uint8_t *target = map(NULL, SIZE, WRITABLE);
        fill(target + gap, PIECE, (uint8_t)(30 + gap / PIECE));
        CHECK_EQUAL(munmap(memory + gap, PIECE), 0);
        CHECK(mremap(memory, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
        check_and_unmap(test, target, SIZE);
    }
}

static void bad_requests_change_nothing(const struct test *test)
{
    const int fixed = MREMAP_MAYMOVE | MREMAP_FIXED;
    uint8_t *memory = used_buffer(test, replace_a_piece);
    CHECK(mremap(memory, 2 * SIZE, 4 * SIZE, MREMAP_MAYMOVE) == MAP_FAILED && errno == EFAULT);
    CHECK(mremap(memory, SIZE, SIZE, fixed, memory + SIZE / 2) == MAP_FAILED && errno == EINVAL);
    CHECK(mremap(memory, SIZE, SIZE, fixed, memory + SIZE + 1) == MAP_FAILED && errno == EINVAL);
    CHECK(mremap(memory, SIZE, (size_t)1 << 60, MREMAP_MAYMOVE) == MAP_FAILED);
    CHECK_EQUAL(munmap(memory + SIZE, SIZE), 0);
    CHECK(mremap(memory, 2 * SIZE, 4 * SIZE, MREMAP_MAYMOVE) == MAP_FAILED && errno == EFAULT);
    check_and_unmap(test, memory, SIZE);
}

static bool seal(void *memory)
{
    return syscall(CALL_MSEAL, memory, getpagesize(), 0) == 0;
}

/* The kernel objects to one end only, so it would take the other pieces. */
static void bad_destinations_move_nothing(const struct test *test)
{
    const int fixed = MREMAP_MAYMOVE | MREMAP_FIXED;
    uint8_t *memory = used_buffer(test, replace_a_piece);
    uint8_t *target = map(NULL, SIZE, WRITABLE);
    fill(target, SIZE, 60);
    CHECK(mremap(memory, SIZE, SIZE, fixed, (void *)-PIECE) == MAP_FAILED && errno == EINVAL);
    CHECK(mremap(memory, SIZE, SIZE, MREMAP_FIXED, target) == MAP_FAILED && errno == EINVAL);
    if (seal(target)) {
        CHECK(mremap(memory, SIZE, SIZE, fixed, target) == MAP_FAILED && errno == EPERM);
    }
    check(target, SIZE, 60);
    check_and_unmap(test, memory, SIZE);
}

static void sealed_pieces_move_nothing(const struct test *test)
{
    uint8_t *memory = used_buffer(test, replace_a_piece);
    uint8_t *target = map(NULL, 2 * SIZE, PROT_NONE);
    if (seal(memory + PIECE)) {
        CHECK(mremap(memory, SIZE, 2 * SIZE, MREMAP_MAYMOVE) == MAP_FAILED);
        CHECK(mremap(memory, SIZE, 2 * SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == MAP_FAILED);
    }
    check(memory, SIZE, 30);
}

static void refused_shrinking_leaves_no_mapping(const struct test *test)
{
    uint8_t *memory = used_buffer(test, replace_a_piece);
    uint8_t *target = map(NULL, SIZE, PROT_NONE);
    if (seal(memory + SIZE - PIECE)) {
        CHECK(mremap(memory, SIZE, SIZE / 2, MREMAP_MAYMOVE | MREMAP_FIXED, target) == MAP_FAILED);
        CHECK(msync(target, 1, MS_ASYNC) != 0 && errno == ENOMEM);
    }
    check(memory, SIZE, 30);
}

static void *grow_while_cancelled(void *memory)
{
    CHECK_EQUAL(pthread_cancel(pthread_self()), 0);
    return mremap(memory, SIZE, 2 * SIZE, MREMAP_MAYMOVE);
}

static void is_no_cancellation_point(const struct test *test)
{
    pthread_t thread;
    void *moved;
    uint8_t *memory = used_buffer(test, replace_a_piece);
    CHECK_EQUAL(pthread_create(&thread, NULL, grow_while_cancelled, memory), 0);
    CHECK(pthread_join(thread, &moved) == 0 && moved != PTHREAD_CANCELED);
    check_and_unmap(test, moved, 2 * SIZE);
}

/* Splits a region until the kernel allows no more mappings. Returns how many pages that took. */
static size_t use_up_mappings(uint8_t *region, size_t page)
{
    size_t used = 0;
    while (mprotect(region + used * page, page, used % 2 ? PROT_READ : WRITABLE) == 0) {
        CHECK(++used < MOST_MAPPINGS);
    }
    CHECK_EQUAL(errno, ENOMEM);
    return used;
}

static uint8_t *remap_or_keep(uint8_t *memory, size_t new_size, int flags, void *target)
{
    uint8_t *moved = mremap(memory, SIZE, new_size, flags, target);
    if (moved == MAP_FAILED) {
        CHECK_EQUAL(errno, ENOMEM);
        check(memory, SIZE, 30);
    }
    return moved;
}

/* One more mapping is freed before each try, so some try has just too few to finish. */
static void remap_with_few_mappings(const struct test *test, size_t new_size, int flags)
{
    size_t page = (size_t)getpagesize();
    uint8_t *region = map(NULL, MOST_MAPPINGS * page, PROT_NONE);
    uint8_t *target = flags & MREMAP_FIXED ? map(NULL, 3 * SIZE, PROT_NONE) + SIZE : NULL;
    uint8_t *memory = used_buffer(test, replace_a_piece);
    uint8_t *moved = MAP_FAILED;
    for (size_t used = use_up_mappings(region, page); moved == MAP_FAILED;) {
        CHECK_EQUAL(munmap(region + --used * page, page), 0);
        moved = remap_or_keep(memory, new_size, flags, target);
    }
    CHECK_EQUAL(munmap(region, MOST_MAPPINGS * page), 0);
    check_and_unmap(test, moved, new_size);
}

static void at_the_limit_of_mappings(const struct test *test)
{
    remap_with_few_mappings(test, 2 * SIZE, MREMAP_MAYMOVE);
    remap_with_few_mappings(test, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED);
    remap_with_few_mappings(test, SIZE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP);
}

/* What counts towards RLIMIT_DATA. */
static size_t data_size(void)
{
    char line[256] = "";
    FILE *status = fopen("/proc/self/status", "r");
    while (strncmp(line, "VmData:", strlen("VmData:")) != 0) {
        CHECK(status && fgets(line, sizeof line, status));
    }
    fclose(status);
    return strtoull(line + strlen("VmData:"), NULL, 10) * KIB;
}

/* MREMAP_DONTUNMAP doubles the buffer's share of ulimit -d. The limit rises before each try. */
static void at_the_limit_of_data(const struct test *test)
{
    uint8_t *memory = used_buffer(test, replace_a_piece);
    uint8_t *moved = MAP_FAILED;
    struct rlimit usual;
    CHECK_EQUAL(getrlimit(RLIMIT_DATA, &usual), 0);
    for (rlim_t limit = data_size(); moved == MAP_FAILED; limit += PIECE / 2) {
        CHECK_EQUAL(setrlimit(RLIMIT_DATA, &(struct rlimit){limit, usual.rlim_max}), 0);
        moved = remap_or_keep(memory, SIZE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL);
    }
    CHECK_EQUAL(setrlimit(RLIMIT_DATA, &usual), 0);
    check_and_unmap(test, moved, SIZE);
}

/* Linux 6.17 would move the first piece, which is not watched, and then refuse the second. */
static void at_the_limit_of_descriptors(const struct test *test)
{
    uint8_t *memory = used_buffer(test, keep_whole);
    uint8_t *whole = used_buffer(test, keep_whole);
    uint8_t *target = map(NULL, SIZE, PROT_NONE);
    void *shared = mmap(NULL, PIECE, WRITABLE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    fill(map(memory, PIECE, WRITABLE), PIECE, 30);
    struct rlimit usual;
    CHECK_EQUAL(getrlimit(RLIMIT_NOFILE, &usual), 0);
    CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){STDERR_FILENO + 1, usual.rlim_max}), 0);
    CHECK(remap_or_keep(memory, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == MAP_FAILED);
    CHECK(remap_or_keep(memory, 2 * SIZE, MREMAP_MAYMOVE, NULL) == MAP_FAILED);
    CHECK(mremap(shared, 0, PIECE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
    CHECK(remap_or_keep(whole, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
    CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &usual), 0);
    check_and_unmap(test, target, SIZE);
    check_and_unmap(test, remap_or_keep(memory, 2 * SIZE, MREMAP_MAYMOVE, NULL), 2 * SIZE);
}

/* Their sizes vary, so that a subscription meant for one mapping covers a part of the next. */
static void *grow_mappings(void *done)
{
    for (size_t round = 0; !atomic_load((atomic_bool *)done); round++) {
        size_t size = (1 + round % 7) * PIECE;
        uint8_t *memory = map(NULL, size, WRITABLE);
        *memory = 1;
        sched_yield();
        memory = mremap(memory, size, size + PIECE, MREMAP_MAYMOVE);
        CHECK_THAT(memory != MAP_FAILED && *memory == 1, "mremap: %s", strerror(errno));
        CHECK_EQUAL(munmap(memory, size + PIECE), 0);
    }
    return NULL;
}

/* The other thread's mappings merge with the buffers, and are watched with them. */
static void beside_another_thread(const struct test *test)
{
    pthread_t thread;
    atomic_bool done = false;
    CHECK_EQUAL(pthread_create(&thread, NULL, grow_mappings, &done), 0);
    for (int round = 0; round < 500; round++) {
        uint8_t *memory = map(NULL, PIECE, WRITABLE);
        pass(test, memory, PIECE, (uint8_t)round);
        CHECK_EQUAL(munmap(memory, PIECE), 0);
    }
    done = true;
    pthread_join(thread, NULL);
}

const struct test_case remap_cases[] = {
    {"watched/mremap/grows", SCOPE_PAIR, grows},
    {"watched/mremap/moves", SCOPE_PAIR, moves},
    {"watched/mremap/dont-unmap", SCOPE_PAIR, leaves_empty_pages},
    {"watched/mremap/guard-page", SCOPE_PAIR, moves_with_a_guard_page},
    {"watched/mremap/gap", SCOPE_PAIR, moves_with_a_gap},
    {"watched/mremap/bad-requests", SCOPE_PAIR, bad_requests_change_nothing},
    {"watched/mremap/bad-destinations", SCOPE_PAIR, bad_destinations_move_nothing},
    {"watched/mremap/sealed", SCOPE_PAIR, sealed_pieces_move_nothing},
    {"watched/mremap/sealed-tail", SCOPE_PAIR, refused_shrinking_leaves_no_mapping},
    {"watched/mremap/cancelled", SCOPE_PAIR, is_no_cancellation_point},
    {"watched/mremap/another-thread", SCOPE_PAIR, beside_another_thread},
    /* These starve the whole process, so each needs a job of its own. */
    {"mremap-limits/mappings", SCOPE_PAIR, at_the_limit_of_mappings},
    {"mremap-limits/data", SCOPE_PAIR, at_the_limit_of_data},
    {"mremap-limits/descriptors", SCOPE_PAIR, at_the_limit_of_descriptors},
    {0},
};
