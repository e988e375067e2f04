/* What finding a packet's peer costs once the handshake is done, from the counters. */
#include "test/mpi/message.h"

enum {
    REPEATS = 20
};

struct costs {
    uint64_t sent, received, headerless, lookups, hashes, translations;
};

static struct costs costs_since(struct costs start)
{
    return (struct costs){
        .sent = counter("send_completions") - start.sent,
        .received = counter("receive_completions") - start.received,
        .headerless = counter("headerless_packets") - start.headerless,
        .lookups = counter("peer_lookups") - start.lookups,
        .hashes = counter("peer_hash_lookups") - start.hashes,
        .translations = counter("av_translations") - start.translations,
    };
}

/* A rank's second message follows all its introductions. Any rank may speak during the case. */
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

/* One way, so that the sender has many send completions and few packets to hide look-ups in. */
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
    /* One for each packet with a header leaves none for the send completions. */
    CHECK_EQUAL(spent.lookups, spent.received - spent.headerless);
    CHECK(!pair.sender || counter("srd_sends") == device_sends || spent.sent >= REPEATS);
    CHECK_EQUAL(spent.hashes, 0);
    CHECK_EQUAL(spent.translations, 0);
}

/* In a job with both links, the neighbour is on one and the opposite rank on the other. */
static void steady_state(const struct test *test)
{
    shake_hands_with_all(test);
    check_costs_with(test->rank, test->peer);
    check_costs_with(test->rank, (test->rank + test->size / 2) % test->size);
}

const struct test_case lookup_cases[] = {
    {"lookups/steady-state", SCOPE_WORLD, steady_state},
    {0},
};
