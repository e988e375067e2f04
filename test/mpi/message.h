/* Buffers whose every byte is checked: the payload, its gaps, and a margin on either side. */
#ifndef TEST_MPI_MESSAGE_H
#define TEST_MPI_MESSAGE_H

#include "test/mpi/harness.h"

/* One size in each protocol: inline, one packet, several packets, all head, head and tail. */
#define PROTOCOL_COUNT 5
extern const size_t protocol_sizes[PROTOCOL_COUNT];

/* Where a payload lies, from the pointer that MPI is given. All zero: plain MPI_BYTEs. */
struct shape {
    const char *name;
    ptrdiff_t lower_bound; /* of the first block */
    size_t block;          /* 0: the payload is a single block */
    size_t gap;            /* between blocks */
    bool counted;          /* the datatype is one block, and the count is the number of blocks */
};

struct message {
    void *buffer; /* these three are MPI's arguments */
    int count;
    MPI_Datatype type;
    size_t bytes;
    struct shape shape;
    uint8_t *mapping;
    size_t mapping_size;
};

/* For the three buffer arguments of an MPI call. */
#define MESSAGE_ARGS(message) (message).buffer, (message).count, (message).type

/* Bytes must be a multiple of the shape's block. */
struct message message_create_shaped(size_t bytes, const struct shape *shape);
struct message message_create(size_t bytes);
void message_destroy(struct message *message);

void message_fill(struct message *message, uint64_t seed);
void message_blank(struct message *message);

/* Checks that the first bytes of the payload are the seed's and that nothing else was written.
 * Leaves the message blank. */
void message_expect(struct message *message, size_t bytes, uint64_t seed);

/* Whole blocking operations on a buffer of their own. The receive checks data and status. */
void send_seeded(size_t bytes, uint64_t seed, int peer, int tag, MPI_Comm comm);
void recv_seeded(size_t bytes, uint64_t seed, int peer, int tag, MPI_Comm comm);

/* Nonblocking operations that complete together. Waiting checks the receives and frees all. */
struct batch {
    struct batch_entry *entries;
    MPI_Request *requests;
    size_t count;
};

struct envelope {
    int peer;
    int tag;
    MPI_Comm comm;
};

void batch_send(struct batch *batch, size_t bytes, uint64_t seed, struct envelope to);
void batch_recv(struct batch *batch, size_t bytes, uint64_t seed, struct envelope from);
/* Posts a receive that may have wildcards; the message that it gets must be the one from. */
void batch_recv_matching(struct batch *batch, size_t bytes, uint64_t seed, struct envelope from,
                         int source, int tag);
void batch_wait(struct batch *batch);

static inline struct envelope peer_with_tag(const struct test *test, int tag)
{
    return (struct envelope){test->peer, tag, MPI_COMM_WORLD};
}

#endif
