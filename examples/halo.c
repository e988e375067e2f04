/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A halo exchange on a ring in which a rank learns that its halos have arrived from the MPI_T
 * counter btl_efa_notified_bytes, with no message and no wait for the origin's flush.
 *
 *     mpirun --mca pml cm --mca mtl efa --map-by node -n 4 examples/halo
 *
 * A neighbour can be one step ahead, and no more, since it needs our edge for each step. So:
 *
 * - Even and odd steps have halos of their own, and one that is being read is never written.
 * - The counter does not say whose bytes it has counted, and one neighbour's next edge must not
 *   pass for the other's late one. Odd steps put one cell more, so that the sum tells them apart.
 */
#include <mpi.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define STEPS 1000
#define EDGE_CELLS 512 /* at least 3, or different sums could be equal */

enum {
    LEFT,
    RIGHT,
    SIDES
};

typedef double edge[EDGE_CELLS + 1];

static MPI_T_pvar_session session;
static MPI_T_pvar_handle notified_bytes;

static void require(bool condition, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "halo: %s\n", complaint);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

static void open_counter(void)
{
    int provided;
    int index;
    int count;
    require(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided) == MPI_SUCCESS &&
                MPI_T_pvar_get_index("btl_efa_notified_bytes", MPI_T_PVAR_CLASS_COUNTER, &index) ==
                    MPI_SUCCESS &&
                MPI_T_pvar_session_create(&session) == MPI_SUCCESS &&
                MPI_T_pvar_handle_alloc(session, index, NULL, &notified_bytes, &count) ==
                    MPI_SUCCESS,
            "the efa BTL is not in use. Fix: run with --mca pml cm --mca mtl efa.");
}

static int cells_put(int step)
{
    return EDGE_CELLS + step % 2;
}

/* Both of this step's edges are here once the bytes beyond them are whole edges of the next. */
static void await_halos(int step)
{
    static unsigned long long expected;
    unsigned long long next_edge = cells_put(step + 1) * sizeof(double);
    unsigned long long arrived;
    expected += SIDES * sizeof(double) * cells_put(step);
    do {
        /* Reading makes progress. */
        require(MPI_T_pvar_read(session, notified_bytes, &arrived) == MPI_SUCCESS,
                "cannot read btl_efa_notified_bytes. Fix: run with --mca pml cm --mca mtl efa.");
    } while (arrived < expected || (arrived - expected) % next_edge != 0);
}

/* Stands for the computation: a value that no other rank, step, side or cell has. */
static double cell_value(int rank, int step, int side, int cell)
{
    return (((double)rank * STEPS + step) * SIDES + side) * EDGE_CELLS + cell;
}

static void put_edge(MPI_Win window, int rank, int step, int side, int neighbour)
{
    static edge edges[SIDES];
    for (int cell = 0; cell < EDGE_CELLS; cell++) {
        edges[side][cell] = cell_value(rank, step, side, cell);
    }
    MPI_Aint halo = step % 2 * SIDES + !side;
    MPI_Put(edges[side], cells_put(step), MPI_DOUBLE, neighbour, halo, cells_put(step), MPI_DOUBLE,
            window);
}

static void check_halo(const double *halo, int step, int side, int neighbour)
{
    for (int cell = 0; cell < EDGE_CELLS; cell++) {
        require(halo[cell] == cell_value(neighbour, step, !side, cell), "a halo is wrong.");
    }
}

static void exchange(int rank, int ranks)
{
    static edge halos[2][SIDES];
    const int neighbours[SIDES] = {(rank + ranks - 1) % ranks, (rank + 1) % ranks};
    /* Not MPI_Win_allocate, whose puts within a node pass the BTL by and are not counted. */
    MPI_Win window;
    MPI_Win_create(halos, sizeof halos, sizeof(edge), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    for (int step = 0; step < STEPS; step++) {
        for (int side = LEFT; side < SIDES; side++) {
            put_edge(window, rank, step, side, neighbours[side]);
        }
        await_halos(step);
        MPI_Win_sync(window);
        for (int side = LEFT; side < SIDES; side++) {
            check_halo(halos[step % 2][side], step, side, neighbours[side]);
        }
        MPI_Win_flush_local_all(window); /* only so that the edges may be written again */
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    setenv("OMPI_MCA_btl_efa_put_notify", "1", 1); /* as --mca btl_efa_put_notify 1 */
    MPI_Init(&argc, &argv);
    int rank;
    int ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(ranks > 1, "a ring needs neighbours. Fix: run two ranks or more.");

    open_counter(); /* it counts from here, so this comes before the window that others put to */
    exchange(rank, ranks);
    printf("rank %d: the halos of %d steps were right\n", rank, STEPS);

    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    MPI_Finalize();
    return EXIT_SUCCESS;
}
