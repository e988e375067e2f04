/* Runs the one-sided cases on each flavour of window, and proves what carried them. */
#include <fnmatch.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "test/mpi/windows/window.h"

static const struct window_case *const suites[] = {
    growth_cases,    absent_cases,          pressure_cases, epoch_cases,  atomic_cases,
    reduction_cases, synchronisation_cases, semantic_cases, region_cases, misuse_cases,
    cost_cases};
static const char *const flavour_names[FLAVOUR_COUNT] = {"create", "allocate", "dynamic", "shared"};

/* The first are in the order of the USES_ bits. */
enum {
    PUTS,
    GETS,
    ATOMICS,
    MESSAGES,
    RDMA_WRITES,
    OPERATIONS,
    COUNTERS
};
static const char *const counter_names[COUNTERS] = {
    "rma_puts", "rma_gets", "rma_atomics", "osc_messages", "rdma_writes", "osc_operations"};

static int any_transport;
static int osc_rdma;
static int rdma_writes;
static int threads;
static int tools_first;

static const char usage[] =
    "Usage: window-tests [OPTION...] PATTERN...\n"
    "Runs the cases whose GROUP/NAME/FLAVOUR matches a shell PATTERN.\n"
    "  --any-transport  check no counter, so that the cases can run on another transport\n"
    "  --osc-rdma       osc/rdma on the BTL must carry the cases, in place of osc/efa\n"
    "  --rdma-writes    puts must be the device's RDMA writes\n"
    "  --threads        ask for MPI_THREAD_MULTIPLE\n"
    "  --tools-first    start MPI_T before MPI\n"
    "  --scratch DIR    an empty directory that all ranks see\n";

static bool parse_options(int argc, char **argv)
{
    static const struct option options[] = {
        {"any-transport", no_argument, &any_transport, 1},
        {"osc-rdma", no_argument, &osc_rdma, 1},
        {"rdma-writes", no_argument, &rdma_writes, 1},
        {"threads", no_argument, &threads, 1},
        {"tools-first", no_argument, &tools_first, 1},
        {"scratch", required_argument, NULL, 's'},
        {0},
    };
    int option;
    while ((option = getopt_long(argc, argv, "", options, NULL)) == 0 || option == 's') {
        if (option == 's') {
            marker_set_directory(optarg);
        }
    }
    return option == -1 && optind < argc;
}

static bool spans_nodes(const struct window *window)
{
    MPI_Comm node;
    int neighbours;
    MPI_Comm_split_type(window->comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    MPI_Comm_free(&node);
    return neighbours < window->size;
}

/* Within a node, osc/sm takes the windows whose memory MPI allocates. */
static void check_carried(const struct window *window, unsigned uses, uint64_t counts[COUNTERS])
{
    check_set_step("what carried it");
    uses |= rdma_writes && uses & USES_PUTS ? 1U << RDMA_WRITES : 0;
    MPI_Allreduce(MPI_IN_PLACE, counts, COUNTERS, MPI_UINT64_T, MPI_SUM, window->comm);
    bool remote = spans_nodes(window);
    bool mapped = window->flavour == FLAVOUR_ALLOCATE || window->flavour == FLAVOUR_SHARED;
    for (int i = 0; i < COUNTERS; i++) {
        CHECK_THAT(counts[i] > 0 || !remote || !(uses & 1U << i), "no %s", counter_names[i]);
    }
    uint64_t ours = osc_rdma ? counts[PUTS] + counts[GETS] + counts[ATOMICS] : counts[OPERATIONS];
    CHECK_THAT((ours > 0) == (remote || !mapped), "%llu operations", (unsigned long long)ours);
    CHECK_EQUAL(counts[osc_rdma ? OPERATIONS : ATOMICS], 0);
}

static void run_case(const struct window_case *entry, enum flavour flavour)
{
    marker_next_case();
    struct window window = window_open(flavour, entry->slice);
    uint64_t counts[COUNTERS] = {0};
    for (int i = 0; i < COUNTERS && !any_transport; i++) {
        counts[i] = counter(counter_names[i]);
    }
    entry->run(&window);
    for (int i = 0; i < COUNTERS && !any_transport; i++) {
        counts[i] = counter(counter_names[i]) - counts[i];
    }
    if (!any_transport) {
        check_carried(&window, osc_rdma ? entry->osc_rdma_uses : entry->uses, counts);
    }
    window_close(&window);
}

static bool matches_any(const char *name, char *const *patterns)
{
    while (*patterns != NULL && fnmatch(*patterns, name, 0) != 0) {
        patterns++;
    }
    return *patterns != NULL;
}

static int run_flavours(const struct window_case *entry, char *const *patterns, bool speaks)
{
    static char name[64];
    int count = 0;
    for (enum flavour flavour = 0; flavour < FLAVOUR_COUNT; flavour++) {
        snprintf(name, sizeof(name), "%s/%s", entry->name, flavour_names[flavour]);
        if (!(entry->flavours & 1U << flavour) || !matches_any(name, patterns)) {
            continue;
        }
        if (speaks) {
            puts(name);
            fflush(stdout);
        }
        check_set_case(name);
        run_case(entry, flavour);
        count++;
    }
    return count;
}

static void start_mpi(void)
{
    int wanted = threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int provided;
    if (tools_first) {
        counters_open();
    }
    MPI_Init_thread(NULL, NULL, wanted, &provided);
    CHECK_EQUAL(provided, wanted);
    if (!tools_first && !any_transport) {
        counters_open();
    }
}

static void print_osc_rdma_btls(void)
{
    int index;
    int length;
    MPI_T_cvar_handle handle;
    CHECK_EQUAL(MPI_T_cvar_get_index("osc_rdma_btls", &index), MPI_SUCCESS);
    CHECK_EQUAL(MPI_T_cvar_handle_alloc(index, NULL, &handle, &length), MPI_SUCCESS);
    char value[length + 1];
    CHECK_EQUAL(MPI_T_cvar_read(handle, value), MPI_SUCCESS);
    printf("osc_rdma_btls is %s\n", value);
    MPI_T_cvar_handle_free(&handle);
}

int main(int argc, char **argv)
{
    if (!parse_options(argc, argv)) {
        fputs(usage, stderr);
        return EXIT_FAILURE;
    }
    char *const *patterns = argv + optind;
    start_mpi();
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0 && osc_rdma) {
        print_osc_rdma_btls();
    }
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(suites); i++) {
        for (const struct window_case *entry = suites[i]; entry->name != NULL; entry++) {
            count += run_flavours(entry, patterns, rank == 0);
        }
    }
    CHECK_THAT(count > 0, "no case matches. Fix: use a pattern such as 'epochs/*'.");
    counters_close();
    MPI_Finalize();
    if (rank == 0) {
        printf("%d cases passed\n", count);
    }
    return EXIT_SUCCESS;
}
