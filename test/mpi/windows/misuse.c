/* A wrong call is an error at the window's handler. It harms no other memory, and the window
 * works afterwards. */
#include <string.h>

#include "test/mpi/windows/window.h"

enum {
    SLICE = 80 * KIB,
    LARGE_WORDS = 5000,
    GUARD = 64,
};

enum call {
    PUT,
    GET,
    ACCUMULATE,
    GET_ACCUMULATE,
    STRIDED_PUT,
    STRIDED_GET,
    LARGE_PUT,
    LARGE_GET,
    FETCH_AND_OP,
    COMPARE_AND_SWAP,
    CALLS
};

enum epoch {
    FLUSH,
    UNLOCK,
    FENCE,
    POST_START,
    EPOCHS
};

static int errors_handled;

static void count_error(MPI_Win *win, int *code, ...)
{
    (void)win;
    (void)code;
    errors_handled++;
}

static void handle_errors(const struct window *window)
{
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(count_error, &handler);
    MPI_Win_set_errhandler(window->win, handler);
    MPI_Errhandler_free(&handler);
    errors_handled = 0;
}

#define CHECK_REFUSED(call, class)      \
    do {                                \
        CHECK_CLASS(call, class);       \
        CHECK_EQUAL(errors_handled, 1); \
        errors_handled = 0;             \
    } while (0)

/* The span of the target's memory that the call touches. */
static MPI_Aint bytes_of(enum call call)
{
    int words = call == LARGE_PUT || call == LARGE_GET       ? LARGE_WORDS
                : call == STRIDED_PUT || call == STRIDED_GET ? 3
                                                             : 1;
    return words * (MPI_Aint)sizeof(int64_t);
}

static int access_strided(enum call call, int64_t *words, int target, MPI_Aint place, MPI_Win win)
{
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, 2, MPI_INT64_T, &ends);
    MPI_Type_commit(&ends);
    int code = call == STRIDED_PUT ? MPI_Put(words, 2, MPI_INT64_T, target, place, 1, ends, win)
                                   : MPI_Get(words, 2, MPI_INT64_T, target, place, 1, ends, win);
    MPI_Type_free(&ends);
    return code;
}

/* Each call that writes would leave something other than zeros. */
static int access_next(const struct window *window, enum call call, MPI_Aint place)
{
    static const int64_t zero = 0;
    static int64_t out[LARGE_WORDS];
    static int64_t in[LARGE_WORDS];
    int count = (int)(bytes_of(call) / (MPI_Aint)sizeof(int64_t));
    int target = window_next(window);
    MPI_Datatype type = MPI_INT64_T;
    MPI_Win win = window->win;
    memset(out, 1, sizeof(out));
    switch (call) {
    case PUT:
    case LARGE_PUT:
        return MPI_Put(out, count, type, target, place, count, type, win);
    case GET:
    case LARGE_GET:
        return MPI_Get(in, count, type, target, place, count, type, win);
    case ACCUMULATE:
        return MPI_Accumulate(out, 1, type, target, place, 1, type, MPI_SUM, win);
    case GET_ACCUMULATE:
        return MPI_Get_accumulate(out, 1, type, in, 1, type, target, place, 1, type, MPI_SUM, win);
    case FETCH_AND_OP:
        return MPI_Fetch_and_op(out, in, type, target, place, MPI_SUM, win);
    case COMPARE_AND_SWAP:
        return MPI_Compare_and_swap(out, &zero, in, type, target, place, win);
    default:
        return access_strided(call, call == STRIDED_PUT ? out : in, target, place, win);
    }
}

static void begin_epoch(const struct window *window, enum epoch epoch)
{
    if (epoch == FENCE) {
        CHECK_EQUAL(MPI_Win_fence(0, window->win), MPI_SUCCESS);
    } else if (epoch == POST_START) {
        MPI_Group origin = window_group_of(window, window_previous(window));
        MPI_Group target = window_group_of(window, window_next(window));
        CHECK_EQUAL(MPI_Win_post(origin, 0, window->win), MPI_SUCCESS);
        CHECK_EQUAL(MPI_Win_start(target, 0, window->win), MPI_SUCCESS);
        MPI_Group_free(&origin);
        MPI_Group_free(&target);
    } else {
        CHECK_EQUAL(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, window_next(window), 0, window->win),
                    MPI_SUCCESS);
    }
}

/* Returns the first error. */
static int end_epoch(const struct window *window, enum epoch epoch)
{
    int next = window_next(window);
    if (epoch == FENCE) {
        return MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    }
    if (epoch == POST_START) {
        int completed = MPI_Win_complete(window->win);
        int waited = MPI_Win_wait(window->win);
        return completed != MPI_SUCCESS ? completed : waited;
    }
    if (epoch == UNLOCK) {
        return MPI_Win_unlock(next, window->win);
    }
    int flushed = MPI_Win_flush(next, window->win);
    CHECK_EQUAL(MPI_Win_unlock(next, window->win), MPI_SUCCESS);
    return flushed;
}

/* Only the target of a dynamic window may know its regions, so the error may come at the end. */
static void expect_out_of_range(const struct window *window, enum epoch epoch, enum call call,
                                MPI_Aint place)
{
    check_set_step("call %d in epoch %d, at offset %td", call, epoch,
                   place - window->starts[window_next(window)]);
    begin_epoch(window, epoch);
    int started = access_next(window, call, place);
    int ended = end_epoch(window, epoch);
    bool late = window->flavour == FLAVOUR_DYNAMIC && started == MPI_SUCCESS;
    CHECK_CLASS(late ? ended : started, MPI_ERR_RMA_RANGE);
    CHECK(late || ended == MPI_SUCCESS);
    CHECK(errors_handled > 0);
    errors_handled = 0;
    window_meet(window);
}

/* The window is still all zeros, and its last word can be written. */
static void expect_unharmed(const struct window *window)
{
    size_t last = window_bytes(window) / sizeof(int64_t) - 1;
    check_set_step("afterwards");
    window_meet(window);
    begin_epoch(window, UNLOCK);
    CHECK_EQUAL(access_next(window, PUT, window_word(window, window_next(window), last)),
                MPI_SUCCESS);
    CHECK_EQUAL(end_epoch(window, UNLOCK), MPI_SUCCESS);
    window_meet(window);
    for (size_t i = 0; i <= last; i++) {
        CHECK_THAT((window_words(window)[i] != 0) == (i == last), "word %zu is wrong", i);
    }
    CHECK_EQUAL(errors_handled, 0);
}

/* The first access of all is a wrong one, so its origin cannot have the target's key yet. */
static void go_beyond(const struct window *window, MPI_Aint end)
{
    for (enum call call = 0; call < CALLS; call++) {
        expect_out_of_range(window, call % EPOCHS, call, end - bytes_of(call) + 1);
        expect_out_of_range(window, (call + 1) % EPOCHS, call, end + (MPI_Aint)(1024 * MIB));
    }
}

static void outside_the_window(const struct window *window)
{
    handle_errors(window);
    go_beyond(window, (MPI_Aint)window_bytes(window));
    expect_unharmed(window);
}

/* The part of a refused access that lies inside a region may be written, but nothing else. */
static void outside_a_region(const struct window *window)
{
    MPI_Aint start = window->starts[window_next(window)] + GUARD;
    size_t bytes = window_bytes(window) - 2 * GUARD;
    handle_errors(window);
    MPI_Win_detach(window->win, window->base);
    MPI_Win_attach(window->win, window->base + GUARD, (MPI_Aint)bytes);
    window_meet(window);
    go_beyond(window, start + (MPI_Aint)bytes);
    for (enum call call = 0; call < CALLS; call++) {
        expect_out_of_range(window, (call + 2) % EPOCHS, call, start - 1);
    }
    MPI_Win_detach(window->win, window->base + GUARD);
    memset(window->base + GUARD, 0, bytes);
    MPI_Win_attach(window->win, window->base, (MPI_Aint)window_bytes(window));
    expect_unharmed(window);
}

/* The origin has used the region, and may remember it. */
static void detached_region(const struct window *window)
{
    MPI_Aint start = window->starts[window_next(window)];
    handle_errors(window);
    begin_epoch(window, UNLOCK);
    CHECK_EQUAL(access_next(window, LARGE_GET, start), MPI_SUCCESS);
    CHECK_EQUAL(end_epoch(window, UNLOCK), MPI_SUCCESS);
    window_meet(window);
    MPI_Win_detach(window->win, window->base);
    window_meet(window);
    for (enum call call = 0; call < CALLS; call++) {
        expect_out_of_range(window, call % EPOCHS, call, start);
    }
    MPI_Win_attach(window->win, window->base, (MPI_Aint)window_bytes(window));
    expect_unharmed(window);
}

static void overlapping_regions(const struct window *window)
{
    static uint8_t bytes[300];
    handle_errors(window);
    CHECK_EQUAL(MPI_Win_attach(window->win, bytes + 100, 100), MPI_SUCCESS);
    CHECK_REFUSED(MPI_Win_attach(window->win, bytes + 100, 100), MPI_ERR_RMA_ATTACH);
    CHECK_REFUSED(MPI_Win_attach(window->win, bytes, 101), MPI_ERR_RMA_ATTACH);
    CHECK_REFUSED(MPI_Win_attach(window->win, bytes + 199, 10), MPI_ERR_RMA_ATTACH);
    CHECK_REFUSED(MPI_Win_attach(window->win, bytes + 120, 10), MPI_ERR_RMA_ATTACH);
    CHECK_REFUSED(MPI_Win_attach(window->win, bytes, 300), MPI_ERR_RMA_ATTACH);
    CHECK_EQUAL(MPI_Win_attach(window->win, bytes, 100), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Win_attach(window->win, bytes + 200, 100), MPI_SUCCESS);
    for (size_t at = 0; at < sizeof(bytes); at += 100) {
        CHECK_EQUAL(MPI_Win_detach(window->win, bytes + at), MPI_SUCCESS);
    }
    CHECK(MPI_Win_detach(window->win, bytes) != MPI_SUCCESS);
    errors_handled = 0;
    expect_unharmed(window);
}

#define CHECK_OUT_OF_EPOCH(call) CHECK_REFUSED(call, MPI_ERR_RMA_SYNC)

static void refuse_every_access(const struct window *window)
{
    for (enum call call = 0; call < CALLS; call++) {
        CHECK_OUT_OF_EPOCH(access_next(window, call, window->starts[window_next(window)]));
    }
}

static void outside_any_epoch(const struct window *window)
{
    int done;
    refuse_every_access(window);
    CHECK_OUT_OF_EPOCH(MPI_Win_unlock(window_next(window), window->win));
    CHECK_OUT_OF_EPOCH(MPI_Win_unlock_all(window->win));
    CHECK_OUT_OF_EPOCH(MPI_Win_flush(window_next(window), window->win));
    CHECK_OUT_OF_EPOCH(MPI_Win_flush_all(window->win));
    CHECK_OUT_OF_EPOCH(MPI_Win_flush_local(window_next(window), window->win));
    CHECK_OUT_OF_EPOCH(MPI_Win_complete(window->win));
    CHECK_OUT_OF_EPOCH(MPI_Win_wait(window->win));
    CHECK_OUT_OF_EPOCH(MPI_Win_test(window->win, &done));
}

/* The epochs are of this rank alone, so the next rank is in none of them. */
static void inside_another_epoch(const struct window *window)
{
    MPI_Group self = window_group_of(window, window->rank);
    MPI_Win_lock(MPI_LOCK_SHARED, window->rank, 0, window->win);
    refuse_every_access(window);
    CHECK_OUT_OF_EPOCH(MPI_Win_lock(MPI_LOCK_SHARED, window->rank, 0, window->win));
    CHECK_OUT_OF_EPOCH(MPI_Win_lock_all(0, window->win));
    CHECK_OUT_OF_EPOCH(MPI_Win_unlock(window_next(window), window->win));
    CHECK_OUT_OF_EPOCH(MPI_Win_start(self, 0, window->win));
    CHECK_OUT_OF_EPOCH(MPI_Win_fence(0, window->win));
    CHECK_EQUAL(MPI_Win_unlock(window->rank, window->win), MPI_SUCCESS);

    MPI_Win_post(self, 0, window->win);
    MPI_Win_start(self, 0, window->win);
    refuse_every_access(window);
    CHECK_OUT_OF_EPOCH(MPI_Win_post(self, 0, window->win));
    CHECK_OUT_OF_EPOCH(MPI_Win_start(self, 0, window->win));
    CHECK_OUT_OF_EPOCH(MPI_Win_lock(MPI_LOCK_SHARED, window->rank, 0, window->win));
    CHECK_EQUAL(MPI_Win_complete(window->win), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Win_wait(window->win), MPI_SUCCESS);
    MPI_Group_free(&self);
}

static void wrong_epochs(const struct window *window)
{
    handle_errors(window);
    check_set_step("before any epoch");
    outside_any_epoch(window);
    check_set_step("in another epoch");
    inside_another_epoch(window);
    for (enum epoch epoch = UNLOCK; epoch < EPOCHS; epoch++) {
        check_set_step("after epoch %d", epoch);
        window_meet(window);
        begin_epoch(window, epoch);
        CHECK_EQUAL(end_epoch(window, epoch), MPI_SUCCESS);
        outside_any_epoch(window);
    }
    expect_unharmed(window);
}

/* Open MPI checks the rank of a lock, but not that of a flush. */
static void flush_of_no_rank(const struct window *window)
{
    handle_errors(window);
    MPI_Win_lock_all(0, window->win);
    CHECK_EQUAL(MPI_Win_flush(MPI_PROC_NULL, window->win), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Win_flush_local(MPI_PROC_NULL, window->win), MPI_SUCCESS);
    CHECK_REFUSED(MPI_Win_flush(window->size, window->win), MPI_ERR_RANK);
    CHECK_REFUSED(MPI_Win_flush_local(-100, window->win), MPI_ERR_RANK);
    MPI_Win_unlock_all(window->win);
    expect_unharmed(window);
}

/* Must not return: the window has MPI's default handler. */
static void fatal_by_default(const struct window *window)
{
    MPI_Aint end = window->starts[window_next(window)] + (MPI_Aint)window_bytes(window);
    begin_epoch(window, UNLOCK);
    access_next(window, PUT, end);
    end_epoch(window, UNLOCK);
}

const struct window_case misuse_cases[] = {
    {"misuse/range", outside_the_window, SLICE, FIXED_SIZE, 0, 0},
    {"misuse/range", outside_a_region, SLICE, ONLY_DYNAMIC, 0, 0},
    {"misuse/detached", detached_region, SLICE, ONLY_DYNAMIC, 0, 0},
    {"misuse/overlap", overlapping_regions, SLICE, ONLY_DYNAMIC, 0, 0},
    {"misuse/epochs", wrong_epochs, SLICE, NOT_SHARED, 0, 0},
    {"misuse/ranks", flush_of_no_rank, KIB, NOT_SHARED, 0, 0},
    {"fatal/range", fatal_by_default, SLICE, NOT_SHARED, 0, 0},
    {0},
};
