/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets a communicator up at its first collective: finds its nodes, and gives each its memory. */
#include "ompi/mca/coll/efa/coll_efa.h"

#include "ompi/mca/pml/pml.h"
#include "ompi/op/op.h"

#include <errno.h>
#include <sys/mman.h>

/* What a rank's teams may take together. Each is charged its tables and its share of the node's. */
#define BUDGET (32 * EFAC_MIB)
/* Bounds the number of segments, of which Linux allows 4,096. */
#define CHARGE_MIN (512 * EFAC_KIB)
/* Three trips long on the wire. Within a node, a piece should stay in the caches. */
#define PIECE_SIZE_BETWEEN_NODES (512 * EFAC_KIB)
#define PIECE_SIZE_WITHIN_NODE OMPI_COLL_EFA_SLOT_SIZE
#define NO_MEMORY (-1)

/* What every rank tells the others. */
typedef struct member {
    uint64_t node; /* equal in ranks that can share memory */
    int32_t rank;
    uint8_t shares_memory;
    uint8_t unused[3];
} member;

static _Atomic size_t charged;

/* ---- The layout ---- */

static int by_node_and_rank(const void *left, const void *right)
{
    const member *a = left, *b = right;
    return a->node != b->node ? (a->node > b->node) - (a->node < b->node) : a->rank - b->rank;
}

/* Sorts the members into places, and names each one's node by its lowest rank. */
static void sort_into_places(member *members, size_t count)
{
    qsort(members, count, sizeof *members, by_node_and_rank);
    member first = {0};
    for (member *each = members; each < members + count; each++) {
        if (each->shares_memory && (!first.shares_memory || first.node != each->node)) {
            first = *each;
        }
        each->node = (uint64_t)(each->shares_memory ? first.rank : each->rank);
    }
    qsort(members, count, sizeof *members, by_node_and_rank);
}

static size_t bytes_of_tables(int ranks)
{
    return (3 * (size_t)ranks + 1) * sizeof(int);
}

static void fill_tables(ompi_coll_efa_team *team, const member *by_place)
{
    team->rank_at = efac_alloc_zeroed(bytes_of_tables(team->ranks));
    team->place_of = team->rank_at + team->ranks;
    team->starts = team->place_of + team->ranks;
    team->is_in_rank_order = true;
    for (int place = 0; place < team->ranks; place++) {
        const member *each = &by_place[place];
        if (each->node == (uint64_t)each->rank) {
            team->starts[team->nodes++] = place;
        }
        team->rank_at[place] = each->rank;
        team->place_of[each->rank] = place;
        team->is_in_rank_order &= each->rank == place;
    }
    team->starts[team->nodes] = team->ranks;
}

static void measure_nodes(ompi_coll_efa_team *team)
{
    team->own_node = ompi_coll_efa_node_of(team, ompi_comm_rank(team->comm));
    team->fewest = team->ranks;
    for (int node = 0; node < team->nodes; node++) {
        int ranks = ompi_coll_efa_ranks_on(team, node);
        team->fewest = ranks < team->fewest ? ranks : team->fewest;
        team->most = ranks > team->most ? ranks : team->most;
    }
    team->gather_depth = ompi_coll_efa_gather_depth(team->most);
    team->piece_size = team->nodes > 1 ? PIECE_SIZE_BETWEEN_NODES : PIECE_SIZE_WITHIN_NODE;
}

static int find_layout(ompi_coll_efa_module_t *module, ompi_coll_efa_team *team)
{
    const efac_address *address = efac_own_address(opal_common_efa_endpoint);
    member own = {address->node, ompi_comm_rank(team->comm), address->shm_segment >= 0, {0}};
    member *members = efac_alloc_zeroed((size_t)team->ranks * sizeof own);
    int status =
        module->previous_allgather(&own, sizeof own, MPI_BYTE, members, sizeof own, MPI_BYTE,
                                   team->comm, module->previous_allgather_module);
    if (status == OMPI_SUCCESS) {
        sort_into_places(members, (size_t)team->ranks);
        fill_tables(team, members);
        measure_nodes(team);
    }
    free(members);
    return status;
}

int ompi_coll_efa_node_of(const ompi_coll_efa_team *team, int rank)
{
    int low = 0;
    for (int high = team->nodes; high - low > 1;) {
        int middle = (low + high) / 2;
        *(team->starts[middle] <= team->place_of[rank] ? &low : &high) = middle;
    }
    return low;
}

/* ---- The node's memory ---- */

static size_t bytes_of_node(const ompi_coll_efa_team *team)
{
    int ranks = ompi_coll_efa_ranks_on(team, team->own_node);
    return ompi_coll_efa_node_bytes(ranks, ompi_coll_efa_board_size(team, ranks));
}

static bool charge_budget(ompi_coll_efa_team *team)
{
    size_t share = bytes_of_node(team) / (size_t)ompi_coll_efa_ranks_on(team, team->own_node);
    team->charge = efac_max(share + bytes_of_tables(team->ranks), CHARGE_MIN);
    return atomic_fetch_add(&charged, team->charge) + team->charge <= BUDGET;
}

static void report_refusal(size_t size)
{
    static atomic_bool reported;
    if (!atomic_exchange(&reported, true)) {
        opal_common_efa_say(
            "cannot get %zu bytes of shared memory for a communicator's "
            "collectives, which will be slower: %s. Fix: raise kernel.shmall, "
            "kernel.shmmax or kernel.shmmni (see ipcs -l), or pass --mca coll ^efa.",
            size, strerror(errno));
    }
}

/* The node's first rank makes the memory, and tells the others its id. */
static int share_memory(ompi_coll_efa_team *team, bool is_wanted)
{
    const int *ranks = &team->rank_at[team->starts[team->own_node]];
    int32_t id = NO_MEMORY;
    int status = OMPI_SUCCESS;
    if (ranks[0] != ompi_comm_rank(team->comm)) {
        status = MCA_PML_CALL(
            recv(&id, 1, MPI_INT32_T, ranks[0], OMPI_COLL_EFA_TAG, team->comm, MPI_STATUS_IGNORE));
        team->memory = is_wanted && id != NO_MEMORY ? efac_shared_attach(id) : NULL;
        return status;
    }
    team->memory = is_wanted ? efac_shared_create(bytes_of_node(team), &id) : NULL;
    if (is_wanted && !team->memory) {
        report_refusal(bytes_of_node(team));
        id = NO_MEMORY;
    }
    for (int local = 1; local < ompi_coll_efa_ranks_on(team, team->own_node) && !status; local++) {
        status = MCA_PML_CALL(send(&id, 1, MPI_INT32_T, ranks[local], OMPI_COLL_EFA_TAG,
                                   MCA_PML_BASE_SEND_STANDARD, team->comm));
    }
    return status;
}

static int get_memory(ompi_coll_efa_team *team)
{
    bool is_wanted = charge_budget(team);
    if (ompi_coll_efa_ranks_on(team, team->own_node) > 1) {
        return share_memory(team, is_wanted);
    }
    void *own = is_wanted ? mmap(NULL, bytes_of_node(team), PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                          : MAP_FAILED;
    team->memory = own == MAP_FAILED ? NULL : own;
    return OMPI_SUCCESS;
}

/* The ranks have `agreed` if every one has its memory. */
static int agree_on_memory(ompi_coll_efa_module_t *module, ompi_coll_efa_team *team, bool *agreed)
{
    int status = get_memory(team);
    int all_have = team->memory != NULL;
    if (status == OMPI_SUCCESS) {
        status = module->previous_allreduce(MPI_IN_PLACE, &all_have, 1, MPI_INT, MPI_MIN,
                                            team->comm, module->previous_allreduce_module);
    }
    *agreed = status == OMPI_SUCCESS && all_have;
    ompi_coll_efa_count(*agreed ? &ompi_coll_efa_counters->coll_set_ups
                                : &ompi_coll_efa_counters->coll_refusals);
    return status;
}

void ompi_coll_efa_free_team(ompi_coll_efa_team *team)
{
    if (team->memory && ompi_coll_efa_ranks_on(team, team->own_node) > 1) {
        efac_shared_detach(team->memory);
    } else if (team->memory) {
        munmap(team->memory, bytes_of_node(team));
    }
    charged -= team->charge;
    free(team->rank_at);
    free(team);
}

/* ---- Setting up ---- */

/* Another job may have other settings, and so choose other components. */
static bool is_within_job(ompi_communicator_t *comm)
{
    for (int rank = 0; rank < ompi_comm_size(comm); rank++) {
        if (opal_common_efa_member(comm->c_local_group, rank).jobid != OPAL_PROC_MY_NAME.jobid) {
            return false;
        }
    }
    return true;
}

/* If any two ranks differ, then so do some rank that has coll/efa and the next. */
static void require_same_choice(ompi_communicator_t *comm)
{
    int next = (ompi_comm_rank(comm) + 1) % ompi_comm_size(comm);
    opal_common_efa_require_collectives(opal_common_efa_member(comm->c_local_group, next),
                                        ompi_coll_efa_chosen);
}

void ompi_coll_efa_set_up(ompi_coll_efa_module_t *module, ompi_communicator_t *comm)
{
    module->has_tried = true;
    if (!is_within_job(comm)) {
        return;
    }
    require_same_choice(comm);
    ompi_coll_efa_team *team = efac_alloc_zeroed(sizeof *team);
    *team = (ompi_coll_efa_team){.comm = comm, .ranks = ompi_comm_size(comm)};
    bool agreed = false;
    module->set_up_error = find_layout(module, team);
    /* Two ranks on two nodes take one trip with any algorithm. */
    if (module->set_up_error == OMPI_SUCCESS && (team->most > 1 || team->nodes > 2)) {
        module->set_up_error = agree_on_memory(module, team, &agreed);
    }
    if (!agreed) {
        ompi_coll_efa_free_team(team);
        return;
    }
    int ranks = ompi_coll_efa_ranks_on(team, team->own_node);
    ompi_coll_efa_node_init(&team->node, team->memory, ranks,
                            team->place_of[ompi_comm_rank(comm)] - team->starts[team->own_node],
                            ompi_coll_efa_board_size(team, ranks));
    module->team = team;
}
