/* mremap still works on a mapping that the kernel's watch keeps in pieces. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "test/mpi/message.h"

#define SIZE (2 * MIB)
#define PIECE (SIZE / 8)
#define WRITABLE (PROT_READ | PROT_WRITE)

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
    {"watched/mremap/bad-requests", SCOPE_PAIR, bad_requests_change_nothing},
    {"watched/mremap/another-thread", SCOPE_PAIR, beside_another_thread},
    {0},
};
