/* What the benchmarks share: options, buffers, the sweep over sizes, and checking. */
#ifndef PERF_BENCH_H
#define PERF_BENCH_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Ways of using MPI that a transport may be worse at. */
enum bench_variant {
    BENCH_PLAIN,
    BENCH_REWRITTEN,
    BENCH_STRIDED,
    BENCH_ANY_SOURCE,
    BENCH_THREADS,
    BENCH_VARIANTS
};

struct bench {
    int rank;
    int pairs; /* rank r of the first half sends to rank r + pairs */
    int peer;
    bool sender;
    bool both_ways;
    bool check;
    int window;     /* messages in flight */
    size_t size;    /* of the messages being measured */
    int iterations; /* timed, at this size */
    int warmup;     /* before those */
    enum bench_variant variant;
    MPI_Datatype type; /* a message is `count` of these ... */
    int count;
    int source; /* ... received from this rank */
    uint8_t *out;
    uint8_t *in;
};

struct bench_program {
    const char *name;
    const char *title;
    const char *columns;
    bool windowed;
    bool both_ways; /* both ranks send at once, and the bandwidth is their sum */
    bool many_pairs;
    bool has_variants;
    int small_iterations; /* defaults up to 8 KiB; a tenth of them beyond */
    int small_warmup;
    /* Returns the seconds that the timed iterations took. */
    double (*measure)(const struct bench *bench);
    /* Prints the columns after the size, on rank 0. */
    void (*print)(const struct bench *bench, double seconds);
};

int bench_main(int argc, char **argv, const struct bench_program *program);

void bench_print_figure(double figure);
void bench_print_bandwidth(const struct bench *bench, double seconds);
/* The caller frees them. */
MPI_Request *bench_new_requests(size_t count);

/* A window's messages share one buffer, unless they are checked or rewritten. */
static inline uint8_t *bench_slot(const struct bench *bench, uint8_t *buffer, int slot)
{
    bool own = bench->check || bench->variant == BENCH_REWRITTEN;
    return own ? buffer + (size_t)slot * bench->size : buffer;
}

/* The buffer to send next, which in the variant of that name has just been rewritten. */
static inline uint8_t *bench_outgoing(const struct bench *bench, int slot, int iteration)
{
    uint8_t *buffer = bench_slot(bench, bench->out, slot);
    return bench->variant == BENCH_REWRITTEN ? memset(buffer, iteration, bench->size) : buffer;
}

/* With checking on: writes, and verifies, data that differs in every message. A wrong byte
 * ends the job. */
void bench_fill(const struct bench *bench, int iteration);
void bench_verify(const struct bench *bench, int iteration);

/* Windows of nonblocking sends, each window acknowledged. */
double bench_stream(const struct bench *bench);
double bench_messages_per_second(const struct bench *bench, double seconds);

/* bench_main for a ping-pong, and for windows streamed by many pairs. */
int bench_latency_main(int argc, char **argv, const char *name, const char *title,
                       bool has_variants, double (*measure)(const struct bench *bench));
int bench_rate_main(int argc, char **argv, const char *name, const char *title, bool has_variants,
                    double (*measure)(const struct bench *bench));

#endif
