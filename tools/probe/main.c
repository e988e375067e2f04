/* Rank 0 measures, rank 1 answers, and every rank gives the addresses of its node. */
#include <errno.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/probe/probe.h"
#include "tools/probe/trips.h"

void give_up(const char *what)
{
    int error = errno;
    char host[256] = "";
    gethostname(host, sizeof(host) - 1);
    fprintf(stderr,
            "ompi-efa: wire-probe on %s cannot %s: %s. Fix: run ompi-efa doctor there, and end "
            "other jobs that use the device.\n",
            host, what, strerror(error));
    exit(EXIT_FAILURE);
}

static int compare_gids(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(union ibv_gid));
}

/* Drops the zeros and the repeats. Returns how many are left. */
static size_t keep_distinct(union ibv_gid *gids, size_t count)
{
    union ibv_gid last = {0};
    size_t kept = 0;
    qsort(gids, count, sizeof(*gids), compare_gids);
    for (size_t i = 0; i < count; i++) {
        if (compare_gids(&gids[i], &last) != 0) {
            last = gids[kept++] = gids[i];
        }
    }
    return kept;
}

static void exchange(int rank, const void *own, void *peers, int bytes)
{
    MPI_Sendrecv(own, bytes, MPI_BYTE, 1 - rank, 0, peers, bytes, MPI_BYTE, 1 - rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Neither rank may start before the other has its AH, nor close while the other still sends. */
static void run_trips(int rank, struct ibv_context *context)
{
    struct channel channel;
    struct channel_address peer;
    channel_open(&channel, context);
    exchange(rank, &channel.own, &peer, sizeof(peer));
    channel_connect(&channel, &peer);
    exchange(rank, NULL, NULL, 0);
    if (rank == 0) {
        trips_time(&channel);
    } else {
        trips_answer(&channel);
    }
    exchange(rank, NULL, NULL, 0);
    channel_close(&channel);
}

static void run(int rank, int ranks)
{
    struct nics nics;
    nics_open(&nics);
    size_t slots = (size_t)ranks * PROBE_MAX_NICS;
    union ibv_gid *gids = calloc(slots, sizeof(*gids));
    require(gids != NULL, "allocate the addresses");
    MPI_Gather(nics.gids, sizeof(nics.gids), MPI_BYTE, gids, sizeof(nics.gids), MPI_BYTE, 0,
               MPI_COMM_WORLD);
    if (rank < 2) {
        run_trips(rank, nics.chosen);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    /* From here on, MPI holds no AH and watches no memory. */
    MPI_Finalize();
    if (rank == 0) {
        time_registration(nics.chosen);
        count_ahs(nics.chosen, gids, keep_distinct(gids, slots));
    }
    free(gids);
    ibv_close_device(nics.chosen);
}

int main(int argc, char **argv)
{
    int rank;
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks < 2) {
        fputs("wire-probe: it needs two ranks. Fix: run ompi-efa selftest --wire-only.\n", stderr);
        MPI_Finalize();
        return EXIT_FAILURE;
    }
    run(rank, ranks);
    return EXIT_SUCCESS;
}
