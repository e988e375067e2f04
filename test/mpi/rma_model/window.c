/* Makes the window, and compares this rank's memory with the reference. */
#include <string.h>

#include "test/mpi/rma_model/model.h"

enum {
    /* Regions start at multiples of this, which every unit and alignment divides. */
    REGION_GRAIN = 96
};

static MPI_Aint draw_size(uint64_t *seed)
{
    static const size_t limits[] = {0, KIB, 64 * KIB, 256 * KIB, 256 * KIB, MIB, MIB, 3 * MIB};
    int grains = (int)(DRAW_FROM(seed, limits) / REGION_GRAIN);
    return (MPI_Aint)draw_between(seed, grains / 2, grains) * REGION_GRAIN;
}

/* Some of the regions touch, and some are left out. */
static void draw_regions(uint64_t *seed, struct memory *memory)
{
    int pieces = draw_between(seed, 1, draw_one_in(seed, 4) ? REGIONS_MAX : 4);
    MPI_Aint length = memory->size / pieces / REGION_GRAIN * REGION_GRAIN;
    memory->regions = 0;
    for (int i = 0; i < pieces && length > 0; i++) {
        MPI_Aint gap = draw_one_in(seed, 2) ? draw_below(seed, REGION_GRAIN) : 0;
        if (!draw_one_in(seed, 8)) {
            memory->region[memory->regions++] = (struct region){i * length, (i + 1) * length - gap};
        }
    }
}

static void draw_memory(struct model *model, struct memory *memory)
{
    static const int units[] = {1, 1, 1, 2, 3, 4, 8, 8, 16, 24};
    MPI_Aint size = draw_size(&model->common);
    MPI_Aint guard = model->flavour == FLAVOUR_CREATE ? REGION_GRAIN : 0;
    *memory = (struct memory){.size = size + 2 * guard, .zero = guard, .unit = 1};
    memory->reference = allocate_zeroed((size_t)memory->size, 1);
    draw_bytes(&model->common, memory->reference, (size_t)memory->size);
    if (model->flavour != FLAVOUR_DYNAMIC) {
        memory->unit = DRAW_FROM(&model->common, units);
        memory->region[memory->regions++] = (struct region){guard, guard + size};
    }
}

static void detach_regions(struct model *model)
{
    const struct memory *mine = &model->memory[model->rank];
    int order[REGIONS_MAX] = {0};
    draw_order(&model->own, order, mine->regions);
    for (int i = 0; i < mine->regions; i++) {
        MPI_Win_detach(model->window, model->base + mine->region[order[i]].start);
    }
}

static void attach_regions(struct model *model)
{
    const struct memory *mine = &model->memory[model->rank];
    int order[REGIONS_MAX] = {0};
    draw_order(&model->own, order, mine->regions);
    for (int i = 0; i < mine->regions; i++) {
        const struct region *region = &mine->region[order[i]];
        MPI_Win_attach(model->window, model->base + region->start, region->end - region->start);
    }
}

void window_move_regions(struct model *model)
{
    detach_regions(model);
    for (int rank = 0; rank < model->size; rank++) {
        draw_regions(&model->common, &model->memory[rank]);
    }
    attach_regions(model);
    MPI_Barrier(model->comm);
}

static void create_dynamic(struct model *model, MPI_Info info)
{
    MPI_Aint addresses[RANKS_MAX];
    MPI_Aint address;
    MPI_Win_create_dynamic(info, model->comm, &model->window);
    MPI_Get_address(model->base, &address);
    MPI_Allgather(&address, 1, MPI_AINT, addresses, 1, MPI_AINT, model->comm);
    for (int rank = 0; rank < model->size; rank++) {
        model->memory[rank].zero = -addresses[rank];
    }
    window_move_regions(model);
}

static void create_window(struct model *model, MPI_Info info)
{
    const struct memory *mine = &model->memory[model->rank];
    if (model->flavour == FLAVOUR_ALLOCATE) {
        MPI_Win_allocate(mine->size, mine->unit, info, model->comm, &model->base, &model->window);
        return;
    }
    model->base = allocate_zeroed((size_t)mine->size, 1);
    if (model->flavour == FLAVOUR_DYNAMIC) {
        create_dynamic(model, info);
    } else {
        MPI_Win_create(model->base + mine->zero, mine->region[0].end - mine->zero, mine->unit, info,
                       model->comm, &model->window);
    }
}

/* All ranks, in a random order. */
static void draw_communicator(struct model *model)
{
    int order[RANKS_MAX] = {0};
    MPI_Comm_size(MPI_COMM_WORLD, &model->size);
    MPI_Comm_rank(MPI_COMM_WORLD, &model->rank);
    CHECK_THAT(model->size <= RANKS_MAX, "the model takes at most %d ranks", RANKS_MAX);
    draw_order(&model->common, order, model->size);
    MPI_Comm_split(MPI_COMM_WORLD, 0, order[model->rank], &model->comm);
    MPI_Comm_rank(model->comm, &model->rank);
}

void window_open(struct model *model, bool may_allocate)
{
    draw_communicator(model);
    model->flavour = model->seed % 3;
    if (model->flavour == FLAVOUR_ALLOCATE && !may_allocate) {
        model->flavour = FLAVOUR_CREATE;
    }
    model->no_locks = draw_one_in(&model->common, 8);
    for (int rank = 0; rank < model->size; rank++) {
        draw_memory(model, &model->memory[rank]);
    }
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "no_locks", model->no_locks ? "true" : "false");
    create_window(model, info);
    MPI_Info_free(&info);
    const struct memory *mine = &model->memory[model->rank];
    if (mine->size > 0) {
        memcpy(model->base, mine->reference, (size_t)mine->size);
    }
    model->stored = true;
}

void window_close(struct model *model)
{
    if (model->flavour == FLAVOUR_DYNAMIC && draw_one_in(&model->own, 2)) {
        detach_regions(model);
    }
    MPI_Win_free(&model->window);
    if (model->flavour != FLAVOUR_ALLOCATE) {
        free(model->base);
    }
    for (int rank = 0; rank < model->size; rank++) {
        free(model->memory[rank].reference);
    }
    MPI_Comm_free(&model->comm);
}

static const char *type_name_at(const struct model *model, MPI_Aint offset)
{
    for (const struct patch *patch = model->patch; patch < model->patch + model->patches; patch++) {
        if (patch->target == model->rank && offset >= patch->start &&
            offset < patch->start + patch->length) {
            return patch->record.fields > 1 ? "records" : patch->record.field[0]->name;
        }
    }
    return "no patch";
}

void window_check(struct model *model)
{
    const struct memory *mine = &model->memory[model->rank];
    patches_normalise(model);
    if (mine->size == 0 || memcmp(model->base, mine->reference, (size_t)mine->size) == 0) {
        return;
    }
    for (MPI_Aint i = 0; i < mine->size; i++) {
        CHECK_THAT(model->base[i] == mine->reference[i],
                   "byte %td of target %d (%s) is 0x%02x, expected 0x%02x", i, model->rank,
                   type_name_at(model, i), model->base[i], mine->reference[i]);
    }
}
