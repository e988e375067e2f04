/* The benchmarks' command line. */
#ifndef PERF_OPTIONS_H
#define PERF_OPTIONS_H

#include "perf/bench.h"

struct options {
    size_t min_size;
    size_t max_size;
    int iterations; /* these two are negative unless given */
    int warmup;
    int window;
    bool check;
    enum bench_variant variant;
};

enum parse_result {
    PARSE_RUN,
    PARSE_HELP,
    PARSE_ERROR
};

/* Prints help and errors only if told to speak, so that a job says them once. */
enum parse_result options_parse(int argc, char **argv, const struct bench_program *program,
                                bool speak, struct options *options);

#endif
