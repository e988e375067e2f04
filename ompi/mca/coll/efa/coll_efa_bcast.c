/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Bcast. */
#include "ompi/mca/coll/efa/coll_efa_buffer.h"
#include "ompi/mca/coll/efa/coll_efa_pipeline.h"

#include "core/util/copy.h"

#define SMALL_MAX (32 * EFAC_KIB)

typedef struct broadcast {
    ompi_coll_efa_pipeline pipeline;
    int local_root; /* or MPI_PROC_NULL if it is on another node */
} broadcast;

/* Returns the root's size. Like Open MPI's own components, this lets the others give a larger. */
static size_t broadcast_small(ompi_coll_efa_team *team, uint8_t *data, size_t size, int root)
{
    ompi_coll_efa_node *node = &team->node;
    int delegate = ompi_coll_efa_delegate(team, root);
    if (node->rank != delegate) {
        ompi_coll_efa_await_at_most(node, delegate);
    } else if (team->nodes > 1) {
        ompi_coll_efa_plan plan =
            ompi_coll_efa_plan_for(team, OMPI_COLL_EFA_COPY_FROM_ROOT, root, size, false);
        ompi_coll_efa_exchange exchange =
            ompi_coll_efa_among_delegates(team, &plan, root, data, size, 1);
        exchange.may_shrink = true;
        ompi_coll_efa_run_exchange(&exchange);
        node->call_size = (uint32_t)exchange.units;
    }
    ompi_coll_efa_spread(node, delegate, data, node->call_size);
    return node->call_size;
}

static void fill_from_root(ompi_coll_efa_pipeline *pipeline, const ompi_coll_efa_piece *piece,
                           bool waits)
{
    ompi_coll_efa_node *node = &pipeline->team->node;
    int root = EFAC_CONTAINER(pipeline, broadcast, pipeline)->local_root;
    if (node->rank == root) {
        ompi_coll_efa_claim_board(node, piece->board);
        efac_overwrite(piece->board, pipeline->input + piece->units.first, piece->units.count);
        ompi_coll_efa_take_room(node, 0, OMPI_COLL_EFA_EVERYONE);
        ompi_coll_efa_post(node);
    } else if (waits && root != MPI_PROC_NULL) {
        ompi_coll_efa_await(node, root);
    }
}

static size_t broadcast_large(ompi_coll_efa_team *team, uint8_t *data, size_t size, int root)
{
    bool is_here = ompi_coll_efa_node_of(team, root) == team->own_node;
    broadcast call = {{.team = team,
                       .input = data,
                       .output = ompi_comm_rank(team->comm) == root ? NULL : data,
                       .units = size,
                       .unit_size = 1,
                       .fill = fill_from_root},
                      is_here ? ompi_coll_efa_delegate(team, root) : MPI_PROC_NULL};
    ompi_coll_efa_plan_pipeline(&call.pipeline, OMPI_COLL_EFA_COPY_FROM_ROOT, root);
    ompi_coll_efa_run_pipeline(&call.pipeline);
    return size;
}

int ompi_coll_efa_bcast(void *buffer, opal_common_efa_count count, ompi_datatype_t *type, int root,
                        ompi_communicator_t *comm, mca_coll_base_module_t *base)
{
    ompi_coll_efa_module_t *module = (ompi_coll_efa_module_t *)base;
    opal_common_efa_typed data = {buffer, (size_t)count, type};
    size_t size = opal_common_efa_size_of(data);
    if (size == 0) { /* ranks whose count is 0 do not come here */
        return MPI_SUCCESS;
    }
    ompi_coll_efa_team *team = ompi_coll_efa_team_of(module, comm);
    if (!team || !ompi_coll_efa_boards_pay(team, size)) {
        return OMPI_COLL_EFA_PASS_ON(module, bcast, buffer, count, type, root, comm);
    }
    bool is_root = ompi_comm_rank(comm) == root;
    ompi_coll_efa_buffer packed;
    uint8_t *bytes = is_root ? ompi_coll_efa_open_input(&packed, data)
                             : ompi_coll_efa_open_output(&packed, data);
    team->node.call_size = (uint32_t)size;
    size = (size <= SMALL_MAX ? broadcast_small : broadcast_large)(team, bytes, size, root);
    if (is_root) {
        ompi_coll_efa_close(&packed);
    } else {
        ompi_coll_efa_close_output(&packed, data, size, team);
    }
    return ompi_coll_efa_end_call(team, &ompi_coll_efa_counters->coll_bcasts);
}
