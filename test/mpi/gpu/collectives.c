/* Every collective that takes a buffer. */
#include "test/mpi/gpu/gpu.h"

#if OMPI_MAJOR_VERSION == 4
#include <mpi-ext.h>
#define PERSISTENT(name) MPIX_##name##_init
#else
#define PERSISTENT(name) MPI_##name##_init
#endif

#define WORLD MPI_COMM_WORLD
#define ROOT (world_size - 1)
#define RANKS_MAX 8

static int counts[RANKS_MAX];
static int starts[RANKS_MAX];
static int byte_starts[RANKS_MAX];
static MPI_Datatype types[RANKS_MAX];
static MPI_Comm ring;
static MPI_Comm between; /* the even ranks and the odd */

static void fill_tables(const arguments *with)
{
    MPI_Aint lower, extent;
    MPI_Type_get_extent(with->type, &lower, &extent);
    for (int rank = 0; rank < world_size; rank++) {
        counts[rank] = with->count;
        starts[rank] = (world_size - 1 - rank) * with->count;
        byte_starts[rank] = starts[rank] * (int)extent;
        types[rank] = with->type;
    }
}

/* A persistent call must read its input at each start, so that is new for the second. */
static void start_twice(MPI_Request *request, const arguments *with)
{
    for (int round = 0; round < 2; round++) {
        MPI_Start(request);
        MPI_Wait(request, MPI_STATUS_IGNORE);
        MPI_Sendrecv_replace(with->in, with->count, with->type, with->right, 0, with->left, 0,
                             WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(request);
}

#define IN with->in, with->count, with->type
#define OUT with->out, with->count, with->type
#define EACH(buffer) buffer, counts, starts, with->type
#define EACH_TYPED(buffer) buffer, counts, byte_starts, types
#define FOLD(input, count) input, with->out, count, with->type, with->sum
#define AT_ROOT(input) (world_rank == ROOT ? (input) : with->in)
#define ROOT_BETWEEN (world_rank % 2 ? 0 : world_rank == 0 ? MPI_ROOT : MPI_PROC_NULL)

/* A name for the test, the blocking and the nonblocking call, and their arguments. */
#define COLLECTIVES(X)                                                                         \
    X(bcast, Bcast, Ibcast, OUT, ROOT, WORLD)                                                  \
    X(gather, Gather, Igather, IN, OUT, ROOT, WORLD)                                           \
    X(gatherv, Gatherv, Igatherv, IN, EACH(with->out), ROOT, WORLD)                            \
    X(scatter, Scatter, Iscatter, IN, OUT, ROOT, WORLD)                                        \
    X(scatterv, Scatterv, Iscatterv, EACH(with->in), OUT, ROOT, WORLD)                         \
    X(allgather, Allgather, Iallgather, IN, OUT, WORLD)                                        \
    X(allgather_in_place, Allgather, Iallgather, MPI_IN_PLACE, 0, MPI_INT, OUT, WORLD)         \
    X(allgatherv, Allgatherv, Iallgatherv, IN, EACH(with->out), WORLD)                         \
    X(alltoall, Alltoall, Ialltoall, IN, OUT, WORLD)                                           \
    X(alltoall_in_place, Alltoall, Ialltoall, MPI_IN_PLACE, 0, MPI_INT, OUT, WORLD)            \
    X(alltoallv, Alltoallv, Ialltoallv, EACH(with->in), EACH(with->out), WORLD)                \
    X(alltoallv_in_place, Alltoallv, Ialltoallv, EACH(MPI_IN_PLACE), EACH(with->out), WORLD)   \
    X(alltoallw, Alltoallw, Ialltoallw, EACH_TYPED(with->in), EACH_TYPED(with->out), WORLD)    \
    X(neighbours, Neighbor_alltoall, Ineighbor_alltoall, IN, OUT, ring)                        \
    X(reduce, Reduce, Ireduce, FOLD(with->in, with->count), ROOT, WORLD)                       \
    X(reduce_in_place, Reduce, Ireduce, FOLD(AT_ROOT(MPI_IN_PLACE), with->count), ROOT, WORLD) \
    X(reduce_between, Reduce, Ireduce, FOLD(with->in, with->count), ROOT_BETWEEN, between)     \
    X(allreduce, Allreduce, Iallreduce, FOLD(with->in, with->count), WORLD)                    \
    X(allreduce_in_place, Allreduce, Iallreduce, FOLD(MPI_IN_PLACE, with->count), WORLD)       \
    X(allreduce_alone, Allreduce, Iallreduce, FOLD(with->in, with->count), MPI_COMM_SELF)      \
    X(allreduce_between, Allreduce, Iallreduce, FOLD(with->in, with->count), between)          \
    X(scan, Scan, Iscan, FOLD(with->in, with->count), WORLD)                                   \
    X(exscan, Exscan, Iexscan, FOLD(with->in, with->count), WORLD)                             \
    X(block, Reduce_scatter_block, Ireduce_scatter_block, FOLD(with->in, with->count), WORLD)  \
    X(reduce_scatter, Reduce_scatter, Ireduce_scatter, FOLD(with->in, counts), WORLD)

#define DEFINE(name, Blocking, Nonblocking, ...)                    \
    static void name(const arguments *with)                         \
    {                                                               \
        fill_tables(with);                                          \
        MPI_##Blocking(__VA_ARGS__);                                \
    }                                                               \
    static void name##_nonblocking(const arguments *with)           \
    {                                                               \
        MPI_Request request;                                        \
        fill_tables(with);                                          \
        MPI_##Nonblocking(__VA_ARGS__, &request);                   \
        MPI_Wait(&request, MPI_STATUS_IGNORE);                      \
    }                                                               \
    static void name##_persistent(const arguments *with)            \
    {                                                               \
        MPI_Request request;                                        \
        fill_tables(with);                                          \
        PERSISTENT(Blocking)(__VA_ARGS__, MPI_INFO_NULL, &request); \
        start_twice(&request, with);                                \
    }
COLLECTIVES(DEFINE)

/* MPI leaves the rest of the buffer undefined, so it is overwritten. */
static void block_in_place(const arguments *with)
{
    MPI_Reduce_scatter_block(FOLD(MPI_IN_PLACE, with->count), WORLD);
    MPI_Allgather(OUT, with->in, with->count, with->type, WORLD);
    MPI_Alltoall(IN, OUT, WORLD);
}

static void reduce_local(const arguments *with)
{
    MPI_Reduce_local(FOLD(with->in, with->count));
}

void case_collectives(void)
{
#define LIST(name, ...)                                        \
    {#name, name}, {#name " nonblocking", name##_nonblocking}, \
        {#name " persistent", name##_persistent},
    static const call calls[] = {
        COLLECTIVES(LIST){"block in place", block_in_place},
        {"reduce_local", reduce_local},
    };
    CHECK(world_size >= 3 && world_size <= RANKS_MAX);
    MPI_Comm half;
    MPI_Cart_create(WORLD, 1, &world_size, (int[]){true}, false, &ring);
    MPI_Comm_split(WORLD, world_rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - world_rank % 2, 0, &between);
    compare_with_host(calls, COUNT_OF(calls));
    MPI_Comm_free(&between);
    MPI_Comm_free(&half);
    MPI_Comm_free(&ring);
}
