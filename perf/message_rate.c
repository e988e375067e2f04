/* Bandwidth and message rate, summed over pairs that stream at once. */
#include "perf/bench.h"

int main(int argc, char **argv)
{
    static const struct bench_program program = {
        .name = "message_rate",
        .title = "Bandwidth and message rate of all pairs together",
        .columns = "                MB/s          Messages/s",
        .windowed = true,
        .many_pairs = true,
        .small_iterations = 200,
        .small_warmup = 20,
        .measure = bench_stream,
        .print = bench_print_rates,
    };
    return bench_main(argc, argv, &program);
}
