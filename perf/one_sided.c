/*
 * The two ranks of perf/windows. Rank 0 repeats a step of one-sided calls on rank 1's window, and
 * rank 1 then checks every word of it. Prints a line of NAME=VALUE pairs for each case.
 */
#include <mpi.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "perf/counting.h"
#include "test/softefa/softefa.h"

enum {
    ORIGIN = 0,
    TARGET = 1,
    WINDOW_WORDS = 8192,
    PAGE_BYTES = 4096,
    WARMUP_DIVISOR = 10
};

enum operation {
    PUT,
    ACCUMULATE,
    FETCH_AND_ADD
};

enum synchronization {
    FLUSH, /* within one shared lock */
    LOCK,  /* an exclusive lock for each step */
    FENCE
};

/* A step makes `calls` calls of `words` words each, to disjoint words, and then synchronizes. */
struct step {
    const char *name;
    enum operation operation;
    enum synchronization synchronization;
    int calls;
    int words;
    int stride; /* between the words of a call, at the target */
};

static const struct step steps[] = {
    {"put", PUT, FLUSH, 1, 1, 1},
    {"64-puts", PUT, FLUSH, 64, 1, 1},
    {"strided-put", PUT, FLUSH, 1, 256, 2},
    {"lock", PUT, LOCK, 1, 1, 1},
    {"fence", PUT, FENCE, 1, 1, 1},
    {"fetch-and-op", FETCH_AND_ADD, FLUSH, 1, 1, 1},
    {"accumulate", ACCUMULATE, FLUSH, 1, 1, 1},
    {"16-accumulates", ACCUMULATE, FLUSH, 16, 1, 1},
    {"64-accumulates", ACCUMULATE, FLUSH, 64, 1, 1},
    {"strided-accumulate", ACCUMULATE, FLUSH, 1, 256, 2},
    {"large-accumulate", ACCUMULATE, FLUSH, 1, WINDOW_WORDS, 1},
};

struct run {
    const struct step *step;
    MPI_Datatype target_type;
    int target_count;
    long steps_made;
};

static int rank;
static MPI_Win window;
static alignas(PAGE_BYTES) long source[WINDOW_WORDS];
static alignas(PAGE_BYTES) long exposed[WINDOW_WORDS];

/* Of both ranks together; 0 without the software device. */
static uint64_t work_requests_so_far(void)
{
    const struct softefa_control *device = softefa();
    return device ? device->counts(NULL).work_requests : 0;
}

static void make_calls(const struct run *run, long *fetched)
{
    const struct step *step = run->step;
    for (MPI_Aint call = 0; call < step->calls; call++) {
        MPI_Aint first = call * step->words;
        if (step->operation == PUT) {
            MPI_Put(&source[first], step->words, MPI_LONG, TARGET, first * step->stride,
                    run->target_count, run->target_type, window);
        } else if (step->operation == ACCUMULATE) {
            MPI_Accumulate(&source[first], step->words, MPI_LONG, TARGET, first * step->stride,
                           run->target_count, run->target_type, MPI_SUM, window);
        } else {
            MPI_Fetch_and_op(source, fetched, MPI_LONG, TARGET, 0, MPI_SUM, window);
        }
    }
}

/* After n steps the target's first word is n, whether the steps put it or add 1 to it. */
static void make_origin_step(const struct run *run)
{
    const struct step *step = run->step;
    long fetched = -1;
    source[0] = step->operation == PUT ? run->steps_made + 1 : 1;
    if (step->synchronization == LOCK) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window);
    }
    make_calls(run, &fetched);
    if (step->synchronization == FLUSH) {
        MPI_Win_flush(TARGET, window);
    } else if (step->synchronization == LOCK) {
        MPI_Win_unlock(TARGET, window);
    }
    if (step->operation == FETCH_AND_ADD && fetched != run->steps_made) {
        counting_fail("%s: wrong data: fetched %ld, not %ld", step->name, fetched, run->steps_made);
    }
}

static void make_steps(struct run *run, int count)
{
    for (int i = 0; i < count; i++, run->steps_made++) {
        if (rank == ORIGIN) {
            make_origin_step(run);
        }
        if (run->step->synchronization == FENCE) {
            MPI_Win_fence(0, window);
        }
    }
}

static void open_epoch(const struct step *step)
{
    if (step->synchronization == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    } else if (step->synchronization == FLUSH && rank == ORIGIN) {
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window);
    }
}

/* A passive target spends the run in this broadcast, where it makes progress and sends nothing. */
static void close_epoch(const struct step *step)
{
    int done = 1;
    if (step->synchronization == FLUSH && rank == ORIGIN) {
        MPI_Win_unlock(TARGET, window);
    }
    MPI_Bcast(&done, 1, MPI_INT, ORIGIN, MPI_COMM_WORLD);
    if (step->synchronization == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED, window);
    }
}

static long expected_word(const struct run *run, int word)
{
    const struct step *step = run->step;
    int index = word / step->stride;
    if (word % step->stride != 0 || index >= step->calls * step->words) {
        return 0;
    }
    return (index + 1) * (step->operation == PUT && index > 0 ? 1 : run->steps_made);
}

static void check_and_clear_window(const struct run *run)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window);
    for (int word = 0; word < WINDOW_WORDS; word++) {
        if (exposed[word] != expected_word(run, word)) {
            counting_fail("%s: wrong data: word %d is %ld, not %ld", run->step->name, word,
                          exposed[word], expected_word(run, word));
        }
    }
    memset(exposed, 0, sizeof exposed);
    MPI_Win_unlock(TARGET, window);
}

static void measure(const struct step *step, int iterations)
{
    struct run run = {.step = step, .target_type = MPI_LONG, .target_count = step->words};
    if (step->stride > 1) {
        MPI_Type_vector(step->words, 1, step->stride, MPI_LONG, &run.target_type);
        MPI_Type_commit(&run.target_type);
        run.target_count = 1;
    }
    open_epoch(step);
    make_steps(&run, 1 + iterations / WARMUP_DIVISOR);
    uint64_t work_requests = work_requests_so_far();
    double start = MPI_Wtime();
    make_steps(&run, iterations);
    double seconds = MPI_Wtime() - start;
    work_requests = work_requests_so_far() - work_requests;
    close_epoch(step);
    if (rank == TARGET) {
        check_and_clear_window(&run);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == ORIGIN) {
        printf("case %s us=%f work_requests=%f calls=%ld\n", step->name, seconds * 1e6 / iterations,
               (double)work_requests / iterations, run.steps_made * step->calls);
        fflush(stdout);
    }
    if (step->stride > 1) {
        MPI_Type_free(&run.target_type);
    }
}

static const struct step *find_step(const char *name)
{
    for (size_t i = 0; i < sizeof steps / sizeof steps[0]; i++) {
        if (strcmp(name, steps[i].name) == 0) {
            return &steps[i];
        }
    }
    counting_fail("there is no case '%s'. Fix: run perf/windows.", name);
}

/* Open MPI's one-sided components name each window after themselves. */
static void print_window_name(void)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Win_get_name(window, name, &length);
    printf("window name: %s\n", name);
}

int main(int argc, char **argv)
{
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != 2 || argc < 3 || argc % 2 == 0) {
        counting_fail("usage: mpirun -n 2 one_sided CASE ITERATIONS... Fix: run perf/windows.");
    }
    for (int word = 0; word < WINDOW_WORDS; word++) {
        source[word] = word + 1;
    }
    MPI_Win_create(exposed, sizeof exposed, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (rank == ORIGIN) {
        print_window_name();
    }
    for (int i = 1; i < argc; i += 2) {
        measure(find_step(argv[i]), counting_parse_positive(argv[i + 1]));
    }
    MPI_Win_free(&window);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
