/* Half the round trip of a blocking ping-pong. */
#include <mpi.h>

#include "perf/bench.h"

static void send_one(const struct bench *bench, int iteration)
{
    if (bench->check) {
        bench_fill(bench, iteration);
    }
    MPI_Send(bench_outgoing(bench, 0, iteration), bench->count, bench->type, bench->peer, 1,
             MPI_COMM_WORLD);
}

static void receive_one(const struct bench *bench, int iteration)
{
    MPI_Recv(bench->in, bench->count, bench->type, bench->source, 1, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    if (bench->check) {
        bench_verify(bench, iteration);
    }
}

static double ping_pong(const struct bench *bench)
{
    double start = 0;
    for (int iteration = -bench->warmup; iteration < bench->iterations; iteration++) {
        if (iteration == 0) {
            start = MPI_Wtime();
        }
        if (bench->sender) {
            send_one(bench, iteration);
            receive_one(bench, iteration);
        } else {
            receive_one(bench, iteration);
            send_one(bench, iteration);
        }
    }
    return MPI_Wtime() - start;
}

int main(int argc, char **argv)
{
    return bench_latency_main(argc, argv, "latency", "Latency between two ranks", true, ping_pong);
}
