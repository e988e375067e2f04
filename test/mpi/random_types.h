/* Seeded datatypes. One seed gives the type signature, another the layout in memory. */
#ifndef TEST_MPI_RANDOM_TYPES_H
#define TEST_MPI_RANDOM_TYPES_H

#include "test/mpi/harness.h"

struct type_seeds {
    uint64_t signature;
    uint64_t layout;
    bool in_bytes; /* the same layout, made of MPI_BYTE alone */
};

/* Advances the seed. */
int draw_below(uint64_t *seed, int bound);

/* Those that this Open MPI has, from 0; MPI_DATATYPE_NULL after the last. */
MPI_Datatype predefined_type(int index);

/* These give a new, uncommitted type whose elements do not overlap. */
MPI_Datatype bytes_like(MPI_Datatype type);
MPI_Datatype random_array_of(MPI_Datatype element, int count, uint64_t *layout);
MPI_Datatype random_nested_type(struct type_seeds *seeds, int depth);

#endif
