#include "test/mpi/rma_model/layouts.h"

enum {
    PARTS_MAX = 3,
    GAP_MAX = 3
};

/* A type under construction. A function that takes a shape by value consumes it. */
struct shape {
    MPI_Datatype type;
    int elements;
    MPI_Aint *offsets;
    MPI_Aint lb, ub;
    bool resized; /* it, or a type within it */
};

struct recipe {
    uint64_t *seed;
    const struct record *record;
    int grain;
};

static MPI_Aint extent_of(const struct shape *shape)
{
    return shape->ub - shape->lb;
}

static void free_if_derived(MPI_Datatype *type)
{
    int unused[3];
    int combiner = MPI_COMBINER_NAMED;
    if (*type != MPI_DATATYPE_NULL) {
        MPI_Type_get_envelope(*type, &unused[0], &unused[1], &unused[2], &combiner);
    }
    if (combiner != MPI_COMBINER_NAMED) {
        MPI_Type_free(type);
    }
}

static void shape_free(struct shape shape)
{
    free_if_derived(&shape.type);
    free(shape.offsets);
}

static struct shape shape_with_room(int elements)
{
    return (struct shape){.offsets = allocate_zeroed((size_t)elements, sizeof(MPI_Aint))};
}

/* Adds a block of `length` copies of `child`, `place` bytes in, to the offsets and the bounds. */
static void shape_append(struct shape *shape, const struct shape *child, int length, MPI_Aint place)
{
    for (int copy = 0; copy < length; copy++, place += extent_of(child)) {
        if (shape->elements == 0 || place + child->lb < shape->lb) {
            shape->lb = place + child->lb;
        }
        if (shape->elements == 0 || place + child->ub > shape->ub) {
            shape->ub = place + child->ub;
        }
        for (int i = 0; i < child->elements; i++) {
            shape->offsets[shape->elements++] = place + child->offsets[i];
        }
    }
    shape->resized |= child->resized;
}

static struct shape shape_of_element(const struct element *element)
{
    struct shape shape = shape_with_room(1);
    shape.type = element->type;
    shape.elements = 1;
    shape.ub = element->extent;
    return shape;
}

static struct shape shape_resized(struct shape shape, MPI_Aint lb, MPI_Aint ub)
{
    MPI_Datatype original = shape.type;
    MPI_Type_create_resized(original, lb, ub - lb, &shape.type);
    free_if_derived(&original);
    shape.lb = lb;
    shape.ub = ub;
    shape.resized = true;
    return shape;
}

static struct shape shape_duplicated(struct shape shape)
{
    MPI_Datatype original = shape.type;
    MPI_Type_dup(original, &shape.type);
    free_if_derived(&original);
    return shape;
}

static struct shape shape_contiguous(struct shape child, int copies)
{
    struct shape shape = shape_with_room(copies * child.elements);
    shape_append(&shape, &child, copies, 0);
    MPI_Type_contiguous(copies, child.type, &shape.type);
    shape_free(child);
    return shape;
}

/* Uses MPI_Type_vector if the stride, in bytes, is a whole number of children. */
static struct shape shape_vector(struct shape child, int blocks, int length, MPI_Aint stride)
{
    struct shape shape = shape_with_room(blocks * length * child.elements);
    for (int block = 0; block < blocks; block++) {
        shape_append(&shape, &child, length, block * stride);
    }
    if (stride % extent_of(&child) == 0) {
        MPI_Type_vector(blocks, length, (int)(stride / extent_of(&child)), child.type, &shape.type);
    } else {
        MPI_Type_create_hvector(blocks, length, stride, child.type, &shape.type);
    }
    shape_free(child);
    return shape;
}

/* A matrix column with the extent of one entry, so that consecutive columns interleave. */
static struct shape shape_column(struct shape entry, int rows, int columns)
{
    MPI_Aint lb = entry.lb;
    MPI_Aint ub = entry.ub;
    return shape_resized(shape_vector(entry, rows, 1, columns * (ub - lb)), lb, ub);
}

/* Small ones are the likelier. */
static int draw_divisor(uint64_t *seed, int number)
{
    int divisor = draw_between(seed, 1, number < 12 ? number : 12);
    while (number % divisor) {
        divisor--;
    }
    return draw_one_in(seed, 3) ? number / divisor : divisor;
}

static MPI_Aint draw_gap(const struct recipe *recipe, MPI_Aint unit)
{
    return draw_below(recipe->seed, GAP_MAX) * unit;
}

static struct shape draw_vector(const struct recipe *recipe, struct shape child, int copies)
{
    int length = draw_divisor(recipe->seed, copies);
    MPI_Aint unit = draw_one_in(recipe->seed, 2) ? extent_of(&child) : recipe->grain;
    MPI_Aint stride = length * extent_of(&child) + draw_gap(recipe, unit);
    /* Open MPI's datatype engine takes a stride of -1 byte to mean the child's extent. */
    bool descends = draw_one_in(recipe->seed, 3) && stride > 1;
    return shape_vector(child, copies / length, length, descends ? -stride : stride);
}

static struct shape draw_transposed(const struct recipe *recipe, struct shape child, int copies)
{
    int rows = draw_divisor(recipe->seed, copies);
    MPI_Aint lb = child.lb;
    MPI_Aint ub = lb + copies * extent_of(&child);
    struct shape column = shape_column(child, rows, copies / rows);
    return shape_resized(shape_contiguous(column, copies / rows), lb, ub);
}

static struct shape draw_subarray(const struct recipe *recipe, struct shape child, int copies)
{
    int rows = draw_divisor(recipe->seed, copies);
    int part[2] = {rows, copies / rows};
    int start[2];
    int whole[2];
    for (int i = 0; i < 2; i++) {
        start[i] = draw_below(recipe->seed, 2);
        whole[i] = start[i] + part[i] + draw_below(recipe->seed, 2);
    }
    struct shape shape = shape_with_room(copies * child.elements);
    for (int row = start[0]; row < start[0] + rows; row++) {
        shape_append(&shape, &child, part[1], (row * whole[1] + start[1]) * extent_of(&child));
    }
    MPI_Type_create_subarray(2, whole, part, start, MPI_ORDER_C, child.type, &shape.type);
    shape.lb = 0;
    shape.ub = whole[0] * whole[1] * extent_of(&child);
    shape.resized = true;
    MPI_Aint lb = child.lb;
    shape_free(child);
    /* MPI's bounds ignore the child's lower bound, so they may not enclose the elements. */
    return lb ? shape_resized(shape, lb, lb + shape.ub) : shape;
}

/* The arguments of the four indexed constructors. */
struct blocks {
    int count;
    int *lengths;
    MPI_Aint *places;
    bool equal_lengths;
    bool places_in_children; /* each is a whole number of children */
};

/* Of unequal blocks, some are empty. */
static void draw_lengths(uint64_t *seed, struct blocks *blocks, int copies)
{
    int usual = draw_divisor(seed, copies);
    for (int left = copies; left > 0; left -= blocks->lengths[blocks->count++]) {
        int length = usual;
        if (!blocks->equal_lengths) {
            length = draw_between(seed, blocks->count < copies ? 0 : 1, 2 * usual);
        }
        blocks->lengths[blocks->count] = length < left ? length : left;
    }
}

static void draw_places(const struct recipe *recipe, struct blocks *blocks, MPI_Aint extent)
{
    MPI_Aint unit = blocks->places_in_children ? extent : recipe->grain;
    MPI_Aint place = draw_between(recipe->seed, -GAP_MAX, GAP_MAX) * unit;
    bool shuffled = draw_one_in(recipe->seed, 2);
    int *order = allocate_zeroed((size_t)blocks->count, sizeof(int));
    draw_order(recipe->seed, order, blocks->count);
    for (int i = 0; i < blocks->count; i++) {
        int block = shuffled ? order[i] : i;
        blocks->places[block] = place;
        place += blocks->lengths[block] * extent + draw_gap(recipe, unit);
    }
    free(order);
}

static MPI_Datatype indexed_type(const struct blocks *blocks, const struct shape *child)
{
    MPI_Datatype type;
    int count = blocks->count;
    int *indices = allocate_zeroed((size_t)count, sizeof(int));
    for (int i = 0; i < count; i++) {
        indices[i] = (int)(blocks->places[i] / extent_of(child));
    }
    if (blocks->places_in_children && blocks->equal_lengths) {
        MPI_Type_create_indexed_block(count, *blocks->lengths, indices, child->type, &type);
    } else if (blocks->places_in_children) {
        MPI_Type_indexed(count, blocks->lengths, indices, child->type, &type);
    } else if (blocks->equal_lengths) {
        MPI_Type_create_hindexed_block(count, *blocks->lengths, blocks->places, child->type, &type);
    } else {
        MPI_Type_create_hindexed(count, blocks->lengths, blocks->places, child->type, &type);
    }
    free(indices);
    return type;
}

static struct shape draw_indexed(const struct recipe *recipe, struct shape child, int copies)
{
    struct blocks blocks = {.lengths = allocate_zeroed(2 * (size_t)copies, sizeof(int)),
                            .places = allocate_zeroed(2 * (size_t)copies, sizeof(MPI_Aint))};
    blocks.equal_lengths = draw_one_in(recipe->seed, 2);
    blocks.places_in_children = draw_one_in(recipe->seed, 2);
    draw_lengths(recipe->seed, &blocks, copies);
    draw_places(recipe, &blocks, extent_of(&child));
    struct shape shape = shape_with_room(copies * child.elements);
    for (int i = 0; i < blocks.count; i++) {
        shape_append(&shape, &child, blocks.lengths[i], blocks.places[i]);
    }
    shape.type = indexed_type(&blocks, &child);
    free(blocks.lengths);
    free(blocks.places);
    shape_free(child);
    return shape;
}

static struct shape draw_padded(const struct recipe *recipe, struct shape child, int copies)
{
    MPI_Aint lb = child.lb - draw_gap(recipe, recipe->grain);
    MPI_Aint ub = child.ub + draw_gap(recipe, recipe->grain);
    struct shape padded = shape_resized(child, lb, ub);
    return copies > 1 ? shape_contiguous(padded, copies) : padded;
}

static struct shape draw_contiguous(const struct recipe *recipe, struct shape child, int copies)
{
    struct shape shape = shape_contiguous(child, copies);
    return draw_one_in(recipe->seed, 2) ? shape_duplicated(shape) : shape;
}

static MPI_Aint round_up(MPI_Aint bytes, int grain)
{
    return (bytes + grain - 1) / grain * grain;
}

/* Consumes the parts, and lays them out in a random order. */
static struct shape draw_struct(const struct recipe *recipe, struct shape *parts, int count)
{
    MPI_Datatype types[PARTS_MAX] = {0};
    MPI_Aint places[PARTS_MAX] = {0};
    int order[PARTS_MAX] = {0};
    int elements = 0;
    MPI_Aint start = -draw_gap(recipe, recipe->grain);
    MPI_Aint end = start;
    draw_order(recipe->seed, order, count);
    for (int i = 0; i < count; i++) {
        end += draw_gap(recipe, recipe->grain);
        places[order[i]] = end - parts[order[i]].lb;
        end += round_up(extent_of(&parts[order[i]]), recipe->grain);
        types[i] = parts[i].type;
        elements += parts[i].elements;
    }
    struct shape shape = shape_with_room(elements);
    MPI_Type_create_struct(count, (int[PARTS_MAX]){1, 1, 1}, places, types, &shape.type);
    for (int i = 0; i < count; i++) {
        shape_append(&shape, &parts[i], 1, places[i]);
        shape_free(parts[i]);
    }
    /* Otherwise the bounds would be those of the resized parts alone, or padded for alignment. */
    return shape.resized || recipe->record->fields > 1 ? shape_resized(shape, start, end) : shape;
}

static struct shape draw_record(const struct recipe *recipe)
{
    const struct record *record = recipe->record;
    if (record->fields == 1) {
        return shape_of_element(record->field[0]);
    }
    struct shape parts[FIELDS_MAX];
    for (int i = 0; i < record->fields; i++) {
        parts[i] = shape_of_element(record->field[i]);
    }
    return draw_struct(recipe, parts, record->fields);
}

/* NOLINTBEGIN(misc-no-recursion): at most DEPTH_MAX deep */
static struct shape draw_shape(const struct recipe *recipe, int records, int depth)
{
    static struct shape (*const repeaters[])(const struct recipe *, struct shape, int) = {
        draw_contiguous, draw_vector,   draw_vector,     draw_indexed,
        draw_indexed,    draw_subarray, draw_transposed, draw_padded,
    };
    if (depth == 0) {
        struct shape record = draw_record(recipe);
        return records == 1 ? record : shape_contiguous(record, records);
    }
    if (records > 1 && draw_one_in(recipe->seed, 6)) {
        int first = draw_between(recipe->seed, 1, records - 1);
        struct shape parts[2];
        parts[0] = draw_shape(recipe, first, depth - 1);
        parts[1] = draw_shape(recipe, records - first, depth - 1);
        return draw_struct(recipe, parts, 2);
    }
    int copies = depth == 1 ? records : draw_divisor(recipe->seed, records);
    struct shape child = draw_shape(recipe, records / copies, depth - 1);
    return DRAW_FROM(recipe->seed, repeaters)(recipe, child, copies);
}
/* NOLINTEND(misc-no-recursion) */

/* A difference here is a fault of this file or of MPI's constructors, not of one-sided calls. */
static void check_bounds(const struct shape *shape)
{
    MPI_Aint lb;
    MPI_Aint extent;
    MPI_Type_get_extent(shape->type, &lb, &extent);
    CHECK_EQUAL(lb, shape->lb);
    CHECK_EQUAL(extent, extent_of(shape));
}

static struct layout *layout_of(struct shape shape, int count, const struct record *record)
{
    check_bounds(&shape);
    MPI_Type_commit(&shape.type);
    struct shape all = shape_with_room(count * shape.elements);
    shape_append(&all, &shape, count, 0);
    free(shape.offsets);
    struct layout *layout = allocate_zeroed(1, sizeof(*layout));
    *layout = (struct layout){shape.type, count, all.elements, all.offsets, .references = 1};
    for (int i = 0; i < all.elements; i++) {
        const struct element *element = record_element(record, i);
        MPI_Aint low = all.offsets[i];
        MPI_Aint high = low + element->extent;
        layout->low = i == 0 || low < layout->low ? low : layout->low;
        layout->high = i == 0 || high > layout->high ? high : layout->high;
    }
    return layout;
}

int record_alignment(const struct record *record)
{
    int alignment = 1;
    for (int i = 0; i < record->fields; i++) {
        int own = record->field[i]->alignment;
        alignment = own > alignment ? own : alignment;
    }
    return alignment;
}

/* Either no copies of a type, or some copies of a type with no elements. */
static struct layout *draw_empty(const struct recipe *recipe, int depth)
{
    if (depth > 0 && recipe->record->fields == 1 && draw_one_in(recipe->seed, 2)) {
        return layout_of(shape_contiguous(draw_record(recipe), 0), 2, recipe->record);
    }
    return layout_of(draw_shape(recipe, 1, depth), 0, recipe->record);
}

struct layout *layout_draw(uint64_t *seed, const struct record *record, int records, int grain,
                           int depth)
{
    const struct recipe recipe = {seed, record, grain};
    if (records == 0) {
        return draw_empty(&recipe, depth);
    }
    int count = depth == 0 ? records : draw_divisor(seed, records);
    if (depth > 0 && draw_one_in(seed, 12)) {
        return layout_of(shape_column(draw_record(&recipe), records / count, count), count, record);
    }
    return layout_of(draw_shape(&recipe, records / count, depth), count, record);
}

struct layout *layout_strided(const struct element *element, int count, int stride)
{
    const struct record record = {1, {element}};
    struct shape shape = shape_of_element(element);
    if (stride == 1) {
        return layout_of(shape, count, &record);
    }
    return layout_of(shape_vector(shape, count, 1, stride * element->extent), 1, &record);
}

struct layout *layout_shifted(const struct layout *layout, MPI_Aint bytes)
{
    struct layout *shifted = allocate_zeroed(1, sizeof(*shifted));
    *shifted = (struct layout){.count = 1,
                               .elements = layout->elements,
                               .offsets = shape_with_room(layout->elements).offsets,
                               .low = layout->low + bytes,
                               .high = layout->high + bytes,
                               .references = 1};
    for (int i = 0; i < layout->elements; i++) {
        shifted->offsets[i] = layout->offsets[i] + bytes;
    }
    MPI_Type_create_hindexed(1, &layout->count, &bytes, layout->type, &shifted->type);
    MPI_Type_commit(&shifted->type);
    return shifted;
}

struct layout *layout_retain(struct layout *layout)
{
    layout->references++;
    return layout;
}

void layout_release(struct layout *layout)
{
    if (layout && --layout->references == 0) {
        free_if_derived(&layout->type);
        free(layout->offsets);
        free(layout);
    }
}

void layout_free_type_early(struct layout *layout)
{
    if (layout && layout->references == 1) {
        free_if_derived(&layout->type);
    }
}
