/* What must end in time: a communicator's messages, a buffered send's space, pinned pages. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "perf/pattern.h"
#include "test/mpi/message.h"

enum {
    TAG = 1,
    REPLIES = 300,
    BUFFERED_BYTES = 200000
};

static void use_the_next(const struct test *test, size_t bytes)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    (test->sender ? send_seeded : recv_seeded)(bytes, 2, test->peer, TAG, comm);
    MPI_Comm_free(&comm);
}

/* A send that waits for its receive completes too, once the receiver has freed the communicator. */
static void leave_probed(const struct test *test, size_t bytes)
{
    MPI_Comm comm;
    check_set_step("%zu bytes, probed", bytes);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (test->sender) {
        send_seeded(bytes, 1, test->peer, TAG, comm);
    } else {
        MPI_Probe(test->peer, TAG, comm, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&comm);
    use_the_next(test, bytes);
}

static void leave_in_flight(const struct test *test, size_t bytes)
{
    MPI_Comm comm;
    check_set_step("%zu bytes, in flight", bytes);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (test->sender) {
        marker_wait_progressing(test, "freed");
        send_seeded(bytes, 1, test->peer, TAG, comm);
    }
    MPI_Comm_free(&comm);
    if (test->receiver) {
        marker_post(test, "freed");
    }
    use_the_next(test, bytes);
}

/* Erroneous, but libraries do it. The next communicator takes the same context. */
static void unreceived_message(const struct test *test)
{
    for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
        leave_probed(test, protocol_sizes[i]);
    }
    leave_in_flight(test, protocol_sizes[0]);
}

/* The attached buffer holds one message, and the reply proves that it has been received. */
static void buffered_send_and_reply(const struct test *test)
{
    static char space[BUFFERED_BYTES + MPI_BSEND_OVERHEAD + 64];
    struct message message = message_create(BUFFERED_BYTES);
    void *detached;
    MPI_Buffer_attach(space, sizeof space);
    for (uint64_t round = 0; round < REPLIES; round++) {
        if (test->sender) {
            message_fill(&message, round);
            MPI_Bsend(MESSAGE_ARGS(message), test->peer, TAG, MPI_COMM_WORLD);
            signal_wait(test);
        } else {
            MPI_Recv(MESSAGE_ARGS(message), test->peer, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            signal_send(test);
        }
        message_expect(&message, message.bytes, round);
    }
    MPI_Buffer_detach(&detached, &(int){0});
    message_destroy(&message);
}

static void read_in_a_child(const struct message *message, uint64_t seed)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL);
        _exit(pattern_match(message->buffer, message->bytes, seed, 0) != message->bytes);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_THAT(status == 0, "the child ended with status %#x", status);
}

/* The sender forks while its send is under way too. */
static void fork_around_a_transfer(const struct test *test)
{
    struct message message = message_create(MIB);
    for (uint64_t round = 0; round < 2; round++) {
        MPI_Request request;
        if (test->sender) {
            message_fill(&message, round);
            MPI_Isend(MESSAGE_ARGS(message), test->peer, TAG, MPI_COMM_WORLD, &request);
            read_in_a_child(&message, round);
        } else {
            MPI_Irecv(MESSAGE_ARGS(message), test->peer, TAG, MPI_COMM_WORLD, &request);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        read_in_a_child(&message, round);
        message_expect(&message, message.bytes, round);
    }
    message_destroy(&message);
}

const struct test_case lifetime_cases[] = {
    {"lifetimes/unreceived-message", SCOPE_PAIR, unreceived_message},
    {"lifetimes/buffered-reply", SCOPE_PAIR, buffered_send_and_reply},
    {"lifetimes/fork", SCOPE_PAIR, fork_around_a_transfer},
    {0},
};
