#include "test/mpi/rma_model/elements.h"

#include <float.h>
#include <string.h>

enum {
    ORDERED = 1 << REDUCE_MAX | 1 << REDUCE_MIN,
    ARITHMETIC = 1 << REDUCE_SUM | 1 << REDUCE_PROD,
    LOGICAL = 1 << REDUCE_LAND | 1 << REDUCE_LOR | 1 << REDUCE_LXOR,
    BITWISE = 1 << REDUCE_BAND | 1 << REDUCE_BOR | 1 << REDUCE_BXOR,
    LOCATING = 1 << REDUCE_MAXLOC | 1 << REDUCE_MINLOC,
    ADDRESS = ORDERED | ARITHMETIC | BITWISE,
    INTEGER = ADDRESS | LOGICAL,

    /* x86 keeps 80 bits in 16 bytes. */
    LONG_DOUBLE_BYTES = LDBL_MANT_DIG == 64 ? 10 : sizeof(long double),
    /* A larger value is only multiplied by a unit, so that it stays exact in a float. */
    GROWTH_LIMIT = 1024
};

/* clang-format off */
#define SCALAR(type, c_type, representation, reductions) \
    {#type, type, representation, reductions, sizeof(c_type), 0, sizeof(c_type), _Alignof(c_type)}
#define PAIR_OF(c_type) struct { c_type value; int index; }
#define PAIR(type, c_type, representation) \
    {#type, type, representation, LOCATING, sizeof(c_type), offsetof(PAIR_OF(c_type), index), \
     sizeof(PAIR_OF(c_type)), _Alignof(PAIR_OF(c_type))}
#define NAMED(handle) {#handle, handle}
/* clang-format on */

static const struct element elements[] = {
    SCALAR(MPI_SIGNED_CHAR, signed char, AS_SIGNED, INTEGER),
    SCALAR(MPI_SHORT, short, AS_SIGNED, INTEGER),
    SCALAR(MPI_INT, int, AS_SIGNED, INTEGER),
    SCALAR(MPI_LONG, long, AS_SIGNED, INTEGER),
    SCALAR(MPI_LONG_LONG, long long, AS_SIGNED, INTEGER),
    SCALAR(MPI_INT8_T, int8_t, AS_SIGNED, INTEGER),
    SCALAR(MPI_INT16_T, int16_t, AS_SIGNED, INTEGER),
    SCALAR(MPI_INT32_T, int32_t, AS_SIGNED, INTEGER),
    SCALAR(MPI_INT64_T, int64_t, AS_SIGNED, INTEGER),
    SCALAR(MPI_UNSIGNED_CHAR, unsigned char, AS_UNSIGNED, INTEGER),
    SCALAR(MPI_UNSIGNED_SHORT, unsigned short, AS_UNSIGNED, INTEGER),
    SCALAR(MPI_UNSIGNED, unsigned, AS_UNSIGNED, INTEGER),
    SCALAR(MPI_UNSIGNED_LONG, unsigned long, AS_UNSIGNED, INTEGER),
    SCALAR(MPI_UNSIGNED_LONG_LONG, unsigned long long, AS_UNSIGNED, INTEGER),
    SCALAR(MPI_UINT8_T, uint8_t, AS_UNSIGNED, INTEGER),
    SCALAR(MPI_UINT16_T, uint16_t, AS_UNSIGNED, INTEGER),
    SCALAR(MPI_UINT32_T, uint32_t, AS_UNSIGNED, INTEGER),
    SCALAR(MPI_UINT64_T, uint64_t, AS_UNSIGNED, INTEGER),
    SCALAR(MPI_AINT, MPI_Aint, AS_SIGNED, ADDRESS),
    SCALAR(MPI_OFFSET, MPI_Offset, AS_SIGNED, ADDRESS),
    SCALAR(MPI_COUNT, MPI_Count, AS_SIGNED, ADDRESS),
    SCALAR(MPI_BYTE, uint8_t, AS_UNSIGNED, BITWISE),
    SCALAR(MPI_C_BOOL, bool, AS_BOOL, LOGICAL),
    SCALAR(MPI_CHAR, char, AS_UNSIGNED, 0),
    SCALAR(MPI_WCHAR, wchar_t, AS_UNSIGNED, 0),
    SCALAR(MPI_FLOAT, float, AS_REAL, ORDERED | ARITHMETIC),
    SCALAR(MPI_DOUBLE, double, AS_REAL, ORDERED | ARITHMETIC),
    SCALAR(MPI_LONG_DOUBLE, long double, AS_REAL, ORDERED | ARITHMETIC),
    SCALAR(MPI_C_FLOAT_COMPLEX, float _Complex, AS_COMPLEX, ARITHMETIC),
    SCALAR(MPI_C_DOUBLE_COMPLEX, double _Complex, AS_COMPLEX, ARITHMETIC),
    SCALAR(MPI_C_LONG_DOUBLE_COMPLEX, long double _Complex, AS_COMPLEX, ARITHMETIC),
    PAIR(MPI_SHORT_INT, short, AS_SIGNED),
    PAIR(MPI_2INT, int, AS_SIGNED),
    PAIR(MPI_LONG_INT, long, AS_SIGNED),
    PAIR(MPI_FLOAT_INT, float, AS_REAL),
    PAIR(MPI_DOUBLE_INT, double, AS_REAL),
    PAIR(MPI_LONG_DOUBLE_INT, long double, AS_REAL),
};

/* In the order of enum reduction. */
static const struct {
    const char *name;
    MPI_Op handle;
} reductions[REDUCTIONS] = {
    NAMED(MPI_MAX),    NAMED(MPI_MIN),    NAMED(MPI_SUM),     NAMED(MPI_PROD),  NAMED(MPI_LAND),
    NAMED(MPI_LOR),    NAMED(MPI_LXOR),   NAMED(MPI_BAND),    NAMED(MPI_BOR),   NAMED(MPI_BXOR),
    NAMED(MPI_MAXLOC), NAMED(MPI_MINLOC), NAMED(MPI_REPLACE), NAMED(MPI_NO_OP),
};

static bool tried[COUNT_OF(elements)][REDUCTIONS];

MPI_Op reduction_handle(enum reduction reduction)
{
    return reductions[reduction].handle;
}

const char *reduction_name(enum reduction reduction)
{
    return reductions[reduction].name;
}

int reductions_untried(void)
{
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(elements); i++) {
        for (enum reduction reduction = 0; reduction < REDUCTIONS; reduction++) {
            count += element_allows(&elements[i], reduction) && !tried[i][reduction];
        }
    }
    return count;
}

const struct element *element_draw(uint64_t *seed)
{
    return &DRAW_FROM(seed, elements);
}

bool element_allows(const struct element *element, enum reduction reduction)
{
    return reduction >= REDUCE_REPLACE || element->reductions & 1U << reduction;
}

bool element_allows_swap(const struct element *element)
{
    return element->reductions & (LOGICAL | BITWISE);
}

static bool is_floating(const struct element *element)
{
    return element->representation == AS_REAL || element->representation == AS_COMPLEX;
}

/* Extends the sign of a signed type. EFA's machines are all little-endian. */
static uint64_t load_integer(const struct element *element, const uint8_t *value)
{
    bool negative = element->representation == AS_SIGNED && value[element->value_size - 1] & 0x80;
    uint64_t bits = negative ? UINT64_MAX : 0;
    memcpy(&bits, value, (size_t)element->value_size);
    return bits;
}

static void store_integer(const struct element *element, uint8_t *value, uint64_t bits)
{
    memcpy(value, &bits, (size_t)element->value_size);
}

union real {
    float as_float;
    double as_double;
    long double as_long_double;
};

static long double load_real(const uint8_t *value, size_t size)
{
    union real real;
    memcpy(&real, value, size);
    if (size == sizeof(float)) {
        return real.as_float;
    }
    return size == sizeof(double) ? real.as_double : real.as_long_double;
}

static void store_real(uint8_t *value, size_t size, long double number)
{
    union real real;
    number = number == 0 ? 0 : number;
    if (size == sizeof(float)) {
        real.as_float = (float)number;
    } else if (size == sizeof(double)) {
        real.as_double = (double)number;
    } else {
        real.as_long_double = number;
    }
    memset(value, 0, size);
    memcpy(value, &real, size < LONG_DOUBLE_BYTES ? size : LONG_DOUBLE_BYTES);
}

/* Any floating-point value. A real one has no imaginary part. */
struct number {
    long double re, im;
};

static struct number load_number(const struct element *element, const uint8_t *value)
{
    size_t size = (size_t)element->value_size;
    if (element->representation == AS_REAL) {
        return (struct number){load_real(value, size), 0};
    }
    return (struct number){load_real(value, size / 2), load_real(value + size / 2, size / 2)};
}

static void store_number(const struct element *element, uint8_t *value, struct number number)
{
    size_t size = (size_t)element->value_size;
    if (element->representation == AS_REAL) {
        store_real(value, size, number.re);
    } else {
        store_real(value, size / 2, number.re);
        store_real(value + size / 2, size / 2, number.im);
    }
}

static int load_index(const struct element *element, const uint8_t *value)
{
    int index;
    memcpy(&index, value + element->index_offset, sizeof(index));
    return index;
}

void element_normalise(const struct element *element, uint8_t *value)
{
    if (is_floating(element)) {
        store_number(element, value, load_number(element, value));
    }
}

void element_copy(const struct element *element, uint8_t *to, const uint8_t *from)
{
    memcpy(to, from, (size_t)element->value_size);
    if (element->index_offset) {
        memcpy(to + element->index_offset, from + element->index_offset, sizeof(int));
    }
}

static uint64_t draw_integer(const struct element *element, uint64_t *seed)
{
    uint64_t sign_bit = (uint64_t)1 << (8 * element->value_size - 1);
    uint64_t near_zero = (uint64_t)draw_between(seed, -2, 2);
    switch (draw_below(seed, 4)) {
    case 0:
        return near_zero;
    case 1:
        return sign_bit + near_zero;
    default:
        return draw_bits(seed);
    }
}

void element_draw_value(const struct element *element, uint64_t *seed, uint8_t *value)
{
    if (is_floating(element)) {
        int quarters = draw_one_in(seed, 2) ? 2 : 256; /* the narrow range makes ties */
        struct number number;
        number.re = draw_between(seed, -quarters, quarters) / 4.0L;
        number.im = draw_between(seed, -quarters, quarters) / 4.0L;
        store_number(element, value, number);
    } else if (element->representation == AS_BOOL) {
        store_integer(element, value, draw_one_in(seed, 2));
    } else {
        store_integer(element, value, draw_integer(element, seed));
    }
    if (element->index_offset) {
        int index = draw_between(seed, -100000, 100000);
        memcpy(value + element->index_offset, &index, sizeof(index));
    }
}

static struct number draw_factor(const struct element *element, uint64_t *seed,
                                 struct number target)
{
    static const struct number real[] = {{1, 0}, {-1, 0}, {2, 0}, {-3, 0}};
    static const struct number complex[] = {{0, 1}, {-1, 0}, {2, -1}, {-1, 3}};
    bool may_grow = target.re * target.re + target.im * target.im < GROWTH_LIMIT * GROWTH_LIMIT;
    int choice = draw_below(seed, may_grow ? 4 : 2);
    return element->representation == AS_REAL ? real[choice] : complex[choice];
}

void element_draw_operand(const struct element *element, uint64_t *seed, enum reduction reduction,
                          const uint8_t *target, uint8_t *operand)
{
    if (is_floating(element) && reduction == REDUCE_PROD) {
        store_number(element, operand, draw_factor(element, seed, load_number(element, target)));
    } else {
        element_draw_value(element, seed, operand);
    }
}

static bool is_less(const struct element *element, const uint8_t *left, const uint8_t *right)
{
    if (is_floating(element)) {
        return load_number(element, left).re < load_number(element, right).re;
    }
    uint64_t bias = element->representation == AS_SIGNED ? (uint64_t)1 << 63 : 0;
    return load_integer(element, left) + bias < load_integer(element, right) + bias;
}

/* Of two pairs with equal values, the one with the lower index wins. */
static bool operand_wins(const struct element *element, bool larger_wins, const uint8_t *target,
                         const uint8_t *operand)
{
    if (is_less(element, target, operand)) {
        return larger_wins;
    }
    if (is_less(element, operand, target)) {
        return !larger_wins;
    }
    return element->index_offset && load_index(element, operand) < load_index(element, target);
}

/* Sums and products wrap round. */
static uint64_t combine_integers(enum reduction reduction, uint64_t a, uint64_t b)
{
    const uint64_t results[REDUCTIONS] = {
        [REDUCE_SUM] = a + b,  [REDUCE_PROD] = a * b,    [REDUCE_LAND] = a && b,
        [REDUCE_LOR] = a || b, [REDUCE_LXOR] = !a != !b, [REDUCE_BAND] = a & b,
        [REDUCE_BOR] = a | b,  [REDUCE_BXOR] = a ^ b,
    };
    return results[reduction];
}

static struct number combine_numbers(enum reduction reduction, struct number a, struct number b)
{
    if (reduction == REDUCE_SUM) {
        return (struct number){a.re + b.re, a.im + b.im};
    }
    return (struct number){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

void element_reduce(const struct element *element, enum reduction reduction, uint8_t *target,
                    const uint8_t *operand)
{
    tried[element - elements][reduction] = true;
    if (reduction == REDUCE_NO_OP) {
        return;
    }
    if (reduction == REDUCE_REPLACE) {
        element_copy(element, target, operand);
    } else if (1U << reduction & (ORDERED | LOCATING)) {
        bool larger_wins = reduction == REDUCE_MAX || reduction == REDUCE_MAXLOC;
        if (operand_wins(element, larger_wins, target, operand)) {
            element_copy(element, target, operand);
        }
    } else if (is_floating(element)) {
        struct number a = load_number(element, target);
        store_number(element, target, combine_numbers(reduction, a, load_number(element, operand)));
    } else {
        uint64_t a = load_integer(element, target);
        uint64_t b = load_integer(element, operand);
        store_integer(element, target, combine_integers(reduction, a, b));
    }
}
