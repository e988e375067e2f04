/* One-sided calls. Each rank works on its right neighbour's window, in each kind of epoch. */
#include <stdlib.h>

#include "test/mpi/gpu/gpu.h"

#define WINDOW_INTS (300 * KIB)
#define IN with->in, with->count, with->type
#define OUT with->out, with->count, with->type
#define TARGET with->right, 0, with->count, with->type

static MPI_Win win;
static int *exposed;

static void reset_window(void)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, world_rank, 0, win);
    for (size_t i = 0; i < WINDOW_INTS; i++) {
        exposed[i] = (int)i * 3 + world_rank;
    }
    MPI_Win_unlock(world_rank, win);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void lock_target(const arguments *with)
{
    reset_window();
    MPI_Win_lock(MPI_LOCK_SHARED, with->right, 0, win);
}

/* Brings what the window now holds to `in`, to be compared. */
static void read_and_unlock(const arguments *with)
{
    MPI_Win_flush(with->right, win);
    MPI_Get(IN, TARGET, win);
    MPI_Win_unlock(with->right, win);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void between_fences(const arguments *with)
{
    reset_window();
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Put(IN, TARGET, win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(IN, TARGET, MPI_SUM, win);
    MPI_Win_fence(0, win);
    MPI_Get(OUT, TARGET, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
}

static void after_post(const arguments *with)
{
    MPI_Group world, origin, target;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &with->left, &origin);
    MPI_Group_incl(world, 1, &with->right, &target);
    for (int round = 0; round < 2; round++) {
        MPI_Win_post(origin, 0, win);
        MPI_Win_start(target, 0, win);
        CHECK_EQUAL(round == 0 ? MPI_Put(IN, TARGET, win) : MPI_Get(OUT, TARGET, win), MPI_SUCCESS);
        MPI_Win_complete(win);
        MPI_Win_wait(win);
    }
    MPI_Group_free(&target);
    MPI_Group_free(&origin);
    MPI_Group_free(&world);
}

static void fetching(const arguments *with)
{
    lock_target(with);
    MPI_Get_accumulate(IN, OUT, TARGET, MPI_MAX, win);
    read_and_unlock(with);
}

static void fetching_less(const arguments *with)
{
    lock_target(with);
    MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, OUT, with->right, 0, with->count - 1, with->type,
                       MPI_NO_OP, win);
    read_and_unlock(with);
}

static void with_requests(const arguments *with)
{
    MPI_Request requests[3];
    lock_target(with);
    MPI_Rput(IN, TARGET, win, &requests[0]);
    MPI_Win_flush(with->right, win);
    MPI_Raccumulate(IN, TARGET, MPI_SUM, win, &requests[1]);
    MPI_Rget_accumulate(IN, OUT, TARGET, MPI_SUM, win, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    MPI_Win_flush(with->right, win);
    MPI_Rget(IN, TARGET, win, &requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Win_unlock(with->right, win);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The swap finds what it compares with, since that has just been stored. */
static void atomics(const arguments *with)
{
    int *in = with->in, *out = with->out;
    lock_target(with);
    MPI_Fetch_and_op(&in[0], &out[0], MPI_INT, with->right, 0, MPI_REPLACE, win);
    MPI_Compare_and_swap(&in[1], &in[0], &out[1], MPI_INT, with->right, 0, win);
    read_and_unlock(with);
}

static void from_bottom(const arguments *with)
{
    static short trailers[2] = {5};
    int headers[2] = {7};
    MPI_Datatype put = at_addresses(with, with->in, &headers[0], &trailers[0]);
    MPI_Datatype got = at_addresses(with, with->out, &headers[1], &trailers[1]);
    MPI_Datatype target;
    int size;
    MPI_Type_size(put, &size);
    MPI_Type_create_struct(2, (int[]){size / 4, 1}, (MPI_Aint[]){0, size - 2},
                           (MPI_Datatype[]){MPI_INT, MPI_SHORT}, &target);
    MPI_Type_commit(&target);
    trailers[1] = 0;
    lock_target(with);
    MPI_Put(MPI_BOTTOM, 1, put, with->right, 0, 1, target, win);
    MPI_Win_flush(with->right, win);
    MPI_Get(MPI_BOTTOM, 1, got, with->right, 0, 1, target, win);
    read_and_unlock(with);
    CHECK(headers[1] == 7 && trailers[1] == 5);
    MPI_Type_free(&target);
    MPI_Type_free(&got);
    MPI_Type_free(&put);
}

static void compare_and_free(void)
{
    static const call calls[] = {
        {"fences", between_fences},       {"post and start", after_post}, {"fetching", fetching},
        {"fetching less", fetching_less}, {"requests", with_requests},    {"atomics", atomics},
        {"MPI_BOTTOM", from_bottom},
    };
    compare_with_host(calls, COUNT_OF(calls));
    MPI_Win_free(&win);
}

/* On one node osc/sm has the first window. */
void case_windows(void)
{
    size_t size = WINDOW_INTS * sizeof(int);
    MPI_Win_allocate((MPI_Aint)size, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &win);
    compare_and_free();
    exposed = malloc(size);
    MPI_Win_create(exposed, (MPI_Aint)size, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    compare_and_free();
    free(exposed);
}
