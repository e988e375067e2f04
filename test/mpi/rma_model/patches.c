/* Chooses the pieces of memory that an epoch works on, and their types. */
#include <string.h>

#include "test/mpi/rma_model/model.h"

enum {
    PLACING_TRIES = 6,
    PLAIN_PATCHES_MAX = 8
};

int patch_grain(const struct patch *patch)
{
    return patch->is_array ? patch->record.field[0]->extent : record_alignment(&patch->record);
}

/* Mostly little, or close to a size at which osc/efa changes its path. */
static int draw_payload(uint64_t *seed)
{
    static const int edges[] = {2 * KIB, 2 * KIB, 8 * KIB, 8 * KIB, 8700, 32 * KIB};
    int choice = draw_below(seed, 100);
    if (choice < 70) {
        return draw_below(seed, choice < 30 ? 32 : 600);
    }
    if (choice < 90) {
        int edge = DRAW_FROM(seed, edges);
        return edge + (choice < 76 ? 0 : draw_between(seed, -200, 200));
    }
    return draw_below(seed, choice < 98 ? 48 * KIB : 900 * KIB);
}

static void draw_contents(uint64_t *seed, struct patch *patch)
{
    int bytes = 0;
    patch->is_array = !draw_one_in(seed, 5);
    patch->record.fields = patch->is_array ? 1 : draw_between(seed, 1, FIELDS_MAX);
    for (int i = 0; i < patch->record.fields; i++) {
        const struct element *element = element_draw(seed);
        patch->record.field[i] = element;
        bytes += element->value_size + (element->index_offset ? (int)sizeof(int) : 0);
    }
    int records = draw_payload(seed) / (bytes ? bytes : 1);
    int depth = draw_one_in(seed, 3) ? 0 : draw_between(seed, 1, DEPTH_MAX);
    patch->layout =
        layout_draw(seed, &patch->record, records ? records : 1, patch_grain(patch), depth);
}

/* The largest make more than 64 slices that are each too large for a message. */
static void draw_plain_contents(uint64_t *seed, struct patch *patch)
{
    static const int limits[] = {64, 8 * KIB, 64 * KIB, 400 * KIB};
    const struct element *element;
    do {
        element = element_draw(seed);
    } while (element->index_offset || element->extent < (int)sizeof(int));
    int most = DRAW_FROM(seed, limits) / element->extent;
    *patch = (struct patch){.record = {1, {element}}, .is_array = true, .is_plain = true};
    patch->layout = layout_strided(element, draw_between(seed, most / 2, most), 1);
}

static void draw_or_reuse_contents(struct model *model, struct patch *patch)
{
    struct patch *kept = &DRAW_FROM(&model->common, model->kept);
    if (!kept->layout || draw_one_in(&model->common, 2)) {
        layout_release(kept->layout);
        draw_contents(&model->common, kept);
    }
    *patch = *kept;
    layout_retain(patch->layout);
}

static bool overlaps_another(const struct model *model, const struct patch *patch)
{
    for (const struct patch *other = model->patch; other < patch; other++) {
        if (other->target == patch->target && other->start < patch->start + patch->length &&
            patch->start < other->start + other->length) {
            return true;
        }
    }
    return false;
}

/* Favours the two ends of a region. The start is aligned, and a whole number of units. */
static bool try_placing(struct model *model, struct patch *patch)
{
    const struct memory *memory = &model->memory[patch->target];
    if (memory->regions == 0) {
        return false;
    }
    const struct region *region = &memory->region[draw_below(&model->common, memory->regions)];
    int room = (int)(region->end - region->start - patch->length);
    if (room < 0) {
        return false;
    }
    const int shifts[] = {0, room, draw_between(&model->common, 0, room)};
    int shift = DRAW_FROM(&model->common, shifts);
    while (shift % memory->unit || shift % record_alignment(&patch->record)) {
        shift--;
    }
    patch->start = region->start + shift;
    return !overlaps_another(model, patch);
}

static bool place_patch(struct model *model, struct patch *patch, int favourite)
{
    int slack = draw_one_in(&model->common, 2) ? draw_below(&model->common, 8) : 0;
    patch->length = patch->layout->high - patch->layout->low + slack * patch_grain(patch);
    for (int i = 0; i < PLACING_TRIES; i++) {
        bool is_favoured = draw_one_in(&model->common, 2);
        patch->target = is_favoured ? favourite : draw_below(&model->common, model->size);
        if (try_placing(model, patch)) {
            return true;
        }
    }
    return false;
}

/* The owner stores valid values. An operation that comes too early finds them missing. */
static void fill_array(struct model *model, const struct patch *patch)
{
    const struct element *element = patch->record.field[0];
    uint8_t *reference = model->memory[patch->target].reference + patch->start;
    for (MPI_Aint at = 0; at < patch->length; at += element->extent) {
        element_draw_value(element, &model->common, reference + at);
    }
    if (patch->target == model->rank) {
        memcpy(model->base + patch->start, reference, (size_t)patch->length);
        model->stored = true;
    }
}

/* Some epochs are all plain, since waiting for a message would give a late RDMA time to land. */
void patches_draw(struct model *model)
{
    bool all_plain = draw_one_in(&model->common, 3);
    int most = draw_one_in(&model->common, 3) ? 3 : PATCHES_MAX;
    int wanted = draw_between(&model->common, 1, all_plain ? PLAIN_PATCHES_MAX : most);
    int favourite = draw_below(&model->common, model->size);
    model->patches = 0;
    for (int i = 0; i < wanted; i++) {
        struct patch *patch = &model->patch[model->patches];
        if (all_plain) {
            draw_plain_contents(&model->common, patch);
        } else {
            draw_or_reuse_contents(model, patch);
        }
        if (!place_patch(model, patch, favourite)) {
            layout_release(patch->layout);
            continue;
        }
        if (patch->is_array) {
            fill_array(model, patch);
        }
        model->patches++;
    }
}

void patches_normalise(struct model *model)
{
    for (const struct patch *patch = model->patch; patch < model->patch + model->patches; patch++) {
        if (patch->target != model->rank || !patch->is_array) {
            continue;
        }
        for (MPI_Aint at = 0; at < patch->length; at += patch_grain(patch)) {
            element_normalise(patch->record.field[0], model->base + patch->start + at);
        }
        model->stored = true;
    }
}

void patches_release(struct patch *patches, int count)
{
    for (int i = 0; i < count; i++) {
        layout_release(patches[i].layout);
    }
}
