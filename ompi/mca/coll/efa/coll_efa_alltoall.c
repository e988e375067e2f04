/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * MPI_Alltoall of small blocks, as one aggregate for each pair of nodes. The board holds the node's
 * outgoing aggregates, and then its incoming ones. Each has a row of blocks for every sender.
 */
#include "ompi/mca/coll/efa/coll_efa_buffer.h"
#include "ompi/mca/coll/efa/coll_efa_pipeline.h"

#include "core/util/copy.h"

/* Larger blocks fill packets by themselves, and are better not copied twice more. */
#define BLOCK_MAX (2 * EFAC_KIB)
#define REQUESTS_PER_TRIP 36

/* Where the aggregate to or from a node starts, in its half of the board. */
static size_t offset_for(const ompi_coll_efa_pipeline *pipeline, int peer)
{
    const ompi_coll_efa_team *team = pipeline->team;
    return (size_t)team->node.size * (size_t)team->starts[peer] * pipeline->unit_size;
}

static uint8_t *incoming_from(const ompi_coll_efa_pipeline *pipeline, uint8_t *board, int peer)
{
    const ompi_coll_efa_team *team = pipeline->team;
    size_t half = peer == team->own_node ? 0 : offset_for(pipeline, team->nodes);
    return board + half + offset_for(pipeline, peer);
}

static void fill_rows(ompi_coll_efa_pipeline *pipeline, const ompi_coll_efa_piece *piece,
                      bool waits)
{
    ompi_coll_efa_team *team = pipeline->team;
    size_t block_size = pipeline->unit_size;
    ompi_coll_efa_claim_board(&team->node, piece->board);
    for (int peer = 0; peer < team->nodes; peer++) {
        size_t columns = (size_t)ompi_coll_efa_ranks_on(team, peer);
        const int *ranks = &team->rank_at[team->starts[peer]];
        uint8_t *row = piece->board + offset_for(pipeline, peer) +
                       (size_t)team->node.rank * columns * block_size;
        for (size_t column = 0; column < columns; column++) {
            efac_copy(row + column * block_size,
                      pipeline->input + (size_t)ranks[column] * block_size, block_size);
        }
    }
    ompi_coll_efa_meet_at_board(&team->node, waits);
}

static void drain_columns(ompi_coll_efa_pipeline *pipeline, const ompi_coll_efa_piece *piece)
{
    const ompi_coll_efa_team *team = pipeline->team;
    size_t block_size = pipeline->unit_size;
    for (int peer = 0; peer < team->nodes; peer++) {
        const uint8_t *block =
            incoming_from(pipeline, piece->board, peer) + (size_t)team->node.rank * block_size;
        for (int place = team->starts[peer]; place < team->starts[peer + 1]; place++) {
            efac_copy(pipeline->output + (size_t)team->rank_at[place] * block_size, block,
                      block_size);
            block += (size_t)team->node.size * block_size;
        }
    }
}

static int lanes_with(const ompi_coll_efa_team *team, int ranks)
{
    return (int)efac_min(efac_min((size_t)ranks, (size_t)team->nodes), OMPI_COLL_EFA_LANES_MAX);
}

/* A node's lanes take the other nodes in turn. */
static void start_aggregates(ompi_coll_efa_pipeline *pipeline, ompi_coll_efa_piece *piece)
{
    ompi_coll_efa_team *team = pipeline->team;
    piece->exchange = (ompi_coll_efa_exchange){.team = team};
    ompi_coll_efa_start_exchange(&piece->exchange);
    for (int offset = 1; offset < team->nodes; offset++) {
        int peer = (team->own_node + offset) % team->nodes;
        if (peer % pipeline->lanes == team->node.rank) {
            int lane = team->own_node % lanes_with(team, ompi_coll_efa_ranks_on(team, peer));
            int rank = team->rank_at[team->starts[peer] + lane];
            size_t size = offset_for(pipeline, peer + 1) - offset_for(pipeline, peer);
            ompi_coll_efa_post_receive(&piece->exchange, rank,
                                       incoming_from(pipeline, piece->board, peer), size);
            ompi_coll_efa_post_send(&piece->exchange, rank,
                                    piece->board + offset_for(pipeline, peer), size);
        }
    }
}

/* With very many nodes, Open MPI's log2(ranks) trips take less time than a lane's requests. */
static bool is_ours(const ompi_coll_efa_team *team, size_t block_size)
{
    if (!team || ompi_coll_efa_is_pair(team) || block_size > BLOCK_MAX) {
        return false;
    }
    size_t on_board = 2 * (size_t)team->most * (size_t)team->ranks * block_size;
    int trips = 32 - __builtin_clz((unsigned)team->ranks - 1);
    return on_board <= ompi_coll_efa_board_size(team, team->most) &&
           team->nodes / lanes_with(team, team->fewest) <= trips * REQUESTS_PER_TRIP;
}

int ompi_coll_efa_alltoall(const void *input, opal_common_efa_count input_count,
                           ompi_datatype_t *input_type, void *output,
                           opal_common_efa_count output_count, ompi_datatype_t *output_type,
                           ompi_communicator_t *comm, mca_coll_base_module_t *base)
{
    ompi_coll_efa_module_t *module = (ompi_coll_efa_module_t *)base;
    size_t ranks = (size_t)ompi_comm_size(comm);
    opal_common_efa_typed to = {output, (size_t)output_count * ranks, output_type};
    opal_common_efa_typed from =
        input == MPI_IN_PLACE
            ? to
            : (opal_common_efa_typed){input, (size_t)input_count * ranks, input_type};
    size_t block_size = (size_t)output_count * output_type->super.size;
    if (block_size == 0) {
        return MPI_SUCCESS;
    }
    ompi_coll_efa_team *team = ompi_coll_efa_team_of(module, comm);
    if (!is_ours(team, block_size)) {
        return OMPI_COLL_EFA_PASS_ON(module, alltoall, input, input_count, input_type, output,
                                     output_count, output_type, comm);
    }
    ompi_coll_efa_buffer packed_input, packed_output;
    team->node.call_size = (uint32_t)block_size;
    ompi_coll_efa_run_pipeline(&(ompi_coll_efa_pipeline){
        .team = team,
        .input = ompi_coll_efa_open_sized(&packed_input, from, block_size * ranks, team),
        .output = ompi_coll_efa_open_output(&packed_output, to),
        .units = 1,
        .unit_size = block_size,
        .piece_units = 1,
        .lanes = lanes_with(team, team->node.size),
        .fill = fill_rows,
        .start = start_aggregates,
        .drain = drain_columns});
    ompi_coll_efa_close_output(&packed_output, to, block_size * ranks, team);
    ompi_coll_efa_close(&packed_input);
    return ompi_coll_efa_end_call(team, &ompi_coll_efa_counters->coll_alltoalls);
}
