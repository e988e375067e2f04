/* Every predefined operation on every type that it takes, against MPI_Reduce_local. Each rank
 * accumulates to the next, whose padding and gaps must not change. */
#include <stdlib.h>
#include <string.h>

#include "test/mpi/windows/window.h"

enum {
    FILLER = 0xa5,
    WIDEST = 32, /* the extent of MPI_LONG_DOUBLE_INT */
    FEW = 7,
    MANY = 3001, /* of any pair, more than a packet holds */
    MOST_OPS = 12,
};

enum {
    ORDERED = 1,
    ARITHMETIC = 2,
    LOGICAL = 4,
    BITWISE = 8,
    LOCATING = 16,
    COPYING = 32,
    INTEGER = ORDERED | ARITHMETIC | LOGICAL | BITWISE,
};

/* A scalar, or one member of a pair or of a complex number. */
struct field {
    size_t offset;
    size_t size; /* 0 if the type has no such field */
    bool real;
};

struct element {
    const char *name;
    MPI_Datatype type;
    unsigned takes;
    size_t extent;
    struct field fields[2];
};

#define IS_REAL(c) ((c)0.5 != (c)1 && (c)0.5 != (c)0)
#define ROUND_UP(bytes, unit) (((bytes) + (unit)-1) / (unit) * (unit))
#define INT_AFTER(c) ROUND_UP(sizeof(c), sizeof(int))
#define PAIR_EXTENT(c) ROUND_UP(INT_AFTER(c) + sizeof(int), _Alignof(c))
/* clang-format off */
#define SCALAR(type, c, takes) {#type, type, takes, sizeof(c), {{0, sizeof(c), IS_REAL(c)}}}
#define COMPLEX(type, c) \
    {#type, type, ARITHMETIC, 2 * sizeof(c), {{0, sizeof(c), true}, {sizeof(c), sizeof(c), true}}}
#define PAIR(type, c)                       \
    {#type, type, LOCATING, PAIR_EXTENT(c), \
     {{0, sizeof(c), IS_REAL(c)}, {INT_AFTER(c), sizeof(int), false}}}
/* clang-format on */

static const struct element numbers[] = {
    SCALAR(MPI_SIGNED_CHAR, signed char, INTEGER),
    SCALAR(MPI_UNSIGNED_CHAR, unsigned char, INTEGER),
    SCALAR(MPI_SHORT, short, INTEGER),
    SCALAR(MPI_UINT16_T, uint16_t, INTEGER),
    SCALAR(MPI_INT, int, INTEGER),
    SCALAR(MPI_UNSIGNED, unsigned, INTEGER),
    SCALAR(MPI_LONG_LONG, long long, INTEGER),
    SCALAR(MPI_UINT64_T, uint64_t, INTEGER),
    SCALAR(MPI_AINT, MPI_Aint, ORDERED | ARITHMETIC | BITWISE),
    SCALAR(MPI_BYTE, uint8_t, BITWISE),
    SCALAR(MPI_CHAR, char, 0),
    SCALAR(MPI_C_BOOL, bool, LOGICAL),
    SCALAR(MPI_FLOAT, float, ORDERED | ARITHMETIC),
    SCALAR(MPI_DOUBLE, double, ORDERED | ARITHMETIC),
    SCALAR(MPI_LONG_DOUBLE, long double, ORDERED | ARITHMETIC),
    COMPLEX(MPI_C_FLOAT_COMPLEX, float),
    COMPLEX(MPI_C_DOUBLE_COMPLEX, double),
    COMPLEX(MPI_C_LONG_DOUBLE_COMPLEX, long double),
};

static const struct element pairs[] = {
    PAIR(MPI_2INT, int),      PAIR(MPI_FLOAT_INT, float), PAIR(MPI_DOUBLE_INT, double),
    PAIR(MPI_LONG_INT, long), PAIR(MPI_SHORT_INT, short), PAIR(MPI_LONG_DOUBLE_INT, long double),
};

static const struct operation {
    const char *name;
    MPI_Op op;
    unsigned kind;
} operations[] = {
    {"MAX", MPI_MAX, ORDERED},         {"MIN", MPI_MIN, ORDERED},
    {"SUM", MPI_SUM, ARITHMETIC},      {"PROD", MPI_PROD, ARITHMETIC},
    {"LAND", MPI_LAND, LOGICAL},       {"LOR", MPI_LOR, LOGICAL},
    {"LXOR", MPI_LXOR, LOGICAL},       {"BAND", MPI_BAND, BITWISE},
    {"BOR", MPI_BOR, BITWISE},         {"BXOR", MPI_BXOR, BITWISE},
    {"MAXLOC", MPI_MAXLOC, LOCATING},  {"MINLOC", MPI_MINLOC, LOCATING},
    {"REPLACE", MPI_REPLACE, COPYING}, {"NO_OP", MPI_NO_OP, COPYING},
};

/* One epoch, in which each operation that the element takes has its own area of the window. */
struct trial {
    const struct window *window;
    const struct element *element;
    int count;
    int stride;   /* in elements, at the target */
    bool fetches; /* the old values too */
};

#define STORE_AS(c, place, value) memcpy(place, &(c){(c)(value)}, sizeof(c))

static void store(const struct field *field, uint8_t *place, int value)
{
    if (field->real && field->size == sizeof(float)) {
        STORE_AS(float, place, value);
    } else if (field->real && field->size == sizeof(double)) {
        STORE_AS(double, place, value);
    } else if (field->real) {
        STORE_AS(long double, place, value);
    } else {
        memcpy(place, &(int64_t){value}, field->size); /* both platforms are little-endian */
    }
}

/* A long double has padding of its own. */
static bool fields_equal(const struct field *field, const uint8_t *left, const uint8_t *right)
{
    long double values[2];
    if (field->size != sizeof(long double)) {
        return memcmp(left, right, field->size) == 0;
    }
    memcpy(&values[0], left, field->size);
    memcpy(&values[1], right, field->size);
    return values[0] == values[1];
}

/* The values have both signs, zeros and ties. A pair's index needs more than 16 bits. */
static void fill(const struct trial *trial, uint8_t *bytes, int stride, int seed)
{
    const struct element *element = trial->element;
    memset(bytes, FILLER, (size_t)trial->count * stride * element->extent);
    for (int i = 0; i < trial->count; i++, bytes += stride * element->extent) {
        int value = (i * (2 + seed % 3) + seed) % 7 - 3;
        int second = element->takes == LOCATING ? 70000 * (seed + 1) + i : (i + seed) % 5;
        store(&element->fields[0], bytes, element->type == MPI_C_BOOL ? value > 0 : value);
        store(&element->fields[1], bytes + element->fields[1].offset, second);
    }
}

static void expect(const struct trial *trial, uint8_t *actual, int stride, const uint8_t *expected)
{
    const struct element *element = trial->element;
    for (size_t i = 0; i < (size_t)trial->count; i++) {
        for (const struct field *field = element->fields; field < element->fields + 2; field++) {
            uint8_t *place = actual + i * stride * element->extent + field->offset;
            CHECK_THAT(fields_equal(field, place, expected + i * element->extent + field->offset),
                       "element %zu is wrong at offset %zu", i, field->offset);
            memset(place, FILLER, field->size);
        }
    }
    for (size_t at = 0; at < (size_t)trial->count * stride * element->extent; at++) {
        CHECK_THAT(actual[at] == FILLER, "byte %zu, which is no element's, was written", at);
    }
}

static size_t area_bytes(const struct trial *trial)
{
    return (size_t)trial->count * trial->stride * WIDEST;
}

static int target_seed(int rank)
{
    return 2 * rank;
}

static int origin_seed(int rank)
{
    return 2 * rank + 1;
}

static void start(const struct trial *trial, MPI_Op op, size_t area, const uint8_t *operands,
                  uint8_t *old)
{
    const struct window *window = trial->window;
    int target = window_next(window);
    MPI_Aint place = window->starts[target] + (MPI_Aint)(area * area_bytes(trial));
    MPI_Datatype type = trial->element->type;
    MPI_Datatype remote = type;
    int count = trial->count;
    int remote_count = trial->stride == 1 ? count : 1;
    if (trial->stride > 1) {
        MPI_Type_vector(count, 1, trial->stride, type, &remote);
        MPI_Type_commit(&remote);
    }
    if (!trial->fetches) {
        MPI_Accumulate(operands, count, type, target, place, remote_count, remote, op, window->win);
    } else if (count == 1) {
        MPI_Fetch_and_op(operands, old, type, target, place, op, window->win);
    } else {
        MPI_Get_accumulate(operands, count, type, old, count, type, target, place, remote_count,
                           remote, op, window->win);
    }
    if (remote != type) {
        MPI_Type_free(&remote);
    }
}

static void check(const struct trial *trial, MPI_Op op, size_t area, uint8_t *old)
{
    static _Alignas(WIDEST) uint8_t operands[MANY * WIDEST];
    static _Alignas(WIDEST) uint8_t expected[MANY * WIDEST];
    const struct window *window = trial->window;
    fill(trial, operands, 1, origin_seed(window_previous(window)));
    fill(trial, expected, 1, target_seed(window->rank));
    if (op != MPI_REPLACE && op != MPI_NO_OP) {
        MPI_Reduce_local(operands, expected, trial->count, trial->element->type, op);
    }
    expect(trial, window->base + area * area_bytes(trial), trial->stride,
           op == MPI_REPLACE ? operands : expected);
    if (trial->fetches) {
        fill(trial, expected, 1, target_seed(window_next(window)));
        expect(trial, old, 1, expected);
    }
}

static size_t choose_operations(const struct trial *trial, const struct operation **chosen)
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        if (operations[i].kind & (trial->element->takes | COPYING) &&
            (trial->fetches || operations[i].op != MPI_NO_OP)) {
            chosen[count++] = &operations[i];
        }
    }
    return count;
}

static void run_trial(const struct trial *trial)
{
    const struct window *window = trial->window;
    const struct operation *chosen[MOST_OPS];
    size_t count = choose_operations(trial, chosen);
    size_t bytes = area_bytes(trial);
    uint8_t *operands = malloc((count + 1) * bytes);
    CHECK(operands != NULL && count * bytes <= window->slice);
    uint8_t *old = operands + bytes;
    memset(old, FILLER, count * bytes);
    fill(trial, operands, 1, origin_seed(window->rank));
    for (size_t i = 0; i < count; i++) {
        fill(trial, window->base + i * bytes, trial->stride, target_seed(window->rank));
    }
    MPI_Win_fence(0, window->win);
    for (size_t i = 0; i < count; i++) {
        start(trial, chosen[i]->op, i, operands, old + i * bytes);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    for (size_t i = 0; i < count; i++) {
        check_set_step("%s on %d of %s, stride %d%s", chosen[i]->name, trial->count,
                       trial->element->name, trial->stride, trial->fetches ? ", fetching" : "");
        check(trial, chosen[i]->op, i, old + i * bytes);
    }
    free(operands);
}

static void reduce_numbers(const struct window *window)
{
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        run_trial(&(struct trial){window, &numbers[i], 1, 1, true});
        run_trial(&(struct trial){window, &numbers[i], FEW, 1, false});
        run_trial(&(struct trial){window, &numbers[i], FEW, 2, true});
    }
}

/* Most pairs are padded, so their packed size is not their extent. */
static void reduce_pairs(const struct window *window)
{
    static const int counts[] = {1, FEW, MANY};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        for (size_t j = 0; j < COUNT_OF(counts); j++) {
            run_trial(&(struct trial){window, &pairs[i], counts[j], 1 + (int)j % 2, true});
            run_trial(&(struct trial){window, &pairs[i], counts[j], 2 - (int)j % 2, false});
        }
    }
}

const struct window_case reduction_cases[] = {
    {"reductions/numbers", reduce_numbers, 8 * KIB, NOT_SHARED, USES_MESSAGES, 0},
    {"reductions/pairs", reduce_pairs, 4 * 2 * MANY *WIDEST, ANY_FLAVOUR, USES_MESSAGES, 0},
    {0},
};
