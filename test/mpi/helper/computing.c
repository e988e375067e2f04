/* Rank 0 stays outside MPI until rank 1 has what it needs from it. */
#include <stdlib.h>

#include "test/mpi/helper/cases.h"

enum {
    SMALL = 8,
    BURST = 40,
    BUFFERED_SENDS = 20000,
    ACCUMULATES = 20,
    TAG = 1,
    LAST_TAG = 2
};

static struct batch start_burst(const struct test *test)
{
    struct batch batch = {0};
    for (int i = 0; i < BURST; i++) {
        batch_send(&batch, SMALL, i, peer_with_tag(test, TAG));
    }
    return batch;
}

static void receive_burst(const struct test *test)
{
    for (int i = 0; i < BURST; i++) {
        recv_seeded(SMALL, i, test->peer, TAG, MPI_COMM_WORLD);
    }
    marker_post(test, "received");
}

void isends_then_compute(const struct test *test)
{
    if (test->receiver) {
        receive_burst(test);
        return;
    }
    struct batch batch = start_burst(test);
    marker_wait_asleep(test, "received");
    batch_wait(&batch);
}

/* Calls that do not poll must not pass for progress. */
static void isends_then_idle_calls(const struct test *test)
{
    if (test->receiver) {
        receive_burst(test);
        return;
    }
    struct batch batch = start_burst(test);
    while (!marker_posted(test, "received")) {
        MPI_Request request;
        MPI_Irecv(NULL, 0, MPI_BYTE, test->peer, LAST_TAG, MPI_COMM_WORLD, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    batch_wait(&batch);
}

static void receive_until_last(const struct test *test)
{
    MPI_Status status = {.MPI_TAG = TAG};
    marker_wait_asleep(test, "sent");
    for (long expected = 0; status.MPI_TAG != LAST_TAG; expected++) {
        long word;
        MPI_Recv(&word, 1, MPI_LONG, test->peer, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        CHECK_EQUAL(word, expected);
    }
    marker_post(test, "received");
}

/* Sends until the device refuses a packet of a send that is complete. */
static void refused_sends_then_compute(const struct test *test)
{
    if (test->receiver) {
        marker_post(test, "asleep");
        receive_until_last(test);
        return;
    }
    marker_wait_progressing(test, "asleep");
    uint64_t refusals = counter("rnr_retries");
    MPI_Request requests[2];
    long word = 0;
    for (int complete = 1; complete; word += complete) {
        MPI_Isend(&word, 1, MPI_LONG, test->peer, TAG, MPI_COMM_WORLD, &requests[0]);
        do {
            MPI_Test(&requests[0], &complete, MPI_STATUS_IGNORE);
        } while (!complete && counter("rnr_retries") == refusals);
    }
    long last = word + 1;
    MPI_Isend(&last, 1, MPI_LONG, test->peer, LAST_TAG, MPI_COMM_WORLD, &requests[1]);
    marker_post(test, "sent");
    marker_wait_asleep(test, "received");
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.*) */
}

/* More than any queue or ring holds, and a large message, which may need the sender's reply. */
static void buffered_sends_then_compute(const struct test *test)
{
    size_t large = protocol_sizes[PROTOCOL_COUNT - 1];
    if (test->receiver) {
        marker_wait_asleep(test, "sent");
        recv_seeded(large, 1, test->peer, TAG, MPI_COMM_WORLD);
        receive_until_last(test);
        return;
    }
    int size = (int)large + BUFFERED_SENDS * 4 * MPI_BSEND_OVERHEAD;
    void *space = malloc((size_t)size);
    MPI_Buffer_attach(space, size);
    struct message message = message_create(large);
    message_fill(&message, 1);
    MPI_Bsend(MESSAGE_ARGS(message), test->peer, TAG, MPI_COMM_WORLD);
    message_destroy(&message);
    for (long word = 0; word < BUFFERED_SENDS; word++) {
        int tag = word + 1 < BUFFERED_SENDS ? TAG : LAST_TAG;
        MPI_Bsend(&word, 1, MPI_LONG, test->peer, tag, MPI_COMM_WORLD);
    }
    marker_post(test, "sent");
    marker_wait_asleep(test, "received");
    MPI_Buffer_detach(&space, &size);
    free(space);
}

static void isend_then_compute(const struct test *test, struct message message)
{
    if (test->receiver) {
        marker_wait_asleep(test, "sent");
        MPI_Recv(MESSAGE_ARGS(message), test->peer, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        message_expect(&message, message.bytes, 1);
        marker_post(test, "received");
    } else {
        MPI_Request request;
        message_fill(&message, 1);
        MPI_Isend(MESSAGE_ARGS(message), test->peer, TAG, MPI_COMM_WORLD, &request);
        marker_post(test, "sent");
        marker_wait_asleep(test, "received");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    message_destroy(&message);
}

/* A derived datatype moves in packets, so the helper must pack it. */
static void strided_isend_then_compute(const struct test *test)
{
    static const struct shape strided = {"strided", .block = 64, .gap = 64};
    isend_then_compute(test, message_create_shaped(4 * MIB, &strided));
}

/* Through the device this is too new to be registered, and longer than a head. */
static void new_buffer_isend_then_compute(const struct test *test)
{
    isend_then_compute(test, message_create(600 * KIB));
}

static void accumulate_under_lock(MPI_Win window, int target)
{
    for (long expected = 0; expected < ACCUMULATES; expected++) {
        long one = 1;
        long old = -1;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
        MPI_Fetch_and_op(&one, &old, MPI_LONG, target, 0, MPI_SUM, window);
        MPI_Win_unlock(target, window);
        CHECK_EQUAL(old, expected);
    }
}

static void locks_while_target_computes(const struct test *test)
{
    long sum = 0;
    MPI_Win window;
    MPI_Win_create(&sum, sizeof sum, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Barrier(MPI_COMM_WORLD);
    if (test->rank == 0) {
        marker_post(test, "computing");
        marker_wait_asleep(test, "unlocked");
    } else {
        marker_wait_progressing(test, "computing");
        accumulate_under_lock(window, test->peer);
        marker_post(test, "unlocked");
    }
    MPI_Win_free(&window);
    CHECK_EQUAL(sum, test->rank == 0 ? ACCUMULATES : 0);
}

const struct test_case computing_cases[] = {
    {"isends", SCOPE_PAIR, isends_then_compute},
    {"isends-and-idle-calls", SCOPE_PAIR, isends_then_idle_calls},
    {"refused", SCOPE_PAIR, refused_sends_then_compute},
    {"buffered", SCOPE_PAIR, buffered_sends_then_compute},
    {"strided", SCOPE_PAIR, strided_isend_then_compute},
    {"new-buffer", SCOPE_PAIR, new_buffer_isend_then_compute},
    {"locks", SCOPE_PAIR, locks_while_target_computes},
    {0},
};
