/* SPDX-License-Identifier: BSD-3-Clause */
/* Making and freeing windows. Neither exchanges anything whose size grows with the ranks. */
#include "ompi/mca/osc/efa/osc_efa.h"
#include "opal/mca/common/efa/common_efa_gpu.h"

#include "ompi/mca/coll/coll.h"
#include "ompi/runtime/mpiruntime.h"
#include "opal/runtime/opal_progress.h"

#include <unistd.h>

#define TABLE_SIZE 8

ompi_osc_efa_state ompi_osc_efa;

/* ---- What all windows share ---- */

static bool any_errors_return(void)
{
    bool any = false;
    ompi_osc_efa_lock();
    EFAC_LIST_FOREACH (link, &ompi_osc_efa.windows) {
        any |= !opal_common_efa_ends_job(
            EFAC_CONTAINER(link, ompi_osc_efa_window, link)->win->error_handler);
    }
    ompi_osc_efa_unlock();
    return any;
}

static void make_table(opal_hash_table_t *table)
{
    OBJ_CONSTRUCT(table, opal_hash_table_t);
    opal_hash_table_init(table, TABLE_SIZE);
}

/* Waits for the first window, so that a program without any pays nothing. */
static void start_component(void)
{
    ompi_osc_efa.btl = opal_common_efa_btl_windows();
    ompi_osc_efa.btl->noticed = ompi_osc_efa_noticed;
    ompi_osc_efa.counters = efac_owner_counters(opal_common_efa_endpoint);
    efac_am_listen(opal_common_efa_endpoint, ompi_osc_efa_receive);
    efac_list_init(&ompi_osc_efa.windows);
    efac_list_init(&ompi_osc_efa.spare_rdmas);
    make_table(&ompi_osc_efa.windows_by_id);
    OBJ_CONSTRUCT(&ompi_osc_efa.peers_by_number, opal_pointer_array_t);
    opal_pointer_array_init(&ompi_osc_efa.peers_by_number, 0, OMPI_OSC_EFA_NUMBERS, TABLE_SIZE);
    opal_common_efa_any_window_errors_return = any_errors_return;
    opal_progress_register_lp(ompi_osc_efa_review);
    opal_common_efa_why.describe[WHY_FROM_WINDOWS] = ompi_osc_efa_describe;
}

void ompi_osc_efa_finalize(void)
{
    if (!ompi_osc_efa.btl) {
        return;
    }
    opal_progress_unregister(ompi_osc_efa_review);
    opal_common_efa_any_window_errors_return = NULL;
    if (opal_common_efa_endpoint) {
        ompi_osc_efa_lock();
        efac_am_listen(opal_common_efa_endpoint, NULL);
        opal_common_efa_why.describe[WHY_FROM_WINDOWS] = NULL;
        ompi_osc_efa_unlock();
        ompi_osc_efa.btl->noticed = NULL;
    }
    EFAC_LIST_FOREACH_SAFE (link, &ompi_osc_efa.spare_rdmas) {
        free(link);
    }
    OBJ_DESTRUCT(&ompi_osc_efa.windows_by_id);
    OBJ_DESTRUCT(&ompi_osc_efa.peers_by_number);
    memset(&ompi_osc_efa, 0, sizeof ompi_osc_efa);
}

ompi_osc_efa_window *ompi_osc_efa_window_with_id(uint64_t id)
{
    void *found = ompi_osc_efa.last_window;
    if (!found || ompi_osc_efa.last_window->id != id) {
        found = NULL;
        opal_hash_table_get_value_uint64(&ompi_osc_efa.windows_by_id, id, &found);
        ompi_osc_efa.last_window = found;
    }
    return found;
}

/* ---- Making ---- */

static opal_common_efa_info_text accept_hint(IGNORED opal_infosubscriber_t *win,
                                             IGNORED opal_common_efa_info_text key,
                                             opal_common_efa_info_text value)
{
    return value;
}

/* We keep every promise that these keys could waive, but MPI_Win_get_info must show them. */
static void accept_hints(ompi_win_t *win)
{
    static char hints[][2][24] = {{"no_locks", "false"},
                                  {"accumulate_ordering", "rar,raw,war,waw"},
                                  {"accumulate_ops", "same_op_no_op"},
                                  {"same_size", "false"},
                                  {"same_disp_unit", "false"}};
    for (size_t i = 0; i < EFAC_COUNT_OF(hints); i++) {
        opal_infosubscribe_subscribe(&win->super, hints[i][0], hints[i][1], accept_hint);
    }
}

static ompi_osc_efa_window *new_window(ompi_win_t *win, ompi_communicator_t *comm, int flavor)
{
    ompi_osc_efa_window *window = efac_alloc_zeroed(sizeof *window);
    *window = (ompi_osc_efa_window){.super = {.osc_win_attach = ompi_osc_efa_attach,
                                              .osc_win_detach = ompi_osc_efa_detach,
                                              .osc_free = ompi_osc_efa_free},
                                    .win = win,
                                    .comm = comm,
                                    .rank = ompi_comm_rank(comm),
                                    .size = ompi_comm_size(comm),
                                    .is_dynamic = flavor == MPI_WIN_FLAVOR_DYNAMIC,
                                    .is_allocated = flavor == MPI_WIN_FLAVOR_ALLOCATE};
    OBJ_RETAIN(comm); /* another job's ranks are forgotten with their last communicator */
    ompi_osc_efa_set_operations(&window->super);
    ompi_osc_efa_set_passive_calls(&window->super);
    ompi_osc_efa_set_active_calls(&window->super);
    make_table(&window->peers_by_rank);
    efac_list_init(&window->link);
    efac_list_init(&window->peers);
    efac_list_init(&window->busy);
    efac_list_init(&window->locked);
    efac_list_init(&window->holders);
    efac_list_init(&window->waiting);
    return window;
}

/* An incarnation is random, so ids differ even between jobs and sibling communicators. */
int ompi_osc_efa_agree_on_id(ompi_communicator_t *comm, uint64_t *id)
{
    static _Atomic uint64_t windows_made;
    *id = efac_own_address(opal_common_efa_endpoint)->incarnation + windows_made++;
    return comm->c_coll->coll_bcast(id, 1, MPI_UINT64_T, 0, comm, comm->c_coll->coll_bcast_module);
}

static int enrol(ompi_osc_efa_window *window)
{
    int status = ompi_osc_efa_agree_on_id(window->comm, &window->id);
    ompi_osc_efa_lock();
    if (!ompi_osc_efa.btl) {
        start_component();
    }
    if (status == OMPI_SUCCESS) {
        efac_list_append(&ompi_osc_efa.windows, &window->link);
        opal_hash_table_set_value_uint64(&ompi_osc_efa.windows_by_id, window->id, window);
    }
    return ompi_osc_efa_leave(status);
}

static bool allocate(ompi_win_t *win, void **base, size_t size)
{
    size_t alignment = size < (size_t)getpagesize() ? EFAC_CACHE_LINE : (size_t)getpagesize();
    opal_common_efa_read_alignment(win->super.s_info, &alignment);
    *base = NULL;
    if (size > 0 && posix_memalign(base, alignment, size) != 0) {
        opal_common_efa_say("cannot allocate %zu bytes for a window. Fix: ask for less, or run "
                            "fewer ranks per node.",
                            size);
        return false;
    }
    return true;
}

/* Returns an error class. */
static int find_memory(const ompi_osc_efa_window *window, void **base, size_t size)
{
    if (window->is_allocated) {
        return allocate(window->win, base, size) ? MPI_SUCCESS : MPI_ERR_NO_MEM;
    }
    return !window->is_dynamic && opal_common_efa_refuse_gpu_memory(*base, size, "part of a window")
               ? MPI_ERR_BUFFER
               : MPI_SUCCESS;
}

/* Also a barrier: afterwards every rank's window is ready for messages. */
static int agree(ompi_osc_efa_window *window, int error)
{
    ompi_communicator_t *comm = window->comm;
    int64_t unit = window->displacement_unit;
    int64_t least[] = {-error, (int64_t)window->own.span.size, unit, -unit};
    int status =
        comm->c_coll->coll_allreduce(MPI_IN_PLACE, least, EFAC_COUNT_OF(least), MPI_INT64_T,
                                     MPI_MIN, comm, comm->c_coll->coll_allreduce_module);
    window->smallest_size = (uint64_t)least[1];
    window->common_unit = least[2] == -least[3] ? (uint32_t)unit : 0;
    return ompi_osc_efa_worse(status, (int)-least[0]);
}

static void destroy(ompi_osc_efa_window *window)
{
    ompi_osc_efa_lock();
    if (!efac_list_empty(&window->link)) {
        efac_list_remove(&window->link);
        opal_hash_table_remove_value_uint64(&ompi_osc_efa.windows_by_id, window->id);
        ompi_osc_efa.last_window = NULL;
    }
    while (!efac_list_empty(&window->peers)) {
        ompi_osc_efa_peer_free(EFAC_CONTAINER(window->peers.next, ompi_osc_efa_peer, link));
    }
    ompi_osc_efa_unlock();
    ompi_osc_efa_withdraw_all(window);
    if (window->is_allocated) {
        free((void *)(uintptr_t)window->own.span.address);
    }
    ompi_osc_efa_group_clear(&window->started);
    ompi_osc_efa_group_clear(&window->posted);
    OBJ_DESTRUCT(&window->peers_by_rank);
    OBJ_RELEASE(window->comm);
    free(window);
}

/* Even an empty window has a region: the helper thread stays awake while there is one. */
int ompi_osc_efa_create(ompi_win_t *win, void **base, size_t size,
                        opal_common_efa_unit displacement_unit, ompi_communicator_t *comm,
                        int flavor)
{
    ompi_osc_efa_window *window = new_window(win, comm, flavor);
    window->displacement_unit = (uint32_t)displacement_unit;
    int status = enrol(window);
    if (status == MPI_SUCCESS) {
        int error = (int64_t)window->displacement_unit == displacement_unit
                        ? find_memory(window, base, size)
                        : MPI_ERR_DISP;
        ompi_osc_efa_expose(&window->own, window->is_dynamic ? NULL : *base, error ? 0 : size);
        status = agree(window, error);
    }
    if (status != MPI_SUCCESS) {
        destroy(window);
        return status;
    }
    accept_hints(win);
    win->w_osc_module = &window->super;
    return MPI_SUCCESS;
}

/* ---- Freeing ---- */

/*
 * MPI_Finalize frees leftover windows after its own barrier, in an order that may differ between
 * ranks. An error is not returned, since Open MPI could then neither keep the window nor free it.
 */
int ompi_osc_efa_free(ompi_win_t *win)
{
    ompi_osc_efa_window *window = ompi_osc_efa_enter(win);
    if (ompi_mpi_state != OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT) {
        int status = ompi_osc_efa_release_all(window);
        status = ompi_osc_efa_worse(status, ompi_osc_efa_barrier(window, 2));
        if (status != MPI_SUCCESS) {
            ompi_osc_efa_unlock();
            OMPI_ERRHANDLER_INVOKE(win, status, "MPI_Win_free");
            ompi_osc_efa_lock();
        }
    }
    ompi_osc_efa_unlock();
    destroy(window);
    win->w_osc_module = NULL;
    return MPI_SUCCESS;
}
