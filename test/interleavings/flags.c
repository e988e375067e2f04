/* SPDX-License-Identifier: BSD-3-Clause */
/* coll_efa_node.c itself, with its atomics and copies handed to the explorer, and two cells a rank.
 */
#define OMPI_COLL_EFA_CELLS 2
#include "ompi/mca/coll/efa/coll_efa_node.h"

#include "core/util/copy.h"
#include "test/interleavings/explorer.h"

#include <stdio.h>
#include <stdlib.h>

#define RANKS_MAX 4
#define BOARD_SIZE EFAC_KIB
#define WORD sizeof(uint64_t)

static uint8_t *area;
static size_t memory_size;
static int rank_count;
static int running;

static bool is_shared(const void *address)
{
    return (uintptr_t)address - (uintptr_t)area < memory_size;
}

/*
 * Two plain reads of one location race in the explorer. So a word has a copy for each rank, at the
 * address of the word's byte of that number. Only the first word of a payload is modelled.
 */
static uint64_t read_word(const void *from)
{
    uint64_t word;
    memcpy(&word, from, WORD);
    return is_shared(from) ? explored_plain_read((const uint8_t *)from + running) : word;
}

static void write_word(void *to, uint64_t word)
{
    if (!is_shared(to)) {
        memcpy(to, &word, WORD);
        return;
    }
    for (int reader = 0; reader < rank_count; reader++) {
        explored_store((uint8_t *)to + reader, word, memory_order_relaxed);
    }
}

static void copy_word(void *to, const void *from, size_t size)
{
    if (size > 0) {
        write_word(to, read_word(from));
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-suspicious-include) */
#undef atomic_load_explicit
#undef atomic_store_explicit
#define atomic_load_explicit(address, order) explored_load(address, explored_order(__func__, order))
#define atomic_store_explicit(address, value, order) \
    explored_store(address, value, explored_order(__func__, order))
#define efac_copy copy_word
#include "ompi/mca/coll/efa/coll_efa_node.c"
/* NOLINTEND(bugprone-macro-parentheses,bugprone-suspicious-include) */

void ompi_coll_efa_pause(__attribute__((unused)) const ompi_coll_efa_node *node,
                         __attribute__((unused)) int rank)
{
    explored_spin();
}

static void add_words(__attribute__((unused)) ompi_coll_efa_folder *folder, const void *earlier,
                      void *total, __attribute__((unused)) size_t size)
{
    write_word(total, read_word(earlier) + read_word(total));
}

/* No two ranks and steps have the same, and no sum of others equals a step's. */
static uint64_t word_of(const ompi_coll_efa_node *node, int rank)
{
    return node->step << 8 * ((unsigned)rank % RANKS_MAX);
}

static void fold_to(ompi_coll_efa_node *node, int reader, size_t size)
{
    uint64_t own = word_of(node, node->rank), total = 0, expected = 0;
    for (int rank = 0; rank < rank_count; rank++) {
        expected += word_of(node, rank);
    }
    ompi_coll_efa_gather(node, &own, size, &(ompi_coll_efa_folder){add_words}, reader, &total);
    explored_require(total == expected ||
                         (reader != node->rank && reader != OMPI_COLL_EFA_EVERYONE),
                     "a wrong sum");
}

static void spread_from(ompi_coll_efa_node *node, int writer, size_t size)
{
    uint64_t expected = word_of(node, writer);
    uint64_t word = node->rank == writer ? expected : 0;
    ompi_coll_efa_spread(node, writer, &word, size);
    explored_require(word == expected, "a wrong word");
}

/* The writer, or everyone, fills a board. The last rank drains it, and no other waits. */
static void pass_board(ompi_coll_efa_node *node, int writer)
{
    uint8_t *board = ompi_coll_efa_next_board(node);
    bool drains = node->rank == rank_count - 1;
    if (writer == node->rank || writer == OMPI_COLL_EFA_EVERYONE) {
        ompi_coll_efa_claim_board(node, board);
        write_word(board + WORD * (size_t)node->rank, word_of(node, node->rank));
    }
    if (writer == OMPI_COLL_EFA_EVERYONE) {
        ompi_coll_efa_take_room(node, 0, OMPI_COLL_EFA_EVERYONE);
        ompi_coll_efa_meet(node, drains);
    } else {
        spread_from(node, writer, WORD);
    }
    uint64_t filled_in = node->step - (writer != OMPI_COLL_EFA_EVERYONE);
    for (int rank = 0; drains && rank < rank_count; rank++) {
        explored_require((writer != rank && writer != OMPI_COLL_EFA_EVERYONE) ||
                             read_word(board + WORD * (size_t)rank) == filled_in << 8 * rank,
                         "a wrong board");
    }
    ompi_coll_efa_release_board(node, board);
    ompi_coll_efa_finish(node);
}

static int group_size;
static char **script;

/* A step is a letter and a rank, or * for everyone. A capital's payload goes in a slot. */
static void run_rank(unsigned index)
{
    ompi_coll_efa_node node;
    running = (int)index;
    ompi_coll_efa_node_init(&node, area, rank_count, running, BOARD_SIZE);
    node.group_size = group_size;
    for (char **step = script; *step; step++) {
        int rank = (*step)[1] == '*' ? OMPI_COLL_EFA_EVERYONE : (*step)[1] - '0';
        size_t size = **step < 'a' ? OMPI_COLL_EFA_CELL_PAYLOAD + WORD : WORD;
        if (strchr("fF", **step)) {
            fold_to(&node, rank, size);
        } else if (strchr("sS", **step)) {
            spread_from(&node, rank, size);
        } else {
            pass_board(&node, rank);
        }
    }
    explored_require(node.status == 0, "a failure");
}

int main(int argc, char **argv)
{
    rank_count = argc > 3 ? argv[1][0] - '0' : 0;
    if (rank_count < 2 || rank_count > RANKS_MAX) {
        fputs("Usage: [RELAX=FUNCTION] flags RANKS GROUP_SIZE {f|F|s|S|b}{RANK|*}...\n", stderr);
        return 2;
    }
    group_size = argv[2][0] - '0';
    script = argv + 3;
    memory_size = ompi_coll_efa_node_bytes(rank_count, BOARD_SIZE);
    area = aligned_alloc(alignof(ompi_coll_efa_flags), memory_size);
    if (!area) {
        perror("flags");
        return 2;
    }
    memset(area, 0, memory_size);
    struct exploration result = explore(run_rank, (unsigned)rank_count);
    free(area);
    return explored_report(result);
}
