/*
 * Random collectives against a plain reference. Every word is a function of the call, its rank and
 * its index, so each rank can work out what it should get. Ranks lay the words out differently.
 */
#include <sched.h>
#include <time.h>

#include "test/mpi/coll/cases.h"

enum {
    CALLS_PER_SEED = 40,
    GUARD = 0x5a5a5a5a,
    MARGIN = 4 /* guard words at each end */
};

/* The data is pairs of words. */
static const struct layout {
    int first, second, extent; /* in words */
} layouts[] = {{0, 1, 2}, {0, 1, 2}, {0, 2, 3}, {1, 0, 2}, {3, 4, 2}, {-2, 1, 5}};

enum fold {
    SUM,
    MAXLOC,
    USER_XOR,
    USER_COMPOSE, /* of maps x -> ax + b, which does not commute */
    FOLDS
};

typedef struct pair {
    uint32_t a, b;
} pair;

struct buffer {
    const struct layout *layout;
    MPI_Datatype type;
    size_t pairs;
    uint32_t *words;
    uint32_t *base;
};

struct call {
    MPI_Comm comm;
    int rank, size, root;
    uint64_t key;
    uint64_t shared_seed; /* for what all ranks must draw alike */
    uint64_t own_seed;
    size_t pairs; /* in a block */
    bool in_place;
    enum fold fold;
    bool is_plain; /* predefined types only */
};

static _Thread_local const struct layout *folded_layout;

/* Small enough to tie, and positive as an int. */
static pair value_at(const struct call *call, int rank, size_t index)
{
    uint64_t bits = scramble(call->key + ((uint64_t)rank << 32) + index);
    return (pair){(uint32_t)(bits >> (call->fold == MAXLOC ? 62 : 40)) | 1, bits & 0xffffff};
}

static pair fold_pairs(enum fold fold, pair left, pair right)
{
    switch (fold) {
    case SUM:
        return (pair){left.a + right.a, left.b + right.b};
    case MAXLOC:
        return left.a > right.a || (left.a == right.a && left.b < right.b) ? left : right;
    case USER_XOR:
        return (pair){left.a ^ right.a, left.b ^ right.b};
    default:
        return (pair){left.a * right.a, left.a * right.b + left.b};
    }
}

static void apply(enum fold fold, const uint32_t *in, uint32_t *total, int count)
{
    const struct layout *at = folded_layout;
    for (int i = 0; i < count; i++, in += at->extent, total += at->extent) {
        pair result = fold_pairs(fold, (pair){in[at->first], in[at->second]},
                                 (pair){total[at->first], total[at->second]});
        total[at->first] = result.a;
        total[at->second] = result.b;
    }
}

/* NOLINTBEGIN(readability-non-const-parameter): MPI_User_function */
static void user_xor(void *in, void *total, int *count, __attribute__((unused)) MPI_Datatype *type)
{
    apply(USER_XOR, in, total, *count);
}

static void user_compose(void *in, void *total, int *count,
                         __attribute__((unused)) MPI_Datatype *type)
{
    apply(USER_COMPOSE, in, total, *count);
}
/* NOLINTEND(readability-non-const-parameter) */

/* ---- Buffers ---- */

static const struct layout *draw_layout(struct call *call)
{
    return call->is_plain ? layouts : &DRAW_FROM(&call->own_seed, layouts);
}

static size_t words_in(const struct buffer *buffer)
{
    return buffer->pairs * (size_t)buffer->layout->extent + 2 * (size_t)MARGIN;
}

static struct buffer open_buffer(const struct layout *layout, size_t pairs)
{
    struct buffer buffer = {layout, .pairs = pairs};
    MPI_Datatype both;
    MPI_Type_create_indexed_block(2, 1, (int[]){layout->first, layout->second}, MPI_UNSIGNED,
                                  &both);
    MPI_Type_create_resized(both, 0, layout->extent * (MPI_Aint)sizeof(uint32_t), &buffer.type);
    MPI_Type_commit(&buffer.type);
    MPI_Type_free(&both);
    buffer.words = allocate_zeroed(words_in(&buffer), sizeof(uint32_t));
    buffer.base = buffer.words + MARGIN;
    for (size_t i = 0; i < words_in(&buffer); i++) {
        buffer.words[i] = GUARD;
    }
    return buffer;
}

static void put_pair(struct buffer *buffer, size_t index, pair value)
{
    uint32_t *at = buffer->base + index * (size_t)buffer->layout->extent;
    at[buffer->layout->first] = value.a;
    at[buffer->layout->second] = value.b;
}

/* Fills `count` pairs from `place` on with a rank's values from `first` on. */
static void fill(const struct call *call, struct buffer *buffer, size_t place, size_t count,
                 int rank, size_t first)
{
    for (size_t i = 0; i < count; i++) {
        put_pair(buffer, place + i, value_at(call, rank, first + i));
    }
}

static void close_buffer(struct buffer *buffer)
{
    MPI_Type_free(&buffer->type);
    free(buffer->words);
}

/* Gaps and margins too. */
static void check_and_close(struct buffer *actual, struct buffer *expected)
{
    for (size_t i = 0; i < words_in(actual); i++) {
        CHECK_THAT(actual->words[i] == expected->words[i], "word %zu is %x, not %x", i,
                   actual->words[i], expected->words[i]);
    }
    close_buffer(actual);
    close_buffer(expected);
}

/* ---- Operations ---- */

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Fake nodes share a clock. */
static void run_barrier(struct call *call)
{
    double entered = now();
    MPI_Barrier(call->comm);
    double left = now();
    MPI_Allreduce(MPI_IN_PLACE, &entered, 1, MPI_DOUBLE, MPI_MAX, call->comm);
    CHECK_THAT(entered <= left, "a rank entered %g s after this one left", entered - left);
}

static void run_bcast(struct call *call)
{
    const struct layout *layout = draw_layout(call);
    struct buffer data = open_buffer(layout, call->pairs),
                  expected = open_buffer(layout, call->pairs);
    bool as_words = layout == layouts;
    fill(call, &data, 0, call->rank == call->root ? call->pairs : 0, call->root, 0);
    fill(call, &expected, 0, call->pairs, call->root, 0);
    MPI_Bcast(data.base, (int)call->pairs * (as_words ? 2 : 1), as_words ? MPI_UNSIGNED : data.type,
              call->root, call->comm);
    check_and_close(&data, &expected);
}

static void run_blocks(struct call *call, bool is_alltoall)
{
    size_t block = call->pairs, all = block * (size_t)call->size, own = block * (size_t)call->rank;
    const struct layout *layout = draw_layout(call);
    struct buffer input = open_buffer(draw_layout(call), is_alltoall ? all : block);
    struct buffer output = open_buffer(layout, all), expected = open_buffer(layout, all);
    fill(call, call->in_place ? &output : &input, call->in_place && !is_alltoall ? own : 0,
         input.pairs, call->rank, 0);
    for (int rank = 0; rank < call->size; rank++) {
        fill(call, &expected, block * (size_t)rank, block, rank, is_alltoall ? own : 0);
    }
    (is_alltoall ? MPI_Alltoall : MPI_Allgather)(call->in_place ? MPI_IN_PLACE : input.base,
                                                 (int)block, input.type, output.base, (int)block,
                                                 output.type, call->comm);
    close_buffer(&input);
    check_and_close(&output, &expected);
}

static void fill_folded(const struct call *call, struct buffer *expected)
{
    for (size_t i = 0; i < call->pairs; i++) {
        pair total = value_at(call, 0, i);
        for (int rank = 1; rank < call->size; rank++) {
            total = fold_pairs(call->fold, total, value_at(call, rank, i));
        }
        put_pair(expected, i, total);
    }
}

static void run_reduction(struct call *call, bool to_all)
{
    call->is_plain |= call->fold <= MAXLOC;
    folded_layout = draw_layout(call);
    struct buffer input = open_buffer(folded_layout, call->pairs);
    struct buffer output = open_buffer(folded_layout, call->pairs);
    struct buffer expected = open_buffer(folded_layout, call->pairs);
    bool gets_result = to_all || call->rank == call->root;
    bool in_place = call->in_place && gets_result;
    fill(call, in_place ? &output : &input, 0, call->pairs, call->rank, 0);
    MPI_Op op = call->fold == SUM ? MPI_SUM : MPI_MAXLOC;
    MPI_Datatype type = call->fold == SUM      ? MPI_UNSIGNED
                        : call->fold == MAXLOC ? MPI_2INT
                                               : input.type;
    int count = (int)call->pairs * (call->fold == SUM ? 2 : 1);
    if (call->fold >= USER_XOR) {
        MPI_Op_create(call->fold == USER_XOR ? user_xor : user_compose, call->fold == USER_XOR,
                      &op);
    }
    const void *from = in_place ? MPI_IN_PLACE : input.base;
    if (to_all) {
        MPI_Allreduce(from, output.base, count, type, op, call->comm);
    } else {
        MPI_Reduce(from, gets_result ? output.base : NULL, count, type, op, call->root, call->comm);
    }
    if (call->fold >= USER_XOR) {
        MPI_Op_free(&op);
    }
    if (gets_result) {
        fill_folded(call, &expected);
    }
    close_buffer(&input);
    check_and_close(&output, &expected);
}

/* ---- Drawing ---- */

/* Powers of two are where methods change, so a size is often one of them, or next to one. */
static size_t draw_pairs(uint64_t *seed, size_t most)
{
    int bits = draw_below(seed, 65 - __builtin_clzll(most | 1));
    int pairs = draw_one_in(seed, 2) ? (1 << bits) + draw_between(seed, -1, 1)
                                     : draw_between(seed, 0, 1 << bits);
    return (size_t)pairs < most ? (size_t)pairs : most;
}

static void run_call(struct call call, uint64_t seed, size_t largest, bool is_alone)
{
    static const char *const names[] = {"barrier",   "bcast",     "reduce",
                                        "allreduce", "allgather", "alltoall"};
    uint64_t *shared = &call.shared_seed;
    int operation = draw_below(shared, COUNT_OF(names));
    call.key = draw_bits(shared);
    call.own_seed = call.key + (uint64_t)call.rank;
    call.pairs =
        draw_pairs(shared, largest / sizeof(pair) / (size_t)(operation > 3 ? call.size : 1));
    call.root = draw_below(shared, call.size);
    call.in_place = draw_one_in(shared, 3);
    call.fold = draw_one_in(shared, 3) ? SUM : draw_below(shared, FOLDS);
    call.is_plain = draw_one_in(shared, 3);
    if (is_alone) {
        check_set_step("seed %llu: %s of %zu pairs on %d ranks, root %d, fold %d, in place %d",
                       (unsigned long long)seed, names[operation], call.pairs, call.size, call.root,
                       call.fold, call.in_place);
    }
    if (draw_one_in(&call.own_seed, 4)) {
        sched_yield();
    }
    if (operation == 0) {
        run_barrier(&call);
    } else if (operation == 1) {
        run_bcast(&call);
    } else if (operation <= 3) {
        run_reduction(&call, operation == 3);
    } else {
        run_blocks(&call, operation == 5);
    }
}

/* A part of the world or all of it, shuffled or in order. */
MPI_Comm model_communicator(uint64_t seed)
{
    uint64_t own = scramble(draw_bits(&seed) + (uint64_t)world_rank);
    MPI_Comm comm;
    int color = draw_one_in(&seed, 3) ? own % 3 == 0 : 0;
    MPI_Comm_split(MPI_COMM_WORLD, color, draw_one_in(&seed, 3) ? (int)(own >> 40) : 0, &comm);
    return comm;
}

void model_run(MPI_Comm comm, uint64_t seed, size_t largest, bool is_alone)
{
    uint64_t state = scramble(seed);
    struct call call = {.comm = comm};
    MPI_Comm_rank(comm, &call.rank);
    MPI_Comm_size(comm, &call.size);
    for (int i = 0; i < CALLS_PER_SEED; i++) {
        call.shared_seed = draw_bits(&state);
        run_call(call, seed, largest, is_alone);
    }
}

/* Takes the first seed, the number of seeds, and the most KiB in a buffer. */
void case_model(char **arguments)
{
    int first = number_in(arguments[0]);
    for (int seed = first; seed < first + number_in(arguments[1]); seed++) {
        MPI_Comm comm = model_communicator((uint64_t)seed);
        model_run(comm, (uint64_t)seed, (size_t)number_in(arguments[2]) * KIB, true);
        MPI_Comm_free(&comm);
    }
}
