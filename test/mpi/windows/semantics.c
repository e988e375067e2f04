/* The rest of MPI's chapter: the order of accumulates, requests, info keys, and odd windows. */
#include <stdlib.h>
#include <string.h>

#include "test/mpi/windows/window.h"

enum {
    LONG_WORDS = 9000, /* several packets, and more than 32 KiB */
    ROUNDS = 4,
    REQUESTS = 40,
    DATATYPES = 40,
    IRREGULAR_WORDS = 4000,
};

static const int64_t one = 1;

/* Nothing is flushed, and each short operation must wait for the long one before it. */
static void accumulates_keep_order(const struct window *window)
{
    static int64_t operands[ROUNDS][LONG_WORDS];
    static int64_t fetched[ROUNDS][LONG_WORDS];
    int64_t old[ROUNDS][2];
    int next = window_next(window);
    MPI_Aint last = window_word(window, next, LONG_WORDS - 1);
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window->win);
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < LONG_WORDS; i++) {
            operands[round][i] = 10 * (round + 1);
        }
        MPI_Accumulate(operands[round], LONG_WORDS, MPI_INT64_T, next, window->starts[next],
                       LONG_WORDS, MPI_INT64_T, MPI_REPLACE, window->win);
        MPI_Fetch_and_op(&one, &old[round][0], MPI_INT64_T, next, last, MPI_SUM, window->win);
        MPI_Get_accumulate(NULL, 0, MPI_INT64_T, fetched[round], LONG_WORDS, MPI_INT64_T, next,
                           window->starts[next], LONG_WORDS, MPI_INT64_T, MPI_NO_OP, window->win);
        MPI_Compare_and_swap(&one, operands[round], &old[round][1], MPI_INT64_T, next,
                             last - (MPI_Aint)sizeof(one), window->win);
    }
    MPI_Win_unlock(next, window->win);
    for (int round = 0; round < ROUNDS; round++) {
        check_set_step("round %d", round);
        CHECK_EQUAL(old[round][0], operands[round][0]);
        CHECK_EQUAL(old[round][1], operands[round][0]);
        for (size_t i = 0; i < LONG_WORDS; i++) {
            CHECK_EQUAL(fetched[round][i], operands[round][0] + (i == LONG_WORDS - 1));
        }
    }
    window_meet(window);
    CHECK_EQUAL(window_words(window)[LONG_WORDS - 2], 1);
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it does not know the one-sided requests

/* A complete request frees its operand, which is overwritten at once. */
static void request_frees_the_operand(const struct window *window)
{
    static int64_t operands[LONG_WORDS];
    int next = window_next(window);
    for (int count = 1; count <= LONG_WORDS; count += LONG_WORDS - 1) {
        MPI_Request request;
        for (int i = 0; i < count; i++) {
            operands[i] = 1;
        }
        MPI_Raccumulate(operands, count, MPI_INT64_T, next, window->starts[next], count,
                        MPI_INT64_T, MPI_SUM, window->win, &request);
        for (int done = 0; !done;) {
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        }
        memset(operands, 0xff, sizeof(operands));
    }
}

/* Half of the results are waited for; a flush must complete the requests of the others. */
static void request_brings_the_result(const struct window *window, int64_t first)
{
    MPI_Request requests[REQUESTS];
    int64_t old[REQUESTS];
    int next = window_next(window);
    int done;
    for (int i = 0; i < REQUESTS; i++) {
        old[i] = -1;
        MPI_Rget_accumulate(&one, 1, MPI_INT64_T, &old[i], 1, MPI_INT64_T, next,
                            window->starts[next], 1, MPI_INT64_T, MPI_SUM, window->win,
                            &requests[i]);
    }
    for (int i = 0; i < REQUESTS / 2; i++) {
        int which;
        MPI_Waitany(REQUESTS, requests, &which, MPI_STATUS_IGNORE);
        CHECK_EQUAL(old[which], first + which);
    }
    MPI_Win_flush(next, window->win);
    MPI_Testall(REQUESTS, requests, &done, MPI_STATUSES_IGNORE);
    CHECK(done);
    for (int i = 0; i < REQUESTS; i++) {
        CHECK_EQUAL(old[i], first + i);
    }
}

static void requests(const struct window *window)
{
    MPI_Request late;
    int next = window_next(window);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window->win);
    request_frees_the_operand(window);
    request_brings_the_result(window, 2);
    MPI_Rput(&one, 1, MPI_INT64_T, next, window_word(window, next, LONG_WORDS), 1, MPI_INT64_T,
             window->win, &late);
    MPI_Win_unlock(next, window->win);
    MPI_Wait(&late, MPI_STATUS_IGNORE);
    window_meet(window);
    for (size_t i = 0; i <= LONG_WORDS; i++) {
        CHECK_EQUAL(window_words(window)[i], i == 0 ? 2 + REQUESTS : 1);
    }
}

static void move_nothing(const struct window *window, int target, int count)
{
    MPI_Request requests[4];
    MPI_Aint place = window->starts[window_next(window)];
    int64_t old = -1;
    MPI_Win win = window->win;
    MPI_Datatype type = MPI_INT64_T;
    MPI_Put(&one, count, type, target, place, count, type, win);
    MPI_Get(&old, count, type, target, place, count, type, win);
    MPI_Accumulate(&one, count, type, target, place, count, type, MPI_SUM, win);
    MPI_Get_accumulate(&one, count, type, &old, count, type, target, place, count, type, MPI_SUM,
                       win);
    MPI_Rput(&one, count, type, target, place, count, type, win, &requests[0]);
    MPI_Rget(&old, count, type, target, place, count, type, win, &requests[1]);
    MPI_Raccumulate(&one, count, type, target, place, count, type, MPI_SUM, win, &requests[2]);
    MPI_Rget_accumulate(&one, count, type, &old, count, type, target, place, count, type, MPI_SUM,
                        win, &requests[3]);
    MPI_Waitall(COUNT_OF(requests), requests, MPI_STATUSES_IGNORE);
    MPI_Win_flush_all(win);
    CHECK_EQUAL(old, -1);
}

// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

/* Every rank adds its rank and one to word 0 of the next, and finds the previous rank's. */
static void add_on_a_ring(const struct window *window, int64_t scale)
{
    int64_t operand = scale * (window->rank + 1);
    int next = window_next(window);
    MPI_Win_fence(0, window->win);
    MPI_Accumulate(&operand, 1, MPI_INT64_T, next, window->starts[next], 1, MPI_INT64_T, MPI_SUM,
                   window->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    CHECK_EQUAL(window_words(window)[0], scale * (window_previous(window) + 1));
    window_words(window)[0] = 0;
}

static void empty_operations(const struct window *window)
{
    MPI_Win_lock_all(0, window->win);
    move_nothing(window, window_next(window), 0);
    move_nothing(window, MPI_PROC_NULL, 1);
    MPI_Win_unlock_all(window->win);
    window_meet(window);
    add_on_a_ring(window, 1);
}

/* The source is one block with a gap after it, twice. */
static void larger_destination(const struct window *window)
{
    int next = window_next(window);
    int64_t source[] = {1, 0, 2}, found[] = {-1, -1, -1, -1};
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT64_T, 0, 2 * sizeof(int64_t), &spaced);
    MPI_Type_commit(&spaced);
    window_words(window)[2] = 3;
    MPI_Win_fence(0, window->win);
    MPI_Put(source, 2, spaced, next, window->starts[next], 4, MPI_INT64_T, window->win);
    MPI_Win_fence(0, window->win);
    MPI_Get(found, 4, MPI_INT64_T, next, window->starts[next], 2, spaced, window->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    CHECK(memcmp(window_words(window), (int64_t[]){1, 2, 3, 0}, sizeof found) == 0);
    CHECK(memcmp(found, (int64_t[]){1, 3, -1, -1}, sizeof found) == 0);
    MPI_Type_free(&spaced);
}

static void expect_hint(const struct window *window, const char *key, const char *expected)
{
    char value[MPI_MAX_INFO_VAL + 1];
    int found;
    MPI_Info info;
    MPI_Win_get_info(window->win, &info);
#if MPI_VERSION < 4
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
#else
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &found);
#endif
    CHECK_THAT(found && strcmp(value, expected) == 0, "%s is %s", key, found ? value : "not set");
    MPI_Info_free(&info);
}

static void info_keys(const struct window *window)
{
    static const char *const keys[][2] = {
        {"no_locks", "true"},
        {"accumulate_ordering", "none"},
        {"accumulate_ordering", "rar,waw"},
        {"accumulate_ops", "same_op"},
        {"same_size", "true"},
        {"same_disp_unit", "true"},
        {"no_such_key", "anything"},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        MPI_Info info;
        check_set_step("%s=%s", keys[i][0], keys[i][1]);
        MPI_Info_create(&info);
        MPI_Info_set(info, keys[i][0], keys[i][1]);
        struct window hinted = window_open_on(window->comm, window->flavour, KIB, info);
        add_on_a_ring(&hinted, 1);
        CHECK_EQUAL(MPI_Win_set_info(hinted.win, info), MPI_SUCCESS);
        MPI_Info_free(&info);
        if (i < COUNT_OF(keys) - 1) {
            expect_hint(&hinted, keys[i][0], keys[i][1]);
        }
        add_on_a_ring(&hinted, 2);
        window_close(&hinted);
    }
}

static void *attribute(const struct window *window, int key)
{
    void *value;
    int found;
    MPI_Win_get_attr(window->win, key, &value, &found);
    CHECK(found);
    return value;
}

static void attributes(const struct window *window)
{
    static const int flavours[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE,
                                   MPI_WIN_FLAVOR_DYNAMIC};
    bool dynamic = window->flavour == FLAVOUR_DYNAMIC;
    CHECK_EQUAL(*(int *)attribute(window, MPI_WIN_CREATE_FLAVOR), flavours[window->flavour]);
    CHECK_EQUAL(*(int *)attribute(window, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
    CHECK_EQUAL(*(MPI_Aint *)attribute(window, MPI_WIN_SIZE), dynamic ? 0 : window_bytes(window));
    CHECK(attribute(window, MPI_WIN_BASE) == (dynamic ? MPI_BOTTOM : window->base));
    add_on_a_ring(window, 1);
}

/* Rank R has a unit of 8 * R bytes and room for R + 1 units, so rank 0 exposes nothing. */
static void unequal_ranks(const struct window *window)
{
    int64_t *words = window_words(window);
    int unit = window->rank == 0 ? 1 : window->rank * (int)sizeof(*words);
    MPI_Aint bytes = window->rank == 0 ? 0 : (window->rank + 1) * unit;
    int64_t operand = window->rank + 1;
    MPI_Win win;
    if (window->flavour == FLAVOUR_ALLOCATE) {
        MPI_Win_allocate(bytes, unit, MPI_INFO_NULL, window->comm, &words, &win);
    } else {
        MPI_Win_create(bytes ? words : NULL, bytes, unit, MPI_INFO_NULL, window->comm, &win);
    }
    for (int i = 0; i < bytes / (int)sizeof(*words); i++) {
        words[i] = 0;
    }
    for (int round = 0; round < 2; round++) {
        MPI_Win_fence(0, win);
        for (int target = 1; target < window->size; target++) {
            MPI_Accumulate(&operand, 1, MPI_INT64_T, target, target, 1, MPI_INT64_T, MPI_SUM, win);
        }
    }
    MPI_Win_fence(0, win);
    for (int i = 0; i < bytes / (int)sizeof(*words); i++) {
        CHECK_EQUAL(words[i],
                    i == window->rank * window->rank ? window->size * (window->size + 1) : 0);
    }
    MPI_Win_free(&win);
}

/* The halves of a split share a context number. They reverse the ranks, and make unequal numbers
 * of windows, before a window of all ranks is used beside theirs. */
static void sibling_communicators(const struct window *window)
{
    int colour = window->rank % 2;
    struct window halves[2];
    MPI_Comm half;
    MPI_Comm_split(window->comm, colour, -window->rank, &half);
    for (int i = 0; i <= colour; i++) {
        halves[i] = window_open_on(half, window->flavour, KIB, MPI_INFO_NULL);
    }
    struct window alone = window_open_on(MPI_COMM_SELF, window->flavour, KIB, MPI_INFO_NULL);
    struct window whole = window_open(window->flavour, KIB);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i <= colour; i++) {
            add_on_a_ring(&halves[i], 100 + 10 * colour + i);
        }
        add_on_a_ring(&alone, 7);
        add_on_a_ring(&whole, 1000);
    }
    for (int i = 0; i <= colour; i++) {
        window_close(&halves[i]);
    }
    MPI_Comm_free(&half);
    window_close(&alone);
    window_close(&whole);
}

/* Of the target's words, type N covers one in each N + 2, at uneven distances. */
static size_t index_in_type(int type, int element)
{
    return (size_t)element * (type + 2) + (element * element / 3) % 2;
}

static int elements_of_type(int type)
{
    return type == 0 ? IRREGULAR_WORDS : 5;
}

/* More types are in use than a target remembers, and the first takes many packets to describe. */
static void many_datatypes(const struct window *window)
{
    static int64_t ones[IRREGULAR_WORDS];
    static int indices[IRREGULAR_WORDS];
    MPI_Datatype types[DATATYPES];
    int next = window_next(window);
    for (int type = 0; type < DATATYPES; type++) {
        for (int i = 0; i < elements_of_type(type); i++) {
            indices[i] = (int)index_in_type(type, i);
            ones[i] = 1;
            window_words(window)[indices[i]] -= ROUNDS;
        }
        MPI_Type_create_indexed_block(elements_of_type(type), 1, indices, MPI_INT64_T,
                                      &types[type]);
        MPI_Type_commit(&types[type]);
    }
    MPI_Win_fence(0, window->win);
    for (int turn = 0; turn < ROUNDS * DATATYPES; turn++) {
        int type = turn % DATATYPES;
        MPI_Accumulate(ones, elements_of_type(type), MPI_INT64_T, next, window->starts[next], 1,
                       types[type], MPI_SUM, window->win);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    for (size_t i = 0; i < window->slice / sizeof(int64_t); i++) {
        CHECK_THAT(window_words(window)[i] == 0, "word %zu is wrong", i);
    }
    for (int type = 0; type < DATATYPES; type++) {
        MPI_Type_free(&types[type]);
    }
}

/* MPI does not promise this, but mpi4py's tests free such results before the closing fence. */
static void own_rank_answers_at_once(const struct window *window)
{
    int64_t *words = window_words(window);
    int64_t old[4] = {0};
    int self = window->rank;
    for (size_t i = 0; i < COUNT_OF(old); i++) {
        words[i] = 1;
    }
    MPI_Win_fence(0, window->win);
    MPI_Fetch_and_op(&one, &old[0], MPI_INT64_T, self, window_word(window, self, 0), MPI_SUM,
                     window->win);
    CHECK_EQUAL(old[0], 1);
    MPI_Compare_and_swap(&one, &one, &old[1], MPI_INT64_T, self, window_word(window, self, 1),
                         window->win);
    CHECK_EQUAL(old[1], 1);
    MPI_Get_accumulate(&one, 1, MPI_INT64_T, &old[2], 1, MPI_INT64_T, self,
                       window_word(window, self, 2), 1, MPI_INT64_T, MPI_SUM, window->win);
    CHECK_EQUAL(old[2], 1);
    MPI_Get(&old[3], 1, MPI_INT64_T, self, window_word(window, self, 3), 1, MPI_INT64_T,
            window->win);
    CHECK_EQUAL(old[3], 1);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    CHECK(words[0] == 2 && words[2] == 2);
}

/* Both the communicator and the datatype are freed while the window still needs them. */
static void freed_handles(const struct window *window)
{
    const int64_t operands[2] = {3, 4};
    int64_t got[3] = {0};
    int next = window_next(window);
    MPI_Comm comm;
    MPI_Datatype ends;
    MPI_Comm_dup(window->comm, &comm);
    struct window orphan = window_open_on(comm, window->flavour, KIB, MPI_INFO_NULL);
    MPI_Comm_free(&comm);
    orphan.comm = window->comm;
    MPI_Type_vector(2, 1, 2, MPI_INT64_T, &ends);
    MPI_Type_commit(&ends);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, orphan.win);
    MPI_Put(operands, 2, MPI_INT64_T, next, orphan.starts[next], 1, ends, orphan.win);
    MPI_Win_flush(next, orphan.win);
    MPI_Get(got, 1, ends, next, orphan.starts[next], 1, ends, orphan.win);
    MPI_Type_free(&ends);
    MPI_Win_unlock(next, orphan.win);
    CHECK(got[0] == 3 && got[1] == 0 && got[2] == 4);
    window_close(&orphan);
}

enum {
    SLICE = 80 * KIB
};

const struct window_case semantic_cases[] = {
    {"semantics/order", accumulates_keep_order, SLICE, NOT_SHARED, USES_MESSAGES, 0},
    {"semantics/requests", requests, SLICE, NOT_SHARED, USES_MESSAGES, 0},
    {"semantics/empty", empty_operations, KIB, NOT_SHARED, USES_MESSAGES, 0},
    {"semantics/larger-destination", larger_destination, KIB, ANY_FLAVOUR, 0, 0},
    {"semantics/info", info_keys, KIB, NEVER_OSC_SM, USES_MESSAGES, 0},
    {"semantics/attributes", attributes, KIB, NOT_SHARED, USES_MESSAGES, 0},
    {"semantics/unequal-ranks", unequal_ranks, KIB, FIXED_SIZE, USES_MESSAGES, 0},
    {"semantics/siblings", sibling_communicators, KIB, NOT_SHARED, USES_MESSAGES, 0},
    {"semantics/many-datatypes", many_datatypes, SLICE, NOT_SHARED, USES_MESSAGES, 0},
    {"semantics/own-rank", own_rank_answers_at_once, KIB, NOT_SHARED, 0, 0},
    {"semantics/freed-handles", freed_handles, KIB, NOT_SHARED, USES_MESSAGES, 0},
    {0},
};
