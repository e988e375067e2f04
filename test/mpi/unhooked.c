/* Pages that change with no call to libc, as under Go's runtime. Only the kernel can tell. */
#include <linux/io_uring.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "test/mpi/reuse.h"
#include "test/raw_syscall.h"

enum {
    READ_WRITE = PROT_READ | PROT_WRITE,
    RACES = 100
};

static bool try_to_map(void *address, size_t length, int fixed)
{
    return raw_syscall(SYS_mmap, address, length, READ_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | fixed) == (long)address;
}

static void unmap_and_map(void *address, size_t length)
{
    CHECK_EQUAL(raw_syscall(SYS_munmap, address, length, 0, 0), 0);
    CHECK(try_to_map(address, length, MAP_FIXED_NOREPLACE));
}

static void map_over_a_part(void *address, size_t length)
{
    CHECK(try_to_map((uint8_t *)address + 256 * KIB, length / 4, MAP_FIXED));
}

static void discard(void *address, size_t length)
{
    CHECK_EQUAL(raw_syscall(SYS_madvise, address, length, MADV_DONTNEED, 0), 0);
}

static void shrink_and_grow(void *address, size_t length)
{
    CHECK_EQUAL(raw_syscall(SYS_mremap, address, length, 512 * KIB, 0), address);
    CHECK_EQUAL(raw_syscall(SYS_mremap, address, 512 * KIB, (long)length, 0), address);
}

static void move_the_pages_out(void *address, size_t length)
{
    long moved =
        raw_syscall(SYS_mremap, address, length, (long)length, MREMAP_MAYMOVE | MREMAP_DONTUNMAP);
    CHECK(moved > 0 && munmap((void *)moved, length) == 0);
}

static void lower_and_raise_the_break(void *address, size_t length)
{
    uint8_t *end = (uint8_t *)address + length;
    CHECK_EQUAL(raw_syscall(SYS_brk, address, 0, 0, 0), address);
    CHECK_EQUAL(raw_syscall(SYS_brk, end, 0, 0, 0), end);
}

/* The kernel reports neither step. */
static void attach_a_segment_to_a_part(void *address, size_t length)
{
    uint8_t *part = (uint8_t *)address + 256 * KIB;
    long segment = shmget(IPC_PRIVATE, length / 4, 0600);
    CHECK_EQUAL(raw_syscall(SYS_shmat, (void *)segment, (size_t)part, SHM_REMAP, 0), part);
    CHECK_EQUAL(shmctl((int)segment, IPC_RMID, NULL), 0);
    CHECK(try_to_map(part, length / 4, MAP_FIXED));
}

/* Where io_uring is forbidden, the plain call stands in. */
static void discard_through_io_uring(void *address, size_t length)
{
    struct io_uring_params layout = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 1, &layout);
    if (ring < 0) {
        discard(address, length);
        return;
    }
    size_t size = (size_t)getpagesize();
    uint8_t *queues = mmap(NULL, size, READ_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry = mmap(NULL, size, READ_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    CHECK(queues != MAP_FAILED && entry != MAP_FAILED);
    *entry = (struct io_uring_sqe){.opcode = IORING_OP_MADVISE,
                                   .addr = (uintptr_t)address,
                                   .len = (uint32_t)length,
                                   .fadvise_advice = MADV_DONTNEED};
    *(uint32_t *)(queues + layout.sq_off.tail) = 1;
    CHECK_EQUAL(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0), 1);
    CHECK_EQUAL(((struct io_uring_cqe *)(queues + layout.cq_off.cqes))->res, 0);
    CHECK(munmap(queues, size) == 0 && munmap(entry, size) == 0 && close(ring) == 0);
}

static void after_munmap(const struct test *test)
{
    reuse_one_address(test, unmap_and_map, "mr_invalidations");
    reuse_one_address(test, map_over_a_part, "mr_invalidations");
}

static void after_madvise(const struct test *test)
{
    reuse_one_address(test, discard, "mr_invalidations");
}

static void after_mremap(const struct test *test)
{
    reuse_one_address(test, shrink_and_grow, "mr_invalidations");
    reuse_one_address(test, move_the_pages_out, "mr_invalidations");
}

static void after_brk(const struct test *test)
{
    struct message message = message_create(MIB);
    move_to_the_break(&message);
    reuse_message(test, message, lower_and_raise_the_break, "mr_invalidations");
    destroy_at_the_break(&message);
}

static void after_shmat(const struct test *test)
{
    reuse_one_address(test, attach_a_segment_to_a_part, "mr_invalidations");
}

static void after_io_uring(const struct test *test)
{
    reuse_one_address(test, discard_through_io_uring, "mr_invalidations");
}

static void *map_over_in_thread(void *address)
{
    CHECK(try_to_map(address, MIB, MAP_FIXED));
    return NULL;
}

/* Uses the new pages as soon as they are there, which is before the kernel reports the old ones. */
static void send_while_report_is_due(const struct test *test, volatile uint8_t *buffer)
{
    pthread_t thread;
    MPI_Request request;
    buffer[0] = 1;
    uint64_t hits = counter("mr_cache_hits");
    CHECK_EQUAL(pthread_create(&thread, NULL, map_over_in_thread, (void *)buffer), 0);
    while (buffer[0] != 0) {
    }
    MPI_Isend((void *)buffer, MIB, MPI_BYTE, test->peer, 1, MPI_COMM_WORLD, &request);
    CHECK_EQUAL(counter("mr_cache_hits"), hits);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(pthread_join(thread, NULL), 0);
}

static void by_another_thread(const struct test *test)
{
    struct message message = message_create(MIB);
    for (int round = 0; round < RACES; round++) {
        check_set_step("round %d", round);
        if (test->sender) {
            send_while_report_is_due(test, message.mapping);
        } else {
            MPI_Recv(MESSAGE_ARGS(message), test->peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    message_destroy(&message);
}

const struct test_case unhooked_cases[] = {
    {"unhooked/munmap", SCOPE_PAIR, after_munmap},
    {"unhooked/madvise", SCOPE_PAIR, after_madvise},
    {"unhooked/mremap", SCOPE_PAIR, after_mremap},
    {"unhooked/brk", SCOPE_PAIR, after_brk},
    {"unhooked/shmat", SCOPE_PAIR, after_shmat},
    {"unhooked/io-uring", SCOPE_PAIR, after_io_uring},
    {"unhooked/other-thread", SCOPE_PAIR, by_another_thread},
    {0},
};
