/* Programs that need more than the unexpected budget, and a gather of streams; see flow.tap. */
#include <stdlib.h>

#include "test/mpi/message.h"

enum {
    FLOOD_TAG = 1,
    LATE_TAG = 2,
    WORDS = 500, /* of a block */
};

static int block_count(void)
{
    return (int)setting("BLOCKS", 4000);
}

static void send_blocks(int to, int words)
{
    static uint64_t block[16 * WORDS];
    for (int i = 0; i < block_count(); i++) {
        block[0] = block[words - 1] = (uint64_t)i;
        MPI_Send(block, words, MPI_UINT64_T, to, FLOOD_TAG, MPI_COMM_WORLD);
    }
}

static void receive_block(int from, int words, int number)
{
    static uint64_t block[16 * WORDS];
    MPI_Recv(block, words, MPI_UINT64_T, from, FLOOD_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(block[0], number);
    CHECK_EQUAL(block[words - 1], number);
}

static void receive_blocks(int from, int words, int first)
{
    for (int i = first; i < block_count(); i++) {
        receive_block(from, words, i);
    }
}

static void send_late(int to)
{
    MPI_Send(NULL, 0, MPI_BYTE, to, LATE_TAG, MPI_COMM_WORLD);
}

static void receive_late(int from)
{
    MPI_Recv(NULL, 0, MPI_BYTE, from, LATE_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Correct by the standard: only the late message needs buffering. */
static void count_first(const struct test *test)
{
    uint64_t *blocks = calloc((size_t)block_count() + WORDS, sizeof *blocks);
    MPI_Request *requests = calloc((size_t)block_count(), sizeof(MPI_Request));
    CHECK(blocks && requests);
    for (int i = 0; i < block_count() + WORDS; i++) {
        blocks[i] = (uint64_t)i;
    }
    for (int i = 0; i < block_count(); i++) {
        MPI_Isend(&blocks[i], WORDS, MPI_UINT64_T, test->peer, FLOOD_TAG, MPI_COMM_WORLD,
                  &requests[i]);
    }
    send_late(test->peer);
    receive_late(test->peer);
    for (int i = 0; i < block_count(); i++) {
        uint64_t block[WORDS];
        MPI_Recv(block, WORDS, MPI_UINT64_T, test->peer, FLOOD_TAG, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        CHECK_EQUAL(block[0], i);
        CHECK_EQUAL(block[WORDS - 1], i + WORDS - 1);
    }
    MPI_Waitall(block_count(), requests, MPI_STATUSES_IGNORE);
    free(requests);
    free(blocks);
}

/* In blocks of one packet, and of several. */
static void send_all_first(const struct test *test)
{
    for (int words = WORDS; words <= 3 * WORDS; words += 2 * WORDS) {
        send_blocks((test->rank + 1) % test->size, words);
        receive_blocks((test->rank + test->size - 1) % test->size, words, 0);
    }
}

static void barrier_behind_flood(const struct test *test)
{
    if (test->rank > 0) {
        send_blocks(0, WORDS);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int from = 1; test->rank == 0 && from < test->size; from++) {
        receive_blocks(from, WORDS, 0);
    }
}

/* Rank 0 waits for the last rank, which waits through all the others for rank 1's flood. */
static void wait_through_other_ranks(const struct test *test)
{
    if (test->rank == 1) {
        send_blocks(0, WORDS);
    } else {
        receive_late((test->rank + test->size - 1) % test->size);
    }
    if (test->rank > 0) {
        send_late((test->rank + 1) % test->size);
    } else {
        receive_blocks(1, WORDS, 0);
    }
}

/* The receiver takes its first `blocks` between probes, as a slow one does, and then only waits. */
static void probe_for_late_tag(const struct test *test, int blocks)
{
    if (test->sender) {
        send_blocks(test->peer, WORDS);
        send_late(test->peer);
        return;
    }
    const int probes_per_block = 20000;
    int taken = 0;
    for (int found = 0, probes = 0; !found;) {
        MPI_Iprobe(test->peer, LATE_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        if (taken < blocks && ++probes % probes_per_block == 0) {
            receive_block(test->peer, WORDS, taken++);
        }
    }
    receive_late(test->peer);
    receive_blocks(test->peer, WORDS, taken);
}

static void probe_only(const struct test *test)
{
    probe_for_late_tag(test, 0);
}

static void probe_and_take_a_few(const struct test *test)
{
    probe_for_late_tag(test, 20);
}

static void distinct_tags_in_reverse(const struct test *test)
{
    int count = 25 * block_count();
    for (int tag = 0; test->sender && tag < count; tag++) {
        MPI_Send(&tag, 1, MPI_INT, test->peer, tag, MPI_COMM_WORLD);
    }
    for (int tag = count - 1; test->receiver && tag >= 0; tag--) {
        int value;
        MPI_Recv(&value, 1, MPI_INT, test->peer, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, tag);
    }
}

/* Together the messages are more packets than the root has receives. */
static void gather_streams(const struct test *test)
{
    struct batch batch = {0};
    for (int from = 1; test->rank == 0 && from < test->size; from++) {
        batch_recv(&batch, 4 * MIB, from, (struct envelope){from, FLOOD_TAG, MPI_COMM_WORLD});
    }
    if (test->rank > 0) {
        send_seeded(4 * MIB, test->rank, 0, FLOOD_TAG, MPI_COMM_WORLD);
    }
    batch_wait(&batch);
}

const struct test_case flow_cases[] = {
    {"overdraft/count-first", SCOPE_PAIR, count_first},
    {"overdraft/send-all-first", SCOPE_WORLD, send_all_first},
    {"overdraft/barrier", SCOPE_WORLD, barrier_behind_flood},
    {"overdraft/other-ranks", SCOPE_WORLD, wait_through_other_ranks},
    {"overdraft/probe", SCOPE_PAIR, probe_only},
    {"overdraft/probe-and-take", SCOPE_PAIR, probe_and_take_a_few},
    {"overdraft/reverse-tags", SCOPE_PAIR, distinct_tags_in_reverse},
    {"streams/gather", SCOPE_WORLD, gather_streams},
    {0},
};
