#include "test/mpi/message.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "perf/pattern.h"

enum {
    BLANK = 0xa5,
    MARGIN = 259, /* odd, so that no payload is aligned; wider than any lower bound in use */
};

const size_t protocol_sizes[PROTOCOL_COUNT] = {12, 3000, 48000, 300000, 1080000};

static size_t stride(const struct shape *shape)
{
    return shape->block + shape->gap;
}

static uint8_t *block_at(const struct message *message, size_t position)
{
    return message->mapping + MARGIN + position / message->shape.block * stride(&message->shape);
}

static void build_datatype(struct message *message, int blocks)
{
    const struct shape *shape = &message->shape;
    MPI_Aint displacement = shape->lower_bound;
    MPI_Datatype block;
    MPI_Type_create_hindexed_block(1, (int)shape->block, &displacement, MPI_BYTE, &block);
    if (shape->counted) {
        MPI_Type_create_resized(block, displacement, (MPI_Aint)stride(shape), &message->type);
    } else {
        MPI_Type_create_hvector(blocks, 1, (MPI_Aint)stride(shape), block, &message->type);
    }
    MPI_Type_commit(&message->type);
    MPI_Type_free(&block);
    message->count = shape->counted ? blocks : 1;
}

/* Mapped rather than allocated, so that a case can change its pages. */
struct message message_create_shaped(size_t bytes, const struct shape *shape)
{
    struct message message = {.bytes = bytes, .count = (int)bytes, .type = MPI_BYTE};
    message.shape = *shape;
    if (shape->block == 0) {
        message.shape.block = bytes > 0 ? bytes : 1;
    }
    CHECK_EQUAL(bytes % message.shape.block, 0);
    CHECK(labs(shape->lower_bound) < MARGIN);
    size_t blocks = bytes / message.shape.block;
    if (shape->block != 0 || shape->lower_bound != 0) {
        build_datatype(&message, (int)blocks);
    }
    message.mapping_size = blocks * stride(&message.shape) + 2 * MARGIN;
    message.mapping = mmap(NULL, message.mapping_size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    CHECK(message.mapping != MAP_FAILED);
    message.buffer = message.mapping + MARGIN - shape->lower_bound;
    message_blank(&message);
    return message;
}

struct message message_create(size_t bytes)
{
    return message_create_shaped(bytes, &(struct shape){0});
}

void message_destroy(struct message *message)
{
    if (message->type != MPI_BYTE) {
        MPI_Type_free(&message->type);
    }
    CHECK_EQUAL(munmap(message->mapping, message->mapping_size), 0);
}

void message_blank(struct message *message)
{
    memset(message->mapping, BLANK, message->mapping_size);
}

void message_fill(struct message *message, uint64_t seed)
{
    for (size_t position = 0; position < message->bytes; position += message->shape.block) {
        pattern_fill(block_at(message, position), message->shape.block, seed, position);
    }
}

void message_expect(struct message *message, size_t bytes, uint64_t seed)
{
    size_t block = message->shape.block;
    for (size_t position = 0; position < bytes; position += block) {
        size_t length = bytes - position < block ? bytes - position : block;
        size_t right = pattern_match(block_at(message, position), length, seed, position);
        CHECK_THAT(right == length, "byte %zu of %zu is wrong (seed %llu)", position + right, bytes,
                   (unsigned long long)seed);
        memset(block_at(message, position), BLANK, length);
    }
    const uint8_t *all = message->mapping;
    CHECK_THAT(all[0] == BLANK && memcmp(all, all + 1, message->mapping_size - 1) == 0,
               "memory outside the %zu bytes of the message was written", bytes);
}

void send_seeded(size_t bytes, uint64_t seed, int peer, int tag, MPI_Comm comm)
{
    struct message message = message_create(bytes);
    message_fill(&message, seed);
    MPI_Send(MESSAGE_ARGS(message), peer, tag, comm);
    message_destroy(&message);
}

void recv_seeded(size_t bytes, uint64_t seed, int peer, int tag, MPI_Comm comm)
{
    struct message message = message_create(bytes);
    MPI_Status status;
    MPI_Recv(MESSAGE_ARGS(message), peer, tag, comm, &status);
    check_status(&status, peer, tag, bytes);
    message_expect(&message, bytes, seed);
    message_destroy(&message);
}
