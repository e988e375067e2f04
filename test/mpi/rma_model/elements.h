/* MPI's predefined C types and operations, with their arithmetic in plain C. */
#ifndef TEST_MPI_RMA_MODEL_ELEMENTS_H
#define TEST_MPI_RMA_MODEL_ELEMENTS_H

#include "test/mpi/rma_model/draw.h"

enum reduction {
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_SUM,
    REDUCE_PROD,
    REDUCE_LAND,
    REDUCE_LOR,
    REDUCE_LXOR,
    REDUCE_BAND,
    REDUCE_BOR,
    REDUCE_BXOR,
    REDUCE_MAXLOC,
    REDUCE_MINLOC,
    REDUCE_REPLACE,
    REDUCE_NO_OP,
    REDUCTIONS
};

enum representation {
    AS_SIGNED,
    AS_UNSIGNED,
    AS_BOOL,
    AS_REAL,
    AS_COMPLEX
};

struct element {
    const char *name;
    MPI_Datatype type;
    enum representation representation;
    unsigned reductions; /* a bit for each that MPI allows, besides REPLACE and NO_OP */
    int value_size;
    int index_offset; /* of the int in a pair type; otherwise 0 */
    int extent;
    int alignment;
};

enum {
    EXTENT_MAX = 32
};

const struct element *element_draw(uint64_t *seed);
bool element_allows(const struct element *element, enum reduction reduction);
bool element_allows_swap(const struct element *element);

/* Integers favour the ends of their range. Floating-point values are small multiples of 1/4. */
void element_draw_value(const struct element *element, uint64_t *seed, uint8_t *value);

/* A value to combine with `target`. No floating-point result is rounded, in any order. */
void element_draw_operand(const struct element *element, uint64_t *seed, enum reduction reduction,
                          const uint8_t *target, uint8_t *operand);

/* Leaves the hole of a pair type alone. */
void element_copy(const struct element *element, uint8_t *to, const uint8_t *from);
void element_reduce(const struct element *element, enum reduction reduction, uint8_t *target,
                    const uint8_t *operand);

/* Clears what arithmetic leaves unspecified: the sign of a zero, and a long double's padding. */
void element_normalise(const struct element *element, uint8_t *value);

MPI_Op reduction_handle(enum reduction reduction);
const char *reduction_name(enum reduction reduction);

/* Counts the allowed combinations of a type and a reduction that element_reduce has not seen. */
int reductions_untried(void);

#endif
