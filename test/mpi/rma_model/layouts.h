/* Random datatypes, each with the offsets of its elements as worked out without MPI. */
#ifndef TEST_MPI_RMA_MODEL_LAYOUTS_H
#define TEST_MPI_RMA_MODEL_LAYOUTS_H

#include "test/mpi/rma_model/elements.h"

enum {
    FIELDS_MAX = 3,
    DEPTH_MAX = 3
};

/* A type signature is some number of records, each with these fields. */
struct record {
    int fields;
    const struct element *field[FIELDS_MAX];
};

/* `count` of a committed `type`. No two of its elements overlap. */
struct layout {
    MPI_Datatype type;
    int count;
    int elements;
    MPI_Aint *offsets;  /* of each element, in the order of the type map */
    MPI_Aint low, high; /* the bytes that the elements span */
    int references;
};

static inline const struct element *record_element(const struct record *record, int index)
{
    return record->field[index % record->fields];
}

int record_alignment(const struct record *record);

/* Nests up to `depth` constructors, with gaps that are multiples of `grain` bytes. At depth 0, a
 * record of one field gives the predefined type. */
struct layout *layout_draw(uint64_t *seed, const struct record *record, int records, int grain,
                           int depth);

/* `count` elements that are `stride` elements apart. A stride of 1 gives the predefined type. */
struct layout *layout_strided(const struct element *element, int count, int stride);

/* A new type that has the elements of `layout`, each `bytes` further on. */
struct layout *layout_shifted(const struct layout *layout, MPI_Aint bytes);

struct layout *layout_retain(struct layout *layout);
void layout_release(struct layout *layout); /* takes NULL too */

/* Frees a derived type ahead of its layout, unless the layout is shared. */
void layout_free_type_early(struct layout *layout);

#endif
