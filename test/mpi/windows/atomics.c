/* All ranks update the same words at once, on the first rank and on the last. */
#include <string.h>

#include "test/mpi/windows/window.h"

enum {
    ROUNDS = 6,
    LONG_COUNT = 2500, /* more than a packet of any type */
    SLICE = 32 * KIB,
    GUARD = 8, /* bytes on either side of the words that must stay zero */
};

typedef union number {
    int32_t int32;
    int64_t int64;
    float single;
    double twice;
} number;

struct cell {
    const struct window *window;
    int target;
    MPI_Datatype type;
    size_t width;
    size_t offset; /* in the target's memory */
};

/* Small enough for sums to be exact in any order. The 64-bit integers use both of their halves. */
static number number_of(const struct cell *cell, int value)
{
    number result = {.int64 = 0};
    if (cell->type == MPI_INT32_T) {
        result.int32 = value;
    } else if (cell->type == MPI_INT64_T) {
        result.int64 = value * INT64_C(0x180000001);
    } else if (cell->type == MPI_FLOAT) {
        result.single = (float)value / 4;
    } else {
        result.twice = (double)value / 4;
    }
    return result;
}

static bool is_number(const struct cell *cell, const void *bytes, int value)
{
    number expected = number_of(cell, value);
    return memcmp(bytes, &expected, cell->width) == 0;
}

static MPI_Aint place_of(const struct cell *cell)
{
    return cell->window->starts[cell->target] + (MPI_Aint)cell->offset;
}

/* The target checks its words and their guards, and zeroes them for the next step. */
static void expect_at_target(const struct cell *cell, const void *expected, size_t bytes)
{
    static const uint8_t zeros[GUARD];
    const struct window *window = cell->window;
    MPI_Win_flush_all(window->win);
    window_meet(window);
    if (window->rank == cell->target) {
        uint8_t *words = window->base + cell->offset;
        CHECK(memcmp(words, expected, bytes) == 0);
        CHECK(memcmp(words - GUARD, zeros, GUARD) == 0 && memcmp(words + bytes, zeros, GUARD) == 0);
        memset(words, 0, bytes);
    }
    window_meet(window);
}

/* The integers come first. */
static void for_each_cell(const struct window *window, int types, void (*run)(const struct cell *))
{
    const MPI_Datatype all[] = {MPI_INT32_T, MPI_INT64_T, MPI_FLOAT, MPI_DOUBLE};
    MPI_Win_lock_all(0, window->win);
    for (int i = 0; i < types; i++) {
        int target = i == 0 || i == 3 ? 0 : window->size - 1;
        check_set_step("type %d on rank %d", i, target);
        run(&(struct cell){window, target, all[i], i % 2 == 0 ? 4 : 8, GUARD});
    }
    MPI_Win_unlock_all(window->win);
}

static void fill_operands(const struct cell *cell, uint8_t *operands, int count, int turn)
{
    for (int i = 0; i < count; i++) {
        number value = number_of(cell, (turn * 37 + i * 11) % 101 - 50);
        memcpy(operands + i * cell->width, &value, cell->width);
    }
}

/* Every operation here commutes, so a local reduction says what the result must be. */
static void combine(const struct cell *cell, MPI_Op op, int count, int rounds)
{
    static number operands[LONG_COUNT];
    static number expected[LONG_COUNT];
    const struct window *window = cell->window;
    memset(expected, 0, sizeof(expected));
    for (int turn = 0; turn < rounds * window->size; turn++) {
        fill_operands(cell, (uint8_t *)operands, count, turn);
        MPI_Reduce_local(operands, expected, count, cell->type, op);
        if (turn % window->size == window->rank) {
            MPI_Accumulate(operands, count, cell->type, cell->target, place_of(cell), count,
                           cell->type, op, window->win);
            MPI_Win_flush_local(cell->target, window->win);
        }
    }
    expect_at_target(cell, expected, count * cell->width);
}

static void accumulate_numbers(const struct cell *cell)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_MIN, MPI_MAX};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        check_set_step("operation %zu on %zu bytes of rank %d", i, cell->width, cell->target);
        combine(cell, ops[i], 1, 3);
    }
    combine(cell, MPI_SUM, LONG_COUNT, 2);
}

static void accumulate_bits(const struct cell *cell)
{
    const MPI_Op ops[] = {MPI_BOR, MPI_BXOR, MPI_LOR, MPI_LXOR};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        check_set_step("logic %zu on %zu bytes of rank %d", i, cell->width, cell->target);
        combine(cell, ops[i], 1, 1);
    }
}

/* Every other word; those between must stay zero. */
static void accumulate_strided(const struct cell *cell)
{
    const struct window *window = cell->window;
    number operands[3];
    number expected[5] = {0};
    MPI_Datatype strided;
    MPI_Type_vector(3, 1, 2, cell->type, &strided);
    MPI_Type_commit(&strided);
    for (size_t i = 0; i < 3; i++) {
        number part = number_of(cell, (int)i + 1);
        number sum = number_of(cell, ((int)i + 1) * window->size);
        memcpy((uint8_t *)operands + i * cell->width, &part, cell->width);
        memcpy((uint8_t *)expected + 2 * i * cell->width, &sum, cell->width);
    }
    MPI_Accumulate(operands, 3, cell->type, cell->target, place_of(cell), 1, strided, MPI_SUM,
                   window->win);
    expect_at_target(cell, expected, 5 * cell->width);
    MPI_Type_free(&strided);
}

/* Adds one to the cell, and returns what it held. */
typedef number draw(const struct cell *cell);

static number fetch(const struct cell *cell, number operand, MPI_Op op)
{
    number old = {.int64 = 0};
    MPI_Fetch_and_op(&operand, &old, cell->type, cell->target, place_of(cell), op,
                     cell->window->win);
    MPI_Win_flush(cell->target, cell->window->win);
    return old;
}

static int value_of(const struct cell *cell, number held)
{
    int value = 0;
    while (!is_number(cell, &held, value)) {
        value++;
        CHECK_THAT(value <= ROUNDS * cell->window->size, "fetched 0x%llx, which nobody stored",
                   (unsigned long long)held.int64);
    }
    return value;
}

static number draw_by_sum(const struct cell *cell)
{
    return fetch(cell, number_of(cell, 1), MPI_SUM);
}

/* Of the ranks that offer the same next value, one finds the cell below it. */
static number draw_by_maximum(const struct cell *cell)
{
    for (int seen = 0;;) {
        number old = fetch(cell, number_of(cell, seen + 1), MPI_MAX);
        if (is_number(cell, &old, seen)) {
            return old;
        }
        seen = value_of(cell, old);
    }
}

static number draw_by_request(const struct cell *cell)
{
    number one = number_of(cell, 1);
    number old = {.int64 = 0};
    MPI_Request request;
    MPI_Rget_accumulate(&one, 1, cell->type, &old, 1, cell->type, cell->target, place_of(cell), 1,
                        cell->type, MPI_SUM, cell->window->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    return old;
}

static number draw_by_swap(const struct cell *cell)
{
    for (number guess = fetch(cell, number_of(cell, 0), MPI_NO_OP);;) {
        number next = number_of(cell, value_of(cell, guess) + 1);
        number old = {.int64 = 0};
        MPI_Compare_and_swap(&next, &guess, &old, cell->type, cell->target, place_of(cell),
                             cell->window->win);
        MPI_Win_flush(cell->target, cell->window->win);
        if (old.int64 == guess.int64) {
            return old;
        }
        guess = old;
    }
}

/* A lost or repeated update leaves some ticket drawn twice, or never. */
static void draw_tickets(const struct cell *cell, draw *next)
{
    int tickets = ROUNDS * cell->window->size;
    int drawn[tickets + 1];
    memset(drawn, 0, sizeof(drawn));
    for (int round = 0; round < ROUNDS; round++) {
        drawn[value_of(cell, next(cell))]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, drawn, tickets, MPI_INT, MPI_SUM, cell->window->comm);
    for (int ticket = 0; ticket < tickets; ticket++) {
        CHECK_THAT(drawn[ticket] == 1, "ticket %d was drawn %d times", ticket, drawn[ticket]);
    }
    number total = number_of(cell, tickets);
    expect_at_target(cell, &total, cell->width);
}

static void fetch_tickets(const struct cell *cell)
{
    draw_tickets(cell, draw_by_sum);
    draw_tickets(cell, draw_by_maximum);
}

static void swap_tickets(const struct cell *cell)
{
    draw_tickets(cell, draw_by_swap);
}

/* Each rank adds one to every word, so each word's old values are 0 to size - 1, once each. */
static void get_accumulate_words(const struct cell *cell)
{
    static uint8_t words[LONG_COUNT * sizeof(number)];
    static uint8_t old[LONG_COUNT * sizeof(number)];
    static int seen[LONG_COUNT];
    const struct window *window = cell->window;
    number one = number_of(cell, 1);
    number total = number_of(cell, window->size);
    for (size_t i = 0; i < LONG_COUNT; i++) {
        memcpy(words + i * cell->width, &one, cell->width);
    }
    memset(old, 0xff, sizeof(old));
    MPI_Get_accumulate(words, LONG_COUNT, cell->type, old, LONG_COUNT, cell->type, cell->target,
                       place_of(cell), LONG_COUNT, cell->type, MPI_SUM, window->win);
    MPI_Win_flush(cell->target, window->win);
    for (size_t i = 0; i < LONG_COUNT; i++) {
        number held = {.int64 = 0};
        memcpy(&held, old + i * cell->width, cell->width);
        seen[i] = 1 << value_of(cell, held);
        memcpy(words + i * cell->width, &total, cell->width);
    }
    MPI_Allreduce(MPI_IN_PLACE, seen, LONG_COUNT, MPI_INT, MPI_BOR, window->comm);
    for (size_t i = 0; i < LONG_COUNT; i++) {
        CHECK_EQUAL(seen[i], (1 << window->size) - 1);
    }
    expect_at_target(cell, words, LONG_COUNT * cell->width);
    draw_tickets(cell, draw_by_request);
}

static void accumulate(const struct window *window)
{
    for_each_cell(window, 4, accumulate_numbers);
    for_each_cell(window, 2, accumulate_bits);
    for_each_cell(window, 2, accumulate_strided);
}

static void get_accumulate(const struct window *window)
{
    for_each_cell(window, 4, get_accumulate_words);
}

static void fetch_and_op(const struct window *window)
{
    for_each_cell(window, 4, fetch_tickets);
}

static void compare_and_swap(const struct window *window)
{
    for_each_cell(window, 2, swap_tickets);
}

/* No CPU promises atomics on such a word. */
static void unaligned_word(const struct cell *aligned)
{
    struct cell cell = *aligned;
    cell.offset += cell.width / 2;
    draw_tickets(&cell, draw_by_sum);
    draw_tickets(&cell, draw_by_swap);
}

static void unaligned(const struct window *window)
{
    for_each_cell(window, 2, unaligned_word);
}

/* Only the lock keeps this read, change and write whole. */
static void mutual_exclusion(const struct window *window)
{
    int target = window->size - 1;
    for (int round = 0; round < ROUNDS; round++) {
        int count;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->win);
        MPI_Get(&count, 1, MPI_INT, target, window->starts[target], 1, MPI_INT, window->win);
        MPI_Win_flush(target, window->win);
        count++;
        MPI_Put(&count, 1, MPI_INT, target, window->starts[target], 1, MPI_INT, window->win);
        MPI_Win_unlock(target, window->win);
    }
    window_meet(window);
    CHECK_EQUAL(*(int *)window->base, window->rank == target ? ROUNDS * window->size : 0);
}

const struct window_case atomic_cases[] = {
    {"atomics/accumulate", accumulate, SLICE, ANY_FLAVOUR, USES_MESSAGES, USES_ATOMICS},
    {"atomics/get-accumulate", get_accumulate, SLICE, ANY_FLAVOUR, USES_MESSAGES, USES_ATOMICS},
    {"atomics/fetch-and-op", fetch_and_op, SLICE, ANY_FLAVOUR, USES_MESSAGES, USES_ATOMICS},
    {"atomics/compare-and-swap", compare_and_swap, SLICE, ANY_FLAVOUR, USES_MESSAGES, USES_ATOMICS},
    {"atomics/unaligned", unaligned, SLICE, ANY_FLAVOUR, USES_MESSAGES, USES_PUTS | USES_GETS},
    {"atomics/mutual-exclusion", mutual_exclusion, SLICE, ANY_FLAVOUR, 0,
     USES_PUTS | USES_GETS | USES_ATOMICS},
    {0},
};
