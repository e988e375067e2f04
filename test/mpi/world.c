/* All ranks at once: collectives, many senders, and communicators. */
#include <stdlib.h>

#include "perf/pattern.h"
#include "test/mpi/message.h"

static uint64_t pair_seed(const struct test *test, int from, int to)
{
    return (uint64_t)from * (uint64_t)test->size + (uint64_t)to;
}

/* Leaves the message blank. */
static void expect_block_from_each(const struct test *test, struct message *in, size_t bytes)
{
    for (int from = 0; from < test->size; from++) {
        const uint8_t *part = (uint8_t *)in->buffer + from * bytes;
        CHECK_EQUAL(pattern_match(part, bytes, pair_seed(test, from, test->rank), 0), bytes);
    }
    message_blank(in);
}

static void alltoall_of(const struct test *test, size_t bytes)
{
    check_set_step("%zu bytes", bytes);
    struct message out = message_create(bytes * test->size);
    struct message in = message_create(bytes * test->size);
    for (int to = 0; to < test->size; to++) {
        pattern_fill((uint8_t *)out.buffer + to * bytes, bytes, pair_seed(test, test->rank, to), 0);
    }
    MPI_Alltoall(out.buffer, (int)bytes, MPI_BYTE, in.buffer, (int)bytes, MPI_BYTE, MPI_COMM_WORLD);
    expect_block_from_each(test, &in, bytes);
    message_destroy(&out);
    message_destroy(&in);
}

static void alltoall(const struct test *test)
{
    for (size_t bytes = 1; bytes <= MIB; bytes *= 4) {
        alltoall_of(test, bytes);
    }
}

/* The linear algorithms start persistent sends of this type together with receives. */
static void alltoall_of_derived_type(const struct test *test, size_t bytes)
{
    int ones[test->size];
    int places[test->size];
    int offsets[test->size];
    MPI_Datatype types[test->size];
    MPI_Type_contiguous((int)bytes, MPI_BYTE, &types[0]);
    MPI_Type_commit(&types[0]);
    struct message out = message_create(bytes * test->size);
    struct message in = message_create(bytes * test->size);
    for (int to = 0; to < test->size; to++) {
        ones[to] = 1;
        places[to] = to;
        offsets[to] = to * (int)bytes;
        types[to] = types[0];
        pattern_fill((uint8_t *)out.buffer + to * bytes, bytes, pair_seed(test, test->rank, to), 0);
    }
    MPI_Alltoall(out.buffer, 1, types[0], in.buffer, 1, types[0], MPI_COMM_WORLD);
    expect_block_from_each(test, &in, bytes);
    MPI_Alltoallv(out.buffer, ones, places, types[0], in.buffer, ones, places, types[0],
                  MPI_COMM_WORLD);
    expect_block_from_each(test, &in, bytes);
    MPI_Alltoallw(out.buffer, ones, offsets, types, in.buffer, ones, offsets, types,
                  MPI_COMM_WORLD);
    expect_block_from_each(test, &in, bytes);
    MPI_Type_free(&types[0]);
    message_destroy(&out);
    message_destroy(&in);
}

static void alltoall_of_derived_types(const struct test *test)
{
    for (size_t i = 0; i < PROTOCOL_COUNT - 1; i++) {
        check_set_step("%zu bytes", protocol_sizes[i]);
        alltoall_of_derived_type(test, protocol_sizes[i]);
    }
}

/* One wildcard receive must find messages on every link, each sender's in its order. */
static void any_source(const struct test *test)
{
    struct batch batch = {0};
    for (int i = 0; i < PROTOCOL_COUNT; i++) {
        for (int to = 0; to < test->size; to++) {
            batch_send(&batch, protocol_sizes[i], pair_seed(test, test->rank, to) + i,
                       (struct envelope){to, i, MPI_COMM_WORLD});
        }
    }
    struct message in = message_create(protocol_sizes[PROTOCOL_COUNT - 1]);
    int received[test->size];
    for (int from = 0; from < test->size; from++) {
        received[from] = 0;
    }
    for (int left = PROTOCOL_COUNT * test->size; left > 0; left--) {
        MPI_Status status;
        MPI_Recv(MESSAGE_ARGS(in), MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        int from = status.MPI_SOURCE;
        CHECK(from >= 0 && from < test->size && received[from] < PROTOCOL_COUNT);
        int i = received[from]++;
        check_status(&status, from, i, protocol_sizes[i]);
        message_expect(&in, protocol_sizes[i], pair_seed(test, from, test->rank) + i);
    }
    message_destroy(&in);
    batch_wait(&batch);
}

/* Collectives use negative tags on the same communicator, which MPI_ANY_TAG must not match. */
static void wildcard_ignores_collectives(const struct test *test)
{
    struct batch batch = {0};
    batch_recv_matching(&batch, 64, test->peer, peer_with_tag(test, 3), MPI_ANY_SOURCE,
                        MPI_ANY_TAG);
    alltoall_of(test, 64);
    batch_send(&batch, 64, test->rank, peer_with_tag(test, 3));
    batch_wait(&batch);
}

/* More than a byte can number; the second round reuses the numbers that the first gave back. */
static void many_communicators(const struct test *test)
{
    enum {
        COMMUNICATORS = 300
    };
    MPI_Comm comms[COMMUNICATORS];
    for (int count = COMMUNICATORS; count > 0; count /= 20) {
        struct batch batch = {0};
        for (int i = 0; i < count; i++) {
            MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
            batch_send(&batch, 24, count + i, (struct envelope){test->peer, 1, comms[i]});
        }
        for (int i = count - 1; i >= 0; i--) {
            batch_recv_matching(&batch, 24, count + i, (struct envelope){test->peer, 1, comms[i]},
                                i & 1 ? MPI_ANY_SOURCE : test->peer, i & 2 ? MPI_ANY_TAG : 1);
        }
        batch_wait(&batch);
        for (int i = 0; i < count; i++) {
            MPI_Comm_free(&comms[i]);
        }
    }
}

/* A status must name the source by its rank in the communicator that was used. */
static void exchange(MPI_Comm comm, int to, int from)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    struct batch batch = {0};
    for (int i = 0; i < PROTOCOL_COUNT; i++) {
        batch_recv_matching(&batch, protocol_sizes[i], from + i, (struct envelope){from, 1, comm},
                            i & 1 ? MPI_ANY_SOURCE : from, 1);
        batch_send(&batch, protocol_sizes[i], rank + i, (struct envelope){to, 1, comm});
    }
    batch_wait(&batch);
}

static void renumbered_ranks(const struct test *test)
{
    int rank = test->size - 1 - test->rank;
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &reversed);
    exchange(reversed, (rank + 1) % test->size, (rank + test->size - 1) % test->size);
    MPI_Comm_free(&reversed);
    exchange(MPI_COMM_SELF, 0, 0);
}

static void intercommunicator(const struct test *test)
{
    MPI_Comm half;
    MPI_Comm inter;
    MPI_Comm_split(MPI_COMM_WORLD, test->rank % 2, test->rank, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - test->rank % 2, 1, &inter);
    int opposite = test->size / 2 - 1 - test->rank / 2;
    exchange(inter, opposite, opposite);
    /* On Open MPI 6 a message can arrive before its receiver has made the intercommunicator. */
    for (int round = 0; round < 10; round++) {
        MPI_Comm copy;
        int received;
        MPI_Comm_dup(inter, &copy);
        MPI_Sendrecv(&round, 1, MPI_INT, opposite, 1, &received, 1, MPI_INT, opposite, 1, copy,
                     MPI_STATUS_IGNORE);
        CHECK_EQUAL(received, round);
        MPI_Comm_free(&copy);
    }
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

static const char *const stranger_rounds[] = {"first", "second", "third"};

/* Probing matches nothing, so the senders stay strangers. */
static void hear_strangers(const struct test *test)
{
    bool bounded = counters_are_open() && getenv("OMPI_MCA_mtl_efa_implicit_av_size") != NULL;
    uint64_t evictions = counter("peer_evictions");
    for (int round = 0; round < (int)COUNT_OF(stranger_rounds); round++) {
        for (int from = 1; from < test->size; from++) {
            MPI_Probe(from, 1 + round, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        for (double start = MPI_Wtime(); bounded && counter("peer_evictions") == evictions;) {
            CHECK_THAT(MPI_Wtime() - start < 30, "no stranger was evicted in round %d", round);
            progress_rounds(10);
        }
        evictions = counter("peer_evictions");
        marker_post(test, stranger_rounds[round]);
    }
}

/* As a job's first traffic under a tiny mtl_efa_implicit_av_size, each round evicts a sender. */
static void strangers(const struct test *test)
{
    const int rounds = COUNT_OF(stranger_rounds);
    struct test with_hub = *test;
    with_hub.peer = 0;
    if (test->rank == 0) {
        hear_strangers(test);
    }
    struct batch batch = {0};
    for (int i = 0; i < rounds + PROTOCOL_COUNT; i++) {
        size_t bytes = i < rounds ? 24 : protocol_sizes[i - rounds];
        for (int from = 1; from < test->size && test->rank == 0; from++) {
            batch_recv_matching(&batch, bytes, pair_seed(test, from, i),
                                (struct envelope){from, 1 + i, MPI_COMM_WORLD}, from, MPI_ANY_TAG);
        }
        if (test->rank != 0) {
            batch_send(&batch, bytes, pair_seed(test, test->rank, i),
                       peer_with_tag(&with_hub, 1 + i));
        }
        if (test->rank != 0 && i < rounds) {
            marker_wait_progressing(&with_hub, stranger_rounds[i]);
        }
    }
    batch_wait(&batch);
}

const struct test_case world_cases[] = {
    {"world/strangers", SCOPE_WORLD, strangers},
    {"world/alltoall", SCOPE_WORLD, alltoall},
    {"world/alltoall-derived", SCOPE_WORLD, alltoall_of_derived_types},
    {"world/any-source", SCOPE_WORLD, any_source},
    {"world/wildcard-and-collective", SCOPE_WORLD, wildcard_ignores_collectives},
    {"world/many-communicators", SCOPE_WORLD, many_communicators},
    {"world/renumbered-ranks", SCOPE_WORLD, renumbered_ranks},
    {"world/intercommunicator", SCOPE_WORLD, intercommunicator},
    {0},
};
