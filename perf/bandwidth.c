/* One-way bandwidth of one pair. */
#include "perf/bench.h"

static void print_bandwidth(const struct bench *bench, double seconds)
{
    bench_print_figure(bench_messages_per_second(bench, seconds) * (double)bench->size / 1e6);
}

int main(int argc, char **argv)
{
    static const struct bench_program program = {
        .name = "bandwidth",
        .title = "Bandwidth between two ranks",
        .columns = "    Bandwidth (MB/s)",
        .windowed = true,
        .has_variants = true,
        .small_iterations = 200,
        .small_warmup = 20,
        .measure = bench_stream,
        .print = print_bandwidth,
    };
    return bench_main(argc, argv, &program);
}
