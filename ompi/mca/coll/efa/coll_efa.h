/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * coll/efa: each collective gathers within the node, exchanges between nodes, and spreads within
 * the node. docs/internals/collectives.md describes it.
 *
 * Every choice must come out the same on all ranks. So it may depend only on the team's layout, on
 * sizes in bytes and on the operation, never on how a rank's datatype lies in memory.
 */
#ifndef OMPI_COLL_EFA_H
#define OMPI_COLL_EFA_H

#include "ompi/mca/coll/efa/coll_efa_node.h"
#include "ompi/mca/coll/efa/coll_efa_plan.h"
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/why/sources.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/coll/coll.h"

#define OMPI_COLL_EFA_OPERATIONS(X) \
    X(barrier) X(bcast) X(reduce) X(allreduce) X(allgather) X(alltoall)

/* coll/libnbc carries these; see coll_efa_libnbc.c. */
#define OMPI_COLL_EFA_MENDED(X) X(ireduce) X(reduce_init)

#define OMPI_COLL_EFA_BOARD_PER_RANK (64 * EFAC_KIB)

/* Collectives are called in one order and their messages keep theirs, so one tag serves all. */
#define OMPI_COLL_EFA_TAG MCA_COLL_BASE_TAG_ALLREDUCE

/* ---- Communicators ---- */

/* A communicator as nodes. A rank's *place* counts through the nodes, one after another. */
typedef struct ompi_coll_efa_team {
    ompi_coll_efa_node node;
    ompi_communicator_t *comm;
    int ranks;
    int nodes;
    int own_node;
    int fewest; /* ranks on any node */
    int most;
    int *rank_at;  /* by place */
    int *place_of; /* by rank */
    int *starts;   /* the first place of each node, and then the end */
    bool is_in_rank_order;
    size_t gather_depth; /* on the fullest node */
    size_t piece_size;   /* fits every node's boards */

    void *memory;  /* the node's */
    size_t charge; /* against the process's budget */
} ompi_coll_efa_team;

/* What the communicator would have had without a module. The statements use `module` and `comm`. */
#define OMPI_COLL_EFA_PREVIOUS_FIELDS(name)             \
    mca_coll_base_module_##name##_fn_t previous_##name; \
    mca_coll_base_module_t *previous_##name##_module;

#define OMPI_COLL_EFA_KEEP_PREVIOUS(name)                                  \
    module->previous_##name = comm->c_coll->coll_##name;                   \
    module->previous_##name##_module = comm->c_coll->coll_##name##_module; \
    OBJ_RETAIN(module->previous_##name##_module);

#define OMPI_COLL_EFA_RELEASE_PREVIOUS(name)           \
    if (module->previous_##name##_module) {            \
        OBJ_RELEASE(module->previous_##name##_module); \
    }

#define OMPI_COLL_EFA_INSTALL(name, function, owner) \
    comm->c_coll->coll_##name = function;            \
    opal_common_efa_set_coll_module(&comm->c_coll->coll_##name##_module, owner);

#define OMPI_COLL_EFA_RESTORE_PREVIOUS(name)                                                   \
    if (comm->c_coll->coll_##name##_module == &module->super) {                                \
        OMPI_COLL_EFA_INSTALL(name, module->previous_##name, module->previous_##name##_module) \
    }

typedef struct ompi_coll_efa_module_t {
    mca_coll_base_module_t super;
    ompi_coll_efa_team *team; /* NULL before the first use, or if there can be none */
    bool has_tried;
    int set_up_error;
    unsigned chosen;                /* the part of ompi_coll_efa_chosen for this communicator */
    mca_coll_base_module_t *stager; /* beside a GPU */
    OMPI_COLL_EFA_OPERATIONS(OMPI_COLL_EFA_PREVIOUS_FIELDS)
    OMPI_COLL_EFA_MENDED(OMPI_COLL_EFA_PREVIOUS_FIELDS)
} ompi_coll_efa_module_t;

/* The collectives that this rank's settings leave to us, a bit for each. */
extern uint8_t ompi_coll_efa_chosen;
extern efac_counters *ompi_coll_efa_counters;

/* Collective. Sets `team`, or leaves it NULL on all ranks. */
void ompi_coll_efa_set_up(ompi_coll_efa_module_t *module, ompi_communicator_t *comm);
void ompi_coll_efa_free_team(ompi_coll_efa_team *team);
int ompi_coll_efa_node_of(const ompi_coll_efa_team *team, int rank);

static inline int ompi_coll_efa_ranks_on(const ompi_coll_efa_team *team, int node)
{
    return team->starts[node + 1] - team->starts[node];
}

/* For two ranks a plain message each way is as quick as a gather, and has fewer copies. */
static inline bool ompi_coll_efa_is_pair(const ompi_coll_efa_team *team)
{
    return team->ranks == 2;
}

/* The size of each board on a node of so many ranks. */
static inline size_t ompi_coll_efa_board_size(const ompi_coll_efa_team *team, int ranks)
{
    return efac_max(team->piece_size, (size_t)ranks * OMPI_COLL_EFA_BOARD_PER_RANK);
}

/* The local rank that acts for this node: the root if it is here, or else the first. */
static inline int ompi_coll_efa_delegate(const ompi_coll_efa_team *team, int root)
{
    int local = team->place_of[root] - team->starts[team->own_node];
    return local >= 0 && local < team->node.size ? local : 0;
}

/* ---- Calls ---- */

static inline void ompi_coll_efa_count(uint64_t *counter)
{
    if (EFAC_UNLIKELY(opal_using_threads())) {
        __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
    } else {
        __atomic_store_n(counter, *counter + 1, __ATOMIC_RELAXED);
    }
}

/* Returns NULL if the call is not ours, as during the collectives that setting up makes. */
static inline ompi_coll_efa_team *ompi_coll_efa_team_of(ompi_coll_efa_module_t *module,
                                                        ompi_communicator_t *comm)
{
    if (EFAC_UNLIKELY(!module->has_tried)) {
        ompi_coll_efa_set_up(module, comm);
    }
    return module->team;
}

/* Hands a call to the previous component. After a failed set-up the ranks may disagree, so fails.
 */
#define OMPI_COLL_EFA_PASS_ON(module, name, ...)                          \
    ((module)->set_up_error                                               \
         ? (module)->set_up_error                                         \
         : (ompi_coll_efa_count(&ompi_coll_efa_counters->coll_passed_on), \
            (module)->previous_##name(__VA_ARGS__, (module)->previous_##name##_module)))

EFAC_COLD int ompi_coll_efa_take_error(ompi_coll_efa_team *team);
/* Tells a snapshot whose flag the calling thread waits for. */
void ompi_coll_efa_describe(why_builder *builder);

/* Counts a call that we have carried, and returns its result. */
static inline int ompi_coll_efa_end_call(ompi_coll_efa_team *team, uint64_t *counter)
{
    ompi_coll_efa_count(counter);
    return EFAC_LIKELY(team->node.status == 0) ? MPI_SUCCESS : ompi_coll_efa_take_error(team);
}

int ompi_coll_efa_barrier(ompi_communicator_t *comm, mca_coll_base_module_t *base);
int ompi_coll_efa_bcast(void *buffer, opal_common_efa_count count, ompi_datatype_t *type, int root,
                        ompi_communicator_t *comm, mca_coll_base_module_t *base);
int ompi_coll_efa_reduce(const void *input, void *output, opal_common_efa_count count,
                         ompi_datatype_t *type, struct ompi_op_t *op, int root,
                         ompi_communicator_t *comm, mca_coll_base_module_t *base);
int ompi_coll_efa_allreduce(const void *input, void *output, opal_common_efa_count count,
                            ompi_datatype_t *type, struct ompi_op_t *op, ompi_communicator_t *comm,
                            mca_coll_base_module_t *base);
int ompi_coll_efa_allgather(const void *input, opal_common_efa_count input_count,
                            ompi_datatype_t *input_type, void *output,
                            opal_common_efa_count output_count, ompi_datatype_t *output_type,
                            ompi_communicator_t *comm, mca_coll_base_module_t *base);
int ompi_coll_efa_alltoall(const void *input, opal_common_efa_count input_count,
                           ompi_datatype_t *input_type, void *output,
                           opal_common_efa_count output_count, ompi_datatype_t *output_type,
                           ompi_communicator_t *comm, mca_coll_base_module_t *base);

void ompi_coll_efa_find_libnbc(void);
int ompi_coll_efa_ireduce(const void *input, void *output, opal_common_efa_count count,
                          ompi_datatype_t *type, struct ompi_op_t *op, int root,
                          ompi_communicator_t *comm, ompi_request_t **request,
                          mca_coll_base_module_t *base);
int ompi_coll_efa_reduce_init(const void *input, void *output, opal_common_efa_count count,
                              ompi_datatype_t *type, struct ompi_op_t *op, int root,
                              ompi_communicator_t *comm, struct ompi_info_t *info,
                              ompi_request_t **request, mca_coll_base_module_t *base);

#endif
