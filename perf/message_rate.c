/* Bandwidth and message rate, summed over pairs that stream at once. */
#include <stdio.h>

#include "perf/bench.h"

static void print_rates(const struct bench *bench, double seconds)
{
    double rate = bench_messages_per_second(bench, seconds);
    printf("%20.2f%20.2f", rate * (double)bench->size / 1e6, rate);
}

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
        .print = print_rates,
    };
    return bench_main(argc, argv, &program);
}
