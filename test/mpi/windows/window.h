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
/* The communicator must outlive the window. */
struct window window_open_on(MPI_Comm comm, enum flavour flavour, size_t slice, MPI_Info info);
void window_close(struct window *window);
/* The size of each rank's memory. */
size_t window_bytes(const struct window *window);

/* Parts local loads and stores from other ranks' operations; the memory model is unified. */
void window_meet(const struct window *window);

/* A message like the model that lies in a slice of this rank's memory. It is not to be destroyed.
 */
struct message window_view(const struct window *window, int slice, const struct message *model);
/* Where the target's such view is. */
MPI_Aint window_place(const struct window *window, int target, int slice,
                      const struct message *model);

/* This rank's memory as 64-bit words, and the displacement of such a word on a target. */
int64_t *window_words(const struct window *window);
MPI_Aint window_word(const struct window *window, int target, size_t index);

/* The neighbours on a ring of the window's ranks. */
int window_next(const struct window *window);
int window_previous(const struct window *window);
/* A group of one of the window's ranks, which the caller frees. */
MPI_Group window_group_of(const struct window *window, int rank);

/* For the marker_ functions, which then wait for the files of that rank. */
struct test window_pair(const struct window *window, int peer);

#define CHECK_CLASS(call, expected) CHECK_EQUAL(error_class(call), expected)
int error_class(int code);

/* The counters that must have moved by the end of a case that spans nodes. */
enum {
    USES_PUTS = 1,
    USES_GETS = 2,
    USES_ATOMICS = 4,
    USES_MESSAGES = 8,
};

/* Sets of flavours. */
enum {
    ONLY_CREATE = 1 << FLAVOUR_CREATE,
    ONLY_DYNAMIC = 1 << FLAVOUR_DYNAMIC,
    FIXED_SIZE = ONLY_CREATE | 1 << FLAVOUR_ALLOCATE,
    NEVER_OSC_SM = ONLY_CREATE | ONLY_DYNAMIC, /* for what osc/efa promises beyond MPI */
    NOT_SHARED = FIXED_SIZE | ONLY_DYNAMIC,
    ANY_FLAVOUR = NOT_SHARED | 1 << FLAVOUR_SHARED,
};

struct window_case {
    const char *name;
    void (*run)(const struct window *window);
    size_t slice;
    unsigned flavours;
    unsigned uses;
    unsigned osc_rdma_uses; /* in place of `uses`, under --osc-rdma */
};

/* Each ends with an entry that has no name. */
extern const struct window_case absent_cases[], atomic_cases[], cost_cases[], epoch_cases[],
    growth_cases[], misuse_cases[], pressure_cases[], reduction_cases[], region_cases[],
    semantic_cases[], synchronisation_cases[];

#endif
