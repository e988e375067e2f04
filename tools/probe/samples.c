#include "tools/probe/samples.h"

#include <stdlib.h>

#include "core/util/clock.h"

enum {
    SAMPLES_MIN = 5,
    ENOUGH_NS = 300 * 1000 * 1000
};

bool samples_wanted(const struct samples *samples)
{
    return samples->count < SAMPLES_MIN ||
           (samples->count < SAMPLES_MAX && samples->total_ns < ENOUGH_NS);
}

void samples_add(struct samples *samples, int64_t start_ns)
{
    int64_t ns = efac_now_ns() - start_ns;
    if (samples->count < SAMPLES_MAX) {
        samples->ns[samples->count++] = ns;
        samples->total_ns += ns;
    }
}

static int compare_times(const void *one, const void *other)
{
    int64_t first = *(const int64_t *)one;
    int64_t second = *(const int64_t *)other;
    return (first > second) - (first < second);
}

double samples_time(struct samples *samples)
{
    size_t tenth = samples->count / 10;
    qsort(samples->ns, samples->count, sizeof(samples->ns[0]), compare_times);
    return (double)samples->ns[tenth] / 1000;
}
