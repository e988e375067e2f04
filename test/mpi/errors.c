/* Operations that do not end as they began: truncation and cancellation. */
#include "test/mpi/message.h"

#include <malloc.h>

static bool cancel_and_wait(MPI_Request *request, MPI_Status *status)
{
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, status);
    MPI_Test_cancelled(status, &cancelled);
    return cancelled;
}

static void truncate_once(const struct test *test, size_t bytes, struct message *room,
                          bool expected)
{
    check_set_step("%zu bytes into %zu, %s", bytes, room->bytes,
                   expected ? "expected" : "unexpected");
    struct batch batch = {0};
    MPI_Request request = MPI_REQUEST_NULL;
    if (test->receiver && expected) {
        MPI_Irecv(MESSAGE_ARGS(*room), test->peer, 1, MPI_COMM_WORLD, &request);
        signal_send(test);
    }
    if (test->sender) {
        if (expected) {
            signal_wait(test);
        }
        batch_send(&batch, bytes, bytes, peer_with_tag(test, 1));
        batch_send(&batch, bytes, bytes + 1, peer_with_tag(test, 1));
    }
    if (test->receiver) {
        MPI_Status status;
        int error;
        if (expected) {
            error = MPI_Wait(&request, &status);
        } else {
            MPI_Probe(test->peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            error = MPI_Recv(MESSAGE_ARGS(*room), test->peer, 1, MPI_COMM_WORLD, &status);
        }
        MPI_Error_class(error, &error);
        CHECK_EQUAL(error, MPI_ERR_TRUNCATE);
        CHECK_EQUAL(status.MPI_SOURCE, test->peer);
        CHECK_EQUAL(status.MPI_TAG, 1);
        message_expect(room, room->bytes, bytes);
        /* The rest of the long message must not spill into the next. */
        recv_seeded(bytes, bytes + 1, test->peer, 1, MPI_COMM_WORLD);
    }
    batch_wait(&batch);
}

static void truncation(const struct test *test)
{
    static const struct shape strided = {.block = 6, .gap = 2};
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
        size_t bytes = protocol_sizes[i];
        struct message rooms[] = {message_create(bytes - 1), message_create(5), message_create(0),
                                  message_create_shaped(bytes / 2, &strided)};
        for (size_t room = 0; room < COUNT_OF(rooms); room++) {
            truncate_once(test, bytes, &rooms[room], true);
            truncate_once(test, bytes, &rooms[room], false);
            message_destroy(&rooms[room]);
        }
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

enum {
    PENDING = 600 /* enough to make Open MPI allocate more requests */
};

static void receive_too_little_beside_sends(const struct test *test)
{
    static const int word = 7;
    static MPI_Request requests[PENDING + 1];
    mallopt(M_PERTURB, 0x22); /* so that a field which nothing sets reads as an error */
    for (int i = 0; i < PENDING; i++) {
        MPI_Issend(&word, 1, MPI_INT, test->peer, 2, MPI_COMM_WORLD, &requests[i]);
    }
    mallopt(M_PERTURB, 0);
    int index;
    char room;
    MPI_Irecv(&room, 1, MPI_BYTE, test->peer, 1, MPI_COMM_WORLD, &requests[PENDING]);
    int error = MPI_Waitany(PENDING + 1, requests, &index, MPI_STATUS_IGNORE);
    MPI_Error_class(error, &error);
    CHECK_EQUAL(error, MPI_ERR_TRUNCATE);
    CHECK_EQUAL(index, PENDING);
    for (int i = 0; i < PENDING; i++) {
        CHECK(requests[i] != MPI_REQUEST_NULL);
    }
    signal_send(test);
    CHECK_EQUAL(MPI_Waitall(PENDING, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
}

static void truncation_beside_pending_sends(const struct test *test)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (test->receiver) {
        receive_too_little_beside_sends(test);
    } else {
        send_seeded(2, 1, test->peer, 1, MPI_COMM_WORLD);
        signal_wait(test);
        for (int i = 0, word = 0; i < PENDING; i++) {
            MPI_Recv(&word, 1, MPI_INT, test->peer, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_EQUAL(word, 7);
        }
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

/* The cancelled receives stand before a live one, which must get the message in their place. */
static void cancel_unmatched_receives(const struct test *test)
{
    struct batch batch = {0};
    struct message untouched = message_create(protocol_sizes[0]);
    if (test->receiver) {
        MPI_Request requests[4];
        for (int i = 0; i < 4; i++) {
            MPI_Irecv(MESSAGE_ARGS(untouched), i & 1 ? MPI_ANY_SOURCE : test->peer,
                      i & 2 ? MPI_ANY_TAG : 1, MPI_COMM_WORLD, &requests[i]);
        }
        batch_recv(&batch, untouched.bytes, 1, peer_with_tag(test, 1));
        for (int i = 0; i < 4; i++) {
            MPI_Status status;
            CHECK(cancel_and_wait(&requests[(i + 2) % 4], &status));
        }
        signal_send(test);
    }
    if (test->sender) {
        signal_wait(test);
        batch_send(&batch, untouched.bytes, 1, peer_with_tag(test, 1));
    }
    batch_wait(&batch);
    message_expect(&untouched, 0, 0);
    message_destroy(&untouched);
}

static void cancel_matched_receives(const struct test *test)
{
    for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
        check_set_step("%zu bytes", protocol_sizes[i]);
        if (test->sender) {
            send_seeded(protocol_sizes[i], i, test->peer, 1, MPI_COMM_WORLD);
            continue;
        }
        struct message message = message_create(protocol_sizes[i]);
        MPI_Request request;
        MPI_Status status;
        MPI_Probe(test->peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(MESSAGE_ARGS(message), test->peer, 1, MPI_COMM_WORLD, &request);
        CHECK(!cancel_and_wait(&request, &status));
        check_status(&status, test->peer, 1, message.bytes);
        message_expect(&message, message.bytes, i);
        message_destroy(&message);
    }
}

static void restart_cancelled_receive(const struct test *test)
{
    if (test->sender) {
        signal_wait(test);
        send_seeded(100, 1, test->peer, 1, MPI_COMM_WORLD);
        return;
    }
    struct message message = message_create(100);
    MPI_Request request;
    MPI_Status status;
    MPI_Recv_init(MESSAGE_ARGS(message), test->peer, 1, MPI_COMM_WORLD, &request);
    MPI_Start(&request);
    CHECK(cancel_and_wait(&request, &status));
    MPI_Start(&request);
    signal_send(test);
    MPI_Wait(&request, &status);
    check_status(&status, test->peer, 1, message.bytes);
    message_expect(&message, message.bytes, 1);
    MPI_Request_free(&request);
    message_destroy(&message);
}

/* A send that has met its receive is past cancelling. */
static void cancel_matched_sends(const struct test *test)
{
    for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
        check_set_step("%zu bytes", protocol_sizes[i]);
        struct batch batch = {0};
        if (test->receiver) {
            batch_recv(&batch, protocol_sizes[i], i, peer_with_tag(test, 1));
            signal_send(test);
            signal_wait(test);
            signal_send(test);
        } else {
            MPI_Status status;
            signal_wait(test);
            batch_send(&batch, protocol_sizes[i], i, peer_with_tag(test, 1));
            signal_send(test);
            signal_wait(test);
            CHECK(!cancel_and_wait(&batch.requests[0], &status));
        }
        batch_wait(&batch);
    }
}

const struct test_case error_cases[] = {
    {"truncate/peer", SCOPE_PAIR, truncation},
    {"truncate/self", SCOPE_SELF, truncation},
    {"truncate/beside-pending", SCOPE_PAIR, truncation_beside_pending_sends},
    {"cancel/unmatched-receive", SCOPE_PAIR, cancel_unmatched_receives},
    {"cancel/unmatched-receive-self", SCOPE_SELF, cancel_unmatched_receives},
    {"cancel/matched-receive", SCOPE_PAIR, cancel_matched_receives},
    {"cancel/restart", SCOPE_PAIR, restart_cancelled_receive},
    {"cancel/matched-send", SCOPE_PAIR, cancel_matched_sends},
    {0},
};
