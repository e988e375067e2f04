/* What finding a packet's peer costs once the handshake is done, from the counters. */
#include "test/mpi/message.h"

enum {
    REPEATS = 20,
    PACKETS = 400
};

struct costs {
    uint64_t sent, received, lookups, hashes, translations;
};

static struct costs costs_since(struct costs start)
{
    return (struct costs){
        .sent = counter("send_completions") - start.sent,
        .received = counter("receive_completions") - start.received,
        .lookups = counter("peer_lookups") - start.lookups,
        .hashes = counter("peer_hash_lookups") - start.hashes,
        .translations = counter("av_translations") - start.translations,
    };
}

/* A rank's second message follows all its handshakes. Any rank may speak during the case. */
static void shake_hands_with_all(const struct test *test)
{
    for (int round = 0; round < 2; round++) {
        for (int step = 1; step < test->size; step++) {
            MPI_Sendrecv(NULL, 0, MPI_BYTE, (test->rank + step) % test->size, 1, NULL, 0, MPI_BYTE,
                         (test->rank + test->size - step) % test->size, 1, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
        }
    }
}

static void stream_every_protocol(const struct test *test)
{
    for (size_t i = 0; i < (size_t)REPEATS * PROTOCOL_COUNT; i++) {
        (test->sender ? send_seeded : recv_seeded)(protocol_sizes[i % PROTOCOL_COUNT], i,
                                                   test->peer, 0, MPI_COMM_WORLD);
    }
    (test->sender ? signal_wait : signal_send)(test);
}

static void check_costs_with(int rank, int peer)
{
    const struct test pair = {.rank = rank, .peer = peer, .sender = rank < peer};
    uint64_t device_sends = counter("srd_sends");
    struct costs start = costs_since((struct costs){0});
    stream_every_protocol(&pair);
    struct costs spent = costs_since(start);
    if (!counters_are_open()) {
        return;
    }
    CHECK(spent.received > 0);
    CHECK(spent.lookups <= spent.received); /* which leaves none for an RDMA's completion */
    CHECK(!pair.sender || counter("srd_sends") == device_sends || spent.sent >= REPEATS);
    CHECK_EQUAL(spent.hashes, 0);
    CHECK_EQUAL(spent.translations, 0);
}

static bool has_several_rails(void)
{
    int index, count;
    MPI_T_cvar_handle handle;
    size_t rails = 0;
    CHECK_EQUAL(MPI_T_cvar_get_index("mtl_efa_rails", &index), MPI_SUCCESS);
    CHECK_EQUAL(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count), MPI_SUCCESS);
    CHECK_EQUAL(MPI_T_cvar_read(handle, &rails), MPI_SUCCESS);
    MPI_T_cvar_handle_free(&handle);
    return rails > 1;
}

/*
 * A small blocking send is one packet, so the test knows how many packets it causes. They go one
 * way: the sender has a send completion for each, and may look up a peer for none of them.
 */
static void check_lookups_with(const struct test *test, int peer)
{
    const struct test pair = {.rank = test->rank, .peer = peer, .sender = test->rank < peer};
    uint64_t start = counter("peer_lookups");
    (pair.sender ? signal_wait : signal_send)(&pair);
    for (int i = 0; i < PACKETS; i++) {
        (pair.sender ? signal_send : signal_wait)(&pair);
    }
    (pair.sender ? signal_wait : signal_send)(&pair);
    uint64_t lookups = counter("peer_lookups") - start;
    /* Keeps the traffic of the ranks that finish first out of the others' counts. */
    MPI_Barrier(MPI_COMM_WORLD);
    if (!counters_are_open()) {
        return;
    }
    uint64_t caused = pair.sender ? 2 : PACKETS;
    /* Over several rails, each packet may be acknowledged by another. */
    uint64_t acknowledgements = has_several_rails() ? (pair.sender ? PACKETS : 2) : 0;
    /* Packets of the handshakes and the barriers, and checks that a slow peer is alive. */
    uint64_t strays = 32 + 8 * (uint64_t)test->size;
    CHECK_THAT(lookups <= caused + acknowledgements + strays, "%llu look-ups for %llu packets",
               (unsigned long long)lookups, (unsigned long long)caused);
    CHECK(lookups > 0);
}

/* In a job with both links, the neighbour is on one and the opposite rank on the other. */
static void steady_state(const struct test *test)
{
    int opposite = (test->rank + test->size / 2) % test->size;
    shake_hands_with_all(test);
    check_lookups_with(test, test->peer);
    check_lookups_with(test, opposite);
    check_costs_with(test->rank, test->peer);
    check_costs_with(test->rank, opposite);
}

const struct test_case lookup_cases[] = {
    {"lookups/steady-state", SCOPE_WORLD, steady_state},
    {0},
};
