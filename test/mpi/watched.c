/* The kernel's watch on cached buffers must cost the program nothing that it can notice. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "test/mpi/levels.h"
#include "test/mpi/reuse.h"
#include "test/raw_syscall.h"

enum {
    BLOCK = 128 << 10,
    BLOCKS = 3000,
    SPIN_MS_MAX = 200,            /* Linux interrupts such a spin after 950 */
    FEATURE_ANY_MAPPING = 1 << 15 /* Linux 6.7 */
};

static int open_userfaultfd(uint64_t features)
{
    struct uffdio_api api = {.api = UFFD_API, .features = features};
    int descriptor = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
    CHECK(descriptor >= 0);
    if (ioctl(descriptor, UFFDIO_API, &api) != 0) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

static void pass(const struct test *test, void *block)
{
    if (test->sender) {
        MPI_Send(block, BLOCK, MPI_BYTE, test->peer, 1, MPI_COMM_WORLD);
    } else {
        MPI_Recv(block, BLOCK, MPI_BYTE, test->peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static uint64_t hits_in_passes(const struct test *test, void *block, int passes)
{
    uint64_t before = counter("mr_cache_hits");
    for (int i = 0; i < passes; i++) {
        pass(test, block);
    }
    return counter("mr_cache_hits") - before;
}

/* Initialized data is a private mapping of the program's file. */
static void static_and_stack(const struct test *test)
{
    static uint8_t initialized[BLOCK] = {1};
    static uint8_t zeroed[2 * BLOCK];
    uint8_t on_stack[BLOCK] = {0};
    int probe = open_userfaultfd(FEATURE_ANY_MAPPING);
    CHECK_EQUAL(hits_in_passes(test, initialized, 3), probe >= 0 ? 2 : 0);
    CHECK_EQUAL(hits_in_passes(test, zeroed + BLOCK, 3), 2);
    CHECK_EQUAL(hits_in_passes(test, on_stack, 3), 2);
    close(probe);
}

static void across_mappings(const struct test *test)
{
    struct message message = message_create(MIB);
    CHECK_EQUAL(madvise(message.mapping + 192 * KIB, 320 * KIB, MADV_DONTDUMP), 0);
    reuse_message(test, message, NULL, "mr_cache_hits");
    message_destroy(&message);
}

/* Past the hook, which would hide a split. */
static void still_remaps(const struct test *test)
{
    uint8_t *memory = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    CHECK_EQUAL(hits_in_passes(test, memory + BLOCK, 2), 1);
    long moved = raw_syscall(SYS_mremap, memory, MIB, 64 * MIB, MREMAP_MAYMOVE);
    CHECK(moved > 0 && munmap((void *)moved, 64 * MIB) == 0);
}

/* A thread of this priority keeps the processor from all others for as long as it spins. */
static void real_time_priority(const struct test *test)
{
    static uint8_t blocks[3][BLOCK];
    uint8_t *discarded = blocks[1] - (uintptr_t)blocks[1] % (uintptr_t)getpagesize();
    for (int round = 0; round < 4; round++) {
        pass(test, blocks[2]);
        if (test->sender) {
            MPI_Request request;
            struct timespec start, end;
            CHECK_EQUAL(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}), 0);
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
            CHECK_EQUAL(madvise(discarded, 1, MADV_DONTNEED), 0);
            MPI_Isend(blocks[2], BLOCK, MPI_BYTE, test->peer, 1, MPI_COMM_WORLD, &request);
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
            CHECK_EQUAL(sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0}), 0);
            long spun =
                (end.tv_sec - start.tv_sec) * 1000 + (end.tv_nsec - start.tv_nsec) / 1000000;
            CHECK_THAT(spun < SPIN_MS_MAX, "the send spun for %ld ms", spun);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            pass(test, blocks[2]);
        }
    }
}

static void programs_own_userfaultfd(const struct test *test)
{
    struct message message = message_create(MIB);
    struct uffdio_register request = {.range = {(uintptr_t)message.mapping, MIB},
                                      .mode = UFFDIO_REGISTER_MODE_MISSING};
    int own = open_userfaultfd(0);
    CHECK_EQUAL(ioctl(own, UFFDIO_REGISTER, &request), 0);
    CHECK_EQUAL(hits_in_passes(test, message.buffer, 100), 0);
    close(own);
    CHECK_EQUAL(hits_in_passes(test, message.buffer, 2), 1);
    message_destroy(&message);
}

/* Each block is used before the next is made. */
static void hoard(const struct test *test, size_t size, int mmap_threshold, int64_t mappings_max)
{
    static void *blocks[BLOCKS];
    CHECK_EQUAL(mallopt(M_MMAP_THRESHOLD, mmap_threshold), 1);
    int64_t before = mappings_named("");
    for (int i = 0; i < BLOCKS; i++) {
        CHECK((blocks[i] = malloc(size)) != NULL);
        *(volatile uint8_t *)blocks[i] = 1;
        pass(test, blocks[i]);
    }
    int64_t added = mappings_named("") - before;
    CHECK_THAT(added < mappings_max, "there are %lld more mappings", (long long)added);
    CHECK(hits_in_passes(test, blocks[BLOCKS - 1], 100) > 0);
    for (int i = 0; i < BLOCKS; i++) {
        free(blocks[i]);
    }
}

static void many_blocks_in_the_heap(const struct test *test)
{
    hoard(test, BLOCK + 32 * KIB, 16 * MIB, 100);
}

/* These reach into the heap's last page, so that it cannot grow in one piece. */
static void many_blocks_that_fill_the_heap(const struct test *test)
{
    hoard(test, BLOCK, 16 * MIB, BLOCKS / 2);
}

static void many_mapped_blocks(const struct test *test)
{
    hoard(test, BLOCK, BLOCK / 2, BLOCKS / 2);
}

const struct test_case watched_cases[] = {
    {"watched/static-and-stack", SCOPE_PAIR, static_and_stack},
    {"watched/across-mappings", SCOPE_PAIR, across_mappings},
    {"watched/whole-mapping", SCOPE_PAIR, still_remaps},
    /* The rest need a job each, on a device without the check of pinning and its userfaultfd. */
    {"own-userfaultfd", SCOPE_PAIR, programs_own_userfaultfd},
    {"real-time", SCOPE_PAIR, real_time_priority},
    {"many-blocks/heap", SCOPE_PAIR, many_blocks_in_the_heap},
    {"many-blocks/full-heap", SCOPE_PAIR, many_blocks_that_fill_the_heap},
    {"many-blocks/mapped", SCOPE_PAIR, many_mapped_blocks},
    {0},
};
