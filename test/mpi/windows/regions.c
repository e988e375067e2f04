/* Dynamic windows whose regions are many, or change while others use the window. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "perf/pattern.h"
#include "test/mpi/windows/window.h"

enum {
    REGIONS = 300,
    LARGE_BYTES = 40000,
    READS = 100,
    REMAPPINGS = 4,
};

/* Some regions share a page, and a few are too large for a message. */
static int bytes_of_region(int index)
{
    return index % 50 == 0 ? LARGE_BYTES : index % 2 ? 24 : 3000;
}

static void swap_addresses(const struct window *window, const MPI_Aint *mine, MPI_Aint *next,
                           int count)
{
    MPI_Sendrecv(mine, count, MPI_AINT, window_previous(window), 0, next, count, MPI_AINT,
                 window_next(window), 0, window->comm, MPI_STATUS_IGNORE);
}

static uint64_t seed_of(int rank, int round, int index)
{
    return ((uint64_t)rank * 16 + round) * REGIONS + index;
}

static void read_regions(const struct window *window, const MPI_Aint *addresses, int round)
{
    static uint8_t got[REGIONS * 3000];
    int next = window_next(window);
    uint8_t *place = got;
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window->win);
    for (int i = 0; i < REGIONS; place += bytes_of_region(i++)) {
        int bytes = bytes_of_region(i);
        MPI_Get(place, bytes, MPI_BYTE, next, addresses[i], bytes, MPI_BYTE, window->win);
    }
    MPI_Win_unlock(next, window->win);
    place = got;
    for (int i = 0; i < REGIONS; place += bytes_of_region(i++)) {
        size_t bytes = bytes_of_region(i);
        check_set_step("round %d, region %d", round, i);
        CHECK_EQUAL(pattern_match(place, bytes, seed_of(next, round, i), 0), bytes);
    }
}

/* After the first round, each replaces a third of the regions. */
static void many_regions(const struct window *window)
{
    uint8_t *regions[REGIONS] = {0};
    MPI_Aint mine[REGIONS];
    MPI_Aint next[REGIONS];
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < REGIONS; i++) {
            if (regions[i] != NULL && i % 3 == round) {
                MPI_Win_detach(window->win, regions[i]);
                free(regions[i]);
                regions[i] = NULL;
            }
            if (regions[i] == NULL) {
                regions[i] = malloc(bytes_of_region(i));
                MPI_Win_attach(window->win, regions[i], bytes_of_region(i));
                MPI_Get_address(regions[i], &mine[i]);
            }
            pattern_fill(regions[i], bytes_of_region(i), seed_of(window->rank, round, i), 0);
        }
        swap_addresses(window, mine, next, REGIONS);
        read_regions(window, next, round);
        window_meet(window);
    }
    for (int i = 0; i < REGIONS; i++) {
        MPI_Win_detach(window->win, regions[i]);
        free(regions[i]);
    }
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows neither MPI_Rget nor MPI_Ibarrier

static void read_rank_0(const struct window *window)
{
    static uint8_t got[LARGE_BYTES];
    for (int i = 0; i < READS; i++) {
        MPI_Request request;
        int bytes = i % 10 == 9 ? LARGE_BYTES : 256;
        MPI_Rget(got, bytes, MPI_BYTE, 0, window->starts[0] + i, bytes, MPI_BYTE, window->win,
                 &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQUAL(pattern_match(got, bytes, 1, i), bytes);
    }
}

/* Rank 0 attaches and detaches regions below and above the one that the others read. */
static void reads_beside_changes(const struct window *window)
{
    static uint8_t low[2][4 * KIB];
    uint8_t high[64];
    uint8_t *const regions[] = {low[0], high, low[1]};
    const size_t changes = 2 * COUNT_OF(regions);
    MPI_Request all_have_read;
    pattern_fill(window->base, window->slice, 1, 0);
    MPI_Win_lock_all(0, window->win);
    window_meet(window);
    if (window->rank != 0) {
        read_rank_0(window);
    }
    MPI_Ibarrier(window->comm, &all_have_read);
    int done = 0;
    for (size_t turn = 0; window->rank == 0 && (!done || turn % changes != 0); turn++) {
        uint8_t *region = regions[turn % COUNT_OF(regions)];
        if (turn % changes < COUNT_OF(regions)) {
            MPI_Win_attach(window->win, region, sizeof(high));
        } else {
            MPI_Win_detach(window->win, region);
        }
        MPI_Test(&all_have_read, &done, MPI_STATUS_IGNORE);
    }
    MPI_Wait(&all_have_read, MPI_STATUS_IGNORE);
    MPI_Win_unlock_all(window->win);
}

// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

/* New pages come at the old address within one epoch, so a remembered key would reach the old. */
static void same_address_again(const struct window *window)
{
    static uint8_t data[LARGE_BYTES];
    uint8_t *region = NULL;
    int next = window_next(window);
    MPI_Win_lock_all(0, window->win);
    for (int round = 0; round < REMAPPINGS; round++) {
        MPI_Aint addresses[2];
        check_set_step("round %d", round);
        region = mmap(region, LARGE_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (region ? MAP_FIXED : 0), -1, 0);
        CHECK(region != MAP_FAILED);
        MPI_Win_attach(window->win, region, LARGE_BYTES);
        MPI_Get_address(region, &addresses[0]);
        swap_addresses(window, &addresses[0], &addresses[1], 1);
        pattern_fill(data, LARGE_BYTES, seed_of(next, round, 0), 0);
        MPI_Put(data, LARGE_BYTES, MPI_BYTE, next, addresses[1], LARGE_BYTES, MPI_BYTE,
                window->win);
        MPI_Win_flush(next, window->win);
        window_meet(window);
        CHECK_EQUAL(pattern_match(region, LARGE_BYTES, seed_of(window->rank, round, 0), 0),
                    LARGE_BYTES);
        MPI_Win_detach(window->win, region);
    }
    MPI_Win_unlock_all(window->win);
    CHECK_EQUAL(munmap(region, LARGE_BYTES), 0);
}

/* The window's memory is attached again in pieces: two that adjoin, an empty one, and one after a
 * hole. One datatype covers them all. */
static void across_regions(const struct window *window)
{
    static uint8_t data[3 * LARGE_BYTES];
    const int lengths[] = {2 * LARGE_BYTES, LARGE_BYTES};
    const int offsets[] = {0, 3 * LARGE_BYTES};
    int next = window_next(window);
    MPI_Datatype around_hole;
    MPI_Type_indexed(2, lengths, offsets, MPI_BYTE, &around_hole);
    MPI_Type_commit(&around_hole);
    MPI_Win_detach(window->win, window->base);
    for (size_t i = 0; i < 4; i++) {
        MPI_Win_attach(window->win, window->base + i * LARGE_BYTES, i == 2 ? 0 : LARGE_BYTES);
    }
    pattern_fill(data, sizeof(data), seed_of(window->rank, 0, 0), 0);
    MPI_Win_fence(0, window->win);
    MPI_Put(data, sizeof(data), MPI_BYTE, next, window->starts[next], 1, around_hole, window->win);
    MPI_Win_fence(0, window->win);
    memset(data, 0, sizeof(data));
    MPI_Get(data, lengths[0], MPI_BYTE, next, window->starts[next], lengths[0], MPI_BYTE,
            window->win);
    MPI_Get(data + lengths[0], lengths[1], MPI_BYTE, next, window->starts[next] + offsets[1],
            lengths[1], MPI_BYTE, window->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    CHECK_EQUAL(pattern_match(data, sizeof(data), seed_of(window->rank, 0, 0), 0), sizeof(data));
    for (size_t i = 1; i < 4; i++) {
        MPI_Win_detach(window->win, window->base + i * LARGE_BYTES);
    }
    MPI_Type_free(&around_hole);
}

const struct window_case region_cases[] = {
    {"regions/many", many_regions, KIB, ONLY_DYNAMIC, USES_GETS, 0},
    {"regions/changing", reads_beside_changes, 48 * KIB, ONLY_DYNAMIC, USES_GETS, 0},
    {"regions/same-address", same_address_again, KIB, ONLY_DYNAMIC, USES_PUTS, 0},
    {"regions/spanning", across_regions, 4 * LARGE_BYTES, ONLY_DYNAMIC, USES_MESSAGES, 0},
    {0},
};
