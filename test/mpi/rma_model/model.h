/* A seeded model of MPI's one-sided calls.
 *
 * A seed gives one window and a series of epochs on it. An epoch works on patches, which are
 * disjoint pieces of the ranks' memory, in one or more rounds. A round gives each patch a set of
 * operations whose outcome MPI defines. Every rank draws the operations of all ranks and applies
 * them to its reference copy of all memory; it then calls MPI for its own, and compares.
 */
#ifndef TEST_MPI_RMA_MODEL_MODEL_H
#define TEST_MPI_RMA_MODEL_MODEL_H

#include "test/mpi/rma_model/layouts.h"

enum {
    RANKS_MAX = 32,
    REGIONS_MAX = 80,
    PATCHES_MAX = 48,
    KEPT_LAYOUTS = 24 /* more than a target caches */
};

enum flavour {
    FLAVOUR_CREATE,
    FLAVOUR_ALLOCATE,
    FLAVOUR_DYNAMIC
};

struct region {
    MPI_Aint start, end;
};

/* One rank's memory. Only its regions belong to the window; the rest must never change. */
struct memory {
    uint8_t *reference;
    MPI_Aint size;
    MPI_Aint zero; /* the offset that displacement 0 stands for */
    int unit;      /* of displacements */
    int regions;
    struct region region[REGIONS_MAX];
};

struct patch {
    int target;
    MPI_Aint start, length;
    struct record record;
    /* An array of valid values of one type, which may be accumulated. Otherwise, plain bytes. */
    bool is_array;
    bool is_plain; /* an array that takes only contiguous puts and gets, which can be RDMA */
    struct layout *layout; /* fits the patch, and serves many of its operations */
};

struct model {
    uint64_t seed;
    uint64_t common; /* the state of the draws that all ranks make alike */
    uint64_t own;    /* and of those that only this rank makes */
    MPI_Comm comm;
    int rank, size;
    bool traces; /* this rank prints every operation */

    MPI_Win window;
    enum flavour flavour;
    bool no_locks;
    uint8_t *base; /* this rank's real memory */
    bool stored;   /* this rank has written it since its last fence or post */
    struct memory memory[RANKS_MAX];

    int patches;
    struct patch patch[PATCHES_MAX];
    struct patch kept[KEPT_LAYOUTS]; /* earlier patches, whose types later epochs use again */

    uint64_t calls; /* by this rank, that moved data */
    /* Sums of hashes of the values that contended operations fetch: see OUTCOME_TICKET. */
    uint64_t tickets_fetched, tickets_expected;
};

enum call {
    CALL_PUT,
    CALL_GET,
    CALL_ACCUMULATE,
    CALL_GET_ACCUMULATE,
    CALL_FETCH_AND_OP,
    CALL_COMPARE_AND_SWAP,
    CALL_GET_THEN_PUT, /* adds 1 to each element, which is atomic only under an exclusive lock */
    CALL_GET_TWICE     /* under a shared lock, which must keep CALL_GET_THEN_PUT out */
};

enum outcome {
    OUTCOME_EXACT,
    /* Several origins do the same to the same elements. The order is open, but the set of values
     * that they fetch is not. */
    OUTCOME_TICKET,
    OUTCOME_OPEN
};

/* A local buffer, with guard bytes at both ends. */
struct buffer {
    struct layout *layout;
    uint8_t *bytes, *expected;
    size_t length;
};

struct operation {
    enum call call;
    enum reduction reduction;
    enum outcome outcome;
    int origin;
    const struct patch *patch;
    bool after_flush; /* it conflicts with the one before it on the patch */

    struct layout *layout; /* at the target */
    int count;             /* at most the layout's */
    MPI_Aint offset;       /* of the type's origin, in the target's memory */
    uint64_t values;       /* the seed of the operands */
    uint8_t compare[EXTENT_MAX];

    /* At the origin only. */
    int turn; /* operations are called in rising order of this */
    struct buffer source, result;
    MPI_Request request;
    bool is_complete;
};

enum access {
    ACCESS_NONE,
    ACCESS_SHARED,
    ACCESS_EXCLUSIVE
};

struct round {
    bool is_passive;
    bool has_locks;                       /* MPI_Win_lock, as against MPI_Win_lock_all */
    uint8_t access[RANKS_MAX][RANKS_MAX]; /* enum access, by origin and target */
    bool updates_me;
    int operations; /* those of this rank */
    struct operation *operation;
};

enum {
    ALL_TARGETS = -1
};

/* window.c. The first three are collective. */
void window_open(struct model *model, bool may_allocate);
void window_close(struct model *model);
void window_move_regions(struct model *model);
void window_check(struct model *model);

/* patches.c */
void patches_draw(struct model *model);
void patches_normalise(struct model *model);
void patches_release(struct patch *patches, int count);
int patch_grain(const struct patch *patch);

/* rounds.c. The caller sets the round's mode and access. */
void round_draw(struct model *model, struct round *round);

/* reference.c */
void reference_apply(struct model *model, struct operation *operation);
void reference_check_result(struct model *model, struct operation *operation);
void reference_check_tickets(const struct model *model);
void *buffer_address(const struct buffer *buffer);
void buffer_expect_as_is(const struct buffer *buffer);
void buffer_free(struct buffer *buffer);

/* calls.c. A target is a rank or ALL_TARGETS. */
void calls_start(struct model *model, struct round *round, int target);
void calls_flush(struct model *model, struct round *round, int target);
void calls_check(struct model *model, struct round *round, int target); /* once they are complete */
void calls_free(struct round *round);

/* epochs.c */
void epochs_run(struct model *model, int count);

#endif
