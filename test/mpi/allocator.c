/* Buffers from whatever allocator the process has, which may give their pages back on free(). */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "perf/pattern.h"
#include "test/mpi/harness.h"

enum {
    ROUNDS = 6,
    GLIBC_THRESHOLD = 128 << 10
};

/* On hardware a stale registration gives an earlier round's data. */
static void pass(const struct test *test, void *buffer, size_t size, uint64_t round)
{
    check_set_step("round %d", (int)round);
    CHECK(buffer != NULL);
    if (test->sender) {
        pattern_fill(buffer, size, round, 0);
        MPI_Send(buffer, (int)size, MPI_BYTE, test->peer, 1, MPI_COMM_WORLD);
        return;
    }
    memset(buffer, 0, size);
    MPI_Recv(buffer, (int)size, MPI_BYTE, test->peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_THAT(pattern_match(buffer, size, round, 0) == size,
               "the device used pages that are gone");
}

/* glibc, tcmalloc and jemalloc each have a call for what they would otherwise do later. */
static void give_pages_back(void)
{
    void (*tcmalloc)(void) = (void (*)(void))dlsym(NULL, "MallocExtension_ReleaseFreeMemory");
    int (*jemalloc)(const char *, void *, size_t *, void *, size_t) =
        (__typeof__(jemalloc))dlsym(NULL, "mallctl");
    if (tcmalloc) {
        tcmalloc();
    } else if (jemalloc) {
        CHECK_EQUAL(jemalloc("arena.4096.purge", NULL, NULL, NULL, 0), 0); /* all arenas */
    } else {
        malloc_trim(0);
    }
}

static void reuse(const struct test *test)
{
    void *buffer = malloc(MIB);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        pass(test, buffer, MIB, round);
    }
    free(buffer);
}

static void allocate_each_round(const struct test *test, bool purges)
{
    for (uint64_t round = 0; round < ROUNDS; round++) {
        void *buffer = malloc(MIB);
        pass(test, buffer, MIB, round);
        free(buffer);
        if (purges) {
            give_pages_back();
        }
    }
}

static void mapped_blocks(const struct test *test)
{
    mallopt(M_MMAP_THRESHOLD, GLIBC_THRESHOLD);
    allocate_each_round(test, false);
}

/* The hole takes the transport's small blocks, so that the buffer is always the heap's top. */
static void shrinking_heap(const struct test *test)
{
    mallopt(M_MMAP_THRESHOLD, 16 * MIB);
    mallopt(M_TRIM_THRESHOLD, GLIBC_THRESHOLD);
    void *volatile hole = malloc(900 * KIB);
    void *volatile guard = malloc(900 * KIB);
    free(hole);
    allocate_each_round(test, false);
    free(guard);
}

static void purged(const struct test *test)
{
    allocate_each_round(test, true);
}

static void resized(const struct test *test)
{
    mallopt(M_MMAP_THRESHOLD, GLIBC_THRESHOLD);
    void *buffer = NULL;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        size_t size = round % 2 ? 256 * KIB : 2 * MIB;
        void *moved = realloc(buffer, size);
        CHECK(moved != NULL);
        buffer = moved;
        pass(test, buffer, size, round);
    }
    free(buffer);
}

static void *replace_buffer(void *old)
{
    free(old);
    give_pages_back();
    return malloc(MIB);
}

static void freed_by_a_thread(const struct test *test)
{
    void *buffer = NULL;
    mallopt(M_MMAP_THRESHOLD, 16 * MIB);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        pthread_t thread;
        CHECK_EQUAL(pthread_create(&thread, NULL, replace_buffer, buffer), 0);
        CHECK_EQUAL(pthread_join(thread, &buffer), 0);
        pass(test, buffer, MIB, round);
    }
    free(buffer);
}

static void from_a_second_libc(const struct test *test)
{
    void *libc = dlmopen(LM_ID_NEWLM, LIBC_SO, RTLD_NOW);
    CHECK_THAT(libc != NULL, "%s", dlerror());
    void *(*its_malloc)(size_t) = (__typeof__(its_malloc))dlsym(libc, "malloc");
    void (*its_free)(void *) = (__typeof__(its_free))dlsym(libc, "free");
    for (uint64_t round = 0; round < ROUNDS; round++) {
        void *buffer = its_malloc(40 * MIB); /* more than glibc ever keeps in its heap */
        pass(test, buffer, MIB, round);
        its_free(buffer);
    }
}

const struct test_case allocator_cases[] = {
    {"allocator/reuse", SCOPE_PAIR, reuse},
    {"allocator/mapped-blocks", SCOPE_PAIR, mapped_blocks},
    {"allocator/shrinking-heap", SCOPE_PAIR, shrinking_heap},
    {"allocator/purged", SCOPE_PAIR, purged},
    {"allocator/realloc", SCOPE_PAIR, resized},
    {"allocator/other-thread", SCOPE_PAIR, freed_by_a_thread},
    {"second-libc", SCOPE_PAIR, from_a_second_libc}, /* apart, since it turns the cache off */
    {0},
};
