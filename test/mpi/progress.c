/* No message may wait for a call that its sender never makes; and what the counters count. */
#include "test/mpi/message.h"

enum {
    BLOCKING_SENDS = 100,
    NONBLOCKING_SENDS = 4,
    SMALL = 8
};

/* The sender stays outside MPI until the receiver says, through a file, that all have arrived. */
static void receive_from_sleeper(const struct test *test, int count)
{
    for (int i = 0; i < count; i++) {
        recv_seeded(SMALL, i, test->peer, 1, MPI_COMM_WORLD);
    }
    marker_post(test, "received");
}

static void blocking_sends(const struct test *test)
{
    if (test->receiver) {
        receive_from_sleeper(test, BLOCKING_SENDS);
        return;
    }
    for (int i = 0; i < BLOCKING_SENDS; i++) {
        send_seeded(SMALL, i, test->peer, 1, MPI_COMM_WORLD);
    }
    marker_wait_asleep(test, "received");
}

static void nonblocking_sends(const struct test *test)
{
    if (test->receiver) {
        receive_from_sleeper(test, NONBLOCKING_SENDS);
        return;
    }
    struct batch batch = {0};
    for (int i = 0; i < NONBLOCKING_SENDS; i++) {
        batch_send(&batch, SMALL, i, peer_with_tag(test, 1));
    }
    marker_wait_asleep(test, "received");
    batch_wait(&batch);
}

/* Duplicating takes several steps on each rank, which only Open MPI's own progress makes. */
static void blocking_receive_advances_others(const struct test *test)
{
    MPI_Comm duplicate;
    MPI_Request request;
    MPI_Comm_idup(MPI_COMM_WORLD, &duplicate, &request);
    if (test->receiver) {
        recv_seeded(SMALL, 1, test->peer, 1, MPI_COMM_WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    if (test->sender) {
        send_seeded(SMALL, 1, test->peer, 1, MPI_COMM_WORLD);
    }
    MPI_Comm_free(&duplicate);
}

/* A message counts once, however many packets it takes. Meeting through files keeps this pair's
 * other messages out of the count; other ranks' may be in it only when there are other ranks. */
static void counters_count_messages(const struct test *test)
{
    const char *direction = test->sender ? "sends" : "recvs";
    uint64_t messages = link_counter(test->link, direction);
    uint64_t special = counter(test->sender ? "rendezvous_sends" : "unexpected_messages");
    marker_post(test, "ready");
    marker_wait_progressing(test, "ready");
    for (int i = 0; i < PROTOCOL_COUNT; i++) {
        if (test->sender) {
            send_seeded(protocol_sizes[i], i, test->peer, 1, MPI_COMM_WORLD);
        } else {
            MPI_Probe(test->peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            recv_seeded(protocol_sizes[i], i, test->peer, 1, MPI_COMM_WORLD);
        }
    }
    messages = link_counter(test->link, direction) - messages;
    special = counter(test->sender ? "rendezvous_sends" : "unexpected_messages") - special;
    marker_post(test, "counted");
    marker_wait_progressing(test, "counted");
    if (!counters_are_open()) {
        return;
    }
    CHECK(messages >= PROTOCOL_COUNT);
    CHECK(messages == PROTOCOL_COUNT || (test->receiver && test->size > 2));
    CHECK(special >= (test->sender ? 1 : PROTOCOL_COUNT));
}

const struct test_case progress_cases[] = {
    {"sleeping-sender/send", SCOPE_PAIR, blocking_sends},
    {"sleeping-sender/isend", SCOPE_PAIR, nonblocking_sends},
    {"blocking/advances-others", SCOPE_WORLD, blocking_receive_advances_others},
    {"counters/messages", SCOPE_PAIR, counters_count_messages},
    {0},
};
