/*
 * The two ranks of perf/progress, on one machine so that they share a clock. Rank 0 computes
 * without calling MPI, and the ranks time what that costs either of them. Prints NAME=VALUE pairs.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "perf/counting.h"
#include "perf/task.h"

enum {
    TAG = 1,
    WINDOW = 64,
    BURST = 40,
    WORDS = 256, /* in a buffered send: too many to share a packet */
    ROUNDS_MAX = 1000,
    SETTLE_MS = 40,
    LOOP_MS = 100,
    WINDOWS_PER_ROUND = 100
};

static int rank;
static volatile uint64_t sink;

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void sleep_ms(double ms)
{
    nanosleep(&(struct timespec){(time_t)(ms / 1e3), (long)(ms * 1e6) % 1000000000}, NULL);
}

/* Returns the steps that it made in a millisecond. */
static double compute_ms(double ms)
{
    double start = now_ms();
    double steps = 0;
    uint64_t value = sink;
    for (; now_ms() < start + ms; steps++) {
        for (int i = 0; i < 10000; i++) {
            value = value * 6364136223846793005U + 1;
        }
    }
    sink = value;
    return steps / (now_ms() - start);
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_spread(const char *name, double *values, int count)
{
    qsort(values, (size_t)count, sizeof values[0], compare);
    printf("%s_median=%f %s_p99=%f %s_worst=%f\n", name, values[count / 2], name,
           values[count * 99 / 100], name, values[count - 1]);
}

static void stream_window(void)
{
    static long words[WINDOW];
    MPI_Request requests[WINDOW];
    for (int i = 0; i < WINDOW; i++) {
        if (rank == 0) {
            MPI_Isend(&words[i], 1, MPI_LONG, 1, TAG, MPI_COMM_WORLD, &requests[i]);
        } else {
            MPI_Irecv(&words[i], 1, MPI_LONG, 0, TAG, MPI_COMM_WORLD, &requests[i]);
        }
    }
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Each message carries the time of its MPI_Isend. Returns the longest that one took to arrive. */
static double time_burst(void)
{
    double stamps[BURST];
    MPI_Request requests[BURST];
    double longest = 0;
    for (int i = 0; rank == 0 && i < BURST; i++) {
        stamps[i] = now_ms();
        MPI_Isend(&stamps[i], 1, MPI_DOUBLE, 1, TAG, MPI_COMM_WORLD, &requests[i]);
    }
    if (rank == 0) {
        compute_ms(SETTLE_MS);
        MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
    }
    for (int i = 0; rank == 1 && i < BURST; i++) {
        MPI_Recv(stamps, 1, MPI_DOUBLE, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        double taken = now_ms() - stamps[0];
        longest = taken > longest ? taken : longest;
    }
    return longest;
}

/* Every other burst follows a stream, so that the helper is found both asleep and ticking. */
static void held(int rounds, int unused)
{
    double delays[ROUNDS_MAX];
    for (int round = 0; round < rounds; round++) {
        for (int window = 0; window < round % 2 * (20 + round % 17); window++) {
            stream_window();
        }
        MPI_Barrier(MPI_COMM_WORLD);
        delays[round] = time_burst();
    }
    if (rank == 1) {
        print_spread("delay", delays, rounds);
    }
    (void)unused;
}

static void send_buffered(long count)
{
    for (long words[WORDS] = {0}; words[0] < count; words[0]++) {
        MPI_Bsend(words, WORDS, MPI_LONG, 1, TAG, MPI_COMM_WORLD);
    }
}

/* Returns the longest that a receive waited. */
static double receive_buffered(long count)
{
    double longest = 0;
    for (long expected = 0; expected < count; expected++) {
        long words[WORDS];
        double start = now_ms();
        MPI_Recv(words, WORDS, MPI_LONG, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        double waited = now_ms() - start;
        longest = waited > longest ? waited : longest;
        if (words[0] != expected) {
            counting_fail("got message %ld in place of %ld", words[0], expected);
        }
    }
    return longest;
}

/* The receiver starts when the sender has long been computing, at a different phase each time. */
static void late(int rounds, int count)
{
    double waits[ROUNDS_MAX];
    double lateness_ms = 2 * SETTLE_MS + count / 100.0;
    for (int round = 0; round < rounds; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) {
            send_buffered(count);
            compute_ms(2 * lateness_ms);
        } else {
            sleep_ms(lateness_ms + round * 0.37);
            waits[round] = receive_buffered(count);
        }
    }
    if (rank == 1) {
        print_spread("wait", waits, rounds);
    }
}

static int the_helper(void)
{
    int helper = task_find_helper();
    if (helper <= 0) {
        counting_fail("there is no helper thread. Fix: take it out of mtl_efa_disable.");
    }
    return helper;
}

typedef struct phase {
    double speed;
    double helper_ms;
    double wakeups;
} phase;

/* Rank 1 sleeps for longer than rank 0 computes. */
static phase compute_phase(void)
{
    if (rank == 1) {
        sleep_ms(2 * SETTLE_MS + LOOP_MS);
        return (phase){1, 0, 0};
    }
    int helper = the_helper();
    compute_ms(SETTLE_MS);
    uint64_t run_ns = task_run_ns(helper);
    uint64_t sleeps = task_sleeps(helper);
    double speed = compute_ms(LOOP_MS);
    return (phase){speed, (double)(task_run_ns(helper) - run_ns) / 1e6,
                   (double)(task_sleeps(helper) - sleeps)};
}

/* The put, to this rank's own word, shows in the counters which component has the window. */
static MPI_Win open_window(long *word)
{
    MPI_Win window;
    MPI_Win_create(word, sizeof *word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    MPI_Put(&rank, 1, MPI_INT, rank, 0, 1, MPI_INT, window);
    MPI_Win_unlock(rank, window);
    return window;
}

/* With `count` buffered sends that the receiver does not take, or else with a window open. */
static phase guarded_phase(int count)
{
    long word;
    MPI_Win window;
    if (count == 0) {
        window = open_window(&word);
    } else if (rank == 0) {
        send_buffered(count);
    }
    phase result = compute_phase();
    if (count == 0) {
        MPI_Win_free(&window);
    } else if (rank == 1) {
        receive_buffered(count);
    }
    return result;
}

static void slowdown(int rounds, int count)
{
    double slowdowns[ROUNDS_MAX];
    double shares[ROUNDS_MAX];
    double idle_wakeups = 0;
    for (int round = 0; round < rounds; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        phase alone = compute_phase();
        MPI_Barrier(MPI_COMM_WORLD);
        phase guarded = guarded_phase(count);
        slowdowns[round] = 100 * (alone.speed / guarded.speed - 1);
        shares[round] = 100 * guarded.helper_ms / LOOP_MS;
        idle_wakeups += alone.wakeups;
    }
    if (rank == 0) {
        print_spread("slowdown", slowdowns, rounds);
        print_spread("share", shares, rounds);
        printf("idle_wakeups=%f\n", idle_wakeups);
    }
}

static void stream(int rounds, int unused)
{
    int helper = the_helper();
    stream_window();
    uint64_t run_ns = task_run_ns(helper);
    uint64_t sleeps = task_sleeps(helper);
    double start = now_ms();
    for (int round = 0; round < rounds * WINDOWS_PER_ROUND; round++) {
        stream_window();
    }
    double taken = now_ms() - start;
    if (rank == 0) {
        printf("share=%f wakeups_per_ms=%f\n", (double)(task_run_ns(helper) - run_ns) / 1e4 / taken,
               (double)(task_sleeps(helper) - sleeps) / taken);
    }
    (void)unused;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(int rounds, int count);
    } scenarios[] = {{"held", held}, {"late", late}, {"slowdown", slowdown}, {"stream", stream}};
    size_t chosen = 0;
    size_t known = sizeof scenarios / sizeof scenarios[0];
    while (argc > 2 && chosen < known && strcmp(argv[1], scenarios[chosen].name) != 0) {
        chosen++;
    }
    if (argc < 3 || chosen == known || counting_parse_positive(argv[2]) > ROUNDS_MAX) {
        counting_fail("usage: computing held|late|slowdown|stream ROUNDS [SENDS], with at most %d "
                      "rounds. Fix: run perf/progress.",
                      ROUNDS_MAX);
    }
    int count = argc > 3 ? counting_parse_positive(argv[3]) : 0;
    int size = (count + 1) * 2 * (WORDS * (int)sizeof(long) + MPI_BSEND_OVERHEAD);
    void *space = malloc((size_t)size);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Buffer_attach(space, size);
    scenarios[chosen].run(counting_parse_positive(argv[2]), count);
    MPI_Buffer_detach(&space, &size);
    MPI_Finalize();
    free(space);
    return EXIT_SUCCESS;
}
