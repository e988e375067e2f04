/* SPDX-License-Identifier: BSD-3-Clause */
/* Waiting for peers, and noticing those that are lost. */
#include "ompi/mca/osc/efa/osc_efa.h"

#include "core/util/clock.h"

#include "opal/runtime/opal_progress.h"

#include <stdatomic.h>

#define CALLS_PER_CLOCK_READING 16
#define REVIEW_INTERVAL_US 10000
/* A peer of this node that polls answers sooner than both of these. */
#define PROMPT_PAUSES 32
#define PROMPT_US 4
#define DIRECT_OPERATIONS_PER_US 2
#define DIRECT_OPERATIONS_MAX 65536

void ompi_osc_efa_pause(const ompi_osc_efa_peer *peer)
{
    ompi_osc_efa.awaited = peer;
    ompi_osc_efa_unlock();
    opal_progress();
    ompi_osc_efa_lock();
    ompi_osc_efa.awaited = NULL;
}

int ompi_osc_efa_await(ompi_osc_efa_peer *peer, ompi_osc_efa_condition *condition,
                       uint64_t argument)
{
    peer->waiters++;
    while (!peer->is_lost && !condition(peer, argument)) {
        ompi_osc_efa_mark_busy(peer);
        ompi_osc_efa_pause(peer);
    }
    peer->waiters--;
    return peer->is_lost && !condition(peer, argument) ? OMPI_OSC_EFA_ERR_LOST : MPI_SUCCESS;
}

/*
 * A message to a peer of this node beats a copy by CMA only while that peer polls. After a long
 * wait, as many operations go by CMA as cost about twice that time, which bounds the loss.
 */
static void note_slow_answer(ompi_osc_efa_peer *peer, uint64_t waited_us)
{
    if (waited_us > PROMPT_US) {
        peer->origin.direct_operations =
            (uint32_t)efac_min(DIRECT_OPERATIONS_PER_US * waited_us, DIRECT_OPERATIONS_MAX);
    }
}

int ompi_osc_efa_await_answer(ompi_osc_efa_peer *peer, uint64_t mark)
{
    unsigned pauses = 0;
    uint64_t start_us = 0;
    for (; !ompi_osc_efa_is_answered(peer, mark); pauses++) {
        start_us = pauses == 1 && peer->route.is_shm ? efac_now_us() : start_us;
        ompi_osc_efa_pause(peer);
    }
    if (pauses > PROMPT_PAUSES && start_us) {
        note_slow_answer(peer, efac_now_us() - start_us);
    }
    return peer->is_lost ? OMPI_OSC_EFA_ERR_LOST : MPI_SUCCESS;
}

/* ---- Flushing ---- */

static int flush_to_mark(ompi_osc_efa_peer *peer, uint64_t mark)
{
    ompi_osc_efa_await_rdmas(peer);
    int status = ompi_osc_efa_await_answer(peer, mark);
    status = ompi_osc_efa_worse(status, peer->origin.error);
    peer->origin.error = MPI_SUCCESS;
    return status == MPI_ERR_RMA_RANGE ? ompi_osc_efa_out_of_range(peer) : status;
}

int ompi_osc_efa_flush_peer(ompi_osc_efa_peer *peer)
{
    return flush_to_mark(peer, peer->origin.operation_mark);
}

/* Messages hold copies of their operands, so only results are waited for. */
int ompi_osc_efa_flush_peer_locally(ompi_osc_efa_peer *peer)
{
    return flush_to_mark(peer, peer->origin.fetch_mark);
}

static bool is_awaited(const ompi_osc_efa_peer *peer)
{
    return !ompi_osc_efa_is_answered(peer, peer->origin.sent) || peer->waiters > 0 ||
           peer->target.is_exposed ||
           (ompi_osc_efa_holds_lock(peer) && !efac_list_empty(&peer->window->waiting));
}

static void drop_if_idle(ompi_osc_efa_peer *peer)
{
    if (!is_awaited(peer) && peer->origin.rdma_count == 0 && peer->origin.error == MPI_SUCCESS) {
        efac_list_detach(&peer->busy);
        peer->quiet_since_us = 0;
    }
}

/* Works from a copy of the list, which changes while we wait. */
int ompi_osc_efa_flush_each(ompi_osc_efa_window *window, ompi_osc_efa_flush_fn *flush)
{
    ompi_osc_efa_peer **peers = NULL;
    size_t capacity = 0;
    size_t count = 0;
    EFAC_LIST_FOREACH (link, &window->busy) {
        peers = efac_grow((void *)peers, sizeof(void *), &capacity, count + 1);
        peers[count++] = EFAC_CONTAINER(link, ompi_osc_efa_peer, busy);
    }
    int status = MPI_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        status = ompi_osc_efa_worse(status, flush(peers[i]));
        drop_if_idle(peers[i]);
    }
    free((void *)peers);
    return status;
}

/* ---- Lost peers ---- */

void ompi_osc_efa_give_up_on(ompi_osc_efa_peer *peer)
{
    ompi_osc_efa_origin *origin = &peer->origin;
    peer->is_lost = true;
    if (!ompi_osc_efa_is_answered(peer, origin->operation_mark)) {
        origin->error = OMPI_OSC_EFA_ERR_LOST;
    }
    ompi_osc_efa.unanswered -= origin->sent - origin->answered;
    origin->answered = origin->sent;
    ompi_osc_efa_fail_fetches(peer);
    ompi_osc_efa_revoke_lock(peer);
    ompi_osc_efa_serve_waiting(peer->window);
}

/* The holder that a waiting exclusive lock needs may itself be waiting for us. */
static void insist_on_shared_lock(ompi_osc_efa_peer *peer)
{
    if (peer->origin.may_insist && !ompi_osc_efa_is_answered(peer, peer->origin.lock_mark)) {
        peer->origin.may_insist = false;
        ompi_osc_efa_send(peer, OMPI_OSC_EFA_INSIST, 0, NULL, 0);
    }
}

static void review_peer(ompi_osc_efa_peer *peer, uint64_t now_us)
{
    if (peer->is_lost || !is_awaited(peer)) {
        drop_if_idle(peer);
    } else if (peer->quiet_since_us == 0) {
        peer->quiet_since_us = now_us;
    } else if (efac_am_check_on(opal_common_efa_endpoint, peer->address, &peer->quiet_since_us)) {
        ompi_osc_efa_give_up_on(peer);
    } else {
        insist_on_shared_lock(peer);
    }
}

int ompi_osc_efa_review(void)
{
    static _Thread_local unsigned calls;
    static _Atomic uint64_t due_us;
    uint64_t now_us = ++calls % CALLS_PER_CLOCK_READING == 0 ? efac_now_us() : 0;
    if (now_us <= atomic_load_explicit(&due_us, memory_order_relaxed) ||
        !opal_common_efa_endpoint) {
        return 0;
    }
    atomic_store_explicit(&due_us, now_us + REVIEW_INTERVAL_US, memory_order_relaxed);
    ompi_osc_efa_lock();
    EFAC_LIST_FOREACH (each, &ompi_osc_efa.windows) {
        ompi_osc_efa_window *window = EFAC_CONTAINER(each, ompi_osc_efa_window, link);
        EFAC_LIST_FOREACH_SAFE (link, &window->busy) {
            review_peer(EFAC_CONTAINER(link, ompi_osc_efa_peer, busy), now_us);
        }
    }
    return ompi_osc_efa_leave(0);
}
