#include "test/mpi/transfer.h"

enum {
    TAG = 7,
    PERSISTENT_ROUNDS = 2
};

const struct send_calls send_calls[MODE_COUNT] = {
    [MODE_STANDARD] = {"standard", MPI_Send, MPI_Isend, MPI_Send_init},
    [MODE_SYNCHRONOUS] = {"synchronous", MPI_Ssend, MPI_Issend, MPI_Ssend_init},
    [MODE_BUFFERED] = {"buffered", MPI_Bsend, MPI_Ibsend, MPI_Bsend_init},
    [MODE_READY] = {"ready", MPI_Rsend, MPI_Irsend, MPI_Rsend_init},
};

static const char *const call_names[CALL_COUNT] = {"blocking", "nonblocking", "persistent"};

struct run {
    const struct test *test;
    enum send_mode mode;
    enum call call;
    bool expected;
    int starts; /* of a persistent request */
    uint64_t seed;
    struct message out;
    struct message in;
    MPI_Request send;
    MPI_Request recv;
};

static void start_send(struct run *run)
{
    int peer = run->test->peer;
    message_fill(&run->out, run->seed);
    if (run->call == CALL_BLOCKING) {
        send_calls[run->mode].blocking(MESSAGE_ARGS(run->out), peer, TAG, MPI_COMM_WORLD);
    } else if (run->call == CALL_NONBLOCKING) {
        send_calls[run->mode].nonblocking(MESSAGE_ARGS(run->out), peer, TAG, MPI_COMM_WORLD,
                                          &run->send);
    } else {
        MPI_Start(&run->send);
    }
}

static void start_recv(struct run *run)
{
    if (run->call == CALL_PERSISTENT) {
        MPI_Start(&run->recv);
    } else {
        MPI_Irecv(MESSAGE_ARGS(run->in), run->test->peer, TAG, MPI_COMM_WORLD, &run->recv);
    }
}

static void finish_recv(struct run *run)
{
    int peer = run->test->peer;
    MPI_Status status;
    if (!run->expected) {
        MPI_Probe(peer, TAG, MPI_COMM_WORLD, &status);
        check_status(&status, peer, TAG, run->in.bytes);
    }
    if (!run->expected && run->call == CALL_BLOCKING) {
        MPI_Recv(MESSAGE_ARGS(run->in), peer, TAG, MPI_COMM_WORLD, &status);
    } else {
        if (!run->expected) {
            start_recv(run);
        }
        MPI_Wait(&run->recv, &status);
    }
    check_status(&status, peer, TAG, run->in.bytes);
    message_expect(&run->in, run->in.bytes, run->seed);
}

/* Ordered so that one rank can play both parts. */
static void run_once(struct run *run)
{
    const struct test *test = run->test;
    run->seed++;
    if (run->expected && test->receiver) {
        start_recv(run);
        signal_send(test);
    }
    if (test->sender) {
        if (run->expected) {
            signal_wait(test);
        }
        start_send(run);
    }
    if (test->receiver) {
        finish_recv(run);
    }
    if (test->sender) {
        MPI_Wait(&run->send, MPI_STATUS_IGNORE);
        /* Whatever still reads the buffer after completion now delivers wrong bytes. */
        message_blank(&run->out);
    }
}

static void run_persistent(struct run *run)
{
    int peer = run->test->peer;
    send_calls[run->mode].persistent(MESSAGE_ARGS(run->out), peer, TAG, MPI_COMM_WORLD, &run->send);
    MPI_Recv_init(MESSAGE_ARGS(run->in), peer, TAG, MPI_COMM_WORLD, &run->recv);
    for (int round = 0; round < run->starts; round++) {
        run_once(run);
    }
    MPI_Request_free(&run->send);
    MPI_Request_free(&run->recv);
}

static bool may_arrive_unexpected(const struct run *run)
{
    bool would_block_itself = run->test->peer == run->test->rank && run->call == CALL_BLOCKING &&
                              run->mode != MODE_BUFFERED;
    return run->mode != MODE_READY && !would_block_itself;
}

static const char *shape_name(const struct shape *shape)
{
    return shape->name != NULL ? shape->name : "bytes";
}

static void run_call(struct run *run, bool expected)
{
    run->expected = expected;
    check_set_step("%s %s, %zu bytes, %s to %s, %s", call_names[run->call],
                   send_calls[run->mode].name, run->in.bytes, shape_name(&run->out.shape),
                   shape_name(&run->in.shape), expected ? "expected" : "unexpected");
    bool buffered = run->mode == MODE_BUFFERED && run->test->sender;
    struct message space;
    if (buffered) {
        /* Twice the need: Open MPI's allocator rounds up within the buffer. */
        space = message_create(2 * PERSISTENT_ROUNDS * (run->out.bytes + 4 * KIB));
        MPI_Buffer_attach(space.buffer, space.count);
    }
    if (run->call == CALL_PERSISTENT) {
        run_persistent(run);
    } else {
        run_once(run);
    }
    if (buffered) {
        MPI_Buffer_detach((void *)&space.buffer, &space.count);
        message_destroy(&space);
    }
}

void transfer_every_way(const struct test *test, const struct transfer *transfer)
{
    struct run run = {
        .test = test,
        .mode = transfer->mode,
        .starts =
            transfer->mode != MODE_BUFFERED || transfer->restart_buffered ? PERSISTENT_ROUNDS : 1,
        .seed = transfer->bytes * 64,
        .out = message_create_shaped(transfer->bytes, &transfer->send_shape),
        .in = message_create_shaped(transfer->bytes, &transfer->recv_shape),
        .send = MPI_REQUEST_NULL,
        .recv = MPI_REQUEST_NULL,
    };
    for (run.call = 0; run.call < CALL_COUNT; run.call++) {
        run_call(&run, true);
        if (may_arrive_unexpected(&run)) {
            run_call(&run, false);
        }
    }
    message_destroy(&run.out);
    message_destroy(&run.in);
}
