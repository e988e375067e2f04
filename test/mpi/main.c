/* Picks the cases, runs them, and holds each to the links that should have carried it. */
#include <dlfcn.h>
#include <fnmatch.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test/mpi/harness.h"

/* Progress leads, so that its first case is the job's very first traffic. */
static const struct test_case *const suites[] = {
    progress_cases, mode_cases,  datatype_cases, matching_cases, probe_cases,   error_cases,
    memory_cases,   world_cases, restart_cases,  lookup_cases,   handler_cases, burst_cases,
};

/* Long, or in need of a configuration of their own: they run only when a pattern names them. */
static const struct test_case *const named_suites[] = {
    model_cases,  combination_cases, load_cases, allocator_cases, packing_cases,
    column_cases, lifetime_cases,    soak_cases, unhooked_cases,  watched_cases,
    remap_cases,  collective_cases,  flow_cases, odd_type_cases};

enum link {
    LINK_SELF,
    LINK_SHM,
    LINK_SRD,
    LINK_COUNT
};

static const char *const link_names[LINK_COUNT] = {"self", "shm", "srd"};

static struct {
    int rank;
    int size;
    int shm_group; /* ranks in blocks of this many share memory */
    bool any_transport;
    bool list;
    const char *library;
    char **patterns;
    int pattern_count;
} job = {.shm_group = 1};

static const char usage[] =
    "Usage: mpi-tests [OPTION...] [PATTERN...]\n"
    "Runs the cases whose names match a shell PATTERN and no ^PATTERN. Without a PATTERN, runs\n"
    "all but those that docs/internals/testing.md lists as running only by name.\n"
    "  --list           print their names instead; needs no mpirun\n"
    "  --shm-group N    ranks in blocks of N must use shared memory, others the device (1)\n"
    "  --any-transport  check no counter, so that the cases can run on another transport\n"
    "  --load LIBRARY   load it after MPI_Init\n"
    "  --scratch DIR    an empty directory that all ranks see\n";

static bool parse_options(int argc, char **argv)
{
    static const struct option options[] = {
        {"list", no_argument, NULL, 'l'},          {"shm-group", required_argument, NULL, 'g'},
        {"any-transport", no_argument, NULL, 'a'}, {"load", required_argument, NULL, 'o'},
        {"scratch", required_argument, NULL, 's'}, {0},
    };
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'l') {
            job.list = true;
        } else if (option == 'g') {
            job.shm_group = (int)strtol(optarg, NULL, 10);
        } else if (option == 'a') {
            job.any_transport = true;
        } else if (option == 'o') {
            job.library = optarg;
        } else if (option == 's') {
            marker_set_directory(optarg);
        } else {
            return false;
        }
    }
    job.patterns = argv + optind;
    job.pattern_count = argc - optind;
    return job.shm_group > 0;
}

uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    if (text == NULL) {
        return otherwise;
    }
    char *end;
    long long value = strtoll(text, &end, 10);
    CHECK_THAT(value > 0 && *end == '\0', "%s is '%s'. Fix: give a positive number.", name, text);
    return (uint64_t)value;
}

static bool is_selected(const char *name, bool by_default)
{
    bool narrowed = false;
    bool named = false;
    for (int i = 0; i < job.pattern_count; i++) {
        const char *pattern = job.patterns[i];
        if (pattern[0] != '^') {
            narrowed = true;
            named |= fnmatch(pattern, name, 0) == 0;
        } else if (fnmatch(pattern + 1, name, 0) == 0) {
            return false;
        }
    }
    return named || (by_default && !narrowed);
}

static enum link link_to(int peer)
{
    if (peer == job.rank) {
        return LINK_SELF;
    }
    return peer / job.shm_group == job.rank / job.shm_group ? LINK_SHM : LINK_SRD;
}

static bool must_carry(enum link link, enum scope scope, int peer)
{
    if (scope < SCOPE_WORLD) {
        return link == link_to(peer);
    }
    return link == LINK_SHM ? job.shm_group > 1 : job.shm_group < job.size;
}

static uint64_t uses_of(enum link link, enum scope scope)
{
    bool counts_calls = scope == SCOPE_BROADCAST && link == LINK_SHM && job.shm_group > 1;
    return link_counter(link_names[link], "sends") + (counts_calls ? counter("coll_bcasts") : 0);
}

/* Open MPI falls back to other transports in silence, so right data alone proves nothing.
 * The reduction also keeps one case's traffic apart from the next one's. */
static void check_links(uint64_t sends[LINK_COUNT], enum scope scope, int peer)
{
    MPI_Allreduce(MPI_IN_PLACE, sends, LINK_COUNT, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    /* Collectives may or may not send to self. */
    enum link first = scope >= SCOPE_WORLD ? LINK_SHM : LINK_SELF;
    for (enum link link = first; link < LINK_COUNT && counters_are_open(); link++) {
        CHECK_THAT((sends[link] > 0) == must_carry(link, scope, peer),
                   "%llu messages were sent by the %s link", (unsigned long long)sends[link],
                   link_names[link]);
    }
}

static void run_with_peer(const struct test_case *test_case, int peer)
{
    const struct test test = {
        .rank = job.rank,
        .size = job.size,
        .peer = peer,
        .sender = job.rank <= peer,
        .receiver = job.rank >= peer,
        .link = link_names[link_to(peer)],
    };
    if (job.rank == 0) {
        printf("%s (%s)\n", test_case->name, test_case->scope >= SCOPE_WORLD ? "all" : test.link);
        fflush(stdout);
    }
    check_set_case(test_case->name);
    marker_next_case();

    uint64_t sends[LINK_COUNT];
    for (enum link link = 0; link < LINK_COUNT; link++) {
        sends[link] = uses_of(link, test_case->scope);
    }
    test_case->run(&test);
    for (enum link link = 0; link < LINK_COUNT; link++) {
        sends[link] = uses_of(link, test_case->scope) - sends[link];
    }
    check_set_step("the links used");
    check_links(sends, test_case->scope, peer);
}

static void run_case(const struct test_case *test_case)
{
    bool both_links = job.shm_group > 1 && job.shm_group < job.size;
    if (test_case->scope == SCOPE_PAIR && both_links) {
        run_with_peer(test_case, (job.rank + job.size / 2) % job.size);
    }
    run_with_peer(test_case, test_case->scope == SCOPE_SELF ? job.rank : job.rank ^ 1);
}

static void print_case(const struct test_case *test_case)
{
    puts(test_case->name);
}

typedef void case_action(const struct test_case *test_case);

static int for_each_in(const struct test_case *suite, bool by_default, case_action *action)
{
    int count = 0;
    for (const struct test_case *entry = suite; entry->name != NULL; entry++) {
        if (is_selected(entry->name, by_default)) {
            action(entry);
            count++;
        }
    }
    return count;
}

static int for_each_selected(case_action *action)
{
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(suites); i++) {
        count += for_each_in(suites[i], true, action);
    }
    for (size_t i = 0; i < COUNT_OF(named_suites); i++) {
        count += for_each_in(named_suites[i], job.list, action);
    }
    return count;
}

int main(int argc, char **argv)
{
    if (!parse_options(argc, argv)) {
        fputs(usage, stderr);
        return EXIT_FAILURE;
    }
    if (job.list) {
        return for_each_selected(print_case) > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    /* First: after an MPI_Init that missed a named component, MPI_T crashes in 4.1.4. */
    if (!job.any_transport) {
        counters_open();
    }
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.size);
    CHECK_THAT(job.size % 2 == 0 && job.size % job.shm_group == 0 &&
                   (job.shm_group == 1 || job.shm_group % 2 == 0),
               "%d ranks in groups of %d do not pair up. Fix: use an even number of ranks, in "
               "whole groups of one or of an even number.",
               job.size, job.shm_group);
    CHECK_THAT(!job.library || dlopen(job.library, RTLD_NOW), "%s", dlerror());
    int count = for_each_selected(run_case);
    CHECK_THAT(count > 0, "no case matches. Fix: pick one from mpi-tests --list.");
    counters_close();
    MPI_Finalize();
    if (job.rank == 0) {
        printf("%d cases passed\n", count);
    }
    return EXIT_SUCCESS;
}
