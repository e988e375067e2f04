/* Puts and gets from every rank to every rank, itself included, under each synchronisation. */
#include "test/mpi/windows/window.h"

struct access {
    bool put;
    int target;
    struct message local;
    const struct message *remote; /* the model of the target's side */
};

/* Does one access to each rank. On return, all ranks' accesses to this one are complete too. */
typedef void epoch(const struct window *window, struct access *accesses);

#define ACCESS_ARGS(window, access)                                               \
    MESSAGE_ARGS((access)->local), (access)->target,                              \
        window_place(window, (access)->target, (window)->rank, (access)->remote), \
        (access)->remote->count, (access)->remote->type, (window)->win

static void start(const struct window *window, const struct access *access)
{
    if (access->put) {
        MPI_Put(ACCESS_ARGS(window, access));
    } else {
        MPI_Get(ACCESS_ARGS(window, access));
    }
}

static void start_all(const struct window *window, const struct access *accesses)
{
    for (int i = 0; i < window->size; i++) {
        start(window, &accesses[i]);
    }
}

/* After local completion a put's buffer is ours again, and scribbling on it must do no harm. */
static void reuse_buffer(struct access *access)
{
    if (access->put) {
        message_blank(&access->local);
    }
}

static void by_fence(const struct window *window, struct access *accesses)
{
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window->win);
    start_all(window, accesses);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
}

static void by_post_start(const struct window *window, struct access *accesses)
{
    MPI_Group everyone;
    MPI_Comm_group(window->comm, &everyone);
    MPI_Win_post(everyone, 0, window->win);
    MPI_Win_start(everyone, 0, window->win);
    start_all(window, accesses);
    MPI_Win_complete(window->win);
    MPI_Win_wait(window->win);
    MPI_Group_free(&everyone);
}

static void by_lock(int kind, const struct window *window, const struct access *accesses)
{
    for (int i = 0; i < window->size; i++) {
        MPI_Win_lock(kind, accesses[i].target, 0, window->win);
        start(window, &accesses[i]);
        MPI_Win_unlock(accesses[i].target, window->win);
    }
    window_meet(window);
}

static void by_shared_lock(const struct window *window, struct access *accesses)
{
    by_lock(MPI_LOCK_SHARED, window, accesses);
}

static void by_exclusive_lock(const struct window *window, struct access *accesses)
{
    by_lock(MPI_LOCK_EXCLUSIVE, window, accesses);
}

/* The rest run inside one MPI_Win_lock_all, so that no unlock completes what they should. */

static void by_flush(const struct window *window, struct access *accesses)
{
    for (int i = 0; i < window->size; i++) {
        start(window, &accesses[i]);
        MPI_Win_flush_local(accesses[i].target, window->win);
        reuse_buffer(&accesses[i]);
        MPI_Win_flush(accesses[i].target, window->win);
    }
    window_meet(window);
}

static void flush_puts(const struct window *window, struct access *accesses)
{
    for (int i = 0; i < window->size; i++) {
        reuse_buffer(&accesses[i]);
    }
    if (accesses->put) {
        MPI_Win_flush_all(window->win);
        window_meet(window);
    }
}

static void by_flush_all(const struct window *window, struct access *accesses)
{
    start_all(window, accesses);
    MPI_Win_flush_local_all(window->win);
    flush_puts(window, accesses);
}

static void by_request(const struct window *window, struct access *accesses)
{
    MPI_Request requests[window->size];
    for (int i = 0; i < window->size; i++) {
        if (accesses[i].put) {
            MPI_Rput(ACCESS_ARGS(window, &accesses[i]), &requests[i]);
        } else {
            MPI_Rget(ACCESS_ARGS(window, &accesses[i]), &requests[i]);
        }
    }
    MPI_Waitall(window->size, requests, MPI_STATUSES_IGNORE);
    flush_puts(window, accesses);
}

static uint64_t seed_of(int origin, int target, bool put, size_t bytes)
{
    return ((bytes * 64 + (uint64_t)origin) * 64 + (uint64_t)target) * 2 + put;
}

static void move(const struct window *window, epoch *run, bool put, const struct shape *local,
                 const struct message *remote)
{
    size_t bytes = remote->bytes;
    struct access accesses[window->size];
    struct message views[window->size];
    for (int other = 0; other < window->size; other++) {
        accesses[other] = (struct access){put, other, message_create_shaped(bytes, local), remote};
        views[other] = window_view(window, other, remote);
        message_blank(&views[other]);
        message_fill(put ? &accesses[other].local : &views[other],
                     seed_of(window->rank, other, put, bytes));
    }
    window_meet(window);
    run(window, accesses);
    for (int other = 0; other < window->size; other++) {
        check_set_step("%s of %zu bytes with rank %d, blocks of %zu and %zu", put ? "put" : "get",
                       bytes, other, local->block, remote->shape.block);
        message_expect(put ? &views[other] : &accesses[other].local, bytes,
                       seed_of(other, window->rank, put, bytes));
        message_destroy(&accesses[other].local);
    }
    window_meet(window);
}

static void put_and_get(const struct window *window, epoch *run, size_t bytes,
                        const struct shape *local, const struct shape *remote)
{
    struct message model = message_create_shaped(bytes, remote);
    move(window, run, true, local, &model);
    move(window, run, false, local, &model);
    message_destroy(&model);
}

static const struct shape plain = {0};

static void in_each_protocol(const struct window *window, epoch *run)
{
    static const size_t sizes[] = {0, 8, 3001, 70001};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        put_and_get(window, run, sizes[i], &plain, &plain);
    }
}

static void under_lock_all(const struct window *window, epoch *run)
{
    MPI_Win_lock_all(0, window->win);
    in_each_protocol(window, run);
    MPI_Win_unlock_all(window->win);
}

static void fence(const struct window *window)
{
    in_each_protocol(window, by_fence);
}

static void post_start(const struct window *window)
{
    in_each_protocol(window, by_post_start);
}

static void lock_shared(const struct window *window)
{
    in_each_protocol(window, by_shared_lock);
}

static void lock_exclusive(const struct window *window)
{
    in_each_protocol(window, by_exclusive_lock);
}

static void flush(const struct window *window)
{
    under_lock_all(window, by_flush);
}

static void flush_all(const struct window *window)
{
    under_lock_all(window, by_flush_all);
}

static void requests(const struct window *window)
{
    under_lock_all(window, by_request);
}

/* Around what fits a work request, a small message and a packet, then many packets. */
static void sizes(const struct window *window)
{
    static const size_t edges[] = {1, 32, 33, 2048, 2049, 8880, 8928, 8929, 2 * MIB + 3};
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        put_and_get(window, by_fence, edges[i], &plain, &plain);
    }
}

static void datatypes(const struct window *window)
{
    static const struct shape narrow = {.block = 1500, .gap = 5, .lower_bound = 16};
    static const struct shape wide = {.block = 10000, .gap = 77, .counted = true};
    put_and_get(window, by_fence, 30000, &narrow, &plain);
    put_and_get(window, by_fence, 30000, &plain, &wide);
    put_and_get(window, by_shared_lock, 30000, &wide, &narrow);
}

/* Small enough for a job of many ranks. Each word says whose it is. */
static void one_word(const struct window *window)
{
    epoch *const kinds[] = {by_fence, by_post_start, by_exclusive_lock, by_fence};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        put_and_get(window, kinds[i], sizeof(int64_t) + i, &plain, &plain);
    }
}

/* Until an origin has the target's key, it sends up to 32 KiB as a message and waits with more. */
static void first_access(const struct window *window)
{
    static const size_t edges[] = {32 * KIB, 32 * KIB + 1};
    epoch *const kinds[] = {by_fence, by_post_start, by_exclusive_lock};
    for (size_t i = 0; i < COUNT_OF(edges) * COUNT_OF(kinds) * 2; i++) {
        struct window fresh = window_open(window->flavour, window->slice);
        struct message model = message_create(edges[i / 2 % COUNT_OF(edges)]);
        move(&fresh, kinds[i / 2 / COUNT_OF(edges)], i % 2, &plain, &model);
        message_destroy(&model);
        window_close(&fresh);
    }
}

/* A region that comes and goes must not disturb accesses to the one that stays. */
static void attach_and_detach(const struct window *window)
{
    struct message extra = message_create(1);
    bool dynamic = window->flavour == FLAVOUR_DYNAMIC;
    for (int round = 0; round < 6; round++) {
        if (dynamic && round % 2 == 0) {
            MPI_Win_attach(window->win, extra.mapping, (MPI_Aint)extra.mapping_size);
        } else if (dynamic) {
            MPI_Win_detach(window->win, extra.mapping);
        }
        put_and_get(window, by_shared_lock, 100 + round, &plain, &plain);
    }
    message_destroy(&extra);
}

enum {
    SLICE = 80 * KIB,
    DATA = USES_PUTS | USES_GETS
};

const struct window_case epoch_cases[] = {
    {"epochs/fence", fence, SLICE, ANY_FLAVOUR, DATA, DATA},
    {"epochs/post-start", post_start, SLICE, ANY_FLAVOUR, DATA, DATA | USES_ATOMICS},
    {"epochs/lock-shared", lock_shared, SLICE, ANY_FLAVOUR, DATA, DATA | USES_ATOMICS},
    {"epochs/lock-exclusive", lock_exclusive, SLICE, ANY_FLAVOUR, DATA, DATA | USES_ATOMICS},
    {"epochs/flush", flush, SLICE, ANY_FLAVOUR, DATA, DATA},
    {"epochs/flush-all", flush_all, SLICE, ANY_FLAVOUR, DATA, DATA},
    {"epochs/requests", requests, SLICE, ANY_FLAVOUR, DATA, DATA},
    {"epochs/sizes", sizes, 2 * MIB + SLICE, ANY_FLAVOUR, DATA, DATA},
    {"epochs/datatypes", datatypes, SLICE, ANY_FLAVOUR, USES_MESSAGES, DATA},
    {"epochs/attach-and-detach", attach_and_detach, SLICE, ANY_FLAVOUR, 0, DATA},
    {"epochs/one-word", one_word, KIB, ANY_FLAVOUR, 0, DATA},
    {"first-access/sizes", first_access, SLICE, NOT_SHARED, DATA, DATA},
    {0},
};
