/* The time of something that is tried many times, without the tries that were disturbed. */
#ifndef TOOLS_PROBE_SAMPLES_H
#define TOOLS_PROBE_SAMPLES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SAMPLES_MAX = 1000
};

/* Starts as zeros. */
struct samples {
    size_t count;
    int64_t total_ns;
    int64_t ns[SAMPLES_MAX];
};

/* Whether to try once more. */
bool samples_wanted(const struct samples *samples);

/* Adds the time from `start_ns`, a value of efac_now_ns(), until now. */
void samples_add(struct samples *samples, int64_t start_ns);

/* The tenth percentile, in microseconds; 0 if there is no sample. */
double samples_time(struct samples *samples);

#endif
