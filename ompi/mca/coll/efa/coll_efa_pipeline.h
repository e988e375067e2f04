/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Moves data that is too large for the cells and slots through the node's boards, piece by piece.
 * The node's ranks fill a board; its first ranks, the *lanes*, exchange it with the other nodes;
 * and the ranks drain it. The next piece is filled and started while one is on the wire.
 */
#ifndef OMPI_COLL_EFA_PIPELINE_H
#define OMPI_COLL_EFA_PIPELINE_H

#include "ompi/mca/coll/efa/coll_efa_exchange.h"

#define OMPI_COLL_EFA_LANES_MAX 8

typedef struct ompi_coll_efa_piece {
    ompi_coll_efa_span units;
    uint8_t *board;
    ompi_coll_efa_exchange exchange;
} ompi_coll_efa_piece;

typedef struct ompi_coll_efa_pipeline ompi_coll_efa_pipeline;

struct ompi_coll_efa_pipeline {
    ompi_coll_efa_team *team;
    const uint8_t *input;
    uint8_t *output; /* NULL if this rank drains nothing */
    size_t units;
    size_t unit_size;
    size_t piece_units;
    ompi_coll_efa_plan plan;
    int lanes;
    ompi_coll_efa_folder *folder;

    /* Leaves its last step unfinished. If this rank `waits`, the board is then full. */
    void (*fill)(ompi_coll_efa_pipeline *pipeline, const ompi_coll_efa_piece *piece, bool waits);
    /* Starts a lane's exchange. */
    void (*start)(ompi_coll_efa_pipeline *pipeline, ompi_coll_efa_piece *piece);
    void (*drain)(ompi_coll_efa_pipeline *pipeline, const ompi_coll_efa_piece *piece);
};

void ompi_coll_efa_run_pipeline(ompi_coll_efa_pipeline *pipeline);

/* As many lanes as can each send messages that are worth a request. */
int ompi_coll_efa_lanes_for(const ompi_coll_efa_team *team, size_t message_size);
/* Is it worth copying so many bytes through the boards? Not always, if no ranks share a node. */
bool ompi_coll_efa_boards_pay(const ompi_coll_efa_team *team, size_t bytes);

/* For a board that is a plain piece of the output: sets all but `fill` and what the caller has. */
void ompi_coll_efa_plan_pipeline(ompi_coll_efa_pipeline *pipeline, ompi_coll_efa_goal goal,
                                 int root);

static inline ompi_coll_efa_span ompi_coll_efa_bytes_of(const ompi_coll_efa_pipeline *pipeline,
                                                        const ompi_coll_efa_piece *piece)
{
    return (ompi_coll_efa_span){piece->units.first * pipeline->unit_size,
                                piece->units.count * pipeline->unit_size};
}

/* The end of a fill in which every rank has written to the board. */
static inline void ompi_coll_efa_meet_at_board(ompi_coll_efa_node *node, bool waits)
{
    ompi_coll_efa_take_room(node, 0, OMPI_COLL_EFA_EVERYONE);
    ompi_coll_efa_meet(node, waits);
}

#endif
