/* The measurement behind both bandwidth and message rate. */
#include <mpi.h>
#include <stdlib.h>

#include "perf/bench.h"

enum {
    DATA_TAG = 1,
    ACKNOWLEDGEMENT_TAG = 2
};

static void send_window(const struct bench *bench, MPI_Request *requests, int iteration)
{
    if (bench->check) {
        bench_fill(bench, iteration);
    }
    for (int slot = 0; slot < bench->window; slot++) {
        MPI_Isend(bench_outgoing(bench, slot, iteration), bench->count, bench->type, bench->peer,
                  DATA_TAG, MPI_COMM_WORLD, &requests[slot]);
    }
    MPI_Waitall(bench->window, requests, MPI_STATUSES_IGNORE);
    int acknowledgement;
    MPI_Recv(&acknowledgement, 1, MPI_INT, bench->peer, ACKNOWLEDGEMENT_TAG, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
}

static void receive_window(const struct bench *bench, MPI_Request *requests, int iteration)
{
    for (int slot = 0; slot < bench->window; slot++) {
        MPI_Irecv(bench_slot(bench, bench->in, slot), bench->count, bench->type, bench->source,
                  DATA_TAG, MPI_COMM_WORLD, &requests[slot]);
    }
    MPI_Waitall(bench->window, requests, MPI_STATUSES_IGNORE);
    MPI_Send(&bench->window, 1, MPI_INT, bench->peer, ACKNOWLEDGEMENT_TAG, MPI_COMM_WORLD);
    if (bench->check) {
        bench_verify(bench, iteration);
    }
}

double bench_stream(const struct bench *bench)
{
    MPI_Request *requests = bench_new_requests((size_t)bench->window);
    double start = 0;
    for (int iteration = -bench->warmup; iteration < bench->iterations; iteration++) {
        if (iteration == 0) {
            /* Pairs that ran at different times would overstate their sum. */
            MPI_Barrier(MPI_COMM_WORLD);
            start = MPI_Wtime();
        }
        (bench->sender ? send_window : receive_window)(bench, requests, iteration);
    }
    double seconds = MPI_Wtime() - start;
    free(requests);
    return seconds;
}

double bench_messages_per_second(const struct bench *bench, double seconds)
{
    return (double)bench->pairs * bench->window * bench->iterations / seconds;
}
