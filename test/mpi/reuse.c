#include "test/mpi/reuse.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ROUNDS = 4,
    GAP_SIZE = 1 << 30
};

/* Only the device's reads register a user's memory; the receiver is the one that knows. */
static bool device_read_the_data(const struct test *test, uint64_t reads_before)
{
    bool mine = counter("rdma_reads") > reads_before;
    bool theirs;
    MPI_Sendrecv(&mine, 1, MPI_C_BOOL, test->peer, 2, &theirs, 1, MPI_C_BOOL, test->peer, 2,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return mine || theirs;
}

void reuse_message(const struct test *test, struct message message, page_changer *change,
                   const char *name)
{
    uint64_t reads_before = counter("rdma_reads");
    uint64_t before = counter(name);
    for (int round = 0; round < ROUNDS; round++) {
        check_set_step("round %d", round);
        if (change != NULL && round > 0) {
            change(message.mapping, message.mapping_size);
            message_blank(&message);
        }
        if (test->sender) {
            message_fill(&message, round);
            MPI_Send(MESSAGE_ARGS(message), test->peer, 1, MPI_COMM_WORLD);
        } else {
            MPI_Recv(MESSAGE_ARGS(message), test->peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        message_expect(&message, message.bytes, round);
    }
    uint64_t moved = counter(name) - before;
    if (device_read_the_data(test, reads_before)) {
        CHECK_THAT(moved >= ROUNDS - 1, "%s rose by only %llu", name, (unsigned long long)moved);
    }
}

/* Gives up the message's own mapping for memory of the same size at `start`. */
static void move_message(struct message *message, uint8_t *start)
{
    CHECK_EQUAL(munmap(message->mapping, message->mapping_size), 0);
    message->buffer = start + ((uint8_t *)message->buffer - message->mapping);
    message->mapping = start;
    message_blank(message);
}

/*
 * Puts the message in the middle of a wide gap. The kernel fills a gap from one end, so no other
 * thread's mmap takes the message's address while a change has it unmapped.
 */
static void move_into_a_gap(struct message *message)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    uint8_t *gap = mmap(NULL, GAP_SIZE, PROT_NONE, flags | MAP_NORESERVE, -1, 0);
    CHECK(gap != MAP_FAILED);
    uint8_t *start = gap + GAP_SIZE / 2;
    size_t page = (size_t)getpagesize();
    uint8_t *end = start + (message->mapping_size + page - 1) / page * page;
    CHECK(mmap(start, message->mapping_size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1, 0) ==
          start);
    CHECK_EQUAL(munmap(gap, GAP_SIZE / 2), 0);
    CHECK_EQUAL(munmap(end, (size_t)(gap + GAP_SIZE - end)), 0);
    move_message(message, start);
}

void reuse_one_address(const struct test *test, page_changer *change, const char *name)
{
    struct message message = message_create(MIB);
    move_into_a_gap(&message);
    reuse_message(test, message, change, name);
    message_destroy(&message);
}

/* First leaves malloc so much spare heap that it will not move the break itself. */
void move_to_the_break(struct message *message)
{
    mallopt(M_TOP_PAD, 32 * MIB);
    mallopt(M_MMAP_MAX, 0);
    void *volatile spare = malloc(mallinfo2().fordblks + MIB);
    free(spare);
    uint8_t *start = sbrk(0);
    start += -(uintptr_t)start % (uintptr_t)getpagesize();
    CHECK_EQUAL(brk(start + message->mapping_size), 0);
    move_message(message, start);
}

void destroy_at_the_break(struct message *message)
{
    CHECK(sbrk(0) == message->mapping + message->mapping_size);
    CHECK_EQUAL(brk(message->mapping), 0);
    /* glibc's defaults */
    mallopt(M_TOP_PAD, 128 * KIB);
    mallopt(M_MMAP_MAX, 65536);
}
