/* The synchronisation modes. A barrier could hide a fault, so there is one only where MPI needs
 * it. Each mode ends with all operations complete at this rank, and none able to reach it. */
#include "test/mpi/rma_model/model.h"

enum {
    ROUNDS_MAX = 3
};

/* Gives each origin access to each target with a chance of one in `sparsity`. */
static void draw_access(struct model *model, struct round *round, int sparsity)
{
    for (int origin = 0; origin < model->size; origin++) {
        for (int target = 0; target < model->size; target++) {
            bool has_access = draw_one_in(&model->common, sparsity);
            round->access[origin][target] = has_access ? ACCESS_SHARED : ACCESS_NONE;
        }
    }
}

static int maybe(uint64_t *seed, int assertion, bool is_true)
{
    return draw_one_in(seed, 2) && is_true ? assertion : 0;
}

/* The assertions about this rank's own memory, which a fence and a post both take. */
static int draw_exposure_assertions(struct model *model, bool will_be_updated)
{
    int assertions = maybe(&model->own, MPI_MODE_NOSTORE, !model->stored);
    model->stored = false;
    return assertions | maybe(&model->own, MPI_MODE_NOPUT, !will_be_updated);
}

static void fence(struct model *model, int common_assertion, bool will_be_updated)
{
    MPI_Win_fence(maybe(&model->common, common_assertion, true) |
                      draw_exposure_assertions(model, will_be_updated),
                  model->window);
}

/* A fence between two rounds both closes the one and opens the other. */
static void run_fences(struct model *model, int rounds)
{
    struct round previous = {0};
    for (int i = 0; i <= rounds; i++) {
        struct round round = {0};
        if (i < rounds) {
            draw_access(model, &round, 1);
            round_draw(model, &round);
        }
        int assertion = i == 0 ? MPI_MODE_NOPRECEDE : i == rounds ? MPI_MODE_NOSUCCEED : 0;
        fence(model, assertion, round.updates_me);
        calls_check(model, &previous, ALL_TARGETS);
        calls_free(&previous);
        calls_start(model, &round, ALL_TARGETS);
        previous = round;
    }
}

/* This rank's targets or its origins, in a random order. */
static MPI_Group draw_group(struct model *model, const struct round *round, bool of_targets)
{
    int order[RANKS_MAX] = {0};
    int ranks[RANKS_MAX];
    int count = 0;
    draw_order(&model->own, order, model->size);
    for (int i = 0; i < model->size; i++) {
        int peer = order[i];
        if (of_targets ? round->access[model->rank][peer] : round->access[peer][model->rank]) {
            ranks[count++] = peer;
        }
    }
    MPI_Group all;
    MPI_Group group;
    MPI_Win_get_group(model->window, &all);
    MPI_Group_incl(all, count, ranks, &group);
    MPI_Group_free(&all);
    return group;
}

static void post_and_start(struct model *model, const struct round *round)
{
    int no_check = draw_one_in(&model->common, 4) ? MPI_MODE_NOCHECK : 0;
    MPI_Group origins = draw_group(model, round, false);
    MPI_Group targets = draw_group(model, round, true);
    MPI_Win_post(origins, no_check | draw_exposure_assertions(model, round->updates_me),
                 model->window);
    if (no_check) {
        MPI_Barrier(model->comm);
    }
    MPI_Win_start(targets, no_check, model->window);
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
}

static void end_exposure(struct model *model)
{
    if (draw_one_in(&model->own, 2)) {
        MPI_Win_wait(model->window);
        return;
    }
    for (int done = 0; !done;) {
        MPI_Win_test(model->window, &done);
    }
}

static void run_posts(struct model *model, int rounds)
{
    for (int i = 0; i < rounds; i++) {
        struct round round = {0};
        draw_access(model, &round, draw_between(&model->common, 1, 3));
        round_draw(model, &round);
        post_and_start(model, &round);
        calls_start(model, &round, ALL_TARGETS);
        MPI_Win_complete(model->window);
        calls_check(model, &round, ALL_TARGETS);
        end_exposure(model);
        window_check(model);
        calls_free(&round);
    }
}

static void make_some_exclusive(struct model *model, struct round *round)
{
    for (int origin = 0; origin < model->size; origin++) {
        for (int target = 0; target < model->size; target++) {
            if (round->access[origin][target] && !draw_one_in(&model->common, 3)) {
                round->access[origin][target] = ACCESS_EXCLUSIVE;
            }
        }
    }
}

static void lock_target(struct model *model, const struct round *round, int target, int assertion)
{
    bool is_exclusive = round->access[model->rank][target] == ACCESS_EXCLUSIVE;
    MPI_Win_lock(is_exclusive ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target, assertion,
                 model->window);
}

static void unlock_target(struct model *model, struct round *round, int target)
{
    if (draw_one_in(&model->own, 4)) {
        calls_flush(model, round, target);
    }
    MPI_Win_unlock(target, model->window);
    calls_check(model, round, target);
}

/* A rank holds one lock at a time, so that no order of exclusive locks can deadlock. */
static void lock_in_turn(struct model *model, struct round *round)
{
    int order[RANKS_MAX] = {0};
    draw_order(&model->own, order, model->size);
    for (int i = 0; i < model->size; i++) {
        if (round->access[model->rank][order[i]]) {
            lock_target(model, round, order[i], 0);
            calls_start(model, round, order[i]);
            unlock_target(model, round, order[i]);
        }
    }
}

/* For a round in which every lock is shared. */
static void lock_together(struct model *model, struct round *round)
{
    for (int target = 0; target < model->size; target++) {
        if (round->access[model->rank][target]) {
            lock_target(model, round, target, maybe(&model->own, MPI_MODE_NOCHECK, true));
        }
    }
    calls_start(model, round, ALL_TARGETS);
    for (int target = 0; target < model->size; target++) {
        if (round->access[model->rank][target]) {
            unlock_target(model, round, target);
        }
    }
}

static void run_locks(struct model *model, int rounds)
{
    MPI_Barrier(model->comm);
    for (int i = 0; i < rounds; i++) {
        struct round round = {.is_passive = true, .has_locks = true};
        bool all_shared = draw_one_in(&model->common, 3);
        draw_access(model, &round, draw_between(&model->common, 1, 2));
        if (!all_shared) {
            make_some_exclusive(model, &round);
        }
        round_draw(model, &round);
        (all_shared ? lock_together : lock_in_turn)(model, &round);
        MPI_Barrier(model->comm);
        calls_free(&round);
    }
    /* Locking its own window is how a rank makes the updates visible to its loads. */
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, model->rank, 0, model->window);
    window_check(model);
    MPI_Win_unlock(model->rank, model->window);
}

static void flush_everything(struct model *model, struct round *round)
{
    if (draw_one_in(&model->own, 2)) {
        calls_flush(model, round, ALL_TARGETS);
        return;
    }
    for (int target = 0; target < model->size; target++) {
        calls_flush(model, round, target);
    }
}

/* Between rounds, the flushes alone must have brought the target's memory up to date. */
static void check_within_lock_all(struct model *model)
{
    MPI_Win_sync(model->window);
    window_check(model);
    MPI_Win_sync(model->window);
    MPI_Barrier(model->comm);
}

static void run_lock_all(struct model *model, int rounds)
{
    MPI_Barrier(model->comm);
    MPI_Win_lock_all(maybe(&model->own, MPI_MODE_NOCHECK, true), model->window);
    for (int i = 1; i <= rounds; i++) {
        struct round round = {.is_passive = true};
        draw_access(model, &round, 1);
        round_draw(model, &round);
        calls_start(model, &round, ALL_TARGETS);
        if (i < rounds) {
            flush_everything(model, &round);
        } else {
            MPI_Win_unlock_all(model->window);
            calls_check(model, &round, ALL_TARGETS);
        }
        MPI_Barrier(model->comm);
        if (i < rounds && draw_one_in(&model->common, 2)) {
            check_within_lock_all(model);
        }
        calls_free(&round);
    }
}

/* The active modes come first. */
static const struct {
    const char *name;
    void (*run)(struct model *model, int rounds);
} modes[] = {
    {"fence", run_fences},
    {"post-start", run_posts},
    {"lock", run_locks},
    {"lock_all", run_lock_all},
};

void epochs_run(struct model *model, int count)
{
    static const char *const flavours[] = {"created", "allocated", "dynamic"};
    for (int epoch = 0; epoch < count; epoch++) {
        int mode = draw_below(&model->common, model->no_locks ? 2 : COUNT_OF(modes));
        check_set_step("%s window, epoch %d, %s", flavours[model->flavour], epoch,
                       modes[mode].name);
        if (model->flavour == FLAVOUR_DYNAMIC && draw_one_in(&model->common, 3)) {
            window_move_regions(model);
        }
        patches_draw(model);
        modes[mode].run(model, draw_between(&model->common, 1, ROUNDS_MAX));
        window_check(model);
        patches_release(model->patch, model->patches);
    }
}
