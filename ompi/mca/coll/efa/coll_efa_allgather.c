/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Allgather. Blocks travel by place, so that each node's lie together. */
#include "ompi/mca/coll/efa/coll_efa_buffer.h"
#include "ompi/mca/coll/efa/coll_efa_pipeline.h"

#include "core/util/copy.h"

/* Up to so many bytes, from one node and from all, pass through the cells and slots. */
#define GATHERED_MAX (4 * EFAC_KIB)
#define SPREAD_MAX (64 * EFAC_KIB)
/* With less of each block in a piece, the copies would be too many. */
#define PIECE_PER_RANK_MIN 64

/* Puts `width` bytes of each place into its rank's block. */
static void copy_to_blocks(const ompi_coll_efa_team *team, uint8_t *blocks, size_t block_size,
                           const uint8_t *by_place, size_t width)
{
    if (team->is_in_rank_order && width == block_size) {
        memcpy(blocks, by_place, (size_t)team->ranks * width);
        return;
    }
    for (int place = 0; place < team->ranks; place++) {
        efac_copy(blocks + (size_t)team->rank_at[place] * block_size,
                  by_place + (size_t)place * width, width);
    }
}

static void gather_by_place(ompi_coll_efa_team *team, const uint8_t *input, uint8_t *by_place,
                            size_t block_size)
{
    ompi_coll_efa_node *node = &team->node;
    size_t size = (size_t)team->ranks * block_size;
    ompi_coll_efa_gather(node, input, block_size, NULL,
                         team->nodes == 1 ? OMPI_COLL_EFA_EVERYONE : 0,
                         by_place + (size_t)team->starts[team->own_node] * block_size);
    if (team->nodes == 1) {
        return;
    }
    if (node->rank == 0) {
        ompi_coll_efa_plan plan =
            ompi_coll_efa_plan_for(team, OMPI_COLL_EFA_COPY_FROM_ALL, MPI_PROC_NULL, size, false);
        ompi_coll_efa_exchange exchange = ompi_coll_efa_among_delegates(
            team, &plan, MPI_PROC_NULL, by_place, (size_t)team->ranks, block_size);
        ompi_coll_efa_run_exchange(&exchange);
    }
    ompi_coll_efa_spread(node, 0, by_place, size);
}

static void gather_small(ompi_coll_efa_team *team, const uint8_t *input, uint8_t *output,
                         size_t block_size)
{
    if (team->is_in_rank_order) {
        gather_by_place(team, input, output, block_size);
        return;
    }
    ompi_coll_efa_buffer by_place;
    ompi_coll_efa_open_scratch(&by_place, (size_t)team->ranks * block_size);
    gather_by_place(team, input, by_place.bytes, block_size);
    copy_to_blocks(team, output, block_size, by_place.bytes, block_size);
    ompi_coll_efa_close(&by_place);
}

/* ---- Large: a piece holds the same bytes of every block ---- */

static void fill_own_place(ompi_coll_efa_pipeline *pipeline, const ompi_coll_efa_piece *piece,
                           bool waits)
{
    ompi_coll_efa_team *team = pipeline->team;
    size_t place = (size_t)team->starts[team->own_node] + (size_t)team->node.rank;
    ompi_coll_efa_claim_board(&team->node, piece->board);
    efac_overwrite(piece->board + place * piece->units.count, pipeline->input + piece->units.first,
                   piece->units.count);
    ompi_coll_efa_meet_at_board(&team->node, waits);
}

static void start_stripe(ompi_coll_efa_pipeline *pipeline, ompi_coll_efa_piece *piece)
{
    ompi_coll_efa_team *team = pipeline->team;
    piece->exchange = (ompi_coll_efa_exchange){.team = team,
                                               .plan = &pipeline->plan,
                                               .data = piece->board,
                                               .units = (size_t)team->ranks,
                                               .unit_size = piece->units.count,
                                               .lane = team->node.rank,
                                               .root_lane = team->node.rank,
                                               .stripes = (size_t)pipeline->lanes};
    ompi_coll_efa_start_exchange(&piece->exchange);
}

static void drain_places(ompi_coll_efa_pipeline *pipeline, const ompi_coll_efa_piece *piece)
{
    copy_to_blocks(pipeline->team, pipeline->output + piece->units.first, pipeline->units,
                   piece->board, piece->units.count);
}

/* How many bytes of each block fit every node's board. */
static size_t widest_piece(const ompi_coll_efa_team *team)
{
    return ompi_coll_efa_board_size(team, team->fewest) / (size_t)team->ranks;
}

static void gather_large(ompi_coll_efa_team *team, const uint8_t *input, uint8_t *output,
                         size_t block_size)
{
    size_t width = efac_min(block_size, widest_piece(team));
    size_t size = width * (size_t)team->ranks;
    ompi_coll_efa_pipeline pipeline = {
        .team = team,
        .input = input,
        .output = output,
        .units = block_size,
        .piece_units = width,
        .plan =
            ompi_coll_efa_plan_for(team, OMPI_COLL_EFA_COPY_FROM_ALL, MPI_PROC_NULL, size, false),
        .fill = fill_own_place,
        .start = start_stripe,
        .drain = drain_places};
    /* In a second round, a lane would pass on bytes that another lane has received. */
    pipeline.lanes =
        pipeline.plan.levels > 1 ? 1 : ompi_coll_efa_lanes_for(team, size / (size_t)team->nodes);
    ompi_coll_efa_run_pipeline(&pipeline);
}

/* ---- The call ---- */

static bool is_ours(const ompi_coll_efa_team *team, size_t block_size)
{
    return team && !ompi_coll_efa_is_pair(team) &&
           ompi_coll_efa_boards_pay(team, block_size * (size_t)team->ranks) &&
           widest_piece(team) >= efac_min(block_size, PIECE_PER_RANK_MIN);
}

static bool is_small(const ompi_coll_efa_team *team, size_t block_size)
{
    return block_size * (size_t)team->most <= GATHERED_MAX &&
           block_size * (size_t)team->ranks <= SPREAD_MAX;
}

static opal_common_efa_typed own_block(void *output, opal_common_efa_count count,
                                       ompi_datatype_t *type, int rank)
{
    ptrdiff_t extent = type->super.ub - type->super.lb;
    uintptr_t base = (uintptr_t)output + (uintptr_t)(extent * (ptrdiff_t)count * rank);
    return (opal_common_efa_typed){(void *)base, (size_t)count, type};
}

int ompi_coll_efa_allgather(const void *input, opal_common_efa_count input_count,
                            ompi_datatype_t *input_type, void *output,
                            opal_common_efa_count output_count, ompi_datatype_t *output_type,
                            ompi_communicator_t *comm, mca_coll_base_module_t *base)
{
    ompi_coll_efa_module_t *module = (ompi_coll_efa_module_t *)base;
    opal_common_efa_typed to = {output, (size_t)output_count * (size_t)ompi_comm_size(comm),
                                output_type};
    opal_common_efa_typed from =
        input == MPI_IN_PLACE ? own_block(output, output_count, output_type, ompi_comm_rank(comm))
                              : (opal_common_efa_typed){input, (size_t)input_count, input_type};
    size_t block_size = (size_t)output_count * output_type->super.size;
    if (block_size == 0) { /* ranks whose count is 0 do not come here */
        return MPI_SUCCESS;
    }
    ompi_coll_efa_team *team = ompi_coll_efa_team_of(module, comm);
    if (!is_ours(team, block_size)) {
        return OMPI_COLL_EFA_PASS_ON(module, allgather, input, input_count, input_type, output,
                                     output_count, output_type, comm);
    }
    ompi_coll_efa_buffer packed_input, packed_output;
    ompi_coll_efa_open_sized(&packed_input, from, block_size, team);
    ompi_coll_efa_open_output(&packed_output, to);
    team->node.call_size = (uint32_t)block_size;
    (is_small(team, block_size) ? gather_small : gather_large)(team, packed_input.bytes,
                                                               packed_output.bytes, block_size);
    ompi_coll_efa_close_output(&packed_output, to, opal_common_efa_size_of(to), team);
    ompi_coll_efa_close(&packed_input);
    return ompi_coll_efa_end_call(team, &ompi_coll_efa_counters->coll_allgathers);
}
