/* One-way bandwidth of one pair. */
#include "perf/bench.h"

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
        .print = bench_print_bandwidth,
    };
    return bench_main(argc, argv, &program);
}
