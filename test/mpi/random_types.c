#include "test/mpi/random_types.h"

#include <stdlib.h>

enum {
    FIELDS_MAX = 4,
    REPEATS_MAX = 6,
    GAP_MAX = 20
};

/* clang-format off */
static const MPI_Datatype predefined[] = {
    MPI_BYTE, MPI_CHAR, MPI_SIGNED_CHAR, MPI_UNSIGNED_CHAR, MPI_WCHAR, MPI_SHORT,
    MPI_UNSIGNED_SHORT, MPI_INT, MPI_UNSIGNED, MPI_LONG, MPI_UNSIGNED_LONG, MPI_LONG_LONG,
    MPI_UNSIGNED_LONG_LONG, MPI_FLOAT, MPI_DOUBLE, MPI_LONG_DOUBLE, MPI_C_BOOL, MPI_INT8_T,
    MPI_INT16_T, MPI_INT32_T, MPI_INT64_T, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T,
    MPI_AINT, MPI_OFFSET, MPI_COUNT, MPI_PACKED, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX,
    MPI_C_LONG_DOUBLE_COMPLEX, MPI_FLOAT_INT, MPI_DOUBLE_INT, MPI_LONG_INT, MPI_2INT,
    MPI_SHORT_INT, MPI_LONG_DOUBLE_INT, MPI_CXX_BOOL, MPI_CXX_FLOAT_COMPLEX,
    MPI_CXX_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX, MPI_CHARACTER, MPI_LOGICAL, MPI_INTEGER,
    MPI_REAL, MPI_DOUBLE_PRECISION, MPI_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_2REAL,
    MPI_2DOUBLE_PRECISION, MPI_2INTEGER,
#ifdef MPI_INTEGER8
    MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_LOGICAL1, MPI_LOGICAL2,
    MPI_LOGICAL4, MPI_LOGICAL8, MPI_REAL4, MPI_REAL8, MPI_COMPLEX8, MPI_COMPLEX16,
#endif
#ifdef MPI_COMPLEX32
    MPI_REAL16, MPI_COMPLEX32,
#endif
};
/* clang-format on */

int draw_below(uint64_t *seed, int bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int)((*seed >> 33) % (uint64_t)bound);
}

/* An Open MPI built without Fortran gives those types no size. */
MPI_Datatype predefined_type(int index)
{
    for (size_t i = 0; i < COUNT_OF(predefined); i++) {
        int size;
        MPI_Type_size(predefined[i], &size);
        if (size > 0 && index-- == 0) {
            return predefined[i];
        }
    }
    return MPI_DATATYPE_NULL;
}

static MPI_Aint extent_of(MPI_Datatype type)
{
    MPI_Aint lower;
    MPI_Aint extent;
    MPI_Type_get_extent(type, &lower, &extent);
    return extent;
}

/* Frees the original. */
static MPI_Datatype resized(MPI_Datatype original, MPI_Aint lower, MPI_Aint extent)
{
    MPI_Datatype type;
    MPI_Type_create_resized(original, lower, extent, &type);
    MPI_Type_free(&original);
    return type;
}

/* Of the predefined types, only a pair that ends in an int has a hole. */
MPI_Datatype bytes_like(MPI_Datatype type)
{
    MPI_Datatype bytes;
    MPI_Aint span;
    int size;
    MPI_Type_size(type, &size);
    MPI_Type_get_true_extent(type, &(MPI_Aint){0}, &span);
    int tail = span > size ? (int)sizeof(int) : 0;
    MPI_Type_create_hindexed(2, (int[]){size - tail, tail}, (MPI_Aint[]){0, span - tail}, MPI_BYTE,
                             &bytes);
    return resized(bytes, 0, extent_of(type));
}

/* Blocks of uneven lengths, with uneven gaps, that run down in memory. */
static MPI_Datatype scattered(MPI_Datatype element, int count, uint64_t *layout)
{
    MPI_Datatype type;
    int *lengths = calloc((size_t)count, sizeof *lengths);
    MPI_Aint *places = calloc((size_t)count, sizeof *places);
    CHECK(lengths && places);
    int blocks = 0;
    for (MPI_Aint place = 0; count > 0; count -= lengths[blocks++]) {
        lengths[blocks] = 1 + draw_below(layout, count < REPEATS_MAX ? count : REPEATS_MAX);
        place -= lengths[blocks] * extent_of(element) + draw_below(layout, GAP_MAX);
        places[blocks] = place;
    }
    MPI_Type_create_hindexed(blocks, lengths, places, element, &type);
    free(lengths);
    free(places);
    return type;
}

MPI_Datatype random_array_of(MPI_Datatype element, int count, uint64_t *layout)
{
    MPI_Datatype type;
    int block = count % 3 ? 1 : 3;
    int gap = 1 + draw_below(layout, GAP_MAX);
    switch (draw_below(layout, 5)) {
    case 0:
        MPI_Type_contiguous(count, element, &type);
        return type;
    case 1:
        MPI_Type_vector(count / block, block, block + 1, element, &type);
        return type;
    case 2:
        MPI_Type_create_hvector(count / block, block, block * extent_of(element) + gap, element,
                                &type);
        return type;
    case 3:
        MPI_Type_create_hindexed_block(1, count, &(MPI_Aint){gap}, element, &type);
        return type;
    default:
        return scattered(element, count, layout);
    }
}

static MPI_Datatype random_leaf(struct type_seeds *seeds)
{
    MPI_Datatype leaf;
    do {
        leaf = predefined_type(draw_below(&seeds->signature, COUNT_OF(predefined)));
    } while (leaf == MPI_DATATYPE_NULL);
    if (seeds->in_bytes) {
        return bytes_like(leaf);
    }
    MPI_Type_dup(leaf, &leaf);
    return leaf;
}

/* NOLINTBEGIN(misc-no-recursion): as deep as the caller asks */
static MPI_Datatype random_struct(struct type_seeds *seeds, int depth)
{
    MPI_Datatype fields[FIELDS_MAX];
    MPI_Aint places[FIELDS_MAX];
    MPI_Datatype type;
    int count = 2 + draw_below(&seeds->signature, FIELDS_MAX - 1);
    MPI_Aint end = 0;
    for (int i = 0; i < count; i++) {
        MPI_Aint lower;
        MPI_Aint extent;
        fields[i] = random_nested_type(seeds, depth - 1);
        MPI_Type_get_extent(fields[i], &lower, &extent);
        end += draw_below(&seeds->layout, 2) ? draw_below(&seeds->layout, GAP_MAX) : 0;
        places[i] = end - lower;
        end += extent;
    }
    MPI_Type_create_struct(count, (int[FIELDS_MAX]){1, 1, 1, 1}, places, fields, &type);
    for (int i = 0; i < count; i++) {
        MPI_Type_free(&fields[i]);
    }
    return resized(type, 0, end);
}

MPI_Datatype random_nested_type(struct type_seeds *seeds, int depth)
{
    int kind = depth > 0 ? draw_below(&seeds->signature, 5) : 0;
    if (kind == 0) {
        return random_leaf(seeds);
    }
    if (kind <= 2) {
        return random_struct(seeds, depth);
    }
    MPI_Datatype element = random_nested_type(seeds, depth - 1);
    MPI_Datatype type =
        random_array_of(element, 1 + draw_below(&seeds->signature, REPEATS_MAX), &seeds->layout);
    MPI_Type_free(&element);
    /* Otherwise MPI pads it to its elements' alignment, which bytes do not have. */
    MPI_Aint lower;
    MPI_Aint extent;
    MPI_Type_get_true_extent(type, &lower, &extent);
    return resized(type, lower, extent);
}
/* NOLINTEND(misc-no-recursion) */
