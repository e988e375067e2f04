/* Gives each patch a use for one round: a set of operations that MPI allows together. */
#include <string.h>

#include "test/mpi/rma_model/model.h"

enum {
    SLICES_MAX = 150,
    SERIES_MAX = 12,
    SERIES_BYTES = 256 * KIB /* a series on a large patch is shorter */
};

struct use {
    struct model *model;
    struct round *round;
    const struct patch *patch;
    uint64_t *seed;
    int origins; /* the ranks that have access to the patch */
    int origin[RANKS_MAX];
    int turn;
};

static int draw_origin(const struct use *use)
{
    return use->origin[draw_below(use->seed, use->origins)];
}

static int draw_series_length(const struct use *use)
{
    int most = 2 + (int)(SERIES_BYTES / use->patch->length);
    return draw_between(use->seed, 1, most < SERIES_MAX ? most : SERIES_MAX);
}

static enum reduction draw_reduction(const struct use *use, enum reduction limit)
{
    enum reduction reduction;
    do {
        reduction = draw_below(use->seed, (int)limit);
    } while (!element_allows(use->patch->record.field[0], reduction));
    return reduction;
}

/* Puts the lowest byte of the operation's layout `shift` bytes into the patch. If no displacement
 * names that place, the type makes up the difference. */
static void aim_at(const struct use *use, struct operation *operation, MPI_Aint shift)
{
    const struct patch *patch = use->patch;
    const struct memory *memory = &use->model->memory[patch->target];
    struct layout *layout = operation->layout;
    MPI_Aint first = use->model->flavour == FLAVOUR_DYNAMIC ? 0 : memory->zero;
    operation->offset = patch->start + shift - layout->low;
    if (operation->offset < first || (operation->offset - first) % memory->unit) {
        operation->layout = layout_shifted(layout, operation->offset - patch->start);
        operation->offset = patch->start;
        layout_release(layout);
    }
    operation->count = operation->layout->count;
}

/* Prefers a place that a displacement can name. */
static void aim_anywhere(const struct use *use, struct operation *operation)
{
    const struct layout *layout = operation->layout;
    int grain = patch_grain(use->patch);
    int unit = use->model->memory[use->patch->target].unit;
    int room = (int)(use->patch->length - (layout->high - layout->low));
    int shift = draw_between(use->seed, 0, room / grain) * grain;
    while (shift > 0 && (shift - layout->low) % unit) {
        shift -= grain;
    }
    aim_at(use, operation, shift);
}

/* The patch's own layout, or a new one that fits the patch. */
static struct layout *draw_target_layout(const struct use *use)
{
    const struct patch *patch = use->patch;
    if (!patch->is_plain && draw_one_in(use->seed, 2)) {
        int most = patch->layout->elements / patch->record.fields;
        int records = draw_one_in(use->seed, 16) ? 0 : draw_between(use->seed, 1, most);
        int depth = draw_between(use->seed, 0, DEPTH_MAX);
        struct layout *layout =
            layout_draw(use->seed, &patch->record, records, patch_grain(patch), depth);
        if (layout->high - layout->low <= patch->length) {
            return layout;
        }
        layout_release(layout);
    }
    return layout_retain(patch->layout);
}

static struct operation draw_operation(const struct use *use, enum call call, int origin)
{
    struct operation operation = {.call = call, .origin = origin, .patch = use->patch};
    bool is_single = call == CALL_FETCH_AND_OP || call == CALL_COMPARE_AND_SWAP;
    operation.reduction = call == CALL_GET ? REDUCE_NO_OP : REDUCE_REPLACE;
    operation.values = draw_bits(use->seed);
    operation.layout =
        is_single ? layout_strided(use->patch->record.field[0], 1, 1) : draw_target_layout(use);
    aim_anywhere(use, &operation);
    if (!is_single && draw_one_in(use->seed, 8)) {
        operation.count = draw_between(use->seed, 0, operation.count);
    }
    return operation;
}

/* Applies the operation to the reference, and keeps it if this rank is its origin. */
static void submit(struct use *use, struct operation operation)
{
    struct model *model = use->model;
    struct round *round = use->round;
    reference_apply(model, &operation);
    round->updates_me |= use->patch->target == model->rank && operation.call != CALL_GET;
    if (operation.origin != model->rank) {
        layout_release(operation.layout);
        return;
    }
    use->turn += draw_between(&model->own, 1, 100);
    operation.turn = use->turn;
    operation.request = MPI_REQUEST_NULL;
    size_t bytes = (size_t)(round->operations + 1) * sizeof(operation);
    struct operation *grown = realloc(round->operation, bytes);
    CHECK(grown);
    round->operation = grown;
    round->operation[round->operations++] = operation;
}

/* Two times in three, the comparison will find the target's value. */
static void draw_comparand(const struct use *use, struct operation *operation)
{
    const struct element *element = use->patch->record.field[0];
    const uint8_t *reference = use->model->memory[use->patch->target].reference;
    element_copy(element, operation->compare, reference + operation->offset);
    if (draw_one_in(use->seed, 3)) {
        operation->compare[draw_below(use->seed, element->value_size)] ^= 1;
    }
}

static struct operation draw_atomic(const struct use *use, int origin, enum reduction reduction)
{
    static const enum call calls[] = {CALL_GET_ACCUMULATE, CALL_FETCH_AND_OP, CALL_ACCUMULATE,
                                      CALL_ACCUMULATE};
    enum call call = calls[draw_below(use->seed, reduction == REDUCE_NO_OP ? 2 : COUNT_OF(calls))];
    if (reduction == REDUCE_REPLACE && element_allows_swap(use->patch->record.field[0]) &&
        draw_one_in(use->seed, 2)) {
        call = CALL_COMPARE_AND_SWAP;
    }
    struct operation operation = draw_operation(use, call, origin);
    operation.reduction = reduction;
    if (call == CALL_COMPARE_AND_SWAP) {
        draw_comparand(use, &operation);
    }
    return operation;
}

static void use_for_put(struct use *use)
{
    submit(use, draw_operation(use, CALL_PUT, draw_origin(use)));
}

static void use_for_gets(struct use *use)
{
    for (int left = draw_between(use->seed, 1, 3); left > 0; left--) {
        submit(use, draw_operation(use, CALL_GET, draw_origin(use)));
    }
}

/* Puts and gets on disjoint slices, which lie side by side or in one another's gaps. */
static void use_in_slices(struct use *use)
{
    const struct element *element = use->patch->record.field[0];
    int elements = (int)(use->patch->length / element->extent);
    int slices = draw_between(use->seed, 1, elements > 1000 ? SLICES_MAX : 8);
    int length = elements / slices;
    bool interleaved = !use->patch->is_plain && draw_one_in(use->seed, 3);
    bool is_burst = draw_one_in(use->seed, 2); /* only puts, all from one origin */
    int origin = draw_origin(use);
    for (int i = 0; i < slices && length > 0; i++) {
        struct operation operation = {.call = CALL_PUT, .origin = origin, .patch = use->patch};
        if (!is_burst) {
            operation.call = draw_one_in(use->seed, 3) ? CALL_GET : CALL_PUT;
            operation.origin = draw_origin(use);
        }
        operation.reduction = operation.call == CALL_GET ? REDUCE_NO_OP : REDUCE_REPLACE;
        operation.values = draw_bits(use->seed);
        operation.layout = layout_strided(element, length, interleaved ? slices : 1);
        aim_at(use, &operation, (interleaved ? i : i * length) * element->extent);
        submit(use, operation);
    }
}

/* Overlapping atomics from one origin, which must take effect in order. MPI lets a window assume
 * that they share one reduction; osc/efa does not, and mixed ones show the order best. */
static void use_in_order(struct use *use)
{
    int origin = draw_origin(use);
    for (int left = draw_series_length(use); left > 0; left--) {
        submit(use, draw_atomic(use, origin, draw_reduction(use, REDUCTIONS)));
    }
}

/* Overlapping accumulates from many origins, with one commutative reduction. */
static void use_concurrently(struct use *use)
{
    if (!use->patch->record.field[0]->reductions) {
        return;
    }
    enum reduction reduction = draw_reduction(use, REDUCE_REPLACE);
    for (int left = draw_series_length(use); left > 0; left--) {
        struct operation operation = draw_atomic(use, draw_origin(use), reduction);
        operation.outcome = OUTCOME_OPEN;
        submit(use, operation);
    }
}

/* The same fetching atomic from many origins. Each must see a state that no other one sees. */
static void use_for_tickets(struct use *use)
{
    const struct element *element = use->patch->record.field[0];
    bool adds = element_allows(element, REDUCE_SUM) && !draw_one_in(use->seed, 3);
    struct operation operation = draw_atomic(use, 0, adds ? REDUCE_SUM : REDUCE_REPLACE);
    operation.call = operation.call == CALL_ACCUMULATE ? CALL_GET_ACCUMULATE : operation.call;
    operation.outcome = OUTCOME_TICKET;
    for (int left = draw_series_length(use); left > 0; left--) {
        operation.origin = draw_origin(use);
        layout_retain(operation.layout);
        submit(use, operation);
    }
    layout_release(operation.layout);
}

/* Conflicting operations from one origin, with a flush between each two. */
static void use_between_flushes(struct use *use)
{
    int origin = draw_origin(use);
    for (int i = 0, count = draw_between(use->seed, 2, 4); i < count; i++) {
        int choice = draw_below(use->seed, use->patch->is_array && !use->patch->is_plain ? 3 : 2);
        struct operation operation =
            choice == 2 ? draw_atomic(use, origin, draw_reduction(use, REDUCTIONS))
                        : draw_operation(use, choice ? CALL_GET : CALL_PUT, origin);
        operation.after_flush = i > 0;
        submit(use, operation);
    }
}

/* Gets and puts of the same integers, which only the locks keep apart. */
static void use_under_locks(struct use *use)
{
    const struct element *element = use->patch->record.field[0];
    if (!element_allows(element, REDUCE_SUM) || !element_allows_swap(element)) {
        return;
    }
    struct operation operation = draw_operation(use, CALL_GET_TWICE, 0);
    for (int i = 0; i < use->origins; i++) {
        operation.origin = use->origin[i];
        bool writes = use->round->access[operation.origin][use->patch->target] == ACCESS_EXCLUSIVE;
        operation.call = writes ? CALL_GET_THEN_PUT : CALL_GET_TWICE;
        operation.reduction = writes ? REDUCE_SUM : REDUCE_NO_OP;
        operation.outcome = writes ? OUTCOME_TICKET : OUTCOME_EXACT;
        layout_retain(operation.layout);
        submit(use, operation);
    }
    layout_release(operation.layout);
}

static const struct use_kind {
    void (*draw)(struct use *use);
    bool needs_array, needs_atomics, needs_passive, needs_locks;
} uses[] = {
    {.draw = use_for_put},
    {.draw = use_for_gets},
    {use_in_slices, .needs_array = true},
    {use_in_order, .needs_atomics = true},
    {use_in_order, .needs_atomics = true},
    {use_concurrently, .needs_atomics = true},
    {use_for_tickets, .needs_atomics = true},
    {use_between_flushes, .needs_passive = true},
    {use_under_locks, .needs_array = true, .needs_locks = true},
};

static bool is_possible(const struct use_kind *kind, const struct use *use)
{
    return (!kind->needs_array || use->patch->is_array) &&
           (!kind->needs_atomics || (use->patch->is_array && !use->patch->is_plain)) &&
           (!kind->needs_passive || use->round->is_passive) &&
           (!kind->needs_locks || use->round->has_locks);
}

static void draw_use(struct model *model, struct round *round, const struct patch *patch)
{
    struct use use = {.model = model, .round = round, .patch = patch, .seed = &model->common};
    for (int rank = 0; rank < model->size; rank++) {
        if (round->access[rank][patch->target] != ACCESS_NONE) {
            use.origin[use.origins++] = rank;
        }
    }
    const struct use_kind *kind;
    do {
        kind = &DRAW_FROM(use.seed, uses);
    } while (!is_possible(kind, &use));
    if (use.origins > 0) {
        kind->draw(&use);
    }
}

static int compare_turns(const void *left, const void *right)
{
    return ((const struct operation *)left)->turn - ((const struct operation *)right)->turn;
}

void round_draw(struct model *model, struct round *round)
{
    for (int i = 0; i < model->patches; i++) {
        draw_use(model, round, &model->patch[i]);
    }
    if (round->operations > 0) {
        qsort(round->operation, (size_t)round->operations, sizeof(struct operation), compare_turns);
    }
}
