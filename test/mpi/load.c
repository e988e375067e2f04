/* Floods, bursts and great numbers of communicators. */
#include <unistd.h>

#include "test/mpi/message.h"

enum {
    TAG = 1
};

/* Under mtl_efa_queue_depth 2, each receipt competes with the sends of its own rank. */
static void two_way_issend_burst(const struct test *test)
{
    enum {
        BURST = 300
    };
    int out[BURST];
    int in[BURST];
    MPI_Request requests[2 * BURST];
    for (int i = 0; i < BURST; i++) {
        out[i] = test->rank * BURST + i;
        MPI_Issend(&out[i], 1, MPI_INT, test->peer, TAG, MPI_COMM_WORLD, &requests[i]);
    }
    for (int i = 0; i < BURST; i++) {
        MPI_Irecv(&in[i], 1, MPI_INT, test->peer, TAG, MPI_COMM_WORLD, &requests[BURST + i]);
    }
    MPI_Waitall(2 * BURST, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < BURST; i++) {
        CHECK_EQUAL(in[i], test->peer * BURST + i);
    }
    /* A second completion of any of them would now strike a recycled request. */
    for (int i = 0; i < BURST; i++) {
        MPI_Issend(&out[i], 1, MPI_INT, test->peer, TAG, MPI_COMM_WORLD, &requests[i]);
    }
    progress_rounds(100);
    int completed;
    MPI_Testsome(BURST, requests, &completed, in, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(completed, 0);
    signal_send(test);
    signal_wait(test);
    for (int i = 0; i < BURST; i++) {
        MPI_Recv(&in[i], 1, MPI_INT, test->peer, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(in[i], test->peer * BURST + i);
    }
    MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
}

enum {
    FLOOD_EACH = 200, /* fifteen senders overrun 2,048 receives */
    FLOOD_BYTES = 2000
};

static void sleep_through_flood(const struct test *test)
{
    struct test with_sender = *test;
    marker_post(test, "asleep");
    for (with_sender.peer = 1; with_sender.peer < test->size; with_sender.peer++) {
        marker_wait_asleep(&with_sender, "flooded");
    }
    marker_post(test, "awake");
    for (int i = 0; i < FLOOD_EACH; i++) {
        for (int from = 1; from < test->size; from++) {
            recv_seeded(FLOOD_BYTES, from * FLOOD_EACH + i, from, TAG, MPI_COMM_WORLD);
        }
    }
}

/* Each packet may be refused before the pauses reach their millisecond; then one for each pause. */
static void flood_a_sleeper(const struct test *test)
{
    if (test->rank == 0) {
        sleep_through_flood(test);
        return;
    }
    struct test with_sleeper = *test;
    with_sleeper.peer = 0;
    marker_wait_progressing(&with_sleeper, "asleep");
    struct batch batch = {0};
    uint64_t retries = counter("rnr_retries");
    double start = MPI_Wtime();
    for (int i = 0; i < FLOOD_EACH; i++) {
        batch_send(&batch, FLOOD_BYTES, test->rank * FLOOD_EACH + i,
                   peer_with_tag(&with_sleeper, TAG));
    }
    progress_rounds(2000);
    retries = counter("rnr_retries") - retries;
    double pauses = (MPI_Wtime() - start) * 1000;
    CHECK_THAT((double)retries <= 2 * FLOOD_EACH + pauses, "%llu retries in %.0f ms",
               (unsigned long long)retries, pauses);
    marker_post(test, "flooded");
    marker_wait_progressing(&with_sleeper, "awake");
    batch_wait(&batch);
}

static uint64_t arrivals_once_quiet(const struct test *test)
{
    uint64_t arrivals = 0;
    for (int quiet_naps = 0; quiet_naps < 10; quiet_naps++) {
        progress_rounds(20);
        uint64_t now = link_counter(test->link, "recvs");
        if (now != arrivals) {
            arrivals = now;
            quiet_naps = 0;
        } else {
            usleep(1000);
        }
    }
    return arrivals;
}

/* Silence alone could also mean that the sender has not run yet. */
static void let_budget_fill(const struct test *test, uint64_t throttled_before, uint64_t limit)
{
    while (counter("throttled_peers") == throttled_before) {
        CHECK_THAT(link_counter(test->link, "recvs") <= limit, "the sender was never throttled");
        progress_rounds(1);
    }
}

/* The receiver stops now and then until nothing more comes, and counts what it holds. */
static void blocking_flood_levels_off(const struct test *test)
{
    enum {
        COST = 48,                   /* of an unexpected 8-byte message */
        UNDER_WAY = 2 * 8192 + 2048, /* a ring there and, while THROTTLE travels, again; a queue */
        STOP_EVERY = 10000,
    };
    uint64_t count = setting("MESSAGES", 60000);
    uint64_t most = setting("OMPI_MCA_mtl_efa_unexpected_budget", 128 * MIB) / COST + UNDER_WAY;
    CHECK_THAT(count > 2 * most, "the flood fits. Fix: lower mtl_efa_unexpected_budget.");
    uint64_t before = link_counter(test->link, "recvs");
    uint64_t throttled = counter("throttled_peers");
    (test->sender ? signal_wait : signal_send)(test);
    if (test->receiver && counters_are_open()) {
        let_budget_fill(test, throttled, before + most);
    }
    for (uint64_t i = 0; i < count; i++) {
        if (test->sender) {
            MPI_Send(&i, 1, MPI_UINT64_T, test->peer, TAG, MPI_COMM_WORLD);
            continue;
        }
        if (i % STOP_EVERY == 0 && counters_are_open()) {
            uint64_t held = arrivals_once_quiet(test) - before - i;
            CHECK_THAT(held <= most, "%llu messages are held", (unsigned long long)held);
        }
        uint64_t value;
        MPI_Recv(&value, 1, MPI_UINT64_T, test->peer, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, i);
    }
}

/* Most are of one rank, which is quick. The shared ones have ids that agree in their low 16 bits.
 */
static void hold_communicators(const struct test *test)
{
    enum {
        HELD = 70000,
        SHARED_EVERY = 4096
    };
    static MPI_Comm comms[HELD];
    struct batch batch = {0};
    for (int i = 0; i < HELD; i++) {
        bool shared = i % SHARED_EVERY == 0;
        MPI_Comm_dup(shared ? MPI_COMM_WORLD : MPI_COMM_SELF, &comms[i]);
        if (shared) {
            batch_send(&batch, 24, i, (struct envelope){test->peer, TAG, comms[i]});
        }
    }
    for (int i = HELD - HELD % SHARED_EVERY; i >= 0; i -= SHARED_EVERY) {
        recv_seeded(24, i, test->peer, TAG, comms[i]);
    }
    batch_wait(&batch);
    for (int i = 0; i < HELD; i++) {
        MPI_Comm_free(&comms[i]);
    }
}

static void recycle_communicators(const struct test *test)
{
    for (uint64_t left = setting("COMMUNICATORS", 500); left > 0; left--) {
        MPI_Comm comm;
        uint64_t theirs;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Sendrecv(&left, 1, MPI_UINT64_T, test->peer, TAG, &theirs, 1, MPI_UINT64_T,
                     MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(theirs, left);
        MPI_Comm_free(&comm);
    }
}

const struct test_case burst_cases[] = {
    {"burst/two-way-issend", SCOPE_PAIR, two_way_issend_burst},
    {0},
};

const struct test_case load_cases[] = {
    {"load/sleeping-receiver", SCOPE_WORLD, flood_a_sleeper},
    {"load/blocking-flood", SCOPE_PAIR, blocking_flood_levels_off},
    {"load/communicators-held", SCOPE_WORLD, hold_communicators},
    {"load/communicators-recycled", SCOPE_WORLD, recycle_communicators},
    {0},
};
