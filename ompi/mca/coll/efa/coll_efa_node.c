/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi/mca/coll/efa/coll_efa_node.h"

#include "core/util/copy.h"

#define PAGE_SIZE_MIN (4 * EFAC_KIB)
/* Up to so many ranks, reading all their cells is quicker than a second hop through heads. */
#define UNGROUPED_RANKS_MAX 8

static size_t bytes_of_flags(int ranks)
{
    return efac_align_up((size_t)ranks * sizeof(ompi_coll_efa_flags), PAGE_SIZE_MIN);
}

size_t ompi_coll_efa_node_bytes(int ranks, size_t board_size)
{
    return bytes_of_flags(ranks) + 2 * ((size_t)ranks * OMPI_COLL_EFA_SLOT_SIZE + board_size);
}

/* The square root, which makes as many groups as each has ranks. */
static int group_size_for(int ranks)
{
    int size = 1;
    while (ranks > UNGROUPED_RANKS_MAX && size * size < ranks) {
        size++;
    }
    return size;
}

size_t ompi_coll_efa_gather_depth(int ranks)
{
    size_t group_size = (size_t)group_size_for(ranks);
    return group_size - 1 + efac_divide_up((size_t)ranks, group_size);
}

void ompi_coll_efa_node_init(ompi_coll_efa_node *node, void *memory, int ranks, int rank,
                             size_t board_size)
{
    uint8_t *slots = (uint8_t *)memory + bytes_of_flags(ranks);
    *node = (ompi_coll_efa_node){.flags = memory,
                                 .slots = slots,
                                 .boards = slots + 2 * (size_t)ranks * OMPI_COLL_EFA_SLOT_SIZE,
                                 .board_size = board_size,
                                 .size = ranks,
                                 .rank = rank,
                                 .group_size = group_size_for(ranks),
                                 .step = 1};
}

/* ---- Reuse ---- */

/* Returns the last step that the rank has finished. */
static uint64_t await_finished(const ompi_coll_efa_node *node, int rank, uint64_t step)
{
    uint64_t finished;
    while ((finished = atomic_load_explicit(&node->flags[rank].finished, memory_order_acquire)) <
           step) {
        ompi_coll_efa_pause(node, rank);
    }
    return finished;
}

EFAC_NOINLINE static void await_readers(ompi_coll_efa_node *node, ompi_coll_efa_use use)
{
    ompi_coll_efa_use *known = &node->finished_by_one;
    if (use.reader == OMPI_COLL_EFA_EVERYONE) {
        uint64_t least = node->step - 1;
        for (int rank = 0; rank < node->size; rank++) {
            least = efac_min(least, await_finished(node, rank, use.step));
        }
        node->finished_by_all = least;
    } else if (use.reader != known->reader || use.step > known->step) {
        *known = (ompi_coll_efa_use){await_finished(node, use.reader, use.step), use.reader};
    }
}

/* After a mismatch the others may never come, so nothing is waited for. */
static void claim(ompi_coll_efa_node *node, ompi_coll_efa_use last)
{
    if (last.step > node->finished_by_all && node->status != OMPI_COLL_EFA_MISMATCH) {
        await_readers(node, last);
    }
}

/* ---- The parts of a step ---- */

static ompi_coll_efa_cell *cell_of(const ompi_coll_efa_node *node, int rank)
{
    return &node->flags[rank].cells[node->step % OMPI_COLL_EFA_CELLS];
}

static uint8_t *payload_of(const ompi_coll_efa_node *node, int rank, uint8_t slot)
{
    return slot ? node->slots + (2 * (size_t)rank + slot - 1) * OMPI_COLL_EFA_SLOT_SIZE
                : cell_of(node, rank)->payload;
}

static void renew_use(ompi_coll_efa_node *node, ompi_coll_efa_use *use, int reader)
{
    claim(node, *use);
    *use = (ompi_coll_efa_use){node->step, reader};
}

uint8_t *ompi_coll_efa_take_room(ompi_coll_efa_node *node, size_t size, int reader)
{
    renew_use(node, &node->cell_uses[node->step % OMPI_COLL_EFA_CELLS], reader);
    node->slot = size > OMPI_COLL_EFA_CELL_PAYLOAD ? 1 + node->slots_taken++ % 2 : 0;
    if (node->slot) {
        renew_use(node, &node->slot_uses[node->slot - 1], reader);
    }
    return payload_of(node, node->rank, node->slot);
}

void ompi_coll_efa_post(ompi_coll_efa_node *node)
{
    ompi_coll_efa_cell *cell = cell_of(node, node->rank);
    uint64_t lag = node->step - node->finished_by_all;
    ompi_coll_efa_header header = {node->call_size, (int16_t)node->status, node->slot,
                                   lag <= UINT8_MAX ? (uint8_t)lag : 0};
    efac_copy(&cell->header, &header, sizeof header);
    atomic_store_explicit(&cell->step, node->step, memory_order_release);
}

/* After a mismatch, returns a header that agrees with this rank's call. */
EFAC_INLINE ompi_coll_efa_header await_header(const ompi_coll_efa_node *node, int rank)
{
    const ompi_coll_efa_cell *cell = cell_of(node, rank);
    ompi_coll_efa_header header = {node->call_size, OMPI_COLL_EFA_MISMATCH, 0, 0};
    if (EFAC_LIKELY(node->status != OMPI_COLL_EFA_MISMATCH)) {
        while (atomic_load_explicit(&cell->step, memory_order_acquire) < node->step) {
            ompi_coll_efa_pause(node, rank);
        }
        efac_copy(&header, &cell->header, sizeof header);
    }
    return header;
}

/* After a failure, returns a slot, which can be read at any size. */
EFAC_INLINE const uint8_t *accept_header(ompi_coll_efa_node *node, int rank,
                                         ompi_coll_efa_header header)
{
    if (EFAC_UNLIKELY(header.call_size != node->call_size)) {
        node->status = OMPI_COLL_EFA_MISMATCH;
    } else if (EFAC_UNLIKELY(header.status)) {
        node->status = header.status;
    }
    if (header.lag) {
        node->finished_by_all = efac_max(node->finished_by_all, node->step - header.lag);
    }
    return payload_of(node, rank, node->status ? 1 : header.slot);
}

const uint8_t *ompi_coll_efa_await(ompi_coll_efa_node *node, int rank)
{
    return accept_header(node, rank, await_header(node, rank));
}

void ompi_coll_efa_await_at_most(ompi_coll_efa_node *node, int rank)
{
    node->call_size = (uint32_t)efac_min(node->call_size, await_header(node, rank).call_size);
}

void ompi_coll_efa_finish(ompi_coll_efa_node *node)
{
    atomic_store_explicit(&node->flags[node->rank].finished, node->step++, memory_order_release);
}

/* ---- Gathering ---- */

static int head_of(const ompi_coll_efa_node *node)
{
    return node->group_size == 1 ? node->rank : node->rank - node->rank % node->group_size;
}

/* One more than the last rank that this one posts for. */
static int end_of_group(const ompi_coll_efa_node *node)
{
    int end = node->rank + (node->rank == head_of(node) ? node->group_size : 1);
    return end < node->size ? end : node->size;
}

static void await_group(ompi_coll_efa_node *node)
{
    for (int rank = node->rank + 1, end = end_of_group(node); rank < end; rank++) {
        ompi_coll_efa_await(node, rank);
    }
}

/* A rank that has posted in this step has finished the one before. */
static void note_all_posted(ompi_coll_efa_node *node)
{
    node->finished_by_all = node->step - 1;
}

void ompi_coll_efa_meet(ompi_coll_efa_node *node, bool waits)
{
    await_group(node);
    ompi_coll_efa_post(node);
    for (int head = 0; waits && head < node->size; head += node->group_size) {
        if (head != node->rank) {
            ompi_coll_efa_await(node, head);
        }
    }
    if (waits) {
        note_all_posted(node);
    }
}

/* The payloads of ranks `first`, `first + stride` and so on, below `end`. */
typedef struct payloads {
    int first;
    int stride;
    int end;
    size_t size;        /* for each rank that a payload stands for */
    const uint8_t *own; /* this rank's, if it is among them */
    ompi_coll_efa_folder *folder;
} payloads;

/* Works from the last to the first, the direction in which MPI's operations accumulate. */
EFAC_INLINE void merge(ompi_coll_efa_node *node, const payloads *from, uint8_t *to)
{
    int last = from->stride == 1 ? from->end - 1
                                 : from->end - 1 - (from->end - 1 - from->first) % from->stride;
    for (int rank = last; rank >= from->first; rank -= from->stride) {
        const uint8_t *payload = rank == node->rank ? from->own : ompi_coll_efa_await(node, rank);
        if (node->status) {
            continue;
        }
        if (!from->folder) {
            size_t ranks = (size_t)(rank == last ? from->end - last : from->stride);
            efac_copy(to + (size_t)(rank - from->first) * from->size, payload, ranks * from->size);
        } else if (rank == last) {
            efac_copy(to, payload, from->size);
        } else {
            from->folder->apply(from->folder, payload, to, from->size);
        }
    }
}

void ompi_coll_efa_gather(ompi_coll_efa_node *node, const void *own, size_t size,
                          ompi_coll_efa_folder *folder, int reader, void *result)
{
    int head = head_of(node);
    payloads group = {node->rank, 1, end_of_group(node), size, own, folder};
    size_t posted_size = folder ? size : size * (size_t)(group.end - group.first);
    alignas(max_align_t) uint8_t kept[OMPI_COLL_EFA_CELL_PAYLOAD];
    memset(kept, 0, EFAC_COPY_TINY_MAX); /* for the static analyser */
    await_group(node);
    uint8_t *room = ompi_coll_efa_take_room(node, posted_size, node->rank == head ? reader : head);
    /* Others poll the cell, so it is written once and not read back. */
    uint8_t *merged = node->slot ? room : kept;
    merge(node, &group, merged);
    efac_copy(room, kept, node->slot ? 0 : posted_size);
    ompi_coll_efa_post(node);
    if (reader == node->rank || reader == OMPI_COLL_EFA_EVERYONE) {
        merge(node, &(payloads){0, node->group_size, node->size, size, merged, folder}, result);
        note_all_posted(node);
    }
    ompi_coll_efa_finish(node);
}

void ompi_coll_efa_spread(ompi_coll_efa_node *node, int writer, void *data, size_t size)
{
    if (node->rank != writer) {
        const uint8_t *payload = ompi_coll_efa_await(node, writer);
        efac_copy(data, payload, node->status ? 0 : size);
    } else if (node->size > 1) {
        efac_copy(ompi_coll_efa_take_room(node, size, OMPI_COLL_EFA_EVERYONE), data, size);
        ompi_coll_efa_post(node);
    }
    ompi_coll_efa_finish(node);
}

/* ---- Boards ---- */

uint8_t *ompi_coll_efa_next_board(ompi_coll_efa_node *node)
{
    return node->boards + node->boards_taken++ % 2 * node->board_size;
}

void ompi_coll_efa_claim_board(ompi_coll_efa_node *node, const uint8_t *board)
{
    claim(node, node->board_uses[board != node->boards]);
}

void ompi_coll_efa_release_board(ompi_coll_efa_node *node, const uint8_t *board)
{
    node->board_uses[board != node->boards] =
        (ompi_coll_efa_use){node->step, OMPI_COLL_EFA_EVERYONE};
}
