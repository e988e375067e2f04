/* The harness of the MPI tests: cases, checks, and the proof that our links carried them. */
#ifndef TEST_MPI_HARNESS_H
#define TEST_MPI_HARNESS_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Who talks to whom. It tells the harness which links must carry the case, and which must not. */
enum scope {
    SCOPE_SELF,      /* each rank with itself */
    SCOPE_PAIR,      /* each rank with one peer; the case runs once for each link of the job */
    SCOPE_WORLD,     /* all ranks with one another */
    SCOPE_BROADCAST, /* the same, in broadcasts, which coll/efa carries without local messages */
};

struct test {
    int rank;
    int size;
    int peer;         /* in MPI_COMM_WORLD; in SCOPE_WORLD, the neighbour rank ^ 1 */
    bool sender;      /* true at one end of a pair, and in SCOPE_SELF */
    bool receiver;    /* true at the other end, and in SCOPE_SELF */
    const char *link; /* to the peer, as the counters spell it: self, shm or srd */
};

struct test_case {
    const char *name;
    enum scope scope;
    void (*run)(const struct test *test);
};

/* Each ends with an entry that has no name. */
extern const struct test_case progress_cases[], mode_cases[], datatype_cases[], matching_cases[],
    probe_cases[], error_cases[], memory_cases[], world_cases[], restart_cases[], lookup_cases[],
    model_cases[], handler_cases[], combination_cases[], burst_cases[], load_cases[],
    allocator_cases[], packing_cases[], column_cases[], lifetime_cases[], soak_cases[],
    unhooked_cases[], watched_cases[], remap_cases[], collective_cases[], flow_cases[],
    odd_type_cases[];

/* A failed check ends the job, since the ranks are out of step from then on. */
#define CHECK(condition) CHECK_THAT(condition, "%s", #condition)
#define CHECK_THAT(condition, ...) \
    ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, __VA_ARGS__))
#define CHECK_EQUAL(actual, expected) \
    check_equal_at(__FILE__, __LINE__, #actual, (long long)(actual), (long long)(expected))

_Noreturn void fail_at(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void check_equal_at(const char *file, int line, const char *what, long long actual,
                    long long expected);
void check_status(const MPI_Status *status, int source, int tag, size_t bytes);

/* Say what a failure report should name: the case, and the step that it has reached. */
void check_set_case(const char *name);
void check_set_step(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A positive number from the environment, which makes a case longer or picks its seeds. */
uint64_t setting(const char *name, uint64_t otherwise);

/* The MPI_T variable mtl_efa_NAME, counted from its first reading. Cases skip their checks of
 * counters unless they are open. */
void counters_open(void);
void counters_close(void);
bool counters_are_open(void);
uint64_t counter(const char *name);
uint64_t link_counter(const char *link, const char *direction);

/* An empty message on a tag of its own, to put the two ends of a pair in order. */
void signal_send(const struct test *test);
void signal_wait(const struct test *test);

/* The same through files, for what must be proved without MPI. A name serves once per case. */
void marker_set_directory(const char *path);
void marker_next_case(void);
void marker_post(const struct test *test, const char *name);
bool marker_posted(const struct test *test, const char *name);
void marker_wait_asleep(const struct test *test, const char *name);
void marker_wait_progressing(const struct test *test, const char *name);

/* Lets the transport work for a number of rounds, without sending or receiving. */
void progress_rounds(int rounds);

#endif
