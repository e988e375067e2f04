/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Reduce and MPI_Allreduce, and MPI_Barrier as the smallest of them. */
#include "ompi/mca/coll/efa/coll_efa_buffer.h"
#include "ompi/mca/coll/efa/coll_efa_pipeline.h"

#include "core/util/copy.h"

#include "ompi/op/op.h"

/* Up to so many bytes through one rank, that beats the second hop of splitting the work. */
#define GATHERED_MAX (8 * EFAC_KIB)
/* For operations and datatypes that cannot be split. */
#define UNSPLIT_MAX (32 * EFAC_KIB)
#define ALL_RANKS MPI_PROC_NULL

typedef struct reduction {
    ompi_coll_efa_folder folder;
    ompi_op_t *op;
    ompi_datatype_t *type;
    size_t count;
    int root;
    /* Predefined and without gaps, which is then so on all ranks: elements may go in any order. */
    bool is_plain;
} reduction;

/* ---- Folding ---- */

static void *base_of(const void *first_byte, const ompi_datatype_t *type)
{
    return (void *)((uintptr_t)first_byte - (uintptr_t)type->super.true_lb);
}

static void fold_packed(ompi_coll_efa_folder *folder, const void *earlier, void *total, size_t size)
{
    reduction *call = EFAC_CONTAINER(folder, reduction, folder);
    ompi_op_reduce(call->op, base_of(earlier, call->type), base_of(total, call->type),
                   size / call->type->super.size, call->type);
}

/* Unpacks to memory that is aligned, and padded, as an array of C structures would be. */
static opal_common_efa_typed lay_out(const reduction *call, ompi_coll_efa_buffer *room,
                                     const void *packed, size_t size)
{
    opal_common_efa_typed data = {NULL, call->count, call->type};
    data = opal_common_efa_place(data,
                                 ompi_coll_efa_open_scratch(room, opal_common_efa_room_for(data)));
    opal_common_efa_unpack_all(data, packed, size);
    return data;
}

static void fold_unpacked(ompi_coll_efa_folder *folder, const void *earlier, void *total,
                          size_t size)
{
    reduction *call = EFAC_CONTAINER(folder, reduction, folder);
    ompi_coll_efa_buffer rooms[2];
    opal_common_efa_typed left = lay_out(call, &rooms[0], earlier, size);
    opal_common_efa_typed right = lay_out(call, &rooms[1], total, size);
    ompi_op_reduce(call->op, (void *)left.base, (void *)right.base, call->count, call->type);
    opal_common_efa_pack_all(right, total);
    ompi_coll_efa_close(&rooms[0]);
    ompi_coll_efa_close(&rooms[1]);
}

static void fold_nothing(IGNORED ompi_coll_efa_folder *folder, IGNORED const void *earlier,
                         IGNORED void *total, IGNORED size_t size)
{
}

/* ---- Small: one rank folds for the node ---- */

/* `output` is needed on every rank that gets the result, and on each node's delegate. */
static void reduce_small(ompi_coll_efa_team *team, reduction *call, const void *input,
                         uint8_t *output, size_t size)
{
    ompi_coll_efa_node *node = &team->node;
    bool to_all = call->root == ALL_RANKS;
    int delegate = to_all ? 0 : ompi_coll_efa_delegate(team, call->root);
    ompi_coll_efa_gather(node, input, size, &call->folder,
                         to_all && team->nodes == 1 ? OMPI_COLL_EFA_EVERYONE : delegate, output);
    if (team->nodes == 1) {
        return;
    }
    if (node->rank == delegate) {
        ompi_coll_efa_plan plan = ompi_coll_efa_plan_for(
            team, to_all ? OMPI_COLL_EFA_FOLD_TO_ALL : OMPI_COLL_EFA_FOLD_TO_ROOT, call->root, size,
            call->is_plain);
        ompi_coll_efa_exchange exchange = ompi_coll_efa_among_delegates(
            team, &plan, call->root, output, call->count, size / call->count);
        exchange.folder = &call->folder;
        ompi_coll_efa_run_exchange(&exchange);
    }
    if (to_all) {
        ompi_coll_efa_spread(node, delegate, output, size);
    }
}

/* ---- Large: every rank folds a share ---- */

/* The bytes of `size` that this rank folds. Shares are whole lines, so that each has one writer. */
static ompi_coll_efa_span own_share(const ompi_coll_efa_node *node, size_t size)
{
    ompi_coll_efa_span lines = {0, efac_divide_up(size, EFAC_CACHE_LINE)};
    lines = ompi_coll_efa_part_of(lines, (size_t)node->size, (size_t)node->rank);
    size_t first = lines.first * EFAC_CACHE_LINE;
    return (ompi_coll_efa_span){first, efac_min(lines.count * EFAC_CACHE_LINE, size - first)};
}

/* Open MPI hardly uses its kernels of three buffers, so we trust only those for real sums. */
static void fold_into(reduction *call, const void *left, const void *right, void *total,
                      size_t size)
{
    if (total != right && call->op == MPI_SUM &&
        call->type->super.flags & OMPI_DATATYPE_FLAG_DATA_FLOAT) {
        ompi_3buff_op_reduce(call->op, (void *)left, (void *)right, total,
                             (int)(size / call->type->super.size), call->type);
        return;
    }
    if (total != right) {
        efac_overwrite(total, right, size);
    }
    fold_packed(&call->folder, left, total, size);
}

/*
 * One step: each rank posts all but its own share of `size` bytes, and folds that share of all
 * ranks into its place in `total`.
 */
static void fold_share(ompi_coll_efa_pipeline *pipeline, const uint8_t *input, size_t size,
                       uint8_t *total)
{
    ompi_coll_efa_node *node = &pipeline->team->node;
    ompi_coll_efa_span own = own_share(node, size);
    size_t end = own.first + own.count;
    reduction *call = EFAC_CONTAINER(pipeline->folder, reduction, folder);
    if (node->size == 1) {
        memcpy(total, input, size);
        return;
    }
    uint8_t *room = ompi_coll_efa_take_room(node, size, OMPI_COLL_EFA_EVERYONE);
    efac_overwrite(room, input, own.first);
    efac_overwrite(room + end, input + end, size - end);
    ompi_coll_efa_meet(node, true);
    for (int offset = 1; offset < node->size && own.count > 0; offset++) {
        const uint8_t *posted = ompi_coll_efa_await(node, (node->rank + offset) % node->size);
        fold_into(call, posted + own.first, (offset == 1 ? input : total) + own.first,
                  total + own.first, own.count);
    }
    ompi_coll_efa_finish(node);
}

static void fold_onto_board(ompi_coll_efa_pipeline *pipeline, const ompi_coll_efa_piece *piece,
                            bool waits)
{
    ompi_coll_efa_span bytes = ompi_coll_efa_bytes_of(pipeline, piece);
    ompi_coll_efa_claim_board(&pipeline->team->node, piece->board);
    for (size_t done = 0; done < bytes.count; done += OMPI_COLL_EFA_SLOT_SIZE) {
        fold_share(pipeline, pipeline->input + bytes.first + done,
                   efac_min(bytes.count - done, OMPI_COLL_EFA_SLOT_SIZE), piece->board + done);
    }
    ompi_coll_efa_meet_at_board(&pipeline->team->node, waits);
}

/* On a lone node a piece is one slot, and a share is final as soon as it is folded. */
static void fold_into_output(ompi_coll_efa_pipeline *pipeline, const ompi_coll_efa_piece *piece,
                             bool waits)
{
    ompi_coll_efa_node *node = &pipeline->team->node;
    ompi_coll_efa_span bytes = ompi_coll_efa_bytes_of(pipeline, piece);
    ompi_coll_efa_span own = own_share(node, bytes.count);
    uint8_t *total = pipeline->output + bytes.first;
    fold_share(pipeline, pipeline->input + bytes.first, bytes.count, total);
    if (pipeline->plan.goal == OMPI_COLL_EFA_FOLD_TO_ALL) {
        ompi_coll_efa_claim_board(node, piece->board);
        efac_overwrite(piece->board + own.first, total + own.first, own.count);
    }
    ompi_coll_efa_meet_at_board(node, waits);
}

static void drain_other_shares(ompi_coll_efa_pipeline *pipeline, const ompi_coll_efa_piece *piece)
{
    ompi_coll_efa_span bytes = ompi_coll_efa_bytes_of(pipeline, piece);
    ompi_coll_efa_span own = own_share(&pipeline->team->node, bytes.count);
    size_t end = own.first + own.count;
    memcpy(pipeline->output + bytes.first, piece->board, own.first);
    memcpy(pipeline->output + bytes.first + end, piece->board + end, bytes.count - end);
}

static void reduce_large(ompi_coll_efa_team *team, reduction *call, const uint8_t *input,
                         uint8_t *output)
{
    ompi_coll_efa_pipeline pipeline = {.team = team,
                                       .input = input,
                                       .output = output,
                                       .units = call->count,
                                       .unit_size = call->type->super.size,
                                       .folder = &call->folder,
                                       .fill = fold_onto_board};
    ompi_coll_efa_plan_pipeline(
        &pipeline, call->root == ALL_RANKS ? OMPI_COLL_EFA_FOLD_TO_ALL : OMPI_COLL_EFA_FOLD_TO_ROOT,
        call->root);
    if (team->nodes == 1 && output) {
        pipeline.fill = fold_into_output;
        pipeline.drain = drain_other_shares;
    }
    ompi_coll_efa_run_pipeline(&pipeline);
}

/* ---- Calls ---- */

static bool divides_a_line(size_t size)
{
    return size <= EFAC_CACHE_LINE && (size & (size - 1)) == 0;
}

static reduction describe_reduction(opal_common_efa_typed data, ompi_op_t *op, int root)
{
    bool has_no_gaps = opal_common_efa_has_no_gaps(data.type);
    return (reduction){.folder = {has_no_gaps ? fold_packed : fold_unpacked},
                       .op = op,
                       .type = data.type,
                       .count = data.count,
                       .root = root,
                       .is_plain = has_no_gaps && ompi_op_is_intrinsic(op) &&
                                   ompi_op_is_commute(op) &&
                                   ompi_datatype_is_predefined(data.type) &&
                                   divides_a_line(data.type->super.size)};
}

static bool is_split(const ompi_coll_efa_team *team, const reduction *call, size_t size)
{
    return call->is_plain && size * team->gather_depth > GATHERED_MAX;
}

static bool is_ours(const ompi_coll_efa_team *team, const reduction *call, size_t size)
{
    if (!team ||
        (ompi_coll_efa_is_pair(team) && call->root != ALL_RANKS && is_split(team, call, size))) {
        return false;
    }
    if (call->is_plain) {
        return ompi_coll_efa_boards_pay(team, size);
    }
    return size <= UNSPLIT_MAX && (team->is_in_rank_order || ompi_op_is_commute(call->op));
}

/* `output.base` counts only if this rank gets the result. */
static void run_reduction(ompi_coll_efa_team *team, reduction *call, opal_common_efa_typed input,
                          opal_common_efa_typed output)
{
    size_t size = opal_common_efa_size_of(input);
    bool gets_result = call->root == ALL_RANKS || call->root == ompi_comm_rank(team->comm);
    ompi_coll_efa_buffer from, to;
    ompi_coll_efa_open_input(&from, input);
    team->node.call_size = (uint32_t)size;
    if (is_split(team, call, size)) {
        reduce_large(team, call, from.bytes,
                     gets_result ? ompi_coll_efa_open_output(&to, output) : NULL);
    } else if (gets_result) {
        reduce_small(team, call, from.bytes, ompi_coll_efa_open_output(&to, output), size);
        ompi_coll_efa_close_output(&to, output, size, team);
    } else {
        reduce_small(team, call, from.bytes, ompi_coll_efa_open_scratch(&to, size), size);
        ompi_coll_efa_close(&to);
    }
    ompi_coll_efa_close(&from);
}

int ompi_coll_efa_allreduce(const void *input, void *output, opal_common_efa_count count,
                            ompi_datatype_t *type, ompi_op_t *op, ompi_communicator_t *comm,
                            mca_coll_base_module_t *base)
{
    ompi_coll_efa_module_t *module = (ompi_coll_efa_module_t *)base;
    opal_common_efa_typed to = {output, (size_t)count, type};
    opal_common_efa_typed from = {input == MPI_IN_PLACE ? output : input, (size_t)count, type};
    size_t size = opal_common_efa_size_of(to);
    if (size == 0) {
        return MPI_SUCCESS;
    }
    ompi_coll_efa_team *team = ompi_coll_efa_team_of(module, comm);
    reduction call = describe_reduction(from, op, ALL_RANKS);
    if (!is_ours(team, &call, size)) {
        return OMPI_COLL_EFA_PASS_ON(module, allreduce, input, output, count, type, op, comm);
    }
    run_reduction(team, &call, from, to);
    return ompi_coll_efa_end_call(team, &ompi_coll_efa_counters->coll_allreduces);
}

int ompi_coll_efa_reduce(const void *input, void *output, opal_common_efa_count count,
                         ompi_datatype_t *type, ompi_op_t *op, int root, ompi_communicator_t *comm,
                         mca_coll_base_module_t *base)
{
    ompi_coll_efa_module_t *module = (ompi_coll_efa_module_t *)base;
    opal_common_efa_typed to = {output, (size_t)count, type};
    opal_common_efa_typed from = {input == MPI_IN_PLACE ? output : input, (size_t)count, type};
    size_t size = opal_common_efa_size_of(to);
    if (size == 0) {
        return MPI_SUCCESS;
    }
    ompi_coll_efa_team *team = ompi_coll_efa_team_of(module, comm);
    reduction call = describe_reduction(from, op, root);
    if (!is_ours(team, &call, size)) {
        return OMPI_COLL_EFA_PASS_ON(module, reduce, input, output, count, type, op, root, comm);
    }
    run_reduction(team, &call, from, to);
    return ompi_coll_efa_end_call(team, &ompi_coll_efa_counters->coll_reduces);
}

int ompi_coll_efa_barrier(ompi_communicator_t *comm, mca_coll_base_module_t *base)
{
    ompi_coll_efa_module_t *module = (ompi_coll_efa_module_t *)base;
    ompi_coll_efa_team *team = ompi_coll_efa_team_of(module, comm);
    if (!team) {
        return OMPI_COLL_EFA_PASS_ON(module, barrier, comm);
    }
    uint8_t token = 0;
    reduction call = {{fold_nothing}, .count = 1, .root = ALL_RANKS};
    team->node.call_size = sizeof token;
    reduce_small(team, &call, &token, &token, sizeof token);
    return ompi_coll_efa_end_call(team, &ompi_coll_efa_counters->coll_barriers);
}
