/* Ranks that make no MPI call until a file says that the origin has finished. The `absent` cases
 * need their helper threads. The `asleep` cases are for a job without any, where such a rank
 * answers nothing. The origin is the last rank, or rank 0 in the cases that need three. */
#include "test/mpi/windows/window.h"

enum {
    BYTES = 20000,
    LARGE_BYTES = 70000,
    ROUNDS = 20,
};

static const int64_t one = 1;

static void leave_mpi(const struct window *window, int origin)
{
    const struct test pair = window_pair(window, origin);
    marker_post(&pair, "left");
    marker_wait_asleep(&pair, "finished");
}

static void wait_until_left(const struct window *window, int rank)
{
    const struct test pair = window_pair(window, rank);
    marker_wait_progressing(&pair, "left");
}

static void recall_ranks(const struct window *window)
{
    const struct test self = window_pair(window, window->rank);
    marker_post(&self, "finished");
}

static void add_one(const struct window *window, int target)
{
    MPI_Accumulate(&one, 1, MPI_INT64_T, target, window->starts[target], 1, MPI_INT64_T, MPI_SUM,
                   window->win);
}

static void put_to_absent_target(const struct window *window, int kind, int assertion)
{
    int origin = window->size - 1;
    struct message data = message_create(BYTES);
    if (window->rank == 0) {
        struct message view = window_view(window, origin, &data);
        message_blank(&view);
        leave_mpi(window, origin);
        message_expect(&view, BYTES, 1);
    } else if (window->rank == origin) {
        message_fill(&data, 1);
        wait_until_left(window, 0);
        MPI_Win_lock(kind, 0, assertion, window->win);
        MPI_Put(MESSAGE_ARGS(data), 0, window_place(window, 0, origin, &data), data.count,
                data.type, window->win);
        MPI_Win_unlock(0, window->win);
        recall_ranks(window);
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

static void count_under_locks(const struct window *window, int target)
{
    for (int round = 0; round < ROUNDS; round++) {
        int64_t old = -1;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->win);
        MPI_Fetch_and_op(&one, &old, MPI_INT64_T, target, window->starts[target], MPI_SUM,
                         window->win);
        MPI_Win_unlock(target, window->win);
        CHECK_EQUAL(old, round);
    }
}

/* Writes to the target's last slice, and reads that back. */
static void put_and_get(const struct window *window, int target, size_t bytes,
                        const struct shape *shape)
{
    struct message data = message_create_shaped(bytes, shape);
    MPI_Aint place = window_place(window, target, window->size - 1, &data);
    message_fill(&data, bytes);
    MPI_Put(MESSAGE_ARGS(data), target, place, data.count, data.type, window->win);
    MPI_Win_flush(target, window->win);
    message_blank(&data);
    MPI_Get(MESSAGE_ARGS(data), target, place, data.count, data.type, window->win);
    MPI_Win_flush(target, window->win);
    message_expect(&data, bytes, bytes);
    message_destroy(&data);
}

/* All but the origin compute, and their helpers serve locks, keys, atomics and datatypes. */
static void everyone_computes(const struct window *window)
{
    int origin = window->size - 1;
    if (window->rank != origin) {
        leave_mpi(window, origin);
        CHECK_EQUAL(window_words(window)[0], ROUNDS);
        return;
    }
    for (int target = 0; target < origin; target++) {
        wait_until_left(window, target);
    }
    for (int target = 0; target < origin; target++) {
        count_under_locks(window, target);
        MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->win);
        put_and_get(window, target, LARGE_BYTES, &(struct shape){0});
        put_and_get(window, target, LARGE_BYTES, &(struct shape){.block = 100, .gap = 4});
        MPI_Win_unlock(target, window->win);
    }
    recall_ranks(window);
}

/* The origin has the region's key, and computes while rank 0 takes that back. */
static void detach_beside_absent_origin(const struct window *window)
{
    int origin = window->size - 1;
    if (window->rank == origin) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
        put_and_get(window, 0, LARGE_BYTES, &(struct shape){0});
        MPI_Win_unlock(0, window->win);
        leave_mpi(window, 0);
    } else if (window->rank == 0) {
        wait_until_left(window, origin);
        MPI_Win_detach(window->win, window->base);
        MPI_Win_attach(window->win, window->base, (MPI_Aint)window->slice);
        recall_ranks(window);
    }
}

/* The first access fetches the key. After it the device needs nothing of the target. */
static void rdma_needs_no_target(const struct window *window)
{
    static const size_t sizes[] = {8, 2048, BYTES, LARGE_BYTES};
    int origin = window->size - 1;
    MPI_Win_lock_all(0, window->win);
    if (window->rank == origin) {
        put_and_get(window, 0, LARGE_BYTES - 1, &(struct shape){0});
    }
    window_meet(window);
    if (window->rank == origin) {
        wait_until_left(window, 0);
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            check_set_step("%zu bytes", sizes[i]);
            put_and_get(window, 0, sizes[i], &(struct shape){0});
        }
        recall_ranks(window);
    } else if (window->rank == 0) {
        leave_mpi(window, origin);
    }
    MPI_Win_unlock_all(window->win);
}

/* Rank 1 sleeps while rank 0 runs `origin`, which recalls it. On 1+2 ranks it is the lowest of the
 * node that it shares with rank 2. */
static void with_rank_1_asleep(const struct window *window, void (*origin)(const struct window *))
{
    CHECK_THAT(window->size > 2, "this case needs three ranks");
    if (window->rank == 0) {
        wait_until_left(window, 1);
        origin(window);
    } else if (window->rank == 1) {
        leave_mpi(window, 0);
    }
    window_meet(window);
}

static void lock_rank_2(const struct window *window)
{
    count_under_locks(window, 2);
    recall_ranks(window);
}

static void no_rank_serves_another(const struct window *window)
{
    with_rank_1_asleep(window, lock_rank_2);
    CHECK_EQUAL(window_words(window)[0], window->rank == 2 ? ROUNDS : 0);
}

static void lock_all_and_use_rank_2(const struct window *window)
{
    MPI_Win_lock_all(0, window->win);
    add_one(window, 2);
    MPI_Win_flush_all(window->win);
    MPI_Win_unlock_all(window->win);
    recall_ranks(window);
}

static void lock_all_skips_the_untouched(const struct window *window)
{
    with_rank_1_asleep(window, lock_all_and_use_rank_2);
    CHECK_EQUAL(window_words(window)[0], window->rank == 2);
}

static void use_both_and_flush_rank_2(const struct window *window)
{
    MPI_Win_lock_all(0, window->win);
    add_one(window, 1);
    add_one(window, 2);
    MPI_Win_flush_local(2, window->win);
    MPI_Win_flush(2, window->win);
    put_and_get(window, 2, LARGE_BYTES, &(struct shape){0});
    recall_ranks(window);
    MPI_Win_unlock_all(window->win);
}

static void flush_waits_for_its_target_only(const struct window *window)
{
    with_rank_1_asleep(window, use_both_and_flush_rank_2);
    CHECK_EQUAL(window_words(window)[0], window->rank == 1 || window->rank == 2);
}

enum {
    SLICE = 80 * KIB,
    DATA = USES_PUTS | USES_GETS
};

const struct window_case absent_cases[] = {
    {"absent/unchecked-put", unchecked_put, SLICE, NOT_SHARED, 0, USES_PUTS},
    {"absent/locked-put", locked_put, SLICE, NOT_SHARED, 0, USES_PUTS | USES_ATOMICS},
    {"absent/everyone", everyone_computes, SLICE, NOT_SHARED, DATA | USES_MESSAGES, 0},
    {"absent/detach", detach_beside_absent_origin, SLICE, ONLY_DYNAMIC, DATA, 0},
    {"asleep/rdma", rdma_needs_no_target, SLICE, FIXED_SIZE, DATA, 0},
    {"asleep/lock", no_rank_serves_another, SLICE, NOT_SHARED, USES_MESSAGES, 0},
    {"asleep/lock-all", lock_all_skips_the_untouched, SLICE, NOT_SHARED, USES_MESSAGES, 0},
    {"asleep/flush", flush_waits_for_its_target_only, SLICE, NOT_SHARED, USES_MESSAGES, 0},
    {0},
};
