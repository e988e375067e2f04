/* SPDX-License-Identifier: BSD-3-Clause */
/* osc/sm's locks do not say who holds them, so each rank keeps a record of its own, for snapshots.
 */
#include "ompi/mca/osc/efa/osc_efa.h"

#include <stdatomic.h>

#define LOAD(object) atomic_load_explicit(&(object), memory_order_relaxed)
#define STORE(object, value) atomic_store_explicit(&(object), value, memory_order_relaxed)
#define NO_TARGET INT_MIN

/* A snapshot may read it at any time. With threads, it shows only one wait. */
typedef struct sm_window {
    efac_list link;
    const ompi_win_t *win;
    uint64_t id;
    int size;
    atomic_int wanted;      /* the target, WHY_ANY_RANK or NO_TARGET */
    atomic_uint changes;    /* of `held` */
    _Atomic uint8_t held[]; /* 0 or the type of lock, on all targets and then on each */
} sm_window;

static efac_list windows = {&windows, &windows}; /* under the endpoint's lock */
static sm_window *last_window;                   /* not used with threads */

static _Atomic ompi_osc_base_module_lock_fn_t sm_lock;
static _Atomic ompi_osc_base_module_unlock_fn_t sm_unlock;
static _Atomic ompi_osc_base_module_lock_all_fn_t sm_lock_all;
static _Atomic ompi_osc_base_module_unlock_all_fn_t sm_unlock_all;
static _Atomic ompi_osc_base_module_free_fn_t sm_free;

static void describe_sm_window(why_builder *builder, const sm_window *window)
{
    why_add_activity(builder, LOAD(window->changes));
    int wanted = LOAD(window->wanted);
    if (wanted != NO_TARGET) {
        why_add_window_wait(builder, WHY_LOCK_WANTED, window->win, window->id, wanted);
    }
    for (int target = WHY_ANY_RANK; target < window->size; target++) {
        int type = LOAD(window->held[target - WHY_ANY_RANK]);
        if (type != 0) {
            why_add_held_lock(builder, window->win, window->id, target,
                              window->win->w_group->grp_my_rank, type == MPI_LOCK_EXCLUSIVE);
        }
    }
}

static void describe_sm_locks(why_builder *builder)
{
    EFAC_LIST_FOREACH (link, &windows) {
        describe_sm_window(builder, EFAC_CONTAINER(link, sm_window, link));
    }
}

EFAC_NOINLINE static sm_window *search_sm_windows(const ompi_win_t *win)
{
    ompi_osc_efa_lock();
    efac_list *link = windows.next;
    while (EFAC_CONTAINER(link, sm_window, link)->win != win) {
        link = link->next;
    }
    sm_window *found = last_window = EFAC_CONTAINER(link, sm_window, link);
    ompi_osc_efa_unlock();
    return found;
}

EFAC_INLINE sm_window *find_sm_window(const ompi_win_t *win)
{
    return EFAC_LIKELY(!opal_using_threads() && last_window && last_window->win == win)
               ? last_window
               : search_sm_windows(win);
}

/* `type` is 0 for a lock that is given up. Returns `status`. */
EFAC_INLINE int note_held(sm_window *window, int target, int type, int status)
{
    if (status == OMPI_SUCCESS) {
        STORE(window->held[target - WHY_ANY_RANK], (uint8_t)type);
    }
    STORE(window->wanted, NO_TARGET);
    STORE(window->changes, LOAD(window->changes) + 1);
    return status;
}

static int watched_lock(int type, int target, int assertions, ompi_win_t *win)
{
    sm_window *window = find_sm_window(win);
    STORE(window->wanted, target);
    return note_held(window, target, assertions & MPI_MODE_NOCHECK ? 0 : type,
                     sm_lock(type, target, assertions, win));
}

static int watched_unlock(int target, ompi_win_t *win)
{
    return note_held(find_sm_window(win), target, 0, sm_unlock(target, win));
}

static int watched_lock_all(int assertions, ompi_win_t *win)
{
    sm_window *window = find_sm_window(win);
    STORE(window->wanted, WHY_ANY_RANK);
    return note_held(window, WHY_ANY_RANK, assertions & MPI_MODE_NOCHECK ? 0 : MPI_LOCK_SHARED,
                     sm_lock_all(assertions, win));
}

static int watched_unlock_all(ompi_win_t *win)
{
    return note_held(find_sm_window(win), WHY_ANY_RANK, 0, sm_unlock_all(win));
}

/* Freeing waits for the other ranks, and one of them may be waiting for a lock of ours. */
static int watched_free(ompi_win_t *win)
{
    int status = sm_free(win);
    sm_window *window = find_sm_window(win);
    ompi_osc_efa_lock();
    efac_list_remove(&window->link);
    last_window = NULL;
    ompi_osc_efa_unlock();
    free(window);
    return status;
}

void ompi_osc_efa_watch_sm_locks(ompi_win_t *win, ompi_communicator_t *comm)
{
    sm_window *window = efac_alloc_zeroed(sizeof *window + (size_t)ompi_comm_size(comm) + 1);
    window->wanted = NO_TARGET;
    window->win = win;
    window->size = ompi_comm_size(comm);
    (void)ompi_osc_efa_agree_on_id(comm, &window->id); /* at worst, a report names no holder */
    ompi_osc_efa_lock();
    efac_list_append(&windows, &window->link);
    ompi_osc_efa_unlock();
    opal_common_efa_why.describe[WHY_FROM_SHARED_WINDOWS] = describe_sm_locks;

    ompi_osc_base_module_t *module = win->w_osc_module;
    sm_lock = module->osc_lock;
    sm_unlock = module->osc_unlock;
    sm_lock_all = module->osc_lock_all;
    sm_unlock_all = module->osc_unlock_all;
    sm_free = module->osc_free;
    module->osc_lock = watched_lock;
    module->osc_unlock = watched_unlock;
    module->osc_lock_all = watched_lock_all;
    module->osc_unlock_all = watched_unlock_all;
    module->osc_free = watched_free;
}
