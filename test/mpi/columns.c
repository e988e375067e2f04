/* Evenly spaced words, which are packed without Open MPI's convertor, against a plain loop. */
#include <stdlib.h>
#include <string.h>

#include "perf/pattern.h"
#include "test/mpi/message.h"
#include "test/mpi/random_types.h"

enum {
    UNIT = 16 * 24, /* every row's size divides this */
    MARGIN = 64,
    BLANK_SEED = 1,
    STARTS = 2,
    TAG = 1
};

struct grid {
    int word;
    int row_words;
    int rows;
    MPI_Aint word_stride;
    MPI_Aint row_stride;
    MPI_Aint first; /* in `memory` */
    size_t size;
    uint8_t *memory;
};

/* Strides may be negative and unaligned. */
static struct grid random_grid(int bytes, uint64_t *seed)
{
    struct grid grid = {.word = 4 << draw_below(seed, 3)};
    grid.row_words = (int[]){1, 3, 8, 24, bytes / grid.word}[draw_below(seed, 5)];
    grid.rows = bytes / grid.word / grid.row_words;
    MPI_Aint across = grid.word + 1 + draw_below(seed, 20);
    MPI_Aint down = across * grid.row_words + draw_below(seed, 9);
    bool leftwards = draw_below(seed, 4) == 0;
    bool upwards = draw_below(seed, 4) == 0;
    grid.word_stride = leftwards ? -across : across;
    grid.row_stride = upwards ? -down : down;
    grid.first = MARGIN + (leftwards ? across * (grid.row_words - 1) : 0) +
                 (upwards ? down * (grid.rows - 1) : 0);
    grid.size = (size_t)(down * grid.rows) + 2 * (size_t)MARGIN;
    grid.memory = malloc(grid.size);
    CHECK(grid.memory != NULL);
    return grid;
}

static size_t offset_of_byte(const struct grid *grid, int position)
{
    int word = position / grid->word;
    return (size_t)(grid->first + word / grid->row_words * grid->row_stride +
                    word % grid->row_words * grid->word_stride + position % grid->word);
}

/* One row, whose displacement counts from `origin`. */
static MPI_Datatype row_type(const struct grid *grid, const void *origin)
{
    MPI_Aint displacement = (MPI_Aint)((uintptr_t)grid->memory - (uintptr_t)origin) + grid->first;
    MPI_Datatype word;
    MPI_Datatype vector;
    MPI_Datatype row;
    MPI_Type_create_hindexed_block(1, grid->word, &displacement, MPI_BYTE, &word);
    MPI_Type_create_hvector(grid->row_words, 1, grid->word_stride, word, &vector);
    MPI_Type_create_resized(vector, 0, grid->row_stride, &row);
    MPI_Type_commit(&row);
    MPI_Type_free(&vector);
    MPI_Type_free(&word);
    return row;
}

static void expect_words(struct grid *from, const struct grid *to, int bytes, uint64_t seed)
{
    uint8_t *expected = malloc(to->size);
    CHECK(expected != NULL);
    pattern_fill(expected, to->size, BLANK_SEED, 0);
    pattern_fill(from->memory, from->size, seed, 0);
    for (int position = 0; position < bytes; position++) {
        expected[offset_of_byte(to, position)] = from->memory[offset_of_byte(from, position)];
    }
    CHECK(memcmp(to->memory, expected, to->size) == 0);
    free(expected);
}

/* The sender may leave rows out, so that the message ends anywhere in the receiver's grid. */
static void move_words(const struct test *test, int bytes, uint64_t *seed)
{
    struct grid from = random_grid(bytes, seed);
    struct grid to = random_grid(bytes, seed);
    int rows = from.rows - draw_below(seed, from.rows < 4 ? 1 : 4);
    struct grid *own = test->sender ? &from : &to;
    void *origin = draw_below(seed, 2) ? own->memory : MPI_BOTTOM;
    MPI_Datatype type = row_type(own, origin);
    MPI_Request request;
    if (test->sender) {
        MPI_Send_init(origin, rows, type, test->peer, TAG, MPI_COMM_WORLD, &request);
    } else {
        MPI_Recv_init(origin, to.rows, type, test->peer, TAG, MPI_COMM_WORLD, &request);
    }
    for (int start = 0; start < STARTS; start++) {
        pattern_fill(own->memory, own->size, test->sender ? *seed + start : BLANK_SEED, 0);
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (test->receiver) {
            expect_words(&from, &to, rows * from.row_words * from.word, *seed + start);
        }
    }
    MPI_Request_free(&request);
    MPI_Type_free(&type);
    free(from.memory);
    free(to.memory);
}

static void random_columns(const struct test *test)
{
    uint64_t first = setting("FIRST_SEED", 1);
    for (uint64_t number = first; number < first + setting("SEEDS", 100); number++) {
        uint64_t seed = number * 0x9e3779b97f4a7c15U;
        check_set_step("FIRST_SEED=%llu", (unsigned long long)number);
        move_words(test, (int)(protocol_sizes[number % PROTOCOL_COUNT] / UNIT + 1) * UNIT, &seed);
    }
}

const struct test_case column_cases[] = {
    {"packing/columns", SCOPE_PAIR, random_columns},
    {0},
};
