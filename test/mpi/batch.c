#include <stdlib.h>

#include "test/mpi/message.h"

struct batch_entry {
    struct message message;
    uint64_t seed;
    struct envelope envelope;
    bool is_receive;
};

static void *grow(void *array, size_t count, size_t element_size)
{
    void *grown = reallocarray(array, count, element_size);
    CHECK(grown != NULL);
    return grown;
}

static struct message *batch_add(struct batch *batch, struct batch_entry entry)
{
    batch->count++;
    batch->entries = grow(batch->entries, batch->count, sizeof(struct batch_entry));
    batch->requests = grow(batch->requests, batch->count, sizeof(MPI_Request));
    batch->entries[batch->count - 1] = entry;
    return &batch->entries[batch->count - 1].message;
}

void batch_send(struct batch *batch, size_t bytes, uint64_t seed, struct envelope to)
{
    struct message *message =
        batch_add(batch, (struct batch_entry){message_create(bytes), seed, to, false});
    message_fill(message, seed);
    MPI_Isend(MESSAGE_ARGS(*message), to.peer, to.tag, to.comm, &batch->requests[batch->count - 1]);
}

void batch_recv_matching(struct batch *batch, size_t bytes, uint64_t seed, struct envelope from,
                         int source, int tag)
{
    struct message *message =
        batch_add(batch, (struct batch_entry){message_create(bytes), seed, from, true});
    MPI_Irecv(MESSAGE_ARGS(*message), source, tag, from.comm, &batch->requests[batch->count - 1]);
}

void batch_recv(struct batch *batch, size_t bytes, uint64_t seed, struct envelope from)
{
    batch_recv_matching(batch, bytes, seed, from, from.peer, from.tag);
}

void batch_wait(struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        struct batch_entry *entry = &batch->entries[i];
        MPI_Status status;
        MPI_Wait(&batch->requests[i], &status);
        if (entry->is_receive) {
            check_status(&status, entry->envelope.peer, entry->envelope.tag, entry->message.bytes);
        }
        /* A send must leave its buffer as it was. */
        message_expect(&entry->message, entry->message.bytes, entry->seed);
        message_destroy(&entry->message);
    }
    free(batch->entries);
    free(batch->requests);
    *batch = (struct batch){0};
}
