/* The bandwidth of a pair whose ranks both send windows of messages. */
#include <mpi.h>
#include <stdlib.h>

#include "perf/bench.h"

static void swap_windows(const struct bench *bench, MPI_Request *requests, int iteration)
{
    if (bench->check) {
        bench_fill(bench, iteration);
    }
    for (int slot = 0; slot < bench->window; slot++) {
        MPI_Irecv(bench_slot(bench, bench->in, slot), bench->count, bench->type, bench->source, 1,
                  MPI_COMM_WORLD, &requests[slot]);
    }
    for (int slot = 0; slot < bench->window; slot++) {
        MPI_Isend(bench_outgoing(bench, slot, iteration), bench->count, bench->type, bench->peer, 1,
                  MPI_COMM_WORLD, &requests[bench->window + slot]);
    }
    MPI_Waitall(2 * bench->window, requests, MPI_STATUSES_IGNORE);
    if (bench->check) {
        bench_verify(bench, iteration);
    }
}

static double stream_both_ways(const struct bench *bench)
{
    MPI_Request *requests = bench_new_requests(2 * (size_t)bench->window);
    double start = 0;
    for (int iteration = -bench->warmup; iteration < bench->iterations; iteration++) {
        if (iteration == 0) {
            MPI_Barrier(MPI_COMM_WORLD);
            start = MPI_Wtime();
        }
        swap_windows(bench, requests, iteration);
    }
    double seconds = MPI_Wtime() - start;
    free(requests);
    return seconds;
}

int main(int argc, char **argv)
{
    static const struct bench_program program = {
        .name = "bidirectional",
        .title = "Bandwidth between two ranks, both ways at once",
        .columns = "    Bandwidth (MB/s)",
        .windowed = true,
        .both_ways = true,
        .has_variants = true,
        .small_iterations = 200,
        .small_warmup = 20,
        .measure = stream_both_ways,
        .print = bench_print_bandwidth,
    };
    return bench_main(argc, argv, &program);
}
