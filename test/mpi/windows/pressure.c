/* A flood at one rank, a stream of accumulates, and threads. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "perf/pattern.h"
#include "test/mpi/windows/window.h"

enum {
    FLOOD_WORDS = 100000,
    STREAM_ROUNDS = 12,
    STREAM_WORDS = 5000, /* more than a message of 32 KiB */
    THREADS = 3,
    THREAD_ROUNDS = 20,
    THREAD_BYTES = 34000, /* too many for a message */
};

/* In one epoch, each rank writes the first half of its slice on rank 0 and reads the second. */
static void flood(const struct window *window)
{
    const size_t half = window->slice / 2;
    struct message out = message_create(half);
    struct message in = message_create(half);
    message_fill(&out, window->rank);
    for (int from = 0; from < window->size && window->rank == 0; from++) {
        pattern_fill(window->base + from * window->slice + half, half, window->size + from, 0);
    }
    MPI_Win_fence(0, window->win);
    for (size_t at = 0; at < half; at += sizeof(uint64_t)) {
        MPI_Aint place = window->starts[0] + (MPI_Aint)(window->rank * window->slice + at);
        MPI_Put((uint8_t *)out.buffer + at, 8, MPI_BYTE, 0, place, 8, MPI_BYTE, window->win);
        MPI_Get((uint8_t *)in.buffer + at, 8, MPI_BYTE, 0, place + (MPI_Aint)half, 8, MPI_BYTE,
                window->win);
    }
    MPI_Win_fence(0, window->win);
    message_expect(&in, half, window->size + window->rank);
    for (int from = 0; from < window->size && window->rank == 0; from++) {
        CHECK_EQUAL(pattern_match(window->base + from * window->slice, half, from, 0), half);
    }
    message_destroy(&out);
    message_destroy(&in);
}

/* Each round adds to the first word 50 times, to every other word, and to all words. */
static void add_to_every_rank(const struct window *window, const int64_t *ones,
                              MPI_Datatype every_other)
{
    for (int target = 0; target < window->size; target++) {
        MPI_Aint place = window->starts[target];
        for (int i = 0; i < 50; i++) {
            MPI_Accumulate(ones, 1, MPI_INT64_T, target, place, 1, MPI_INT64_T, MPI_SUM,
                           window->win);
        }
        MPI_Accumulate(ones, STREAM_WORDS / 2, MPI_INT64_T, target, place, 1, every_other, MPI_SUM,
                       window->win);
        MPI_Accumulate(ones, STREAM_WORDS, MPI_INT64_T, target, place, STREAM_WORDS, MPI_INT64_T,
                       MPI_SUM, window->win);
    }
}

/* Nothing is flushed until the end, so a refusal or a lost rail finds much in flight. */
static void exactly_once(const struct window *window)
{
    static int64_t ones[STREAM_WORDS];
    MPI_Datatype every_other;
    MPI_Type_vector(STREAM_WORDS / 2, 1, 2, MPI_INT64_T, &every_other);
    MPI_Type_commit(&every_other);
    for (size_t i = 0; i < STREAM_WORDS; i++) {
        ones[i] = 1;
    }
    MPI_Win_lock_all(0, window->win);
    for (int round = 0; round < STREAM_ROUNDS; round++) {
        add_to_every_rank(window, ones, every_other);
    }
    MPI_Win_unlock_all(window->win);
    window_meet(window);
    for (size_t i = 0; i < STREAM_WORDS; i++) {
        int additions = 1 + (i % 2 == 0) + (i == 0 ? 50 : 0);
        CHECK_EQUAL(window_words(window)[i], additions * STREAM_ROUNDS * window->size);
    }
    MPI_Type_free(&every_other);
}

struct worker {
    pthread_t thread;
    struct window window;
    int number;
};

/*
 * MPI_Sendrecv_replace adds to Open MPI's table of processes, which the other threads must not be
 * searching. Two such calls at once would race inside Open MPI.
 */
static int64_t pass_on(const struct worker *worker, int64_t word, int next, int previous)
{
    const int64_t sent = word;
    MPI_Comm comm = worker->window.comm;
    int tag = worker->number;
    if (worker->number == 0) {
        MPI_Sendrecv_replace(&word, 1, MPI_INT64_T, next, tag, previous, tag, comm,
                             MPI_STATUS_IGNORE);
    } else {
        MPI_Sendrecv(&sent, 1, MPI_INT64_T, next, tag, &word, 1, MPI_INT64_T, previous, tag, comm,
                     MPI_STATUS_IGNORE);
    }
    return word;
}

/* Writes to the next rank, reads that back, counts the round there, and sends a message too. */
static void *work(void *argument)
{
    const struct worker *worker = argument;
    const struct window *window = &worker->window;
    int next = (window->rank + 1) % window->size;
    int previous = (window->rank + window->size - 1) % window->size;
    struct message data = message_create(THREAD_BYTES);
    MPI_Aint place = window_place(window, next, 1, &data);
    for (int64_t round = 0; round < THREAD_ROUNDS; round++) {
        uint64_t seed = round * THREADS + worker->number;
        const int64_t one = 1;
        int64_t count = -1;
        message_fill(&data, seed);
        MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window->win);
        MPI_Put(MESSAGE_ARGS(data), next, place, data.count, data.type, window->win);
        MPI_Win_flush(next, window->win);
        message_blank(&data);
        MPI_Get(MESSAGE_ARGS(data), next, place, data.count, data.type, window->win);
        MPI_Fetch_and_op(&one, &count, MPI_INT64_T, next, window->starts[next], MPI_SUM,
                         window->win);
        MPI_Win_unlock(next, window->win);
        message_expect(&data, THREAD_BYTES, seed);
        CHECK_EQUAL(count, round);
        CHECK_EQUAL(pass_on(worker, count, next, previous), round);
    }
    message_destroy(&data);
    return NULL;
}

static void run_workers(struct worker *workers, void *(*run)(void *))
{
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQUAL(pthread_create(&workers[i].thread, NULL, run, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQUAL(pthread_join(workers[i].thread, NULL), 0);
    }
}

/* A window each, so that no lock of a window keeps a thread out of the BTL. */
static void threads(const struct window *window)
{
    struct worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] =
            (struct worker){.window = window_open(window->flavour, window->slice), .number = i};
    }
    run_workers(workers, work);
    for (int i = 0; i < THREADS; i++) {
        window_close(&workers[i].window);
    }
}

/* Each thread has its own bytes on the next rank, and all threads add to word 0 of every rank. */
static void *share_an_epoch(void *argument)
{
    static const struct shape shapes[] = {{0}, {.block = 40, .gap = 8}};
    const struct worker *worker = argument;
    const struct window *window = &worker->window;
    int next = window_next(window);
    MPI_Aint place = window_word(window, next, 1) + worker->number * 2 * THREAD_BYTES;
    for (int round = 0; round < THREAD_ROUNDS; round++) {
        struct message data = message_create_shaped(THREAD_BYTES, &shapes[round % 2]);
        uint64_t seed = round * THREADS + worker->number;
        const int64_t one = 1;
        MPI_Request request;
        message_fill(&data, seed);
        MPI_Put(MESSAGE_ARGS(data), next, place, data.count, data.type, window->win);
        for (int target = 0; target < window->size; target++) {
            MPI_Accumulate(&one, 1, MPI_INT64_T, target, window->starts[target], 1, MPI_INT64_T,
                           MPI_SUM, window->win);
        }
        MPI_Win_flush_all(window->win);
        message_blank(&data);
        MPI_Rget(MESSAGE_ARGS(data), next, place, data.count, data.type, window->win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
        message_expect(&data, THREAD_BYTES, seed);
        message_destroy(&data);
    }
    return NULL;
}

/* The threads divide the targets between them, and count there under exclusive locks. */
static void *lock_own_targets(void *argument)
{
    const struct worker *worker = argument;
    const struct window *window = &worker->window;
    for (int round = 0; round < THREAD_ROUNDS; round++) {
        for (int target = worker->number; target < window->size; target += THREADS) {
            int64_t count;
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->win);
            MPI_Get(&count, 1, MPI_INT64_T, target, window->starts[target], 1, MPI_INT64_T,
                    window->win);
            MPI_Win_flush(target, window->win);
            count++;
            MPI_Put(&count, 1, MPI_INT64_T, target, window->starts[target], 1, MPI_INT64_T,
                    window->win);
            MPI_Win_unlock(target, window->win);
        }
    }
    return NULL;
}

static void threads_on_one_window(const struct window *window)
{
    struct worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.window = *window, .number = i};
    }
    MPI_Win_lock_all(0, window->win);
    run_workers(workers, share_an_epoch);
    MPI_Win_unlock_all(window->win);
    window_meet(window);
    CHECK_EQUAL(window_words(window)[0], THREADS * THREAD_ROUNDS * window->size);
    window_meet(window);
    run_workers(workers, lock_own_targets);
    window_meet(window);
    CHECK_EQUAL(window_words(window)[0], (THREADS + 1) * THREAD_ROUNDS * window->size);
}

static atomic_bool has_asked_for_lock;

static void add_under_lock(const struct window *window, int target)
{
    static const int64_t one = 1;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->win);
    has_asked_for_lock = true;
    MPI_Accumulate(&one, 1, MPI_INT64_T, target, window->starts[target], 1, MPI_INT64_T, MPI_SUM,
                   window->win);
    MPI_Win_unlock(target, window->win);
}

static void *wait_for_rank_1(void *window)
{
    add_under_lock(window, 1);
    return NULL;
}

/* On rank 0, a second thread waits for the lock that the first had last. The first must be free to
 * take another, since rank 1 keeps its own lock until then. */
static void thread_beside_a_waiting_one(const struct window *window)
{
    pthread_t waiter;
    if (window->rank == 0) {
        add_under_lock(window, 1);
    }
    window_meet(window);
    if (window->rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window->win);
    }
    window_meet(window);
    if (window->rank == 0) {
        has_asked_for_lock = false;
        CHECK_EQUAL(pthread_create(&waiter, NULL, wait_for_rank_1, (void *)window), 0);
        while (!has_asked_for_lock) {
            sched_yield();
        }
        add_under_lock(window, 0);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, window->comm);
        CHECK_EQUAL(pthread_join(waiter, NULL), 0);
    } else if (window->rank == 1) {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, window->comm, MPI_STATUS_IGNORE);
        MPI_Win_unlock(1, window->win);
    }
    window_meet(window);
    CHECK_EQUAL(window_words(window)[0], window->rank < 2 ? window->rank + 1 : 0);
}

enum {
    DATA = USES_PUTS | USES_GETS
};

const struct window_case pressure_cases[] = {
    {"pressure/flood", flood, 2 * sizeof(uint64_t) * FLOOD_WORDS, ANY_FLAVOUR, 0, DATA},
    {"pressure/exactly-once", exactly_once, sizeof(int64_t) * STREAM_WORDS, NOT_SHARED,
     USES_MESSAGES, 0},
    {"pressure/threads", threads, 40 * KIB, ANY_FLAVOUR, DATA | USES_MESSAGES, DATA | USES_ATOMICS},
    {"pressure/threads-on-one-window", threads_on_one_window, 256 * KIB, NOT_SHARED,
     DATA | USES_MESSAGES, 0},
    {"pressure/threads-and-locks", thread_beside_a_waiting_one, KIB, NEVER_OSC_SM, USES_MESSAGES,
     0},
    {0},
};
