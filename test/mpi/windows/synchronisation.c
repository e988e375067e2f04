/* What each kind of epoch promises beyond moving data: assertions, order and exclusion. */
#include "test/mpi/windows/window.h"

enum {
    ROUNDS = 6,
    LARGE_WORDS = 5000,
    MEDIUM_WORDS = 260, /* too many to join a message */
    MANY_PUTS = 70,
    PROGRESS_ROUNDS = 200,
};

static void put_words(const struct window *window, const int64_t *words, int count, int target,
                      size_t index)
{
    MPI_Put(words, count, MPI_INT64_T, target, window_word(window, target, index), count,
            MPI_INT64_T, window->win);
}

static int64_t stamp(int rank, int round)
{
    return 1000 * (round + 1) + rank;
}

/* Small and large puts take turns. The buffer is the same for every call. */
static void put_stamps(const struct window *window, int round, size_t index)
{
    static int64_t words[LARGE_WORDS];
    int count = round % 3 == 2 ? LARGE_WORDS : 1;
    for (int i = 0; i < count; i++) {
        words[i] = stamp(window->rank, round);
    }
    put_words(window, words, count, window_next(window), index);
}

static void expect_stamps(const struct window *window, int round, size_t index)
{
    int count = round % 3 == 2 ? LARGE_WORDS : 1;
    check_set_step("round %d", round);
    for (int i = 0; i < count; i++) {
        CHECK_EQUAL(window_words(window)[index + i], stamp(window_previous(window), round));
    }
}

/* One rank in each round lags inside MPI, so that an early operation would be served. */
static void lag(const struct window *window, int round)
{
    progress_rounds(round % window->size == window->rank ? PROGRESS_ROUNDS : 0);
}

/* With no other meeting, a fence alone must hold back the next epoch and complete the last. */
static void fences_in_a_row(const struct window *window)
{
    MPI_Win_fence(0, window->win);
    for (int round = 0; round < 3 * ROUNDS; round++) {
        size_t half = round % 2 * LARGE_WORDS;
        put_stamps(window, round, half);
        MPI_Win_fence(0, window->win);
        lag(window, round);
        expect_stamps(window, round, half);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
}

/* The target stores just before its fence, and the put must land after that store. */
static void fence_assertions(const struct window *window)
{
    for (int round = 0; round < ROUNDS; round++) {
        int64_t got = 0;
        int next = window_next(window);
        lag(window, round);
        window_words(window)[0] = -1;
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window->win);
        put_stamps(window, round, 0);
        MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOPUT, window->win);
        MPI_Get(&got, 1, MPI_INT64_T, next, window->starts[next], 1, MPI_INT64_T, window->win);
        MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOSUCCEED, window->win);
        expect_stamps(window, round, 0);
        CHECK_EQUAL(got, stamp(window->rank, round));
        MPI_Win_fence(MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED, window->win);
    }
}

static void end_exposure(const struct window *window, bool polls)
{
    if (!polls) {
        MPI_Win_wait(window->win);
    }
    for (int done = !polls; !done;) {
        MPI_Win_test(window->win, &done);
    }
}

/* On a ring, where a rank may start its next epoch before its target has posted again. */
static void post_start_on_a_ring(const struct window *window)
{
    MPI_Group origin = window_group_of(window, window_previous(window));
    MPI_Group target = window_group_of(window, window_next(window));
    for (int round = 0; round < 2 * ROUNDS; round++) {
        int unchecked = round % 4 == 3 ? MPI_MODE_NOCHECK : 0;
        lag(window, round);
        window_words(window)[0] = -1;
        MPI_Win_post(origin, unchecked, window->win);
        if (unchecked) {
            window_meet(window);
        }
        MPI_Win_start(target, unchecked, window->win);
        put_stamps(window, round, 0);
        MPI_Win_complete(window->win);
        end_exposure(window, round % 2);
        expect_stamps(window, round, 0);
    }
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

static void empty_epochs(const struct window *window)
{
    MPI_Group origin = window_group_of(window, window_previous(window));
    MPI_Group target = window_group_of(window, window_next(window));
    for (int round = 0; round < ROUNDS; round++) {
        bool alone = round % 3 == 1;
        MPI_Win_post(alone ? MPI_GROUP_EMPTY : origin, MPI_MODE_NOSTORE | MPI_MODE_NOPUT,
                     window->win);
        MPI_Win_start(alone ? MPI_GROUP_EMPTY : target, 0, window->win);
        MPI_Win_complete(window->win);
        end_exposure(window, round % 2);
    }
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, window_next(window), 0, window->win);
    MPI_Win_flush(window_next(window), window->win);
    MPI_Win_unlock(window_next(window), window->win);
    window_meet(window);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
    fences_in_a_row(window);
}

/* An unchecked lock must neither take nor release the real one, which the next round needs. */
static void unchecked_locks(const struct window *window)
{
    int next = window_next(window);
    for (int round = 0; round < ROUNDS; round++) {
        int assertion = round % 2 ? 0 : MPI_MODE_NOCHECK;
        if (round == 2) {
            MPI_Win_lock_all(assertion, window->win);
        } else {
            MPI_Win_lock(round == 4 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, next, assertion,
                         window->win);
        }
        put_stamps(window, round, 0);
        (void)(round == 2 ? MPI_Win_unlock_all(window->win) : MPI_Win_unlock(next, window->win));
        window_meet(window);
        expect_stamps(window, round, 0);
        window_meet(window);
    }
}

/* Rank 0 locks itself, and the others' puts, small or large, must wait for its unlock. */
static void own_lock_excludes(const struct window *window)
{
    for (int round = 1; round < 3; round++) {
        if (window->rank == 0) {
            MPI_Win_lock(round == 1 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
            window_words(window)[0] = -1;
        }
        window_meet(window);
        if (window->rank == 0) {
            progress_rounds(PROGRESS_ROUNDS);
            MPI_Win_sync(window->win);
            CHECK_EQUAL(window_words(window)[0], -1);
            MPI_Win_unlock(0, window->win);
        } else if (window_next(window) == 0) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
            put_stamps(window, round, 0);
            MPI_Win_unlock(0, window->win);
        }
        window_meet(window);
        if (window->rank == 0) {
            expect_stamps(window, round, 0);
        }
    }
}

static void write_in_two_steps(const struct window *window, int64_t value)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
    put_words(window, &value, 1, 0, 0);
    MPI_Win_flush(0, window->win);
    put_words(window, &value, 1, 0, 1);
    MPI_Win_unlock(0, window->win);
}

static void read_in_two_steps(const struct window *window, bool locks_all)
{
    int64_t words[2];
    (void)(locks_all ? MPI_Win_lock_all(0, window->win)
                     : MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win));
    for (size_t i = 0; i < 2; i++) {
        MPI_Get(&words[i], 1, MPI_INT64_T, 0, window_word(window, 0, i), 1, MPI_INT64_T,
                window->win);
        MPI_Win_flush(0, window->win);
    }
    (void)(locks_all ? MPI_Win_unlock_all(window->win) : MPI_Win_unlock(0, window->win));
    CHECK_EQUAL(words[0], words[1]);
}

static void readers_and_writers(const struct window *window)
{
    for (int round = 0; round < 2 * ROUNDS; round++) {
        int role = (round + window->rank) % 3;
        if (role == 0) {
            write_in_two_steps(window, stamp(window->rank, round));
        } else {
            read_in_two_steps(window, role == 1);
        }
    }
}

/* All ranks meet while they hold rank 0's lock, which a flushed get has made them take. */
static void shared_locks_coexist(const struct window *window)
{
    int64_t word = -1;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    MPI_Get(&word, 1, MPI_INT64_T, 0, window->starts[0], 1, MPI_INT64_T, window->win);
    MPI_Win_flush(0, window->win);
    window_meet(window);
    MPI_Win_unlock(0, window->win);
    CHECK_EQUAL(word, 0);
}

/* Rank 0 keeps its shared lock until rank 2 has had one, so rank 2 must not queue for ever behind
 * rank 1's exclusive request. */
static void shared_lock_passes_a_waiter(const struct window *window)
{
    int64_t word = 0;
    if (window->rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    }
    window_meet(window);
    if (window->rank == 1) {
        write_in_two_steps(window, 1);
    } else if (window->rank == 2) {
        progress_rounds(PROGRESS_ROUNDS);
        read_in_two_steps(window, false);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, window->comm);
    } else if (window->rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, window->size > 2 ? 2 : MPI_PROC_NULL, 0, window->comm,
                 MPI_STATUS_IGNORE);
        MPI_Get(&word, 1, MPI_INT64_T, 0, window->starts[0], 1, MPI_INT64_T, window->win);
        MPI_Win_unlock(0, window->win);
    }
    CHECK_EQUAL(word, 0);
}

/* MPI_Win_lock_all leaves rank 0 unlocked until it is used, and a flush counts as a use. */
static void flush_takes_the_lock(const struct window *window)
{
    int holder = window->size - 1;
    int64_t word = 0;
    if (window->rank == holder) {
        MPI_Win_lock_all(0, window->win);
        MPI_Win_flush(0, window->win);
    }
    window_meet(window);
    if (window->rank == holder) {
        progress_rounds(PROGRESS_ROUNDS);
        MPI_Get(&word, 1, MPI_INT64_T, 0, window->starts[0], 1, MPI_INT64_T, window->win);
        MPI_Win_unlock_all(window->win);
    } else if (window->rank == holder - 1) {
        write_in_two_steps(window, 1);
    }
    CHECK_EQUAL(word, 0);
}

/* More puts in an epoch than announce themselves, and more in all than their serial numbers. */
static void many_puts_in_an_epoch(const struct window *window)
{
    static int64_t words[MEDIUM_WORDS];
    MPI_Group origin = window_group_of(window, window_previous(window));
    MPI_Group target = window_group_of(window, window_next(window));
    for (int round = 0; round < ROUNDS; round++) {
        bool fences = round % 3 != 1;
        for (size_t i = 0; i < MEDIUM_WORDS; i++) {
            words[i] = stamp(window->rank, round);
        }
        if (fences) {
            MPI_Win_fence(0, window->win);
        } else {
            MPI_Win_post(origin, 0, window->win);
            MPI_Win_start(target, 0, window->win);
        }
        for (size_t i = 0; i < MANY_PUTS; i++) {
            put_words(window, words, MEDIUM_WORDS, window_next(window), i * MEDIUM_WORDS);
        }
        if (fences) {
            MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
        } else {
            MPI_Win_complete(window->win);
            MPI_Win_wait(window->win);
        }
        for (size_t i = 0; i < MANY_PUTS * MEDIUM_WORDS; i++) {
            CHECK_EQUAL(window_words(window)[i], stamp(window_previous(window), round));
        }
    }
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

enum {
    SLICE = 2 * sizeof(int64_t) * LARGE_WORDS
};

const struct window_case synchronisation_cases[] = {
    {"sync/fences", fences_in_a_row, SLICE, NOT_SHARED, USES_PUTS, 0},
    {"sync/fence-assertions", fence_assertions, SLICE, NOT_SHARED, USES_PUTS, 0},
    {"sync/post-start", post_start_on_a_ring, SLICE, NOT_SHARED, USES_PUTS, 0},
    {"sync/empty-epochs", empty_epochs, SLICE, NOT_SHARED, USES_PUTS, 0},
    {"sync/unchecked-locks", unchecked_locks, SLICE, NOT_SHARED, USES_PUTS, 0},
    {"sync/own-lock", own_lock_excludes, SLICE, NOT_SHARED, 0, 0},
    {"sync/readers-and-writers", readers_and_writers, SLICE, NOT_SHARED, 0, 0},
    {"sync/shared-locks", shared_locks_coexist, SLICE, NOT_SHARED, 0, 0},
    {"sync/waiting-writer", shared_lock_passes_a_waiter, SLICE, NEVER_OSC_SM, 0, 0},
    {"sync/lock-by-flush", flush_takes_the_lock, SLICE, NOT_SHARED, 0, 0},
    {"sync/many-puts", many_puts_in_an_epoch, 2 * SLICE, NOT_SHARED, USES_PUTS, 0},
    {0},
};
