/* Every send mode against every way to receive, in each protocol, layout and wildcard, whole and
 * truncated. The communicator has a handler of the user's, which must hear of each error once. */
#include "test/mpi/transfer.h"

enum {
    TAG = 3,
    WILDCARDS = 4
};

/* Those before BY_RECV are posted before the send starts. */
enum way {
    BY_WAIT,
    BY_TEST,
    BY_WAITALL,
    BY_START,
    BY_RECV,
    BY_SENDRECV,
    BY_MRECV,
    BY_IMRECV,
    WAY_COUNT
};

struct combination {
    const struct test *test;
    MPI_Comm comm;
    enum send_mode mode;
    enum way way;
    int source;
    int tag;
    uint64_t seed;
    size_t bytes;
    struct message own; /* the sender's data, or the receiver's room */
};

static struct {
    int calls;
    MPI_Comm comm;
    int code;
} handled;

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI's prototype */
static void note_error(MPI_Comm *comm, int *code, ...)
{
    handled.calls++;
    handled.comm = *comm;
    handled.code = *code;
}

static MPI_Comm comm_with_handler(void)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    return comm;
}

static void expect_outcome(MPI_Comm comm, int returned, int expected)
{
    MPI_Error_class(returned, &returned);
    CHECK_EQUAL(returned, expected);
    CHECK_EQUAL(handled.calls, expected != MPI_SUCCESS);
    if (handled.calls > 0) {
        MPI_Error_class(handled.code, &handled.code);
        CHECK_EQUAL(handled.code, expected);
        CHECK(handled.comm == comm);
    }
    handled.calls = 0;
}

static int receive_posted(const struct combination *it, MPI_Status *status)
{
    MPI_Request request;
    (it->way == BY_START ? MPI_Recv_init : MPI_Irecv)(MESSAGE_ARGS(it->own), it->source, it->tag,
                                                      it->comm, &request);
    if (it->way == BY_START) {
        MPI_Start(&request);
    }
    signal_send(it->test);
    int error = MPI_SUCCESS;
    if (it->way == BY_TEST) {
        for (int done = 0; !done;) {
            error = MPI_Test(&request, &done, status);
        }
    } else if (it->way == BY_WAITALL) {
        error = MPI_Waitall(1, &request, status);
        error = error == MPI_ERR_IN_STATUS ? status->MPI_ERROR : error;
    } else {
        error = MPI_Wait(&request, status);
    }
    if (request != MPI_REQUEST_NULL) {
        MPI_Request_free(&request);
    }
    return error;
}

static int receive_unexpected(const struct combination *it, MPI_Status *status)
{
    if (it->way == BY_RECV || it->way == BY_SENDRECV) {
        MPI_Probe(it->source, it->tag, it->comm, MPI_STATUS_IGNORE);
        return it->way == BY_RECV
                   ? MPI_Recv(MESSAGE_ARGS(it->own), it->source, it->tag, it->comm, status)
                   : MPI_Sendrecv(NULL, 0, MPI_BYTE, MPI_PROC_NULL, TAG, MESSAGE_ARGS(it->own),
                                  it->source, it->tag, it->comm, status);
    }
    MPI_Message claimed;
    MPI_Mprobe(it->source, it->tag, it->comm, &claimed, MPI_STATUS_IGNORE);
    if (it->way == BY_MRECV) {
        return MPI_Mrecv(MESSAGE_ARGS(it->own), &claimed, status);
    }
    MPI_Request request;
    MPI_Imrecv(MESSAGE_ARGS(it->own), &claimed, &request);
    return MPI_Wait(&request, status);
}

static void play(struct combination *it)
{
    const struct test *test = it->test;
    it->seed++;
    if (test->sender) {
        message_fill(&it->own, it->seed);
        if (it->way < BY_RECV) {
            signal_wait(test);
        }
        int error = send_calls[it->mode].blocking(MESSAGE_ARGS(it->own), test->peer, TAG, it->comm);
        expect_outcome(it->comm, error, MPI_SUCCESS);
        return;
    }
    MPI_Status status;
    int error = it->way < BY_RECV ? receive_posted(it, &status) : receive_unexpected(it, &status);
    expect_outcome(it->comm, error, it->own.bytes < it->bytes ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    check_status(&status, test->peer, TAG, it->own.bytes);
    message_expect(&it->own, it->own.bytes, it->seed);
}

static void every_mode_way_and_wildcard(struct combination *it)
{
    for (int i = 0; i < MODE_COUNT * WAY_COUNT * WILDCARDS; i++) {
        it->source = i & 1 ? MPI_ANY_SOURCE : it->test->peer;
        it->tag = i & 2 ? MPI_ANY_TAG : TAG;
        it->way = i / WILDCARDS % WAY_COUNT;
        it->mode = i / WILDCARDS / WAY_COUNT;
        check_set_step("%s, way %d, source %d, tag %d, %zu bytes, own %zu with gaps of %zu",
                       send_calls[it->mode].name, it->way, it->source, it->tag, it->bytes,
                       it->own.bytes, it->own.shape.gap);
        if (it->mode != MODE_READY || it->way < BY_RECV) {
            play(it);
        }
    }
}

static void every_combination(const struct test *test)
{
    struct combination it = {.test = test, .comm = comm_with_handler()};
    struct message space = message_create(16 * MIB);
    for (int i = 0; i < 4 * PROTOCOL_COUNT; i++) {
        it.bytes = protocol_sizes[i / 4];
        bool truncated = i & 1 && test->receiver;
        struct shape strided = {.lower_bound = -24, .block = it.bytes / 6, .gap = 3};
        it.own = message_create_shaped(truncated ? it.bytes / 2 : it.bytes,
                                       i & 2 ? &strided : &(struct shape){0});
        MPI_Buffer_attach(space.buffer, space.count);
        every_mode_way_and_wildcard(&it);
        MPI_Buffer_detach((void *)&space.buffer, &space.count);
        message_destroy(&it.own);
    }
    message_destroy(&space);
    MPI_Comm_free(&it.comm);
}

/* One above the bound is negative when the bound is INT_MAX; collectives own those tags. */
static void tag_above_the_bound(const struct test *test)
{
    int *bound;
    int found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, (void *)&bound, &found);
    int above = (int)((unsigned)*bound + 1);
    MPI_Comm comm = comm_with_handler();
    MPI_Request request;
    expect_outcome(comm, MPI_Send(NULL, 0, MPI_BYTE, test->peer, above, comm), MPI_ERR_TAG);
    expect_outcome(comm, MPI_Irecv(NULL, 0, MPI_BYTE, test->peer, above, comm, &request),
                   MPI_ERR_TAG);
    (test->sender ? send_seeded : recv_seeded)(100, 1, test->peer, *bound, comm);
    MPI_Comm_free(&comm);
}

const struct test_case handler_cases[] = {
    {"handler/tag-above-bound", SCOPE_WORLD, tag_above_the_bound},
    {0},
};

const struct test_case combination_cases[] = {
    {"combinations/all", SCOPE_WORLD, every_combination},
    {0},
};
