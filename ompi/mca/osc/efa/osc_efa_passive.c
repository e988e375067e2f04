/* SPDX-License-Identifier: BSD-3-Clause */
/* Locks and flushes, at the origin. A LOCK waits to share a packet with the first operation. */
#include "ompi/mca/osc/efa/osc_efa.h"

#include "opal/runtime/opal_progress.h"

/* The lock that this thread asked for last, which may not have been granted yet. */
static _Thread_local struct {
    uint64_t window;
    int rank;
    uint64_t mark;
} last_lock;

void ompi_osc_efa_request_lock(ompi_osc_efa_peer *peer, ompi_osc_efa_lock_state state,
                               unsigned flags)
{
    ompi_osc_efa_origin *origin = &peer->origin;
    origin->lock = (uint8_t)state;
    efac_list_append(&peer->window->locked, &origin->locked);
    if (state == OMPI_OSC_EFA_LOCK_REQUESTED) {
        ompi_osc_efa_begin(peer, OMPI_OSC_EFA_LOCK, flags, 0, true);
        ompi_osc_efa_commit();
        origin->lock_mark = origin->sent;
        origin->may_insist = flags == 0;
    }
}

static int await_lock(ompi_osc_efa_peer *peer)
{
    return ompi_osc_efa_await_answer(peer, peer->origin.lock_mark);
}

/* Nested locks are granted in the order of the calls, which programs rely on against deadlock. */
static void await_last_lock(void)
{
    ompi_osc_efa_window *window = ompi_osc_efa_window_with_id(last_lock.window);
    if (window) {
        ompi_osc_efa_await_answer(ompi_osc_efa_peer_of(window, last_lock.rank), last_lock.mark);
    }
    last_lock.window = 0;
}

static ompi_osc_efa_lock_state state_for(int assertions)
{
    return assertions & MPI_MODE_NOCHECK ? OMPI_OSC_EFA_LOCK_ASSUMED : OMPI_OSC_EFA_LOCK_REQUESTED;
}

/* The lock on our own memory guards loads and stores too, so it is held on return. */
static int lock(int type, int rank, int assertions, ompi_win_t *win)
{
    ompi_osc_efa_window *window = ompi_osc_efa_enter(win);
    await_last_lock();
    ompi_osc_efa_peer *peer = ompi_osc_efa_peer_of(window, rank);
    if (peer->origin.lock != OMPI_OSC_EFA_UNLOCKED || window->lock_all || window->started.is_open) {
        return ompi_osc_efa_leave(MPI_ERR_RMA_SYNC);
    }
    ompi_osc_efa_introduce(peer);
    ompi_osc_efa_request_lock(peer, state_for(assertions),
                              type == MPI_LOCK_EXCLUSIVE ? OMPI_OSC_EFA_EXCLUSIVE : 0);
    last_lock.window = window->id;
    last_lock.rank = rank;
    last_lock.mark = peer->origin.lock_mark;
    return ompi_osc_efa_leave(rank == window->rank ? await_lock(peer) : MPI_SUCCESS);
}

static int lock_all(int assertions, ompi_win_t *win)
{
    ompi_osc_efa_window *window = ompi_osc_efa_enter(win);
    await_last_lock();
    ompi_osc_efa_peer *self = ompi_osc_efa_peer_of(window, window->rank);
    if (window->lock_all || !efac_list_empty(&window->locked) || window->started.is_open) {
        return ompi_osc_efa_leave(MPI_ERR_RMA_SYNC);
    }
    window->lock_all = (uint8_t)state_for(assertions);
    ompi_osc_efa_request_lock(self, window->lock_all, OMPI_OSC_EFA_INSISTS);
    return ompi_osc_efa_leave(await_lock(self));
}

/* An UNLOCK follows messages at once, but RDMA must have landed. Its own ACK is not needed. */
static void send_unlock(ompi_osc_efa_peer *peer)
{
    if (peer->origin.lock == OMPI_OSC_EFA_LOCK_REQUESTED) {
        ompi_osc_efa_await_rdmas(peer);
        ompi_osc_efa_send(peer, OMPI_OSC_EFA_UNLOCK, 0, NULL, 0);
    }
    peer->origin.lock = OMPI_OSC_EFA_UNLOCKED;
    efac_list_detach(&peer->origin.locked);
}

static int flush_with_lock(ompi_osc_efa_peer *peer)
{
    int status = ompi_osc_efa_flush_peer(peer);
    return ompi_osc_efa_worse(status, await_lock(peer));
}

static int unlock(int rank, ompi_win_t *win)
{
    ompi_osc_efa_window *window = ompi_osc_efa_enter(win);
    ompi_osc_efa_peer *peer = ompi_osc_efa_peer_of(window, rank);
    if (peer->origin.lock == OMPI_OSC_EFA_UNLOCKED || window->lock_all) {
        return ompi_osc_efa_leave(MPI_ERR_RMA_SYNC);
    }
    send_unlock(peer);
    int status = flush_with_lock(peer);
    if (rank == window->rank) {
        ompi_osc_efa_await_answer(peer, peer->origin.sent); /* so that waiting peers get it now */
    }
    return ompi_osc_efa_leave(status);
}

int ompi_osc_efa_release_all(ompi_osc_efa_window *window)
{
    while (!efac_list_empty(&window->locked)) {
        send_unlock(EFAC_CONTAINER(window->locked.prev, ompi_osc_efa_peer, origin.locked));
    }
    window->lock_all = OMPI_OSC_EFA_UNLOCKED;
    return ompi_osc_efa_flush_each(window, ompi_osc_efa_flush_peer);
}

static int unlock_all(ompi_win_t *win)
{
    ompi_osc_efa_window *window = ompi_osc_efa_enter(win);
    if (!window->lock_all) {
        return ompi_osc_efa_leave(MPI_ERR_RMA_SYNC);
    }
    int status = ompi_osc_efa_release_all(window);
    ompi_osc_efa_peer *self = ompi_osc_efa_peer_of(window, window->rank);
    ompi_osc_efa_await_answer(self, self->origin.sent); /* so that waiting peers get it now */
    return ompi_osc_efa_leave(status);
}

/* ---- Flushes. Each makes progress, since programs poll their own memory between them ---- */

/* Open MPI does not check the rank of a flush. */
static int flush_one(ompi_win_t *win, int rank, ompi_osc_efa_flush_fn *flush)
{
    if (ompi_win_peer_invalid(win, rank)) {
        return rank == MPI_PROC_NULL ? MPI_SUCCESS : MPI_ERR_RANK;
    }
    opal_progress();
    ompi_osc_efa_window *window = ompi_osc_efa_enter(win);
    ompi_osc_efa_peer *peer = ompi_osc_efa_peer_of(window, rank);
    bool is_locked = peer->origin.lock != OMPI_OSC_EFA_UNLOCKED || window->lock_all;
    return ompi_osc_efa_leave(is_locked ? flush(peer) : MPI_ERR_RMA_SYNC);
}

static int flush_every(ompi_win_t *win, ompi_osc_efa_flush_fn *flush)
{
    opal_progress();
    ompi_osc_efa_window *window = ompi_osc_efa_enter(win);
    return ompi_osc_efa_leave(efac_list_empty(&window->locked)
                                  ? MPI_ERR_RMA_SYNC
                                  : ompi_osc_efa_flush_each(window, flush));
}

/* Naming a rank touches it, so under MPI_Win_lock_all too its lock is held afterwards. */
static int take_lock_and_flush(ompi_osc_efa_peer *peer)
{
    if (peer->origin.lock == OMPI_OSC_EFA_UNLOCKED) {
        ompi_osc_efa_request_lock(peer, peer->window->lock_all, OMPI_OSC_EFA_INSISTS);
    }
    return flush_with_lock(peer);
}

static int flush(int rank, ompi_win_t *win)
{
    return flush_one(win, rank, take_lock_and_flush);
}

static int flush_local(int rank, ompi_win_t *win)
{
    return flush_one(win, rank, ompi_osc_efa_flush_peer_locally);
}

static int flush_all(ompi_win_t *win)
{
    return flush_every(win, flush_with_lock);
}

static int flush_local_all(ompi_win_t *win)
{
    return flush_every(win, ompi_osc_efa_flush_peer_locally);
}

static int sync_memory(IGNORED ompi_win_t *win)
{
    opal_progress();
    opal_atomic_mb();
    return MPI_SUCCESS;
}

void ompi_osc_efa_set_passive_calls(ompi_osc_base_module_t *module)
{
    module->osc_lock = lock;
    module->osc_unlock = unlock;
    module->osc_lock_all = lock_all;
    module->osc_unlock_all = unlock_all;
    module->osc_flush = flush;
    module->osc_flush_local = flush_local;
    module->osc_flush_all = flush_all;
    module->osc_flush_local_all = flush_local_all;
    module->osc_sync = sync_memory;
}
