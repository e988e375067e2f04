/* Bandwidth and rate of puts: windows of them, each window flushed. */
#include "perf/window.h"

/* The target takes no part unless it has to check the data. */
static void put_window(const struct bench *bench, MPI_Win window, int iteration)
{
    if (bench->sender) {
        if (bench->check) {
            bench_fill(bench, iteration);
        }
        for (int slot = 0; slot < bench->window; slot++) {
            bench_put(bench, window, slot);
        }
        MPI_Win_flush(bench->peer, window);
    }
    if (bench->check) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (!bench->sender) {
            bench_verify(bench, iteration);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

static double stream_puts(const struct bench *bench)
{
    size_t exposed = bench->size * (bench->check ? (size_t)bench->window : 1);
    MPI_Win window = bench_open_window(bench, bench->sender ? 0 : exposed);
    double start = 0;
    for (int iteration = -bench->warmup; iteration < bench->iterations; iteration++) {
        if (iteration == 0) {
            MPI_Barrier(MPI_COMM_WORLD);
            start = MPI_Wtime();
        }
        put_window(bench, window, iteration);
    }
    double seconds = MPI_Wtime() - start;
    bench_close_window(&window);
    return seconds;
}

int main(int argc, char **argv)
{
    return bench_rate_main(argc, argv, "put_rate",
                           "Bandwidth and rate of the puts of all pairs together", false,
                           stream_puts);
}
