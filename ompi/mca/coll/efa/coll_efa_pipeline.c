/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi/mca/coll/efa/coll_efa_pipeline.h"

#define LANE_MESSAGE_MIN (8 * EFAC_KIB)
/* About what a rank copies in the time of the trip that each further node saves. */
#define LONE_RANK_BYTES_PER_NODE (32 * EFAC_KIB)

static bool is_lane(const ompi_coll_efa_pipeline *pipeline)
{
    return pipeline->team->node.rank < pipeline->lanes;
}

static void drain_and_finish(ompi_coll_efa_pipeline *pipeline, const ompi_coll_efa_piece *piece)
{
    ompi_coll_efa_node *node = &pipeline->team->node;
    if (pipeline->output && node->status == 0) {
        pipeline->drain(pipeline, piece);
    }
    ompi_coll_efa_release_board(node, piece->board);
    ompi_coll_efa_finish(node);
}

static void start_piece(ompi_coll_efa_pipeline *pipeline, ompi_coll_efa_piece *piece)
{
    ompi_coll_efa_node *node = &pipeline->team->node;
    pipeline->fill(pipeline, piece, is_lane(pipeline));
    ompi_coll_efa_finish(node);
    if (is_lane(pipeline)) {
        ompi_coll_efa_claim_board(node, piece->board);
        pipeline->start(pipeline, piece);
    }
}

static void end_piece(ompi_coll_efa_pipeline *pipeline, ompi_coll_efa_piece *piece)
{
    ompi_coll_efa_node *node = &pipeline->team->node;
    if (is_lane(pipeline)) {
        ompi_coll_efa_end_exchange(&piece->exchange);
        ompi_coll_efa_take_room(node, 0, OMPI_COLL_EFA_EVERYONE);
        ompi_coll_efa_post(node);
    }
    for (int lane = 0; pipeline->output && lane < pipeline->lanes; lane++) {
        ompi_coll_efa_await(node, lane);
    }
    drain_and_finish(pipeline, piece);
}

void ompi_coll_efa_run_pipeline(ompi_coll_efa_pipeline *pipeline)
{
    ompi_coll_efa_node *node = &pipeline->team->node;
    ompi_coll_efa_piece pieces[2];
    ompi_coll_efa_piece *started = NULL;
    for (size_t first = 0; first < pipeline->units && node->status != OMPI_COLL_EFA_MISMATCH;
         first += pipeline->piece_units) {
        ompi_coll_efa_piece *piece = &pieces[started == pieces];
        piece->units =
            (ompi_coll_efa_span){first, efac_min(pipeline->piece_units, pipeline->units - first)};
        piece->board = ompi_coll_efa_next_board(node);
        if (pipeline->team->nodes == 1) {
            pipeline->fill(pipeline, piece, pipeline->output);
            drain_and_finish(pipeline, piece);
            continue;
        }
        start_piece(pipeline, piece);
        if (started) {
            end_piece(pipeline, started);
        }
        started = piece;
    }
    if (started) {
        end_piece(pipeline, started);
    }
}

int ompi_coll_efa_lanes_for(const ompi_coll_efa_team *team, size_t message_size)
{
    size_t most = efac_min((size_t)team->fewest, OMPI_COLL_EFA_LANES_MAX);
    return (int)efac_max(efac_min(message_size / LANE_MESSAGE_MIN, most), 1);
}

bool ompi_coll_efa_boards_pay(const ompi_coll_efa_team *team, size_t bytes)
{
    return team->most > 1 ||
           bytes <= efac_min((size_t)team->nodes * LONE_RANK_BYTES_PER_NODE, team->piece_size);
}

/* Each lane takes a part of the piece through the whole plan. */
static void start_lane(ompi_coll_efa_pipeline *pipeline, ompi_coll_efa_piece *piece)
{
    int lane = pipeline->team->node.rank;
    ompi_coll_efa_span own = ompi_coll_efa_part_of((ompi_coll_efa_span){0, piece->units.count},
                                                   (size_t)pipeline->lanes, (size_t)lane);
    piece->exchange =
        (ompi_coll_efa_exchange){.team = pipeline->team,
                                 .plan = &pipeline->plan,
                                 .data = piece->board + own.first * pipeline->unit_size,
                                 .units = own.count,
                                 .unit_size = pipeline->unit_size,
                                 .folder = pipeline->folder,
                                 .lane = lane,
                                 .root_lane = lane};
    ompi_coll_efa_start_exchange(&piece->exchange);
}

static void drain_whole(ompi_coll_efa_pipeline *pipeline, const ompi_coll_efa_piece *piece)
{
    ompi_coll_efa_span bytes = ompi_coll_efa_bytes_of(pipeline, piece);
    memcpy(pipeline->output + bytes.first, piece->board, bytes.count);
}

void ompi_coll_efa_plan_pipeline(ompi_coll_efa_pipeline *pipeline, ompi_coll_efa_goal goal,
                                 int root)
{
    const ompi_coll_efa_team *team = pipeline->team;
    pipeline->piece_units = efac_min(team->piece_size / pipeline->unit_size, pipeline->units);
    size_t bytes = pipeline->piece_units * pipeline->unit_size;
    pipeline->plan = ompi_coll_efa_plan_for(team, goal, root, bytes, true);
    pipeline->lanes = ompi_coll_efa_lanes_for(
        team, pipeline->plan.splits ? bytes / (size_t)pipeline->plan.radix : bytes);
    pipeline->start = start_lane;
    pipeline->drain = drain_whole;
}
