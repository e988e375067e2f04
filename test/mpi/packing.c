/* Random datatypes, laid out differently at the two ends, against MPI_Pack and MPI_Unpack. */
#include <stdlib.h>
#include <string.h>

#include "perf/pattern.h"
#include "test/mpi/message.h"
#include "test/mpi/random_types.h"

enum {
    DEPTH = 3,
    MARGIN = 64,
    BLANK_SEED = 1,
    TAG = 1
};

/* The twin in bytes is the reference, since Open MPI 5 alone packs some wider types wrongly. */
struct twins {
    MPI_Datatype real;
    MPI_Datatype in_bytes;
};

/* One instance of a type, in memory that is all set: payload, gaps and margins. */
struct laid_out {
    struct twins type;
    uint8_t *memory;
    size_t size;
    uint8_t *buffer;
};

static struct laid_out lay_out(struct twins type, uint64_t seed)
{
    MPI_Aint lower;
    MPI_Aint extent;
    MPI_Type_get_true_extent(type.real, &lower, &extent);
    struct laid_out data = {type, .size = (size_t)extent + 2 * (size_t)MARGIN};
    data.memory = malloc(data.size);
    CHECK(data.memory != NULL);
    data.buffer = data.memory + MARGIN - lower;
    pattern_fill(data.memory, data.size, seed, 0);
    return data;
}

static void expect_as_if_packed(struct laid_out sent, struct laid_out received)
{
    int bytes;
    int packed = 0;
    MPI_Type_size(sent.type.real, &bytes);
    void *wire = malloc((size_t)bytes);
    struct laid_out expected = lay_out(received.type, BLANK_SEED);
    MPI_Pack(sent.buffer, 1, sent.type.in_bytes, wire, bytes, &packed, MPI_COMM_SELF);
    MPI_Unpack(wire, packed, &(int){0}, expected.buffer, 1, expected.type.in_bytes, MPI_COMM_SELF);
    CHECK_THAT(memcmp(received.memory, expected.memory, expected.size) == 0,
               "%d bytes did not land where MPI_Unpack puts them", bytes);
    free(expected.memory);
    free(wire);
}

/* The receive is posted before the send for some seeds, and after its arrival for others. */
static void transfer(const struct test *test, struct laid_out out, struct laid_out in,
                     uint64_t *seed)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    bool early = draw_below(seed, 3) > 0;
    bool synchronous = draw_below(seed, 4) == 0;
    if (test->receiver && early) {
        MPI_Irecv(in.buffer, 1, in.type.real, test->peer, TAG, MPI_COMM_WORLD, &requests[0]);
    }
    (test->sender ? signal_wait : signal_send)(test);
    if (test->sender) {
        (synchronous ? MPI_Issend : MPI_Isend)(out.buffer, 1, out.type.real, test->peer, TAG,
                                               MPI_COMM_WORLD, &requests[1]);
    }
    if (test->receiver && !early) {
        MPI_Probe(test->peer, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(in.buffer, 1, in.type.real, test->peer, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* The calls in which Open MPI packs or unpacks without the transport. */
static void copy_locally(const struct test *test, struct laid_out out, struct laid_out in,
                         uint64_t *seed)
{
    if (draw_below(seed, 2) == 0) {
        MPI_Allgather(out.buffer, 1, out.type.real, in.buffer, 1, in.type.real, MPI_COMM_SELF);
    } else {
        int bytes;
        MPI_Type_size(out.type.real, &bytes);
        void *packed = malloc((size_t)bytes);
        MPI_Pack(out.buffer, 1, out.type.real, packed, bytes, &(int){0}, MPI_COMM_SELF);
        MPI_Unpack(packed, bytes, &(int){0}, in.buffer, 1, in.type.real, MPI_COMM_SELF);
        free(packed);
    }
    MPI_Sendrecv_replace(in.buffer, 1, in.type.real, test->rank, TAG, test->rank, TAG,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

typedef void mover(const struct test *, struct laid_out, struct laid_out, uint64_t *);

static struct twins array_of(struct twins element, int count, uint64_t *seed)
{
    struct twins array = {.in_bytes = random_array_of(element.in_bytes, count, &(uint64_t){*seed})};
    array.real = random_array_of(element.real, count, seed);
    MPI_Type_commit(&array.real);
    MPI_Type_commit(&array.in_bytes);
    return array;
}

static struct twins nested_type(uint64_t signature, uint64_t layout)
{
    return (struct twins){random_nested_type(&(struct type_seeds){signature, layout, false}, DEPTH),
                          random_nested_type(&(struct type_seeds){signature, layout, true}, DEPTH)};
}

static void free_twins(struct twins *type)
{
    MPI_Type_free(&type->real);
    MPI_Type_free(&type->in_bytes);
}

/* The two elements have one signature. Takes about `bytes` of them. */
static void check_arrays(const struct test *test, mover *move, const struct twins elements[2],
                         size_t bytes, uint64_t *seed)
{
    int size;
    struct laid_out ends[2];
    MPI_Type_size(elements[0].real, &size);
    int count = 1 + ((int)bytes + draw_below(seed, (int)bytes / 2)) / size;
    for (int end = 0; end < 2; end++) {
        struct twins type = array_of(elements[end], count, seed);
        ends[end] = lay_out(type, end ? BLANK_SEED : *seed);
    }
    move(test, ends[0], ends[1], seed);
    if (test->receiver) {
        expect_as_if_packed(ends[0], ends[1]);
    }
    for (int end = 0; end < 2; end++) {
        free_twins(&ends[end].type);
        free(ends[end].memory);
    }
}

static void move_predefined_types(const struct test *test, mover *move)
{
    uint64_t seed = setting("FIRST_SEED", 1);
    for (int index = 0; predefined_type(index) != MPI_DATATYPE_NULL; index++) {
        struct twins type = {predefined_type(index), bytes_like(predefined_type(index))};
        char name[MPI_MAX_OBJECT_NAME];
        MPI_Type_get_name(type.real, name, &(int){0});
        for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
            check_set_step("%s, about %zu bytes", name, protocol_sizes[i]);
            check_arrays(test, move, (struct twins[]){type, type}, protocol_sizes[i], &seed);
        }
        MPI_Type_free(&type.in_bytes);
    }
}

static void move_nested_types(const struct test *test, mover *move)
{
    uint64_t first = setting("FIRST_SEED", 1);
    for (uint64_t number = first; number < first + setting("SEEDS", 200); number++) {
        uint64_t seed = number * 0x9e3779b97f4a7c15U;
        struct twins elements[2] = {nested_type(seed, seed + 1), nested_type(seed, ~seed)};
        check_set_step("FIRST_SEED=%llu", (unsigned long long)number);
        check_arrays(test, move, elements, protocol_sizes[number % PROTOCOL_COUNT], &seed);
        free_twins(&elements[0]);
        free_twins(&elements[1]);
    }
}

static void every_predefined_type(const struct test *test)
{
    move_predefined_types(test, transfer);
}

static void nested_types(const struct test *test)
{
    move_nested_types(test, transfer);
}

static void local_copies(const struct test *test)
{
    move_predefined_types(test, copy_locally);
    move_nested_types(test, copy_locally);
}

const struct test_case packing_cases[] = {
    {"packing/predefined", SCOPE_PAIR, every_predefined_type},
    {"packing/nested", SCOPE_PAIR, nested_types},
    {"packing/self", SCOPE_SELF, nested_types},
    {"packing/local", SCOPE_SELF, local_copies},
    {0},
};
