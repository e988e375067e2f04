/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The shared memory of a communicator's ranks on one node. Uses nothing of Open MPI's.
 *
 * The ranks go through the same numbered steps. In a step a rank may post one cell, with a payload
 * in the cell or in one of its two slots; await others' cells; and then finish the step. Only its
 * owner writes a cell, a slot or a `finished` flag. Two boards hold data that several ranks write.
 * Before a rank reuses any of these, it waits until the last readers have finished that step.
 */
#ifndef OMPI_COLL_EFA_NODE_H
#define OMPI_COLL_EFA_NODE_H

#include "core/util/compiler.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

#ifndef OMPI_COLL_EFA_CELLS /* the interleaving test has fewer */
#define OMPI_COLL_EFA_CELLS 16
#endif
#define OMPI_COLL_EFA_CELL_PAYLOAD 240
#define OMPI_COLL_EFA_SLOT_SIZE (128 * EFAC_KIB)
#define OMPI_COLL_EFA_EVERYONE (-1)
/* A call's status, beside MPI's error classes: the ranks gave it different sizes. */
#define OMPI_COLL_EFA_MISMATCH (-1)

typedef struct ompi_coll_efa_header {
    uint32_t call_size;
    int16_t status;
    uint8_t slot; /* 1 or 2; or 0 if the payload is in the cell */
    uint8_t lag;  /* all ranks have finished the step this many before; 0 if unknown */
} ompi_coll_efa_header;

/* Aligned to two lines, because prefetchers fetch lines in pairs. */
typedef struct ompi_coll_efa_cell {
    alignas(2 * EFAC_CACHE_LINE) _Atomic uint64_t step;
    ompi_coll_efa_header header;
    uint8_t payload[OMPI_COLL_EFA_CELL_PAYLOAD];
} ompi_coll_efa_cell;

typedef struct ompi_coll_efa_flags {
    alignas(2 * EFAC_CACHE_LINE) _Atomic uint64_t finished;
    ompi_coll_efa_cell cells[OMPI_COLL_EFA_CELLS];
} ompi_coll_efa_flags;

/* A step, and the local rank that reads in it, or OMPI_COLL_EFA_EVERYONE. */
typedef struct ompi_coll_efa_use {
    uint64_t step;
    int reader;
} ompi_coll_efa_use;

/* One rank's view of the shared memory. */
typedef struct ompi_coll_efa_node {
    ompi_coll_efa_flags *flags; /* by local rank */
    uint8_t *slots;
    uint8_t *boards;
    size_t board_size;
    int size;
    int rank;
    int group_size; /* the first rank of each group, its head, posts for the group */

    /* Of the current call. Both travel in every cell, so a failure reaches all who read it. */
    uint32_t call_size;
    int status;

    uint64_t step;
    uint64_t finished_by_all;
    ompi_coll_efa_use finished_by_one; /* the last single reader that was looked at */
    uint8_t slot;                      /* of the cell that is being filled */
    uint8_t slots_taken;
    uint8_t boards_taken;
    ompi_coll_efa_use cell_uses[OMPI_COLL_EFA_CELLS];
    ompi_coll_efa_use slot_uses[2];
    ompi_coll_efa_use board_uses[2];
} ompi_coll_efa_node;

/* Combines payloads. `apply` makes `total` into `earlier` op `total`. */
typedef struct ompi_coll_efa_folder {
    void (*apply)(struct ompi_coll_efa_folder *folder, const void *earlier, void *total,
                  size_t size);
} ompi_coll_efa_folder;

/* Called between two looks at a local rank's flag. Defined by the user of this file. */
void ompi_coll_efa_pause(const ompi_coll_efa_node *node, int rank);

size_t ompi_coll_efa_node_bytes(int ranks, size_t board_size);
/* `memory` starts as zeroes. */
void ompi_coll_efa_node_init(ompi_coll_efa_node *node, void *memory, int ranks, int rank,
                             size_t board_size);
/* How many payloads pass through one rank, one after another, in a gather among so many. */
size_t ompi_coll_efa_gather_depth(int ranks);

/* ---- The parts of a step ---- */

/* Returns room for a payload, up to a slot's size, which `reader` will read. */
uint8_t *ompi_coll_efa_take_room(ompi_coll_efa_node *node, size_t size, int reader);
/* Posts the cell whose room was taken. */
void ompi_coll_efa_post(ompi_coll_efa_node *node);
/* Waits for a rank's cell, and returns its payload. */
const uint8_t *ompi_coll_efa_await(ompi_coll_efa_node *node, int rank);
/* Waits for a rank's cell, and lowers `call_size` to that rank's if it is smaller. */
void ompi_coll_efa_await_at_most(ompi_coll_efa_node *node, int rank);
void ompi_coll_efa_finish(ompi_coll_efa_node *node);

/* Posts the cell whose room was taken, and if `waits`, waits until all ranks have posted. */
void ompi_coll_efa_meet(ompi_coll_efa_node *node, bool waits);
/*
 * A whole step. Gives `reader` the fold of all ranks' `size` bytes, in rank order, or without a
 * folder all of them in a row. Either must fit a slot. `own` may lie in `result`.
 */
void ompi_coll_efa_gather(ompi_coll_efa_node *node, const void *own, size_t size,
                          ompi_coll_efa_folder *folder, int reader, void *result);
/* A whole step. Copies `size` bytes, up to a slot's size, from the writer's `data` to everyone's.
 */
void ompi_coll_efa_spread(ompi_coll_efa_node *node, int writer, void *data, size_t size);

/* ---- Boards ---- */

/* All ranks take the two boards in turn. */
uint8_t *ompi_coll_efa_next_board(ompi_coll_efa_node *node);
/* Waits until this rank may write to the board. */
void ompi_coll_efa_claim_board(ompi_coll_efa_node *node, const uint8_t *board);
/* All ranks call this in the last step that reads the board. */
void ompi_coll_efa_release_board(ompi_coll_efa_node *node, const uint8_t *board);

#endif
