/* Probes and matched probes. */
#include "test/mpi/message.h"

enum {
    ABSENT_TAG = 99
};

/* One message of each protocol, tagged and seeded with its index. */
static void send_one_of_each(const struct test *test, struct batch *batch)
{
    for (int i = 0; i < PROTOCOL_COUNT && test->sender; i++) {
        batch_send(batch, protocol_sizes[i], i, peer_with_tag(test, i));
    }
}

static void iprobe_until_found(int source, int tag, MPI_Status *status)
{
    for (int found = 0; !found;) {
        MPI_Iprobe(source, tag, MPI_COMM_WORLD, &found, status);
    }
}

static void check_nothing_has_tag(int tag)
{
    int found;
    MPI_Message handle;
    MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Improbe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &found, &handle, MPI_STATUS_IGNORE);
    CHECK(!found);
}

static void iprobe_leaves_the_message(const struct test *test)
{
    struct batch batch = {0};
    send_one_of_each(test, &batch);
    for (int i = 0; i < PROTOCOL_COUNT && test->receiver; i++) {
        check_set_step("%zu bytes", protocol_sizes[i]);
        MPI_Status status;
        for (int wildcards = 0; wildcards < 4; wildcards++) {
            iprobe_until_found(wildcards & 1 ? MPI_ANY_SOURCE : test->peer,
                               wildcards & 2 ? MPI_ANY_TAG : i, &status);
            check_status(&status, test->peer, i, protocol_sizes[i]);
        }
        check_nothing_has_tag(ABSENT_TAG);
        recv_seeded(protocol_sizes[i], i, test->peer, i, MPI_COMM_WORLD);
        check_nothing_has_tag(i);
    }
    batch_wait(&batch);
}

static void receive_matched(const struct test *test, MPI_Message *handle, int index,
                            const struct shape *shape)
{
    struct message message = message_create_shaped(protocol_sizes[index], shape);
    MPI_Status status;
    if (index % 2 == (shape->block == 0)) {
        MPI_Mrecv(MESSAGE_ARGS(message), handle, &status);
    } else {
        MPI_Request request;
        MPI_Imrecv(MESSAGE_ARGS(message), handle, &request);
        MPI_Wait(&request, &status);
    }
    CHECK(*handle == MPI_MESSAGE_NULL);
    check_status(&status, test->peer, index, message.bytes);
    message_expect(&message, message.bytes, index);
    message_destroy(&message);
}

/* Claims all the messages, then receives them in the opposite order. */
static void claim_then_receive(const struct test *test, const struct shape *shape)
{
    MPI_Message handles[PROTOCOL_COUNT];
    for (int i = 0; i < PROTOCOL_COUNT; i++) {
        MPI_Status status;
        for (int found = 0; !found;) {
            MPI_Improbe(i & 1 ? MPI_ANY_SOURCE : test->peer, i & 2 ? MPI_ANY_TAG : i,
                        MPI_COMM_WORLD, &found, &handles[i], &status);
        }
        check_status(&status, test->peer, i, protocol_sizes[i]);
        check_nothing_has_tag(i);
    }
    for (int i = PROTOCOL_COUNT - 1; i >= 0; i--) {
        check_set_step("%zu bytes", protocol_sizes[i]);
        receive_matched(test, &handles[i], i, shape);
    }
}

static void improbe_takes_the_message(const struct test *test)
{
    static const struct shape shapes[] = {{0}, {.lower_bound = -16, .block = 12, .gap = 3}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct batch batch = {0};
        send_one_of_each(test, &batch);
        if (test->receiver) {
            claim_then_receive(test, &shapes[i]);
            signal_send(test);
        }
        batch_wait(&batch);
        if (test->sender) {
            signal_wait(test);
        }
    }
}

/* A receive posted after the claim gets the next message, and the claimed one is still answered. */
static void claimed_synchronous_send(const struct test *test)
{
    int values[2] = {0};
    if (test->sender) {
        MPI_Request first;
        values[0] = 11;
        values[1] = 22;
        MPI_Issend(&values[0], 1, MPI_INT, test->peer, 1, MPI_COMM_WORLD, &first);
        MPI_Send(&values[1], 1, MPI_INT, test->peer, 1, MPI_COMM_WORLD);
        MPI_Wait(&first, MPI_STATUS_IGNORE);
        return;
    }
    MPI_Message handle;
    MPI_Mprobe(test->peer, 1, MPI_COMM_WORLD, &handle, MPI_STATUS_IGNORE);
    MPI_Recv(&values[1], 1, MPI_INT, test->peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Mrecv(&values[0], 1, MPI_INT, &handle, MPI_STATUS_IGNORE);
    CHECK_EQUAL(values[0], 11);
    CHECK_EQUAL(values[1], 22);
}

/* A claimed message keeps its communicator alive until it is received, and no longer. Open MPI
 * gives a new communicator the lowest Fortran handle that is free. */
static void claimed_on_a_freed_communicator(const struct test *test)
{
    MPI_Fint handles[PROTOCOL_COUNT];
    for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
        MPI_Comm comm;
        MPI_Message claimed = MPI_MESSAGE_NULL;
        struct batch batch = {0};
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        handles[i] = MPI_Comm_c2f(comm);
        CHECK_EQUAL(handles[i], handles[0]);
        if (test->sender) {
            batch_send(&batch, protocol_sizes[i], i, (struct envelope){test->peer, 1, comm});
        } else {
            MPI_Mprobe(test->peer, 1, comm, &claimed, MPI_STATUS_IGNORE);
        }
        MPI_Comm_free(&comm);
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        if (test->receiver) {
            CHECK(MPI_Comm_c2f(comm) != handles[i]);
            struct message room = message_create(protocol_sizes[i]);
            MPI_Mrecv(MESSAGE_ARGS(room), &claimed, MPI_STATUS_IGNORE);
            message_expect(&room, room.bytes, i);
            message_destroy(&room);
        }
        batch_wait(&batch);
        MPI_Comm_free(&comm);
    }
}

const struct test_case probe_cases[] = {
    {"probe/iprobe", SCOPE_PAIR, iprobe_leaves_the_message},
    {"probe/iprobe-self", SCOPE_SELF, iprobe_leaves_the_message},
    {"probe/improbe", SCOPE_PAIR, improbe_takes_the_message},
    {"probe/improbe-self", SCOPE_SELF, improbe_takes_the_message},
    {"probe/claimed-ssend", SCOPE_PAIR, claimed_synchronous_send},
    {"probe/freed-communicator", SCOPE_WORLD, claimed_on_a_freed_communicator},
    {0},
};
