/* The benchmarks of perf/ between the first two nodes, on ompi-efa and on mtl/ofi in turn. */
#include <stdlib.h>

#include "tools/selftest/figures.h"
#include "tools/selftest/proof.h"
#include "tools/selftest/report.h"
#include "tools/text.h"

enum {
    STACKS = TRANSPORT_OFI + 1,
    WINDOW = 64,
    QUICK_DIVISOR = 20 /* of the iterations */
};

static const struct benchmark {
    const char *name;
    const char *program;
    const char *unit;
    unsigned column; /* of the program's output, after the size */
    unsigned pairs;
    unsigned min_size, max_size, quick_max_size;
    unsigned iterations;
    bool windowed;
    bool one_sided; /* which mtl/ofi does not carry */
} benchmarks[] = {
    {"latency", "perf/latency", "microseconds; lower is better", 0, 1, 8, 1 << 20, 64, 1000, false,
     false},
    {"bandwidth", "perf/bandwidth", "MB/s", 0, 1, 4096, 4 << 20, 1 << 18, 40, true, false},
    {"message rate", "perf/message_rate", "messages/s of 4 pairs", 1, 4, 8, 1024, 16, 400, true,
     false},
    {"put bandwidth", "perf/put_rate", "MB/s", 0, 1, 8, 1 << 20, 64, 40, true, true},
};

static const char *const stack_names[STACKS] = {"ompi-efa", "mtl/ofi"};

static unsigned stacks_of(const struct benchmark *benchmark)
{
    return benchmark->one_sided ? 1 : STACKS;
}

static unsigned sizes_of(const struct selftest *test, const struct benchmark *benchmark)
{
    unsigned largest = test->quick ? benchmark->quick_max_size : benchmark->max_size;
    return (unsigned)__builtin_ctz(largest / benchmark->min_size) + 1;
}

unsigned benchmark_steps(const struct selftest *test)
{
    unsigned steps = 0;
    for (size_t i = 0; i < EFAC_COUNT_OF(benchmarks); i++) {
        steps += rounds_of(test) * stacks_of(&benchmarks[i]);
    }
    return steps;
}

/* Returns 0 if there is none. */
static double figure_at(const char *output, unsigned size, unsigned column)
{
    char *prefix = text_format("%u ", size);
    const char *row = line_starting(output, prefix);
    free(prefix);
    double figure = 0;
    for (unsigned field = 0; row != NULL && field <= column + 1; field++) {
        char *end;
        figure = strtod(row, &end);
        row = end;
    }
    return figure;
}

static void read_figures(struct job *job, const struct benchmark *benchmark, unsigned sizes,
                         struct figures *figures)
{
    for (unsigned i = 0; i < sizes; i++) {
        unsigned size = benchmark->min_size << i;
        double figure = figure_at(job->outcome.output, size, benchmark->column);
        if (figure <= 0) {
            job_blame(job, "it gave no figure for %u bytes.", size);
        }
        figures->value[i][figures->rounds] = figure;
    }
}

static void prove(struct job *job, const struct benchmark *benchmark, uint64_t iterations)
{
    uint64_t operations = iterations * benchmark->pairs * (benchmark->windowed ? WINDOW : 2);
    if (job->transport == TRANSPORT_OFI) {
        prove_ofi(job);
    } else if (benchmark->one_sided) {
        prove_one_sided(job, operations, 0);
    } else {
        prove_messages(job, operations);
    }
}

static bool run_round(struct selftest *test, const struct benchmark *benchmark,
                      enum transport stack, struct figures *figures)
{
    unsigned sizes = sizes_of(test, benchmark);
    unsigned iterations = benchmark->iterations / (test->quick ? QUICK_DIVISOR : 1);
    char *title =
        text_format("%s: %s, round %u", benchmark->name, stack_names[stack], figures->rounds + 1);
    char *window = text_format(" -W %d", WINDOW);
    char *arguments = text_format("-m %u:%u -i %u -x %u%s", benchmark->min_size,
                                  benchmark->min_size << (sizes - 1), iterations,
                                  iterations / 10 + 1, benchmark->windowed ? window : "");
    struct job job = {.title = title,
                      .transport = stack,
                      .ranks = 2 * benchmark->pairs,
                      .ranks_per_node = benchmark->pairs * (test->nodes == 1 ? 2 : 1),
                      .program = benchmark->program,
                      .arguments = arguments};
    job_run(test, &job);
    prove(&job, benchmark, (uint64_t)sizes * iterations);
    read_figures(&job, benchmark, sizes, figures);
    bool passed = job_end(test, &job);
    figures->rounds += passed;
    free(arguments);
    free(window);
    free(title);
    return passed;
}

static void print_table(const struct selftest *test, const struct benchmark *benchmark,
                        struct figures figures[STACKS])
{
    report_say("\n%s (%s)%s\n%10s %14s %14s %14s\n", benchmark->name, benchmark->unit,
               test->software_nodes > 0 ? ", ON THE SOFTWARE DEVICE" : "", "bytes",
               stack_names[TRANSPORT_OURS], stack_names[TRANSPORT_OFI], "ratio");
    for (unsigned i = 0; i < sizes_of(test, benchmark); i++) {
        report_say("%10u", benchmark->min_size << i);
        print_comparison(test, &figures[TRANSPORT_OURS], &figures[TRANSPORT_OFI], i);
    }
}

/* A stack that has failed gets no further job, since each might take the whole timeout. */
void run_benchmarks(struct selftest *test)
{
    struct figures figures[EFAC_COUNT_OF(benchmarks)][STACKS] = {0};
    bool works[STACKS] = {true, true};
    for (size_t i = 0; i < EFAC_COUNT_OF(benchmarks); i++) {
        for (unsigned turn = 0; turn < rounds_of(test) * stacks_of(&benchmarks[i]); turn++) {
            enum transport stack = turn % stacks_of(&benchmarks[i]);
            if (works[stack]) {
                works[stack] = run_round(test, &benchmarks[i], stack, &figures[i][stack]);
            } else {
                test->steps_begun++;
            }
        }
    }
    report_say("\n== Figures: %s; the ratio is ompi-efa's over mtl/ofi's ==\n",
               test->quick ? "one short round, too short to quote" : "medians of the rounds");
    for (size_t i = 0; i < EFAC_COUNT_OF(benchmarks); i++) {
        print_table(test, &benchmarks[i], figures[i]);
    }
}
