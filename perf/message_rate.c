/* Bandwidth and message rate, summed over pairs that stream at once. */
#include "perf/bench.h"

int main(int argc, char **argv)
{
    return bench_rate_main(argc, argv, "message_rate",
                           "Bandwidth and message rate of all pairs together", true, bench_stream);
}
