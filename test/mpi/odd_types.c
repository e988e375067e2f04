/* Unusual datatypes, whose descriptions we correct, against bytes that the test spells out. */
#include <string.h>

#include "perf/pattern.h"
#include "test/mpi/harness.h"

enum {
    MOST_BLOCKS = 32,
    TAG = 1
};

/* Blocks of more than a byte overlap, which a send may do. */
static void send_backwards(const struct test *test, MPI_Datatype element, int count)
{
    uint8_t memory[MOST_BLOCKS + sizeof(int)];
    uint8_t arrived[MOST_BLOCKS * sizeof(int)];
    const uint8_t *first = memory + count - 1;
    int size;
    MPI_Aint lower;
    MPI_Aint extent;
    MPI_Datatype vector;
    pattern_fill(memory, sizeof memory, 1, 0);
    MPI_Type_size(element, &size);
    MPI_Type_create_hvector(count, 1, -1, element, &vector);
    MPI_Type_commit(&vector);
    MPI_Type_get_extent(vector, &lower, &extent);
    CHECK_EQUAL(lower, 1 - count);
    CHECK_EQUAL(extent, (count - 1 + 2 * size - 1) / size * size); /* padded to whole elements */
    MPI_Sendrecv(first, 1, vector, test->peer, TAG, arrived, count, element, test->peer, TAG,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (ptrdiff_t i = 0; i < count; i++) {
        CHECK(memcmp(arrived + i * size, first - i, (size_t)size) == 0);
    }
    MPI_Type_free(&vector);
}

static void stride_of_minus_one(const struct test *test)
{
    for (int count = 1; count <= MOST_BLOCKS; count++) {
        check_set_step("%d blocks", count);
        send_backwards(test, MPI_BYTE, count);
        send_backwards(test, MPI_INT, count);
    }
}

static void empty_last_member(const struct test *test)
{
    const int sent[] = {0, 1, 2, 3, 4, 5};
    int arrived[3];
    MPI_Datatype members[] = {MPI_INT, MPI_DATATYPE_NULL};
    MPI_Datatype widened;
    MPI_Aint extent;
    MPI_Type_contiguous(0, MPI_INT, &members[1]);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 2 * sizeof(int)}, members, &widened);
    MPI_Type_commit(&widened);
    MPI_Type_get_extent(widened, &(MPI_Aint){0}, &extent);
    CHECK_EQUAL(extent, 2 * sizeof(int));
    MPI_Sendrecv(sent, 3, widened, test->peer, TAG, arrived, 3, MPI_INT, test->peer, TAG,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(memcmp(arrived, (int[]){0, 2, 4}, sizeof arrived) == 0);
    MPI_Type_free(&widened);
    MPI_Type_free(&members[1]);
}

/* Ints at a stride of five bytes are copied as bytes, but must still be converted as ints. */
static void external32(const struct test *test)
{
    const uint8_t native[] = {1, 0, 0, 0, 0, 2, 0, 0, 0};
    const uint8_t big_endian[] = {0, 0, 0, 1, 0, 0, 0, 2};
    uint8_t packed[sizeof big_endian];
    uint8_t unpacked[sizeof native] = {0};
    MPI_Datatype spaced;
    MPI_Type_create_hvector(2, 1, 5, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Pack_external("external32", native, 1, spaced, packed, sizeof packed, &(MPI_Aint){0});
    MPI_Sendrecv_replace(packed, sizeof packed, MPI_BYTE, test->peer, TAG, test->peer, TAG,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(memcmp(packed, big_endian, sizeof packed) == 0);
    MPI_Unpack_external("external32", packed, sizeof packed, &(MPI_Aint){0}, unpacked, 1, spaced);
    CHECK(memcmp(unpacked, native, sizeof native) == 0);
    MPI_Type_free(&spaced);
}

const struct test_case odd_type_cases[] = {
    {"packing/backwards", SCOPE_PAIR, stride_of_minus_one},
    {"packing/empty-member", SCOPE_PAIR, empty_last_member},
    {"packing/external32", SCOPE_PAIR, external32},
    {0},
};
