/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fence and post-start-complete-wait. The message that ends an epoch follows the epoch's other
 * messages, and says how many puts bring notices. Any other RDMA is waited for by its origin.
 */
#include "ompi/mca/osc/efa/osc_efa.h"

#include "opal/runtime/opal_progress.h"

/* The peers of one round take about as long to send to as one trip. */
#define FENCE_RADIX 16

/* ---- Notices ---- */

/* A repeat sets the same bit, or comes from an epoch that is over. */
static void note_arrival(ompi_osc_efa_target *target, uint8_t serial)
{
    uint8_t index = (uint8_t)(serial - target->notice_serial);
    target->notices |= index < OMPI_OSC_EFA_NOTICES_PER_EPOCH ? UINT64_C(1) << index : 0;
}

void ompi_osc_efa_noticed(uint32_t notice)
{
    ompi_osc_efa_lock();
    ompi_osc_efa_peer *peer = opal_pointer_array_get_item(
        &ompi_osc_efa.peers_by_number, (int)(notice >> OMPI_OSC_EFA_SERIAL_BITS));
    if (peer) {
        note_arrival(&peer->target, (uint8_t)notice);
    }
    ompi_osc_efa_unlock();
}

static bool has_all_notices(const ompi_osc_efa_peer *peer, IGNORED uint64_t argument)
{
    return __builtin_popcountll(peer->target.notices) >= peer->target.notices_expected;
}

static void start_counting_anew(ompi_osc_efa_target *target)
{
    target->notice_serial += target->notices_expected;
    target->notices_expected = 0;
    target->notices = 0;
}

static void send_signal(ompi_osc_efa_peer *peer, ompi_osc_efa_message_type type, unsigned flags)
{
    ompi_osc_efa_send(peer, type, flags, &peer->origin.notices, sizeof peer->origin.notices);
    peer->origin.notices = 0;
}

bool ompi_osc_efa_handle_signal(ompi_osc_efa_peer *peer, const ompi_osc_efa_header *header,
                                ompi_osc_efa_body body)
{
    uint8_t number;
    if (header->type == OMPI_OSC_EFA_POST) {
        peer->origin.posts++;
        return true;
    }
    if (!ompi_osc_efa_take(&body, &number, sizeof number)) {
        return false;
    }
    if (header->type == OMPI_OSC_EFA_NOTICE) {
        note_arrival(&peer->target, number);
        return true;
    }
    if (header->type == OMPI_OSC_EFA_COMPLETE) {
        peer->target.completes++;
    } else if (header->type == OMPI_OSC_EFA_BARRIER &&
               (header->flags & OMPI_OSC_EFA_BROKEN || peer->window->is_broken)) {
        peer->window->is_broken = true;
        return true;
    } else if (header->type == OMPI_OSC_EFA_BARRIER &&
               peer->barriers < sizeof peer->barrier_flags) {
        peer->barrier_flags |= (uint32_t)header->flags << CHAR_BIT * peer->barriers++;
    } else {
        return false;
    }
    peer->target.notices_expected += number;
    return peer->target.notices_expected <= OMPI_OSC_EFA_NOTICES_PER_EPOCH;
}

/* ---- Fence ---- */

static bool has_barrier(const ompi_osc_efa_peer *peer, IGNORED uint64_t argument)
{
    return peer->barriers > 0 || peer->window->is_broken;
}

static unsigned take_barrier(ompi_osc_efa_peer *peer)
{
    ompi_osc_efa_await(peer, has_barrier, 0);
    if (peer->barriers == 0) {
        peer->window->is_broken = true;
        return OMPI_OSC_EFA_BROKEN;
    }
    unsigned flags = (uint8_t)peer->barrier_flags;
    peer->barrier_flags >>= CHAR_BIT;
    peer->barriers--;
    return flags;
}

static ompi_osc_efa_peer *peer_at_distance(ompi_osc_efa_window *window, int64_t distance)
{
    return ompi_osc_efa_peer_of(window,
                                (int)((window->rank + distance + window->size) % window->size));
}

/* A dissemination barrier. Returns the union of all ranks' flags. */
static unsigned disseminate(ompi_osc_efa_window *window, int radix, unsigned flags)
{
    flags |= window->is_broken ? OMPI_OSC_EFA_BROKEN : 0;
    for (int64_t step = 1; step < window->size; step *= radix) {
        int64_t end = step * radix < window->size ? step * radix : window->size;
        for (int64_t distance = step; distance < end; distance += step) {
            send_signal(peer_at_distance(window, distance), OMPI_OSC_EFA_BARRIER, flags);
        }
        for (int64_t distance = step; distance < end; distance += step) {
            flags |= take_barrier(peer_at_distance(window, -distance));
        }
    }
    return flags;
}

static int status_of(unsigned flags)
{
    return flags & OMPI_OSC_EFA_BROKEN ? OMPI_OSC_EFA_ERR_LOST : MPI_SUCCESS;
}

int ompi_osc_efa_barrier(ompi_osc_efa_window *window, int radix)
{
    return status_of(disseminate(window, radix, 0));
}

bool ompi_osc_efa_fence_takes_notices(const ompi_osc_efa_window *window)
{
    return window->size <= FENCE_RADIX;
}

/*
 * Two trips. With the first each rank learns what is coming to it, and with the second that all
 * ranks have everything. The completions of puts with notices come back meanwhile.
 */
static int fence_by_notices(ompi_osc_efa_window *window)
{
    unsigned flags = disseminate(window, FENCE_RADIX, window->has_issued ? OMPI_OSC_EFA_ISSUED : 0);
    if (flags == 0) {
        return MPI_SUCCESS;
    }
    for (int distance = 0; distance < window->size; distance++) {
        ompi_osc_efa_peer *peer = peer_at_distance(window, distance);
        window->is_broken |= ompi_osc_efa_await(peer, has_all_notices, 0) != MPI_SUCCESS;
        start_counting_anew(&peer->target);
        ompi_osc_efa_await_unnoticed_rdmas(peer);
    }
    flags = disseminate(window, FENCE_RADIX, flags);
    return ompi_osc_efa_worse(status_of(flags),
                              ompi_osc_efa_flush_each(window, ompi_osc_efa_flush_peer));
}

static int fence_by_completions(ompi_osc_efa_window *window)
{
    int status = ompi_osc_efa_flush_each(window, ompi_osc_efa_flush_peer);
    return ompi_osc_efa_worse(status, ompi_osc_efa_barrier(window, FENCE_RADIX));
}

static int fence(int assertions, ompi_win_t *win)
{
    ompi_osc_efa_window *window = ompi_osc_efa_enter(win);
    if (window->started.is_open || window->posted.is_open || !efac_list_empty(&window->locked)) {
        return ompi_osc_efa_leave(MPI_ERR_RMA_SYNC);
    }
    int status = (ompi_osc_efa_fence_takes_notices(window) ? fence_by_notices
                                                           : fence_by_completions)(window);
    window->has_issued = false;
    window->is_fenced = !(assertions & MPI_MODE_NOSUCCEED);
    return ompi_osc_efa_leave(status);
}

/* ---- Post, start, complete and wait ---- */

void ompi_osc_efa_group_clear(ompi_osc_efa_group *group)
{
    if (group->group) {
        OBJ_RELEASE(group->group);
    }
    free((void *)group->peers);
    *group = (ompi_osc_efa_group){0};
}

/* Not ompi_group_translate_ranks, which searches the table that opal_common_efa_member avoids. */
static int rank_in(ompi_group_t *group, opal_process_name_t name)
{
    for (int rank = 0; rank < ompi_group_size(group); rank++) {
        opal_process_name_t member = opal_common_efa_member(group, rank);
        if (member.vpid == name.vpid && member.jobid == name.jobid) {
            return rank;
        }
    }
    return MPI_UNDEFINED;
}

/* Finds the group's peers, unless it is the same as last time. */
static int open_group(ompi_osc_efa_window *window, ompi_osc_efa_group *epoch, ompi_group_t *group)
{
    if (epoch->group != group) {
        ompi_osc_efa_group_clear(epoch);
        epoch->peers = efac_alloc_zeroed(((size_t)ompi_group_size(group) + 1) * sizeof(void *));
        for (int member = 0; member < ompi_group_size(group); member++) {
            int rank = rank_in(window->win->w_group, opal_common_efa_member(group, member));
            if (rank == MPI_UNDEFINED) {
                return MPI_ERR_GROUP;
            }
            epoch->peers[epoch->size++] = ompi_osc_efa_peer_of(window, rank);
        }
        OBJ_RETAIN(group);
        epoch->group = group;
    }
    epoch->is_open = true;
    return MPI_SUCCESS;
}

static int post(ompi_group_t *group, int assertions, ompi_win_t *win)
{
    ompi_osc_efa_window *window = ompi_osc_efa_enter(win);
    ompi_osc_efa_group *posted = &window->posted;
    int status = posted->is_open ? MPI_ERR_RMA_SYNC : open_group(window, posted, group);
    for (int i = 0; status == MPI_SUCCESS && i < posted->size; i++) {
        posted->peers[i]->target.is_exposed = true;
        ompi_osc_efa_mark_busy(posted->peers[i]);
        if (!(assertions & MPI_MODE_NOCHECK)) {
            ompi_osc_efa_send(posted->peers[i], OMPI_OSC_EFA_POST, 0, NULL, 0);
        }
    }
    return ompi_osc_efa_leave(status);
}

/* Does not wait: each target's post is awaited by the first operation on it. */
static int start(ompi_group_t *group, int assertions, ompi_win_t *win)
{
    ompi_osc_efa_window *window = ompi_osc_efa_enter(win);
    ompi_osc_efa_group *started = &window->started;
    bool is_busy = started->is_open || !efac_list_empty(&window->locked);
    int status = is_busy ? MPI_ERR_RMA_SYNC : open_group(window, started, group);
    for (int i = 0; status == MPI_SUCCESS && i < started->size; i++) {
        started->peers[i]->origin.is_started = true;
        started->peers[i]->origin.awaits_post = !(assertions & MPI_MODE_NOCHECK);
    }
    return ompi_osc_efa_leave(status);
}

static bool has_posted(const ompi_osc_efa_peer *peer, IGNORED uint64_t argument)
{
    return !peer->origin.awaits_post || peer->origin.posts > 0;
}

int ompi_osc_efa_await_post(ompi_osc_efa_peer *peer)
{
    int status = ompi_osc_efa_await(peer, has_posted, 0);
    if (status == MPI_SUCCESS && peer->origin.awaits_post) {
        peer->origin.awaits_post = false;
        peer->origin.posts--;
    }
    return status;
}

/* Only a dynamic window's target can refuse an access, so only there are the ACKs waited for. */
static int complete(ompi_win_t *win)
{
    ompi_osc_efa_window *window = ompi_osc_efa_enter(win);
    ompi_osc_efa_group *started = &window->started;
    if (!started->is_open) {
        return ompi_osc_efa_leave(MPI_ERR_RMA_SYNC);
    }
    for (int i = 0; i < started->size; i++) {
        ompi_osc_efa_await_post(started->peers[i]);
        ompi_osc_efa_await_unnoticed_rdmas(started->peers[i]);
        send_signal(started->peers[i], OMPI_OSC_EFA_COMPLETE, 0);
        started->peers[i]->origin.is_started = false;
    }
    int status = MPI_SUCCESS;
    ompi_osc_efa_flush_fn *flush =
        window->is_dynamic ? ompi_osc_efa_flush_peer : ompi_osc_efa_flush_peer_locally;
    for (int i = 0; i < started->size; i++) {
        status = ompi_osc_efa_worse(status, flush(started->peers[i]));
    }
    started->is_open = false;
    return ompi_osc_efa_leave(status);
}

static bool has_completed(const ompi_osc_efa_peer *peer, IGNORED uint64_t argument)
{
    return peer->target.completes > 0 && has_all_notices(peer, 0);
}

static int end_exposure(ompi_osc_efa_group *posted)
{
    int status = MPI_SUCCESS;
    for (int i = 0; i < posted->size; i++) {
        ompi_osc_efa_target *target = &posted->peers[i]->target;
        status = ompi_osc_efa_worse(status, ompi_osc_efa_await(posted->peers[i], has_completed, 0));
        target->completes -= target->completes > 0;
        target->is_exposed = false;
        start_counting_anew(target);
    }
    posted->is_open = false;
    return status;
}

static int wait_for_origins(ompi_win_t *win)
{
    ompi_osc_efa_group *posted = &ompi_osc_efa_enter(win)->posted;
    return ompi_osc_efa_leave(posted->is_open ? end_exposure(posted) : MPI_ERR_RMA_SYNC);
}

static int test_origins(ompi_win_t *win, int *is_over)
{
    opal_progress();
    ompi_osc_efa_group *posted = &ompi_osc_efa_enter(win)->posted;
    if (!posted->is_open) {
        return ompi_osc_efa_leave(MPI_ERR_RMA_SYNC);
    }
    *is_over = true;
    for (int i = 0; *is_over && i < posted->size; i++) {
        *is_over = posted->peers[i]->is_lost || has_completed(posted->peers[i], 0);
    }
    return ompi_osc_efa_leave(*is_over ? end_exposure(posted) : MPI_SUCCESS);
}

void ompi_osc_efa_set_active_calls(ompi_osc_base_module_t *module)
{
    module->osc_fence = fence;
    module->osc_post = post;
    module->osc_start = start;
    module->osc_complete = complete;
    module->osc_wait = wait_for_origins;
    module->osc_test = test_origins;
}
