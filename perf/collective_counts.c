/*
 * What two cores cannot time. Runs coll/efa's own code for a node on one thread for each rank, and
 * counts the shared lines on the critical path; and counts the trips and requests of its plans.
 */
#include "ompi/mca/coll/efa/coll_efa_node.h"
#include "ompi/mca/coll/efa/coll_efa_plan.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

/* Enough for every cell to have been reused. */
#define CALLS (3 * OMPI_COLL_EFA_CELLS)
#define RANKS_MAX 192

/* The longest chain of accesses that leads to a point, if none overlaps another. */
typedef struct path {
    unsigned written;
    unsigned read;
} path;

typedef struct rank_state {
    ompi_coll_efa_node node;
    bool has_other_nodes;
    path path;
    path posted[OMPI_COLL_EFA_CELLS]; /* up to each of its cells */
    uint64_t seen_in[RANKS_MAX];      /* the last step in which it read each rank's cell */
} rank_state;

static rank_state states[RANKS_MAX];
static _Thread_local rank_state *self;

static path longer_of(path a, path b)
{
    return a.written + a.read > b.written + b.read ? a : b;
}

static int owner_of(const _Atomic uint64_t *flag)
{
    return (int)(((uintptr_t)flag - (uintptr_t)self->node.flags) / sizeof(ompi_coll_efa_flags));
}

static bool is_cell(const _Atomic uint64_t *flag)
{
    return flag != &self->node.flags[owner_of(flag)].finished;
}

static uint64_t counted_load(const _Atomic uint64_t *flag)
{
    uint64_t value = *flag;
    int owner = owner_of(flag);
    if (!is_cell(flag)) {
        self->path.read++;
    } else if (value == self->node.step && self->seen_in[owner] != value) {
        self->seen_in[owner] = value;
        self->path = longer_of(self->path, states[owner].posted[value % OMPI_COLL_EFA_CELLS]);
        self->path.read++;
    }
    return value;
}

/* Nobody waits for a `finished` flag here, so its line stays with its owner. */
static void counted_store(_Atomic uint64_t *flag, uint64_t value)
{
    if (is_cell(flag)) {
        self->path.written++;
        self->posted[value % OMPI_COLL_EFA_CELLS] = self->path;
    }
    *flag = value;
}

/* NOLINTBEGIN(bugprone-suspicious-include) */
#undef atomic_load_explicit
#undef atomic_store_explicit
#define atomic_load_explicit(address, order) counted_load(address)
#define atomic_store_explicit(address, value, order) counted_store(address, value)
#include "ompi/mca/coll/efa/coll_efa_node.c"
/* NOLINTEND(bugprone-suspicious-include) */

void ompi_coll_efa_pause(__attribute__((unused)) const ompi_coll_efa_node *node,
                         __attribute__((unused)) int rank)
{
    sched_yield();
}

static void add(__attribute__((unused)) ompi_coll_efa_folder *folder, const void *earlier,
                void *total, __attribute__((unused)) size_t size)
{
    *(double *)total += *(const double *)earlier;
}

/* The steps of an allreduce of 8 bytes. */
static void *run_rank(void *state)
{
    self = state;
    for (int call = 0; call < CALLS; call++) {
        double value = 1;
        self->path = (path){0};
        ompi_coll_efa_gather(&self->node, &value, sizeof value, &(ompi_coll_efa_folder){add},
                             self->has_other_nodes ? 0 : OMPI_COLL_EFA_EVERYONE, &value);
        if (self->has_other_nodes) {
            ompi_coll_efa_spread(&self->node, 0, &value, sizeof value);
        }
        if (value != self->node.size) {
            fprintf(stderr, "%d ranks summed to %g. Fix: report it.\n", self->node.size, value);
            exit(EXIT_FAILURE);
        }
    }
    return NULL;
}

static path critical_path(int ranks, bool has_other_nodes)
{
    static ompi_coll_efa_flags memory[RANKS_MAX]; /* no slot or board is used */
    memset(memory, 0, sizeof memory);
    pthread_t threads[RANKS_MAX];
    for (int rank = 0; rank < ranks; rank++) {
        states[rank] = (rank_state){.has_other_nodes = has_other_nodes};
        ompi_coll_efa_node_init(&states[rank].node, memory, ranks, rank, 0);
    }
    for (int rank = 0; rank < ranks; rank++) {
        if (pthread_create(&threads[rank], NULL, run_rank, &states[rank]) != 0) {
            fprintf(stderr, "cannot start %d threads. Fix: raise ulimit -u.\n", ranks);
            exit(EXIT_FAILURE);
        }
    }
    path longest = {0};
    for (int rank = 0; rank < ranks; rank++) {
        pthread_join(threads[rank], NULL);
        longest = longer_of(longest, states[rank].path);
    }
    return longest;
}

static void print_lines(void)
{
    static const int sizes[] = {2, 8, 16, 48, 96, RANKS_MAX};
    printf("# Allreduce of 8 B: shared lines on the critical path, written and read.\n"
           "%14s %18s %18s\n",
           "ranks per node", "one node", "several nodes");
    for (size_t i = 0; i < EFAC_COUNT_OF(sizes); i++) {
        path alone = critical_path(sizes[i], false), among = critical_path(sizes[i], true);
        printf("%14d %13u %4u %13u %4u\n", sizes[i], alone.written, alone.read, among.written,
               among.read);
    }
}

static void count_message(void *count, __attribute__((unused)) ompi_coll_efa_transfer transfer)
{
    ++*(unsigned *)count;
}

static void print_plan(int nodes, size_t bytes)
{
    ompi_coll_efa_plan plan = {.goal = OMPI_COLL_EFA_FOLD_TO_ALL, .nodes = nodes};
    ompi_coll_efa_choose(&plan, bytes, true);
    unsigned most = 0;
    for (int node = 0; node < nodes; node++) {
        unsigned sends = 0;
        for (int number = 0; number < ompi_coll_efa_rounds(&plan); number++) {
            ompi_coll_efa_round round = ompi_coll_efa_round_of(&plan, bytes / 8, node, number);
            ompi_coll_efa_visit_sends(&round, count_message, &sends);
        }
        most = sends > most ? sends : most;
    }
    printf("%14d %8zu %6d %6d %9u\n", nodes, bytes, plan.radix, ompi_coll_efa_rounds(&plan), most);
}

static void print_plans(void)
{
    static const int counts[] = {4, 32, 100, 1000};
    static const size_t sizes[] = {8, 4 * EFAC_KIB, 256 * EFAC_KIB};
    printf("# Allreduce between nodes: trips, and the messages that the busiest rank sends.\n"
           "%14s %8s %6s %6s %9s\n",
           "nodes", "bytes", "radix", "trips", "messages");
    for (size_t i = 0; i < EFAC_COUNT_OF(counts); i++) {
        for (size_t j = 0; j < EFAC_COUNT_OF(sizes); j++) {
            print_plan(counts[i], sizes[j]);
        }
    }
}

int main(void)
{
    print_lines();
    print_plans();
    return 0;
}
