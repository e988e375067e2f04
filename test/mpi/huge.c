/*
 * Messages around 2 and 4 GiB, and larger windows, in little memory; huge.tap runs it. A buffer is
 * a row of tiles, and most are one file mapped again and again. The rest are witnesses: memory of
 * their own, with data that depends on the position.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "perf/pattern.h"
#include "test/mpi/harness.h"

#if MPI_VERSION < 4
#define GET_ELEMENTS MPI_Get_elements_x
#else
#define GET_ELEMENTS MPI_Get_elements_c
#endif

#define GIB (1024 * MIB)
/* A multiple of any page size, and no divisor of 2 GiB: an offset that wraps finds other data. */
#define TILE (MIB + 64 * KIB)
#define GAP (64 * KIB)

enum {
    WITNESS_EVERY = 128,
    WITNESSES_BEFORE_LIMIT = 16,
    SEED = 7,
    BLANK = 0xa5
};

struct buffer {
    size_t bytes;
    size_t stride; /* from tile to tile; what lies between cannot be touched */
    size_t tiles;  /* the last is not full */
    uint8_t *base;
    MPI_Datatype type;
};

static bool is_beside(size_t tile, size_t position)
{
    return tile + 1 >= position / TILE && tile <= position / TILE + 1;
}

/* A window must be cut at each multiple of 4 GiB, or shortly before it. */
static bool is_near_a_limit(size_t tile)
{
    size_t ahead = (tile + WITNESSES_BEFORE_LIMIT) * TILE;
    return ahead >= 4 * GIB && ahead % (4 * GIB) < (WITNESSES_BEFORE_LIMIT + 1) * TILE;
}

static bool is_witness(const struct buffer *buffer, size_t tile)
{
    return is_near_a_limit(tile) || tile % WITNESS_EVERY == 0 || is_beside(tile, 2 * GIB) ||
           is_beside(tile, buffer->bytes);
}

/* Tile 1 stands for all that are the file. */
static bool is_distinct(const struct buffer *buffer, size_t tile)
{
    return tile == 1 || is_witness(buffer, tile);
}

static uint8_t *tile_at(const struct buffer *buffer, size_t tile)
{
    return buffer->base + tile * buffer->stride;
}

static MPI_Datatype type_of(const struct buffer *buffer)
{
    size_t full = buffer->tiles - 1;
    int lengths[] = {1, (int)(buffer->bytes % TILE)};
    MPI_Aint displacements[] = {0, (MPI_Aint)(full * buffer->stride)};
    MPI_Datatype parts[] = {MPI_DATATYPE_NULL, MPI_BYTE};
    MPI_Datatype tile;
    MPI_Datatype whole;
    /* Blocks of one tile: Open MPI multiplies a gapless vector's count and length as ints. */
    MPI_Type_contiguous((int)TILE, MPI_BYTE, &tile);
    MPI_Type_create_hvector((int)full, 1, (MPI_Aint)buffer->stride, tile, &parts[0]);
    MPI_Type_free(&tile);
    MPI_Type_create_struct(2, lengths, displacements, parts, &whole);
    MPI_Type_commit(&whole);
    MPI_Type_free(&parts[0]);
    return whole;
}

static struct buffer buffer_create(size_t bytes, size_t gap)
{
    struct buffer buffer = {.bytes = bytes, .stride = TILE + gap, .tiles = bytes / TILE + 1};
    int file = memfd_create("tile", 0);
    CHECK(file >= 0 && ftruncate(file, TILE) == 0);
    buffer.base =
        mmap(NULL, buffer.tiles * buffer.stride, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(buffer.base != MAP_FAILED);
    for (size_t tile = 0; tile < buffer.tiles; tile++) {
        bool own = is_witness(&buffer, tile);
        int flags = MAP_FIXED | MAP_POPULATE | (own ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
        CHECK(mmap(tile_at(&buffer, tile), TILE, PROT_READ | PROT_WRITE, flags, own ? -1 : file,
                   0) != MAP_FAILED);
    }
    close(file);
    buffer.type = type_of(&buffer);
    return buffer;
}

static void buffer_destroy(struct buffer *buffer)
{
    MPI_Type_free(&buffer->type);
    CHECK_EQUAL(munmap(buffer->base, buffer->tiles * buffer->stride), 0);
}

static void send_checked(const struct buffer *buffer)
{
    for (size_t tile = 0; tile < buffer->tiles; tile++) {
        if (is_distinct(buffer, tile)) {
            pattern_fill(tile_at(buffer, tile), TILE, SEED + tile, 0);
        }
    }
    MPI_Send(buffer->base, 1, buffer->type, 1, 0, MPI_COMM_WORLD);
}

static void expect_size(const MPI_Status *status, size_t bytes)
{
    MPI_Count count;
    GET_ELEMENTS(status, MPI_BYTE, &count);
    CHECK_EQUAL(count, bytes);
}

static void receive_checked(const struct buffer *buffer)
{
    MPI_Status status;
    size_t tail = buffer->bytes % TILE;
    uint8_t *last = memset(tile_at(buffer, buffer->tiles - 1), BLANK, TILE);
    MPI_Probe(0, 0, MPI_COMM_WORLD, &status);
    expect_size(&status, buffer->bytes);
    MPI_Recv(buffer->base, 1, buffer->type, 0, 0, MPI_COMM_WORLD, &status);
    expect_size(&status, buffer->bytes);
    for (size_t tile = 0; tile < buffer->tiles; tile++) {
        size_t length = tile + 1 < buffer->tiles ? TILE : tail;
        if (is_distinct(buffer, tile)) {
            size_t right = pattern_match(tile_at(buffer, tile), length, SEED + tile, 0);
            CHECK_THAT(right == length, "byte %zu is wrong", tile * TILE + right);
        }
    }
    for (size_t offset = tail; offset < TILE; offset++) {
        CHECK_THAT(last[offset] == BLANK, "memory after the message was written");
    }
    printf("received %zu bytes\n", buffer->bytes);
}

/* Finds the first run of witnesses from `*tile` on. Returns its bytes, or 0 if there is none. */
static size_t find_witnesses(const struct buffer *buffer, size_t *tile)
{
    while (*tile < buffer->tiles && !is_witness(buffer, *tile)) {
        ++*tile;
    }
    size_t end = *tile;
    while (end < buffer->tiles && is_witness(buffer, end)) {
        end++;
    }
    return end == *tile ? 0 : (end < buffer->tiles ? end * TILE : buffer->bytes) - *tile * TILE;
}

/* Writes a run with a long put and a short one, and reads it back with one get. */
static void put_and_get(MPI_Win win, size_t offset, size_t size, uint64_t seed)
{
    const size_t tail = 8;
    uint8_t *data = malloc(size);
    CHECK(data != NULL);
    pattern_fill(data, size, seed, 0);
    MPI_Put(data, (int)(size - tail), MPI_BYTE, 1, (MPI_Aint)offset, (int)(size - tail), MPI_BYTE,
            win);
    MPI_Put(data + size - tail, (int)tail, MPI_BYTE, 1, (MPI_Aint)(offset + size - tail), (int)tail,
            MPI_BYTE, win);
    MPI_Win_flush(1, win);
    memset(data, BLANK, size);
    MPI_Get(data, (int)size, MPI_BYTE, 1, (MPI_Aint)offset, (int)size, MPI_BYTE, win);
    MPI_Win_flush(1, win);
    CHECK_THAT(pattern_match(data, size, seed, 0) == size, "the get at %zu is wrong", offset);
    free(data);
}

/* Rank 0 writes and reads every witness of rank 1's window. */
static void use_window(int rank, size_t bytes)
{
    struct buffer buffer = {.bytes = bytes, .tiles = bytes / TILE + 1};
    if (rank == 1) {
        buffer = buffer_create(bytes, 0);
    }
    MPI_Win win;
    MPI_Win_create(buffer.base, rank == 1 ? (MPI_Aint)bytes : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                   &win);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    for (size_t tile = 0, size; rank == 0 && (size = find_witnesses(&buffer, &tile));
         tile += size / TILE + 1) {
        put_and_get(win, tile * TILE, size, SEED + tile);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    if (rank == 1) {
        for (size_t tile = 0, size; (size = find_witnesses(&buffer, &tile));
             tile += size / TILE + 1) {
            size_t right = pattern_match(tile_at(&buffer, tile), size, SEED + tile, 0);
            CHECK_THAT(right == size, "byte %zu is wrong", tile * TILE + right);
        }
        printf("a window of %zu bytes is right\n", bytes);
        buffer_destroy(&buffer);
    }
}

static void pass_message(int rank, size_t bytes, size_t gap)
{
    struct buffer buffer = buffer_create(bytes, gap);
    (rank == 0 ? send_checked : receive_checked)(&buffer);
    buffer_destroy(&buffer);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char *mode = argc > 2 ? argv[1] : "";
    bool gapped = strcmp(mode, "gapped") == 0;
    bool window = strcmp(mode, "window") == 0;
    CHECK_THAT(gapped || window || strcmp(mode, "contiguous") == 0,
               "Usage: huge contiguous|gapped|window BYTES..., on two ranks");
    for (int i = 2; i < argc; i++) {
        check_set_case(argv[i]);
        size_t bytes = strtoull(argv[i], NULL, 10);
        if (window) {
            use_window(rank, bytes);
        } else {
            pass_message(rank, bytes, gapped ? GAP : 0);
        }
    }
    MPI_Finalize();
    return 0;
}
