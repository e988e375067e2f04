/* Memory: nothing leaks, and operations that are outstanding do not pile up. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test/mpi/levels.h"
#include "test/mpi/windows/window.h"

enum {
    BATCHES = 4,
    CYCLES = 24,
    SMALLEST_BLOCK = 16,
    WORDS = 1500, /* more than a packet */
    FLOOD_WORDS = 250000,
    FLOOD_GROWTH = 8 << 20, /* 34 bytes an operation */
    STRIDED_WORDS = 1 << 20,
    STRIDED_GROWTH = 24 << 20, /* three times the data */
};

typedef void cycle(const struct window *window);

static int64_t operands[WORDS], results[WORDS];

struct levels {
    int64_t heap, mappings;
};

static struct levels read_levels(const struct window *window)
{
    window_meet(window);
    progress_rounds(100);
    return (struct levels){heap_bytes(), mappings_named("")};
}

/* Pools grow now and then, but a leak grows in every batch. */
static void expect_no_leak(const struct window *window, const char *what, cycle *run)
{
    struct levels least = {INT64_MAX, INT64_MAX};
    check_set_step("%s", what);
    for (int batch = 0; batch < BATCHES; batch++) {
        struct levels before = read_levels(window);
        for (int i = 0; i < CYCLES; i++) {
            run(window);
        }
        struct levels after = read_levels(window);
        if (after.heap - before.heap < least.heap) {
            least.heap = after.heap - before.heap;
        }
        if (after.mappings - before.mappings < least.mappings) {
            least.mappings = after.mappings - before.mappings;
        }
    }
    CHECK_THAT(least.heap < SMALLEST_BLOCK * CYCLES, "the heap grows by %lld bytes each time",
               (long long)least.heap / CYCLES);
    CHECK_THAT(least.mappings <= 0, "the mappings grow");
}

static void use_each_call(const struct window *window, int count)
{
    int next = window_next(window);
    MPI_Aint place = window->starts[next];
    MPI_Datatype type = MPI_INT64_T;
    MPI_Request request;
    MPI_Accumulate(operands, count, MPI_DOUBLE, next, place, count, MPI_DOUBLE, MPI_SUM,
                   window->win);
    MPI_Win_flush(next, window->win);
    MPI_Get_accumulate(operands, count, type, results, count, type, next, place, count, type,
                       MPI_MAX, window->win);
    MPI_Win_flush(next, window->win);
    MPI_Rput(operands, count, type, next, place, count, type, window->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    MPI_Win_flush(next, window->win);
    MPI_Rget(results, count, type, next, place, count, type, window->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
}

static void use_a_lock(const struct window *window)
{
    int next = window_next(window);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window->win);
    use_each_call(window, 1);
    use_each_call(window, WORDS);
    MPI_Fetch_and_op(operands, &results[0], MPI_INT64_T, next, window->starts[next], MPI_SUM,
                     window->win);
    MPI_Compare_and_swap(operands, operands, &results[1], MPI_INT64_T, next,
                         window_word(window, next, 1), window->win);
    MPI_Win_unlock(next, window->win);
}

static void put_with_a_new_type(const struct window *window, int words)
{
    int next = window_next(window);
    MPI_Datatype strided;
    MPI_Type_vector(words, 1, 2, MPI_INT64_T, &strided);
    MPI_Type_commit(&strided);
    MPI_Put(operands, words, MPI_INT64_T, next, window->starts[next], 1, strided, window->win);
    MPI_Type_free(&strided);
}

static void use_a_fence(const struct window *window)
{
    MPI_Win_fence(0, window->win);
    put_with_a_new_type(window, 10);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
}

static void use_post_start(const struct window *window)
{
    MPI_Group origin = window_group_of(window, window_previous(window));
    MPI_Group target = window_group_of(window, window_next(window));
    MPI_Win_post(origin, 0, window->win);
    MPI_Win_start(target, 0, window->win);
    put_with_a_new_type(window, 1);
    MPI_Win_complete(window->win);
    MPI_Win_wait(window->win);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

static void use_a_window(const struct window *window)
{
    struct window brief = window_open(window->flavour, window->slice);
    use_a_fence(&brief);
    window_meet(&brief);
    use_a_lock(&brief);
    window_close(&brief);
}

static void operations_do_not_leak(const struct window *window)
{
    expect_no_leak(window, "operations under a lock", use_a_lock);
    expect_no_leak(window, "fences and datatypes", use_a_fence);
    expect_no_leak(window, "post and start", use_post_start);
}

static void windows_do_not_leak(const struct window *window)
{
    expect_no_leak(window, "windows", use_a_window);
}

static int64_t status_bytes(const char *field)
{
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status != NULL);
    char line[256];
    int64_t kib = -1;
    while (fgets(line, sizeof(line), status)) {
        if (strncmp(line, field, strlen(field)) == 0) {
            kib = strtoll(line + strlen(field), NULL, 10);
        }
    }
    fclose(status);
    CHECK_THAT(kib >= 0, "/proc/self/status has no %s", field);
    return kib * (int64_t)KIB;
}

/* Starts the kernel's record of the peak again, and returns what is resident now. */
static int64_t reset_peak(void)
{
    FILE *file = fopen("/proc/self/clear_refs", "w");
    CHECK(file != NULL && fputs("5", file) >= 0 && fclose(file) == 0);
    return status_bytes("VmRSS:");
}

/* Rank 0 makes the calls to the last rank in one epoch, and neither may grow by `limit`. */
static void expect_bounded(const struct window *window, const char *what, int64_t limit,
                           void (*run)(const struct window *, int target))
{
    int target = window->size - 1;
    check_set_step("%s", what);
    int64_t before = reset_peak();
    window_meet(window);
    if (window->rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->win);
        run(window, target);
        MPI_Win_unlock(target, window->win);
    }
    window_meet(window);
    int64_t growth = status_bytes("VmHWM:") - before;
    CHECK_THAT(growth < limit, "grew by %lld KiB", (long long)(growth / (int64_t)KIB));
}

/* The origin's buffers are in its own window, whose pages are resident already. */
static void get_each_word(const struct window *window, int target)
{
    for (size_t i = 0; i < FLOOD_WORDS; i++) {
        MPI_Get(&window_words(window)[i], 1, MPI_INT64_T, target, window_word(window, target, i), 1,
                MPI_INT64_T, window->win);
    }
}

static void add_each_word(const struct window *window, int target)
{
    for (size_t i = 0; i < FLOOD_WORDS; i++) {
        MPI_Accumulate(&window_words(window)[i], 1, MPI_INT64_T, target,
                       window_word(window, target, i), 1, MPI_INT64_T, MPI_SUM, window->win);
    }
}

static void fetch_each_word(const struct window *window, int target)
{
    for (size_t i = 0; i < FLOOD_WORDS; i++) {
        MPI_Fetch_and_op(NULL, &window_words(window)[i], MPI_INT64_T, target,
                         window_word(window, target, i), MPI_NO_OP, window->win);
    }
}

static void many_operations(const struct window *window)
{
    int64_t *words = window_words(window);
    bool takes_part = window->rank == 0 || window->rank == window->size - 1;
    for (int64_t i = 0; i < FLOOD_WORDS && window->rank != 0; i++) {
        words[i] = i;
    }
    expect_bounded(window, "gets", FLOOD_GROWTH, get_each_word);
    expect_bounded(window, "accumulates", FLOOD_GROWTH, add_each_word);
    expect_bounded(window, "fetches", FLOOD_GROWTH, fetch_each_word);
    for (int64_t i = 0; i < FLOOD_WORDS && takes_part; i++) {
        CHECK_EQUAL(words[i], 2 * i);
    }
}

/* Spreads the origin's words over the target's even ones, adds them again, and gathers the sums. */
static void move_strided(const struct window *window, int target)
{
    int64_t *words = window_words(window);
    MPI_Aint place = window->starts[target];
    MPI_Datatype even;
    MPI_Type_vector(STRIDED_WORDS, 1, 2, MPI_INT64_T, &even);
    MPI_Type_commit(&even);
    MPI_Put(words, STRIDED_WORDS, MPI_INT64_T, target, place, 1, even, window->win);
    MPI_Win_flush(target, window->win);
    MPI_Accumulate(words, STRIDED_WORDS, MPI_INT64_T, target, place, 1, even, MPI_SUM, window->win);
    MPI_Win_flush(target, window->win);
    MPI_Get(words, STRIDED_WORDS, MPI_INT64_T, target, place, 1, even, window->win);
    MPI_Type_free(&even);
}

static void large_strided_operations(const struct window *window)
{
    int64_t *words = window_words(window);
    for (int64_t i = 0; i < STRIDED_WORDS && window->rank == 0; i++) {
        words[i] = i;
    }
    expect_bounded(window, "8 MiB of single words", STRIDED_GROWTH, move_strided);
    for (int64_t i = 0; i < STRIDED_WORDS && window->rank == 0; i++) {
        CHECK_EQUAL(words[i], 2 * i);
    }
    for (int64_t i = 0; i < 2 * STRIDED_WORDS && window->rank == window->size - 1; i++) {
        CHECK_EQUAL(words[i], i % 2 ? 0 : i);
    }
}

/* The bounds come first, before other cases have grown the pools. They need two ranks or more. */
const struct window_case growth_cases[] = {
    {"bounds/many", many_operations, sizeof(int64_t) * FLOOD_WORDS, ONLY_CREATE, USES_MESSAGES, 0},
    {"bounds/strided", large_strided_operations, sizeof(int64_t) * STRIDED_WORDS, ONLY_CREATE,
     USES_MESSAGES, 0},
    {"leaks/operations", operations_do_not_leak, sizeof(operands), NOT_SHARED, USES_MESSAGES, 0},
    {"leaks/windows", windows_do_not_leak, sizeof(operands), NOT_SHARED, USES_MESSAGES, 0},
    {0},
};
