/* The four send modes, at sizes on both sides of every change of protocol. */
#include "test/mpi/transfer.h"

static const size_t sizes[] = {
    0,
    1,
    15,
    16,
    17,
    32,
    33,
    1000,
    8 * KIB,
    9 * KIB,
    64 * KIB,
    64 * KIB + 1,
    128 * KIB - 1,
    128 * KIB,
    128 * KIB + 1,
    MIB + 3,
};

static void every_size(const struct test *test, enum send_mode mode)
{
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        transfer_every_way(test, &(struct transfer){.mode = mode, .bytes = sizes[i]});
    }
}

static void standard(const struct test *test)
{
    every_size(test, MODE_STANDARD);
    transfer_every_way(test, &(struct transfer){.mode = MODE_STANDARD, .bytes = 4 * MIB});
}

static void synchronous(const struct test *test)
{
    every_size(test, MODE_SYNCHRONOUS);
}

static void buffered(const struct test *test)
{
    every_size(test, MODE_BUFFERED);
}

static void ready(const struct test *test)
{
    every_size(test, MODE_READY);
}

static void every_mode(const struct test *test)
{
    for (enum send_mode mode = 0; mode < MODE_COUNT; mode++) {
        every_size(test, mode);
    }
}

/* A packet's capacity depends on the link and on its header, so try every length near each. */
static void every_length_near_a_packet(const struct test *test)
{
    static const struct {
        size_t first;
        size_t last;
    } ranges[] = {{0, 300}, {4 * KIB - 80, 4 * KIB + 8}, {8 * KIB - 80, 8 * KIB + 8}, {8820, 8980}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        struct batch batch = {0};
        check_set_step("%zu to %zu bytes", ranges[i].first, ranges[i].last);
        for (size_t bytes = ranges[i].first; bytes <= ranges[i].last; bytes++) {
            (test->sender ? batch_send : batch_recv)(&batch, bytes, bytes, peer_with_tag(test, 1));
        }
        batch_wait(&batch);
    }
}

/* The receiver has seen the envelope and answered by the time of the test. */
static void issend_waits_for_the_receive(const struct test *test)
{
    for (size_t i = 0; i <= PROTOCOL_COUNT; i++) {
        size_t bytes = i < PROTOCOL_COUNT ? protocol_sizes[i] : 0;
        check_set_step("%zu bytes", bytes);
        struct message message = message_create(bytes);
        MPI_Request request = MPI_REQUEST_NULL;
        if (test->sender) {
            message_fill(&message, i);
            MPI_Issend(MESSAGE_ARGS(message), test->peer, 1, MPI_COMM_WORLD, &request);
        }
        if (test->receiver) {
            MPI_Probe(test->peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            signal_send(test);
        }
        if (test->sender) {
            signal_wait(test);
            progress_rounds(20);
            int complete;
            MPI_Test(&request, &complete, MPI_STATUS_IGNORE);
            CHECK(!complete);
            signal_send(test);
        }
        if (test->receiver) {
            signal_wait(test);
            recv_seeded(bytes, i, test->peer, 1, MPI_COMM_WORLD);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        message_destroy(&message);
    }
}

static void ssend_waits_for_the_receive(const struct test *test)
{
    int value = 41;
    if (test->sender) {
        MPI_Ssend(&value, 1, MPI_INT, test->peer, 1, MPI_COMM_WORLD);
        CHECK(marker_posted(test, "receiving"));
        return;
    }
    MPI_Probe(test->peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    progress_rounds(1000);
    marker_post(test, "receiving");
    value = 0;
    MPI_Recv(&value, 1, MPI_INT, test->peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(value, 41);
}

static void freed_request_is_delivered(const struct test *test)
{
    for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
        if (test->receiver) {
            recv_seeded(protocol_sizes[i], i, test->peer, 1, MPI_COMM_WORLD);
            signal_send(test);
            continue;
        }
        struct message message = message_create(protocol_sizes[i]);
        MPI_Request request;
        message_fill(&message, i);
        MPI_Isend(MESSAGE_ARGS(message), test->peer, 1, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
        signal_wait(test);
        message_destroy(&message);
    }
}

const struct test_case mode_cases[] = {
    {"modes/standard", SCOPE_PAIR, standard},
    {"modes/synchronous", SCOPE_PAIR, synchronous},
    {"modes/buffered", SCOPE_PAIR, buffered},
    {"modes/ready", SCOPE_PAIR, ready},
    {"modes/self", SCOPE_SELF, every_mode},
    {"modes/packet-lengths", SCOPE_PAIR, every_length_near_a_packet},
    {"modes/issend-waits", SCOPE_PAIR, issend_waits_for_the_receive},
    {"modes/issend-waits-self", SCOPE_SELF, issend_waits_for_the_receive},
    {"modes/ssend-waits", SCOPE_PAIR, ssend_waits_for_the_receive},
    {"modes/freed-request", SCOPE_PAIR, freed_request_is_delivered},
    {0},
};
