/* Each kind of object is made, used and freed many times, and the process must not grow. */
#include <stdlib.h>

#include "test/mpi/levels.h"
#include "test/mpi/message.h"

enum {
    BATCHES = 4,
    CYCLES = 24,
    TAG = 1,
    ATTACHED_BYTES = 4 << 20
};

enum level {
    HEAP,
    MAPPINGS,
    REGISTRATIONS,
    LEVEL_COUNT
};

typedef void cycle(const struct test *test, size_t bytes);
typedef int send_call(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static const struct shape strided = {.block = 12, .gap = 4};

/* Every buffer is unmapped in its cycle, so each registration must end as an invalidation. */
static void read_levels(int64_t levels[LEVEL_COUNT])
{
    MPI_Barrier(MPI_COMM_WORLD);
    progress_rounds(1000);
    levels[REGISTRATIONS] = (int64_t)(counter("mr_cache_misses") - counter("mr_invalidations"));
    levels[MAPPINGS] = mappings_named("");
    levels[HEAP] = heap_bytes();
}

/* Pools grow now and then, but a leak grows in every batch. */
static void soak(const struct test *test, const char *what, cycle *run)
{
    static const char *const names[LEVEL_COUNT] = {"heap", "mappings", "registrations"};
    /* The least of a leak is one block, under one protocol. */
    static const int64_t leak[LEVEL_COUNT] = {16 * CYCLES / PROTOCOL_COUNT, 1, 1};
    int64_t least[LEVEL_COUNT] = {INT64_MAX, INT64_MAX, INT64_MAX};
    check_set_step("%s", what);
    for (int batch = 0; batch < BATCHES; batch++) {
        int64_t before[LEVEL_COUNT];
        int64_t after[LEVEL_COUNT];
        read_levels(before);
        for (size_t i = 0; i < CYCLES; i++) {
            run(test, protocol_sizes[i % PROTOCOL_COUNT]);
        }
        read_levels(after);
        for (enum level level = 0; level < LEVEL_COUNT; level++) {
            int64_t growth = after[level] - before[level];
            least[level] = growth < least[level] ? growth : least[level];
        }
    }
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        CHECK_THAT(least[level] < leak[level], "%s grew by %lld or more in every %d cycles",
                   names[level], (long long)least[level], CYCLES);
    }
}

static void exchange(const struct test *test, size_t bytes, MPI_Comm comm)
{
    struct batch batch = {0};
    batch_recv(&batch, bytes, bytes, (struct envelope){test->peer, TAG, comm});
    batch_send(&batch, bytes, bytes, (struct envelope){test->peer, TAG, comm});
    batch_wait(&batch);
}

static void use_a_buffer(const struct test *test, size_t bytes)
{
    exchange(test, bytes, MPI_COMM_WORLD);
}

static void use_a_communicator(const struct test *test, size_t bytes)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    exchange(test, bytes, comm);
    MPI_Comm_free(&comm);
}

static send_call *send_in_use;
static bool persistent;

static int blocking_bsend(const void *buffer, int count, MPI_Datatype type, int peer, int tag,
                          MPI_Comm comm, MPI_Request *request)
{
    *request = MPI_REQUEST_NULL;
    return MPI_Bsend(buffer, count, type, peer, tag, comm);
}

static void use_a_datatype(const struct test *test, size_t bytes)
{
    struct message out = message_create_shaped(bytes, &strided);
    struct message in = message_create_shaped(bytes, &strided);
    MPI_Request requests[2];
    message_fill(&out, bytes);
    MPI_Irecv(MESSAGE_ARGS(in), test->peer, TAG, MPI_COMM_WORLD, &requests[0]);
    send_in_use(MESSAGE_ARGS(out), test->peer, TAG, MPI_COMM_WORLD, &requests[1]);
    if (persistent) {
        MPI_Start(&requests[1]);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    if (persistent) {
        MPI_Request_free(&requests[1]);
    }
    message_expect(&in, bytes, bytes);
    message_destroy(&in);
    message_destroy(&out);
}

static void use_a_datatype_in_a_collective(const struct test *test, size_t bytes)
{
    struct message message = message_create_shaped(bytes, &strided);
    if (test->rank == 0) {
        message_fill(&message, bytes);
    }
    MPI_Bcast(MESSAGE_ARGS(message), 0, MPI_COMM_WORLD);
    message_expect(&message, bytes, bytes);
    message_destroy(&message);
}

static void use_a_communicator_in_collectives(const struct test *test, size_t bytes)
{
    MPI_Comm comm;
    int value = (int)bytes;
    MPI_Comm_split(MPI_COMM_WORLD, 0, test->rank, &comm);
    MPI_Bcast(&value, 1, MPI_INT, 0, comm);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    CHECK_EQUAL(value, test->size * (int)bytes);
}

static void use_a_matched_probe(const struct test *test, size_t bytes)
{
    struct batch batch = {0};
    struct message in = message_create_shaped(bytes, &strided);
    MPI_Message matched;
    batch_send(&batch, bytes, bytes, peer_with_tag(test, TAG));
    MPI_Mprobe(test->peer, TAG, MPI_COMM_WORLD, &matched, MPI_STATUS_IGNORE);
    MPI_Mrecv(MESSAGE_ARGS(in), &matched, MPI_STATUS_IGNORE);
    batch_wait(&batch);
    message_expect(&in, bytes, bytes);
    message_destroy(&in);
}

static void cancel_a_receive(const struct test *test, size_t bytes)
{
    struct message in = message_create_shaped(bytes, &strided);
    MPI_Request request;
    MPI_Irecv(MESSAGE_ARGS(in), test->peer, TAG, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    message_destroy(&in);
}

static void buffers(const struct test *test)
{
    soak(test, "buffers", use_a_buffer);
}

static void communicators(const struct test *test)
{
    soak(test, "MPI_Comm_dup", use_a_communicator);
}

static void collective_modules(const struct test *test)
{
    soak(test, "MPI_Comm_split", use_a_communicator_in_collectives);
}

static void datatypes(const struct test *test)
{
    static const struct {
        const char *name;
        send_call *call;
        bool persistent;
    } sends[] = {
        {"MPI_Isend", MPI_Isend, false},          {"MPI_Issend", MPI_Issend, false},
        {"MPI_Ibsend", MPI_Ibsend, false},        {"MPI_Bsend", blocking_bsend, false},
        {"MPI_Send_init", MPI_Send_init, true},   {"MPI_Ssend_init", MPI_Ssend_init, true},
        {"MPI_Bsend_init", MPI_Bsend_init, true},
    };
    void *attached = malloc(ATTACHED_BYTES);
    MPI_Buffer_attach(attached, ATTACHED_BYTES);
    for (size_t i = 0; i < COUNT_OF(sends); i++) {
        send_in_use = sends[i].call;
        persistent = sends[i].persistent;
        soak(test, sends[i].name, use_a_datatype);
    }
    MPI_Buffer_detach(&attached, &(int){0});
    free(attached);
}

static void collectives(const struct test *test)
{
    soak(test, "MPI_Bcast", use_a_datatype_in_a_collective);
}

static void receives(const struct test *test)
{
    soak(test, "MPI_Mrecv", use_a_matched_probe);
    soak(test, "MPI_Cancel", cancel_a_receive);
}

const struct test_case soak_cases[] = {
    {"soak/buffers", SCOPE_WORLD, buffers},
    {"soak/communicators", SCOPE_WORLD, communicators},
    {"soak/datatypes", SCOPE_WORLD, datatypes},
    {"soak/collectives", SCOPE_BROADCAST, collectives},
    {"soak/receives", SCOPE_WORLD, receives},
    {"soak/collective-modules", SCOPE_WORLD, collective_modules},
    {0},
};
