/* Seeded random MPI programs. Every rank derives all ranks' messages from the seed, receives its
 * own in random ways, and holds what it got against a plain reference matcher. */
#ifndef TEST_MPI_MODEL_H
#define TEST_MPI_MODEL_H

#include "test/mpi/transfer.h"

enum {
    MODEL_COMMS = 2,
    MODEL_TAGS = 4,
    /* Its receives are posted before any send, so ready and blocking sends may use it. */
    PROMISED_TAG = MODEL_TAGS,
    LETTERS_PER_RANK = 48,
};

struct pattern {
    int comm; /* an index */
    int source;
    int tag;
};

/* One message of a program. */
struct letter {
    struct pattern envelope;
    int destination;
    size_t bytes;
    uint64_t seed;
    enum send_mode mode;
    enum call call;
    bool taken;
};

/* All ranks' letters, each rank's in the order in which it sends them. */
struct script {
    struct letter *letters;
    size_t count;
    int reader; /* the rank for which the matcher answers */
};

uint32_t random_below(uint64_t *state, uint32_t bound);
struct message random_message(uint64_t *state, size_t bytes);
struct script script_create(uint64_t seed, const struct test *test);

/* The reference matcher: the first letter for the reader that is not taken and fits, or NULL. */
struct letter *script_match(const struct script *script, struct pattern pattern);
/* Any letter for the reader that is not taken, or NULL. */
const struct letter *script_pick(const struct script *script, uint64_t *state);

/* A receive or a probe, kept in the order of posting. */
struct attempt {
    struct pattern pattern;
    bool takes;   /* unlike a plain probe */
    bool settled; /* it stood until every letter had arrived, so it cannot have missed one */
    bool found;
    int error;
    MPI_Status status;
    MPI_Message claimed;
    MPI_Request request;
    bool pending;
    struct message room;
};

struct program {
    const struct test *test;
    uint64_t seed;
    uint64_t random;
    MPI_Comm comms[MODEL_COMMS];
    struct script script;
    struct attempt *attempts;
    size_t attempt_count;
};

/* The receiving side, in the order of its use. */
void receiver_keep_promises(struct program *program);
void receiver_step(struct program *program);
/* For when every letter has arrived: checks all attempts, then receives what is left. */
void receiver_finish(struct program *program);

#endif
