/* Reductions of every predefined kind, and the bits of real sums. */
#include "ompi_config.h"

#include <stdio.h>
#include <string.h>

#include "test/mpi/coll/cases.h"

enum {
    ELEMENT_MAX = 32,
    COUNT_MAX = 20011
};

static const int counts[] = {1, 7, 500, COUNT_MAX};

/* Small whole numbers, whose sums are exact in any order. A pair's index is its rank. */
/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-narrowing-conversions) */
#define DEFINE_ELEMENT(name, type, store)                                \
    static void set_##name(void *array, int index, int number, int rank) \
    {                                                                    \
        __typeof__(type) *at = (__typeof__(type) *)array + index;        \
        (void)rank;                                                      \
        store;                                                           \
    }
#define DEFINE_NUMBER(name, type) DEFINE_ELEMENT(name, type, *at = number)
#define DEFINE_PAIR(name, type) \
    typedef struct name {       \
        type value;             \
        int index;              \
    } name;                     \
    DEFINE_ELEMENT(name, name, (at->value = number, at->index = rank))

DEFINE_NUMBER(int8, int8_t)
DEFINE_NUMBER(int16, int16_t)
DEFINE_NUMBER(int64, int64_t)
DEFINE_NUMBER(float, float)
DEFINE_NUMBER(double, double)
DEFINE_NUMBER(long_double, long double)
DEFINE_NUMBER(complex, double _Complex)
DEFINE_NUMBER(long_complex, long double _Complex)
DEFINE_PAIR(float_int, float)
DEFINE_PAIR(double_int, double)
DEFINE_PAIR(short_int, short)
DEFINE_PAIR(long_double_int, long double)
/* NOLINTEND(bugprone-macro-parentheses,bugprone-narrowing-conversions) */

struct kernel {
    MPI_Datatype type;
    MPI_Op op;
    void (*set)(void *array, int index, int number, int rank);
};

static void fill_as_rank(const struct kernel *kernel, void *array, int count, int rank)
{
    memset(array, 0, (size_t)count * ELEMENT_MAX);
    for (int i = 0; i < count; i++) {
        kernel->set(array, i, (int)(scramble((uint64_t)i * 64 + (uint64_t)rank) % 3) + 1, rank);
    }
}

/* The reference is Open MPI's own kernel, applied rank by rank. A long double has idle bytes. */
static void check_kernel(const struct kernel *kernel, int count)
{
    static _Alignas(ELEMENT_MAX) uint8_t input[COUNT_MAX * ELEMENT_MAX], output[sizeof input],
        expected[sizeof input];
    fill_as_rank(kernel, expected, count, 0);
    for (int rank = 1; rank < world_size; rank++) {
        fill_as_rank(kernel, input, count, rank);
        MPI_Reduce_local(input, expected, count, kernel->type, kernel->op);
    }
    fill_as_rank(kernel, input, count, world_rank);
    memset(output, 0, sizeof output);
    MPI_Allreduce(input, output, count, kernel->type, kernel->op, MPI_COMM_WORLD);
    MPI_Aint lower, extent;
    MPI_Type_get_extent(kernel->type, &lower, &extent);
    bool is_long = kernel->set == set_long_double || kernel->set == set_long_complex ||
                   kernel->set == set_long_double_int;
    for (size_t i = 0; i < (size_t)count * (size_t)extent; i++) {
        CHECK_THAT(output[i] == expected[i] || (is_long && i % 16 >= 10), "byte %zu differs", i);
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI_User_function */
static void add_backwards(void *in, void *total, int *count,
                          __attribute__((unused)) MPI_Datatype *type)
{
    for (int i = 0; i < *count; i++) {
        ((int *)total)[-i] += ((const int *)in)[-i];
    }
}

static void check_negative_extent(int count)
{
    int *words = allocate_zeroed((size_t)count, sizeof(int));
    MPI_Datatype backwards;
    MPI_Op add;
    MPI_Type_create_resized(MPI_INT, 0, -(MPI_Aint)sizeof(int), &backwards);
    MPI_Type_commit(&backwards);
    MPI_Op_create(add_backwards, true, &add);
    for (int i = 0; i < count; i++) {
        words[i] = i;
    }
    MPI_Allreduce(MPI_IN_PLACE, words + count - 1, count, backwards, add, MPI_COMM_WORLD);
    for (int i = 0; i < count; i++) {
        CHECK_EQUAL(words[i], i * world_size);
    }
    MPI_Op_free(&add);
    MPI_Type_free(&backwards);
    free(words);
}

void case_kernels(__attribute__((unused)) char **arguments)
{
    const struct kernel kernels[] = {
        {MPI_INT8_T, MPI_SUM, set_int8},
        {MPI_INT16_T, MPI_BXOR, set_int16},
        {MPI_INT64_T, MPI_PROD, set_int64},
        {MPI_FLOAT, MPI_SUM, set_float},
        {MPI_FLOAT, MPI_MAX, set_float},
        {MPI_DOUBLE, MPI_SUM, set_double},
        {MPI_LONG_DOUBLE, MPI_SUM, set_long_double},
        {MPI_C_DOUBLE_COMPLEX, MPI_SUM, set_complex},
        {MPI_C_LONG_DOUBLE_COMPLEX, MPI_SUM, set_long_complex},
        {MPI_FLOAT_INT, MPI_MINLOC, set_float_int},
        {MPI_DOUBLE_INT, MPI_MAXLOC, set_double_int},
        {MPI_SHORT_INT, MPI_MINLOC, set_short_int},
        {MPI_LONG_DOUBLE_INT, MPI_MAXLOC, set_long_double_int},
#if OMPI_MAJOR_VERSION < 6 || OMPI_BUILD_FORTRAN_BINDINGS
        {MPI_REAL, MPI_SUM, set_float},
        {MPI_DOUBLE_PRECISION, MPI_SUM, set_double},
#endif
    };
    check_negative_extent(8);
    check_negative_extent(1000);
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        for (size_t j = 0; j < COUNT_OF(counts); j++) {
            check_set_step("kernel %zu, count %d", i, counts[j]);
            check_kernel(&kernels[i], counts[j]);
        }
    }
}

static uint64_t digest_of_sum(size_t count, bool in_place)
{
    double *input = allocate_zeroed(count, sizeof(double));
    uint64_t *output = allocate_zeroed(count, sizeof(double));
    uint64_t seed = (uint64_t)world_rank, digest = 0;
    for (size_t i = 0; i < count; i++) {
        input[i] = (double)(int64_t)draw_bits(&seed) / (3 << draw_below(&seed, 20));
    }
    memcpy(output, input, count * sizeof(double));
    MPI_Allreduce(in_place ? MPI_IN_PLACE : input, output, (int)count, MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
    for (size_t i = 0; i < count; i++) {
        digest = scramble(digest + output[i]);
    }
    free(input);
    free(output);
    return digest;
}

/* Sums that depend on their order. Every rank prints a digest, for the script to compare. */
void case_bits(__attribute__((unused)) char **arguments)
{
    uint64_t all = 0;
    for (size_t count = 1; count < 200000; count = count * 5 + 2) {
        uint64_t digest = digest_of_sum(count, false);
        CHECK_THAT(digest_of_sum(count, true) == digest, "%zu doubles differ in place", count);
        all = scramble(all + digest);
    }
    printf("digest %016llx\n", (unsigned long long)all);
}
