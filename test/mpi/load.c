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

struct flood {
    uint64_t count;
    uint64_t taken;
    uint64_t earlier_arrivals;
    uint64_t most_held;
};

static void take_next(const struct test *test, struct flood *flood)
{
    uint64_t value;
    MPI_Recv(&value, 1, MPI_UINT64_T, test->peer, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(value, flood->taken);
    flood->taken++;
}

/* Takes a message every few polls: a rank that takes none in 20 may be let past the budget. */
static void dawdle_until_quiet(const struct test *test, struct flood *flood)
{
    uint64_t arrivals = 0;
    for (int quiet_naps = 0; quiet_naps < 10 && flood->taken < flood->count;) {
        take_next(test, flood);
        progress_rounds(4);
        uint64_t now = link_counter(test->link, "recvs") - flood->earlier_arrivals;
        CHECK_THAT(now <= flood->taken + flood->most_held, "%llu messages are held",
                   (unsigned long long)(now - flood->taken));
        if (now != arrivals) {
            arrivals = now;
            quiet_naps = 0;
        } else {
            quiet_naps++;
            usleep(1000);
        }
    }
}

/* Silence alone could also mean that the sender has not run yet. */
static void let_budget_fill(const struct test *test, uint64_t throttled_before, uint64_t limit)
{
    while (counter("throttled_peers") == throttled_before) {
        CHECK_THAT(link_counter(test->link, "recvs") <= limit, "the sender was never throttled");
        progress_rounds(1);
    }
}

/* The receiver dawdles now and then until nothing more comes, and counts what it holds. */
static void blocking_flood_levels_off(const struct test *test)
{
    enum {
        COST = 48,                   /* of an unexpected 8-byte message */
        UNDER_WAY = 2 * 8192 + 2048, /* a ring there and, while THROTTLE travels, again; a queue */
        DAWDLE_EVERY = 10000,
    };
    struct flood flood = {
        .count = setting("MESSAGES", 60000),
        .earlier_arrivals = link_counter(test->link, "recvs"),
        .most_held = setting("OMPI_MCA_mtl_efa_unexpected_budget", 128 * MIB) / COST + UNDER_WAY,
    };
    CHECK_THAT(flood.count > 2 * flood.most_held,
               "the flood fits. Fix: lower mtl_efa_unexpected_budget.");
    if (test->sender) {
        signal_wait(test);
        for (uint64_t i = 0; i < flood.count; i++) {
            MPI_Send(&i, 1, MPI_UINT64_T, test->peer, TAG, MPI_COMM_WORLD);
        }
        return;
    }
    uint64_t throttled = counter("throttled_peers");
    signal_send(test);
    if (counters_are_open()) {
        let_budget_fill(test, throttled, flood.earlier_arrivals + flood.most_held);
    }
    while (flood.taken < flood.count) {
        bool dawdles = flood.taken % DAWDLE_EVERY == 0 && counters_are_open();
        (dawdles ? dawdle_until_quiet : take_next)(test, &flood);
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
