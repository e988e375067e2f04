#include "perf/bench.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "perf/figure.h"
#include "perf/options.h"
#include "perf/pattern.h"

enum {
    LARGEST_SMALL_SIZE = 8192,
    EXIT_USAGE = 2
};

static uint64_t seed_of(const struct bench *bench, int sender, int iteration, int slot)
{
    uint64_t message = (uint64_t)iteration * (uint64_t)bench->window + (uint64_t)slot;
    return (message + bench->size) * 2 * (uint64_t)bench->pairs + (uint64_t)sender;
}

void bench_fill(const struct bench *bench, int iteration)
{
    for (int slot = 0; slot < bench->window; slot++) {
        pattern_fill(bench_slot(bench, bench->out, slot), bench->size,
                     seed_of(bench, bench->rank, iteration, slot), 0);
    }
}

void bench_verify(const struct bench *bench, int iteration)
{
    for (int slot = 0; slot < bench->window; slot++) {
        size_t right = pattern_match(bench_slot(bench, bench->in, slot), bench->size,
                                     seed_of(bench, bench->peer, iteration, slot), 0);
        if (right != bench->size) {
            fprintf(stderr, "rank %d: wrong data at byte %zu of %zu (iteration %d, message %d)\n",
                    bench->rank, right, bench->size, iteration, slot);
            MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        }
    }
}

void bench_print_figure(double figure)
{
    printf("%20.*f", figure_decimals(figure), figure);
}

static void print_latency(const struct bench *bench, double seconds)
{
    bench_print_figure(seconds * 1e6 / (2.0 * bench->iterations));
}

void bench_print_bandwidth(const struct bench *bench, double seconds)
{
    double bytes = (double)bench->size * (bench->both_ways ? 2 : 1);
    bench_print_figure(bench_messages_per_second(bench, seconds) * bytes / 1e6);
}

static void print_rates(const struct bench *bench, double seconds)
{
    bench_print_bandwidth(bench, seconds);
    bench_print_figure(bench_messages_per_second(bench, seconds));
}

MPI_Request *bench_new_requests(size_t count)
{
    MPI_Request *requests = calloc(count, sizeof(MPI_Request));
    if (requests == NULL) {
        fprintf(stderr, "cannot allocate %zu requests. Fix: lower -W.\n", count);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        abort();
    }
    return requests;
}

/* Page-aligned and touched, so that no page fault is timed. */
static uint8_t *allocate(size_t bytes)
{
    void *buffer;
    if (posix_memalign(&buffer, (size_t)sysconf(_SC_PAGESIZE), bytes + 1) != 0) {
        fprintf(stderr, "cannot allocate %zu bytes. Fix: lower -m or -W.\n", bytes);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        abort();
    }
    return memset(buffer, 1, bytes);
}

static int rounds_for(size_t size, int given, int small_default)
{
    if (given >= 0) {
        return given;
    }
    return size <= LARGEST_SMALL_SIZE ? small_default : small_default / 10;
}

/* A strided message is every other word of a buffer twice its size. */
static void describe_message(struct bench *bench)
{
    bench->source = bench->variant == BENCH_ANY_SOURCE ? MPI_ANY_SOURCE : bench->peer;
    bench->type = MPI_CHAR;
    bench->count = (int)bench->size;
    if (bench->variant == BENCH_STRIDED) {
        int block = bench->size % sizeof(double) ? 1 : (int)sizeof(double);
        MPI_Type_vector(bench->count / block, block, 2 * block, MPI_CHAR, &bench->type);
        MPI_Type_commit(&bench->type);
        bench->count = 1;
    }
}

static void run_size(struct bench *bench, const struct bench_program *program)
{
    describe_message(bench);
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = program->measure(bench);
    if (bench->type != MPI_CHAR) {
        MPI_Type_free(&bench->type);
    }
    double mine = bench->sender ? seconds : 0;
    /* Every rank has checked its data by the time that rank 0 has the sum. */
    MPI_Reduce(&mine, &seconds, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (bench->rank == 0) {
        printf("%-10zu", bench->size);
        program->print(bench, seconds / bench->pairs);
        printf("%*s\n", bench->check ? 20 : 0, bench->check ? "Pass" : "");
        fflush(stdout);
    }
}

static void sweep(struct bench *bench, const struct bench_program *program,
                  const struct options *options)
{
    size_t capacity = options->max_size * (bench->variant == BENCH_STRIDED ? 2 : 1);
    capacity *= bench->check || bench->variant == BENCH_REWRITTEN ? (size_t)bench->window : 1;
    bool one_way = program->windowed && !program->both_ways;
    bench->out = allocate(bench->sender || !one_way ? capacity : 0);
    bench->in = allocate(!bench->sender || !one_way ? capacity : 0);
    if (bench->rank == 0) {
        printf("# %s\n# pairs: %d, window: %d\n%-10s%s%*s\n", program->title, bench->pairs,
               bench->window, "# Size", program->columns, bench->check ? 20 : 0,
               bench->check ? "Validation" : "");
    }
    for (size_t size = options->min_size; size <= options->max_size; size = size ? 2 * size : 1) {
        bench->size = size;
        bench->iterations = rounds_for(size, options->iterations, program->small_iterations);
        bench->warmup = rounds_for(size, options->warmup, program->small_warmup);
        run_size(bench, program);
    }
    free(bench->out);
    free(bench->in);
}

static int run(int argc, char **argv, const struct bench_program *program)
{
    int rank;
    int ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    struct options options;
    enum parse_result parsed = options_parse(argc, argv, program, rank == 0, &options);
    if (parsed != PARSE_RUN) {
        return parsed == PARSE_HELP ? EXIT_SUCCESS : EXIT_USAGE;
    }
    if (program->many_pairs ? ranks % 2 != 0 : ranks != 2) {
        if (rank == 0) {
            fprintf(stderr, "%s: started with %d ranks. Fix: give mpirun -n %s.\n", program->name,
                    ranks, program->many_pairs ? "an even number" : "2");
        }
        return EXIT_USAGE;
    }
    struct bench bench = {.rank = rank,
                          .pairs = ranks / 2,
                          .peer = (rank + ranks / 2) % ranks,
                          .sender = rank < ranks / 2,
                          .both_ways = program->both_ways,
                          .check = options.check,
                          .variant = options.variant,
                          .window = options.window};
    sweep(&bench, program, &options);
    return EXIT_SUCCESS;
}

int bench_main(int argc, char **argv, const struct bench_program *program)
{
    /* The thread level is needed before there is a rank 0 to speak of bad options. */
    struct options early;
    int provided;
    if (options_parse(argc, argv, program, false, &early) == PARSE_RUN &&
        early.variant == BENCH_THREADS) {
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    } else {
        MPI_Init(&argc, &argv);
    }
    int status = run(argc, argv, program);
    MPI_Finalize();
    return status;
}

int bench_latency_main(int argc, char **argv, const char *name, const char *title,
                       bool has_variants, double (*measure)(const struct bench *bench))
{
    const struct bench_program program = {
        .name = name,
        .title = title,
        .columns = "        Latency (us)",
        .small_iterations = 10000,
        .small_warmup = 100,
        .has_variants = has_variants,
        .measure = measure,
        .print = print_latency,
    };
    return bench_main(argc, argv, &program);
}

int bench_rate_main(int argc, char **argv, const char *name, const char *title, bool has_variants,
                    double (*measure)(const struct bench *bench))
{
    const struct bench_program program = {
        .name = name,
        .title = title,
        .columns = "                MB/s          Messages/s",
        .windowed = true,
        .many_pairs = true,
        .small_iterations = 200,
        .small_warmup = 20,
        .has_variants = has_variants,
        .measure = measure,
        .print = print_rates,
    };
    return bench_main(argc, argv, &program);
}
