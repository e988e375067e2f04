/* A halo exchange: both ranks write a buffer, call MPI_Sendrecv, and read what came. */
#include <mpi.h>

#include "perf/bench.h"

enum {
    CACHE_LINE = 64
};

static size_t extent_of(const struct bench *bench)
{
    return bench->size * (bench->variant == BENCH_STRIDED ? 2 : 1);
}

static void write_outgoing(const struct bench *bench, int iteration)
{
    if (bench->check) {
        bench_fill(bench, iteration);
    } else {
        memset(bench->out, iteration, extent_of(bench));
    }
}

/* One load from each cache line brings all the data to this core, and adds little arithmetic. */
static void read_incoming(const struct bench *bench, int iteration)
{
    const volatile uint8_t *in = bench->in;
    for (size_t offset = 0, extent = extent_of(bench); offset < extent; offset += CACHE_LINE) {
        (void)in[offset];
    }
    if (bench->check) {
        bench_verify(bench, iteration);
    }
}

static double exchange(const struct bench *bench)
{
    double start = 0;
    for (int iteration = -bench->warmup; iteration < bench->iterations; iteration++) {
        if (iteration == 0) {
            start = MPI_Wtime();
        }
        write_outgoing(bench, iteration);
        MPI_Sendrecv(bench->out, bench->count, bench->type, bench->peer, 1, bench->in, bench->count,
                     bench->type, bench->source, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        read_incoming(bench, iteration);
    }
    return MPI_Wtime() - start;
}

int main(int argc, char **argv)
{
    static const struct bench_program program = {
        .name = "exchange",
        .title = "Both ranks write a buffer, exchange it, and read what came",
        .columns = "    Bandwidth (MB/s)",
        .both_ways = true,
        .has_variants = true,
        .small_iterations = 10000,
        .small_warmup = 100,
        .measure = exchange,
        .print = bench_print_bandwidth,
    };
    return bench_main(argc, argv, &program);
}
