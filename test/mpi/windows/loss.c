/* Rank 0 loses its path to rank 1, and keeps rank 2. Each is on a node of its own. Every kind of
 * waiting call then runs on a window of its own. The one that is named goes first, and so is
 * waiting when the loss is noticed; the others start after it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test/mpi/windows/window.h"
#include "test/softefa/softefa.h"

enum {
    SURVIVOR,
    LOST,
    BYSTANDER
};

enum {
    LARGE = 70000
};

static const int64_t one = 1;
static uint8_t buffer[LARGE];

/* Each call returns the first error of its steps, and takes no step after that. */
#define TRY(call)                  \
    do {                           \
        int code = (call);         \
        if (code != MPI_SUCCESS) { \
            return code;           \
        }                          \
    } while (0)

static int add_one(const struct window *window, int target)
{
    return MPI_Accumulate(&one, 1, MPI_INT64_T, target, 0, 1, MPI_INT64_T, MPI_SUM, window->win);
}

static int flush(const struct window *window)
{
    TRY(MPI_Win_lock_all(0, window->win));
    TRY(add_one(window, LOST));
    return MPI_Win_flush(LOST, window->win);
}

static int unlock(const struct window *window)
{
    TRY(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, LOST, 0, window->win));
    TRY(add_one(window, LOST));
    return MPI_Win_unlock(LOST, window->win);
}

static int put_large(const struct window *window)
{
    return MPI_Put(buffer, LARGE, MPI_BYTE, LOST, 0, LARGE, MPI_BYTE, window->win);
}

static int wait_for_the_key(const struct window *window)
{
    TRY(MPI_Win_lock_all(0, window->win));
    TRY(put_large(window));
    return MPI_Win_unlock_all(window->win);
}

static void fetch_the_key(const struct window *window)
{
    MPI_Win_lock_all(0, window->win);
    put_large(window);
    MPI_Win_flush_all(window->win);
}

static int flush_rdma(const struct window *window)
{
    TRY(put_large(window));
    return MPI_Win_flush_all(window->win);
}

/* Open MPI gives a request's error to the handler of the request's window. */
static int wait_for_a_request(const struct window *window)
{
    MPI_Request request;
    TRY(MPI_Win_lock_all(0, window->win));
    TRY(MPI_Rget(buffer, 8, MPI_BYTE, LOST, 0, 8, MPI_BYTE, window->win, &request));
    return MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
}

static int fence(const struct window *window)
{
    TRY(MPI_Win_fence(0, window->win));
    return MPI_Win_fence(0, window->win);
}

static int complete(const struct window *window)
{
    TRY(MPI_Win_start(window_group_of(window, LOST), 0, window->win));
    TRY(add_one(window, LOST));
    return MPI_Win_complete(window->win);
}

/* The post arrives before the loss, so only a probe can notice it. */
static void post(const struct window *window)
{
    MPI_Win_post(window_group_of(window, LOST), 0, window->win);
}

static int wait_for_complete(const struct window *window)
{
    return MPI_Win_wait(window->win);
}

static MPI_Win handled;

/* Open MPI cannot return an error from this call, so only the handler shows one. */
static int free_window(const struct window *window)
{
    MPI_Win win = window->win;
    MPI_Win_free(&win);
    return handled == MPI_WIN_NULL ? MPI_SUCCESS : MPI_ERR_OTHER;
}

static const struct call {
    const char *name;
    void (*before_loss)(const struct window *window);
    int (*run)(const struct window *window);
} calls[] = {
    {"flush", NULL, flush},
    {"unlock", NULL, unlock},
    {"key", NULL, wait_for_the_key},
    {"rdma", fetch_the_key, flush_rdma},
    {"request", NULL, wait_for_a_request},
    {"fence", NULL, fence},
    {"complete", NULL, complete},
    {"wait", post, wait_for_complete},
    {"free", NULL, free_window},
};

static struct window windows[COUNT_OF(calls)];

static void note_error(MPI_Win *win, int *code, ...)
{
    (void)code;
    handled = *win;
}

static size_t call_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        if (strcmp(calls[i].name, name) == 0) {
            return i;
        }
    }
    fail_at(__FILE__, __LINE__, "there is no call '%s'", name);
}

static void open_windows(int rank, bool fatal)
{
    MPI_Comm pair;
    MPI_Errhandler handler;
    MPI_Comm_split(MPI_COMM_WORLD, rank == BYSTANDER, 0, &pair);
    MPI_Win_create_errhandler(note_error, &handler);
    for (size_t i = 0; i < COUNT_OF(calls) && rank != BYSTANDER; i++) {
        windows[i] = window_open_on(pair, FLAVOUR_CREATE, LARGE, MPI_INFO_NULL);
        if (!fatal) {
            MPI_Win_set_errhandler(windows[i].win, handler);
        }
        if (rank == SURVIVOR && calls[i].before_loss) {
            calls[i].before_loss(&windows[i]);
        }
    }
    MPI_Errhandler_free(&handler);
}

static void cut_link(void)
{
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.faults[SOFTEFA_UNREACHABLE] = (struct softefa_fault){.armed = true, .host = "node2"};
    softefa()->set_knobs(knobs);
}

static void fail_every_call(size_t first)
{
    for (size_t turn = 0; turn < COUNT_OF(calls); turn++) {
        size_t i = (first + turn) % COUNT_OF(calls);
        check_set_step("%s", calls[i].name);
        handled = MPI_WIN_NULL;
        CHECK(calls[i].run(&windows[i]) != MPI_SUCCESS);
        CHECK_THAT(handled == windows[i].win, "the window's handler was not called");
        printf("%s failed\n", calls[i].name);
    }
}

static struct window open_locked_by_lost(void)
{
    struct window locked = window_open(FLAVOUR_CREATE, KIB);
    if (locked.rank == LOST) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, SURVIVOR, 0, locked.win);
        MPI_Win_flush(SURVIVOR, locked.win);
    }
    return locked;
}

/* Nothing is sent to the holder, so only watching it can show that it is lost. */
static void inherit_the_lock(const struct window *locked)
{
    check_set_step("the lock of the lost rank");
    CHECK_EQUAL(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, SURVIVOR, 0, locked->win), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Win_unlock(SURVIVOR, locked->win), MPI_SUCCESS);
    puts("the lock has passed on");
}

/* The lost rank belongs to this window too, but is not touched. */
static void use_the_bystander(const struct window *whole)
{
    int64_t old = -1;
    check_set_step("the other peer");
    MPI_Win_lock_all(0, whole->win);
    add_one(whole, BYSTANDER);
    MPI_Fetch_and_op(&one, &old, MPI_INT64_T, BYSTANDER, 0, MPI_SUM, whole->win);
    MPI_Win_unlock_all(whole->win);
    CHECK_EQUAL(old, 1);
    puts("the other peer still works");
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    setvbuf(stdout, NULL, _IOLBF, 0);
    CHECK_THAT(argc == 4 && softefa(),
               "usage, on three nodes under softefa-run: window-loss FIRST_CALL return|fatal DIR");
    bool fatal = strcmp(argv[2], "fatal") == 0;
    check_set_case(argv[1]);
    marker_set_directory(argv[3]);
    /* Even in a fatal run, so that it is the window's handler that stops the job. */
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    struct window whole = window_open(FLAVOUR_CREATE, KIB);
    struct window locked = open_locked_by_lost();
    open_windows(whole.rank, fatal);
    window_meet(&whole);

    const struct test pair = window_pair(&whole, whole.rank == SURVIVOR ? LOST : SURVIVOR);
    if (whole.rank == SURVIVOR) {
        marker_wait_progressing(&pair, "ready");
        marker_wait_progressing(&(struct test){.peer = BYSTANDER}, "ready");
        cut_link();
        fail_every_call(call_named(argv[1]));
        inherit_the_lock(&locked);
        use_the_bystander(&whole);
        marker_post(&pair, "done");
    } else {
        marker_post(&pair, "ready");
        marker_wait_progressing(&pair, "done");
    }
    MPI_Finalize();
    printf("rank %d finalized\n", whole.rank);
    return EXIT_SUCCESS;
}
