/* What operations cost, by the counts of the software device and of the product. The cases are for
 * two ranks on two nodes, and a device that refuses nothing. Rank 0 is the origin. */
#include <stdio.h>

#include "test/mpi/windows/window.h"
#include "test/softefa/softefa.h"

enum {
    ORIGIN,
    TARGET
};

enum {
    ATTEMPTS = 8,
    WORDS = 256,
    PUT_WORDS = 1024, /* too many to join a message */
    PUTS = 10,
};

static int64_t ones[PUT_WORDS];

static void fill_ones(void)
{
    for (size_t i = 0; i < COUNT_OF(ones); i++) {
        ones[i] = 1;
    }
}

static MPI_Datatype vector_of(int words, int stride)
{
    MPI_Datatype type;
    MPI_Type_vector(words, 1, stride, MPI_INT64_T, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Counts both ranks' work requests. A probe or a late packet can only add to them, and so can an
 * origin that loses its core in mid-burst, so the least of several attempts is the cost. */
static void expect_work_requests(const struct window *window, const char *what, uint64_t most,
                                 void (*run)(const struct window *))
{
    const struct test pair = window_pair(window, !window->rank);
    CHECK_THAT(softefa() && window->size == 2, "this case needs two ranks under softefa-run");
    check_set_step("%s", what);
    if (window->rank == TARGET) {
        marker_wait_progressing(&pair, what);
        return;
    }
    uint64_t least = UINT64_MAX;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t before = softefa()->counts(NULL).work_requests;
        run(window);
        uint64_t spent = softefa()->counts(NULL).work_requests - before;
        least = spent < least ? spent : least;
    }
    printf("%s: %llu work requests\n", what, (unsigned long long)least);
    CHECK_THAT(least > 0 && least <= most, "%llu work requests", (unsigned long long)least);
    marker_post(&pair, what);
}

static void accumulate_64_times(const struct window *window)
{
    for (size_t i = 0; i < 64; i++) {
        MPI_Accumulate(ones, 1, MPI_INT64_T, TARGET, window_word(window, TARGET, 0), 1, MPI_INT64_T,
                       MPI_SUM, window->win);
    }
    MPI_Win_flush(TARGET, window->win);
}

static void accumulate_strided(const struct window *window)
{
    MPI_Datatype strided = vector_of(WORDS, 2);
    MPI_Accumulate(ones, WORDS, MPI_INT64_T, TARGET, window_word(window, TARGET, 1), 1, strided,
                   MPI_SUM, window->win);
    MPI_Win_flush(TARGET, window->win);
    MPI_Type_free(&strided);
}

static void put_strided(const struct window *window)
{
    MPI_Datatype strided = vector_of(WORDS, 2);
    MPI_Put(ones, WORDS, MPI_INT64_T, TARGET, window_word(window, TARGET, 2), 1, strided,
            window->win);
    MPI_Win_flush(TARGET, window->win);
    MPI_Type_free(&strided);
}

static void fetch_and_add(const struct window *window)
{
    int64_t old;
    MPI_Fetch_and_op(ones, &old, MPI_INT64_T, TARGET, window_word(window, TARGET, 0), MPI_SUM,
                     window->win);
    MPI_Win_flush(TARGET, window->win);
}

static void lock_add_unlock(const struct window *window)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window->win);
    MPI_Accumulate(ones, 1, MPI_INT64_T, TARGET, window_word(window, TARGET, 0), 1, MPI_INT64_T,
                   MPI_SUM, window->win);
    MPI_Win_unlock(TARGET, window->win);
}

/* A request and its answer are two work requests. A lock and its unlock share them. */
static void work_requests(const struct window *window)
{
    fill_ones();
    MPI_Win_lock_all(0, window->win);
    expect_work_requests(window, "64 accumulates", 12, accumulate_64_times);
    expect_work_requests(window, "a strided accumulate", 4, accumulate_strided);
    expect_work_requests(window, "a strided put", 4, put_strided);
    expect_work_requests(window, "a fetch-and-op", 2, fetch_and_add);
    MPI_Win_unlock_all(window->win);
    expect_work_requests(window, "a locked accumulate", 2, lock_add_unlock);
    window_meet(window);
    for (size_t i = 0; i <= 2 * WORDS && window->rank == TARGET; i++) {
        CHECK_EQUAL(window_words(window)[i], i == 0 ? 66 * ATTEMPTS : i % 2 ? ATTEMPTS : 1);
    }
}

/* Adds one to the words of a new vector type, and returns how many descriptions that took. */
static uint64_t add_to_vector(const struct window *window, int target, int stride)
{
    uint64_t before = counter("osc_datatypes");
    MPI_Datatype type = vector_of(WORDS, stride);
    for (int i = 0; i < PUTS; i++) {
        MPI_Accumulate(ones, WORDS, MPI_INT64_T, target, window->starts[target], 1, type, MPI_SUM,
                       window->win);
    }
    MPI_Type_free(&type);
    MPI_Win_flush(target, window->win);
    return counter("osc_datatypes") - before;
}

/* A new type may have the address of the freed one, so only its layout tells it apart. */
static void types_are_described_once(const struct window *window)
{
    fill_ones();
    for (int epoch = 0; epoch < 2 && window->rank == ORIGIN; epoch++) {
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window->win);
        CHECK_EQUAL(add_to_vector(window, TARGET, 2), epoch == 0);
        CHECK_EQUAL(add_to_vector(window, TARGET, 3), epoch == 0);
        CHECK_EQUAL(add_to_vector(window, TARGET, 2), 0);
        MPI_Win_unlock(TARGET, window->win);
    }
    window_meet(window);
    for (size_t i = 0; i < 3 * WORDS && window->rank == TARGET; i++) {
        int calls = (i % 2 == 0 && i < 2 * WORDS ? 4 : 0) + (i % 3 == 0 ? 2 : 0);
        CHECK_EQUAL(window_words(window)[i], calls * PUTS);
    }
}

static void put_in_an_epoch(const struct window *window, bool fences, int64_t value)
{
    static int64_t words[PUT_WORDS];
    int peer = !window->rank;
    MPI_Group group = window_group_of(window, peer);
    for (size_t i = 0; i < PUT_WORDS; i++) {
        words[i] = value;
    }
    if (fences) {
        MPI_Win_fence(0, window->win);
    } else {
        MPI_Win_post(group, 0, window->win);
        MPI_Win_start(group, 0, window->win);
    }
    for (size_t i = 0; i < PUTS; i++) {
        MPI_Put(words, PUT_WORDS, MPI_INT64_T, peer, window_word(window, peer, i * PUT_WORDS),
                PUT_WORDS, MPI_INT64_T, window->win);
    }
    if (fences) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    } else {
        MPI_Win_complete(window->win);
        MPI_Win_wait(window->win);
    }
    for (size_t i = 0; i < PUTS * PUT_WORDS; i++) {
        CHECK_EQUAL(window_words(window)[i], value);
    }
    MPI_Group_free(&group);
}

/* The first epochs fetch the keys, and the credits for unsolicited writes. */
static void reach_steady_state(const struct window *window, bool fences)
{
    uint64_t before = counter("rdma_writedata");
    for (int epoch = 0, ready = false; !ready; epoch++) {
        CHECK_THAT(epoch < 1000, "no put is a writedata");
        put_in_an_epoch(window, fences, -1 - epoch);
        ready = counter("rdma_writedata") > before;
        MPI_Allreduce(MPI_IN_PLACE, &ready, 1, MPI_INT, MPI_LAND, window->comm);
    }
}

static void expect_writedata(const struct window *window, bool fences)
{
    reach_steady_state(window, fences);
    uint64_t posted = counter("rdma_writedata");
    uint64_t arrived = counter("writedata_arrivals");
    window_meet(window);
    for (int epoch = 0; epoch < ATTEMPTS; epoch++) {
        put_in_an_epoch(window, fences, 2 + epoch);
    }
    /* A write that the target refuses is posted again, but arrives once. */
    CHECK(counter("rdma_writedata") - posted >= ATTEMPTS * PUTS);
    CHECK_EQUAL(counter("writedata_arrivals") - arrived, ATTEMPTS * PUTS);
}

static void writedata_in_fences(const struct window *window)
{
    expect_writedata(window, true);
}

static void writedata_in_post_start(const struct window *window)
{
    expect_writedata(window, false);
}

enum {
    SLICE = sizeof(int64_t) * PUTS * PUT_WORDS
};

const struct window_case cost_cases[] = {
    {"costs/work-requests", work_requests, SLICE, NOT_SHARED, USES_MESSAGES, 0},
    {"costs/datatypes", types_are_described_once, SLICE, NOT_SHARED, USES_MESSAGES, 0},
    {"writedata/fence", writedata_in_fences, SLICE, FIXED_SIZE, USES_PUTS, 0},
    {"writedata/post-start", writedata_in_post_start, SLICE, FIXED_SIZE, USES_PUTS, 0},
    {0},
};
