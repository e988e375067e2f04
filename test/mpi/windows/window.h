/* Windows of every flavour, and the cases that run on them. */
#ifndef TEST_MPI_WINDOWS_WINDOW_H
#define TEST_MPI_WINDOWS_WINDOW_H

#include "test/mpi/message.h"

enum flavour {
    FLAVOUR_CREATE,
    FLAVOUR_ALLOCATE,
    FLAVOUR_DYNAMIC,
    FLAVOUR_SHARED, /* spans one node, where the others span the job */
    FLAVOUR_COUNT
};

/* Every rank's memory has one slice for each rank, and starts as zeros. */
struct window {
    MPI_Win win;
    MPI_Comm comm;
    int rank;
    int size;
    enum flavour flavour;
    uint8_t *base;
    size_t slice;
    MPI_Aint *starts; /* the displacement of each rank's base */
};

struct window window_open(enum flavour flavour, size_t slice);
void window_close(struct window *window);

/* Parts local loads and stores from other ranks' operations; the memory model is unified. */
void window_meet(const struct window *window);

/* A message like the model that lies in a slice of this rank's memory. It is not to be destroyed.
 */
struct message window_view(const struct window *window, int slice, const struct message *model);
/* Where the target's such view is. */
MPI_Aint window_place(const struct window *window, int target, int slice,
                      const struct message *model);

/* What the BTL must have carried by the end of a case that spans nodes. */
enum {
    USES_PUTS = 1,
    USES_GETS = 2,
    USES_ATOMICS = 4,
};

struct window_case {
    const char *name;
    void (*run)(const struct window *window);
    size_t slice;
    unsigned uses;
};

/* Each ends with an entry that has no name. */
extern const struct window_case epoch_cases[], atomic_cases[], pressure_cases[];

#endif
