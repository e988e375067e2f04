/* Targets that stay outside MPI, a flood at one rank, and threads. */
#include <pthread.h>

#include "perf/pattern.h"
#include "test/mpi/windows/window.h"

enum {
    ABSENT_BYTES = 20000,
    FLOOD_WORDS = 100000,
    THREADS = 3,
    THREAD_ROUNDS = 20,
    THREAD_BYTES = 12000,
};

/* The last rank puts to the first, which makes no MPI call until a file says that it is done. */
static void put_to_absent_target(const struct window *window, int kind, int assertion)
{
    int origin = window->size - 1;
    const struct test pair = {.rank = window->rank, .peer = window->rank == 0 ? origin : 0};
    struct message data = message_create(ABSENT_BYTES);
    if (window->rank == 0) {
        struct message view = window_view(window, origin, &data);
        message_blank(&view);
        marker_post(&pair, "left");
        marker_wait_asleep(&pair, "unlocked");
        message_expect(&view, ABSENT_BYTES, 1);
    } else if (window->rank == origin) {
        message_fill(&data, 1);
        marker_wait_progressing(&pair, "left");
        MPI_Win_lock(kind, 0, assertion, window->win);
        MPI_Put(MESSAGE_ARGS(data), 0, window_place(window, 0, origin, &data), data.count,
                data.type, window->win);
        MPI_Win_unlock(0, window->win);
        marker_post(&pair, "unlocked");
    }
    message_destroy(&data);
}

static void unchecked_put(const struct window *window)
{
    put_to_absent_target(window, MPI_LOCK_SHARED, MPI_MODE_NOCHECK);
}

static void locked_put(const struct window *window)
{
    put_to_absent_target(window, MPI_LOCK_EXCLUSIVE, 0);
}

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

struct worker {
    pthread_t thread;
    struct window window;
    int number;
};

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
        MPI_Sendrecv_replace(&count, 1, MPI_INT64_T, next, worker->number, previous, worker->number,
                             window->comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(count, round);
    }
    message_destroy(&data);
    return NULL;
}

/* A window each, so that osc/rdma's own locks keep no thread out of the BTL. */
static void threads(const struct window *window)
{
    struct worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] =
            (struct worker){.window = window_open(window->flavour, window->slice), .number = i};
    }
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQUAL(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQUAL(pthread_join(workers[i].thread, NULL), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        window_close(&workers[i].window);
    }
}

const struct window_case pressure_cases[] = {
    {"absent/unchecked-put", unchecked_put, 32 * KIB, USES_PUTS},
    {"absent/locked-put", locked_put, 32 * KIB, USES_PUTS | USES_ATOMICS},
    {"pressure/flood", flood, 2 * sizeof(uint64_t) * FLOOD_WORDS, USES_PUTS | USES_GETS},
    {"pressure/threads", threads, 16 * KIB, USES_PUTS | USES_GETS | USES_ATOMICS},
    {0},
};
