/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * osc/efa: MPI's windows; see docs/internals/windows.md. All state is guarded by the endpoint's
 * lock, since the helper thread serves messages too. A function is called with that lock held
 * unless it is in the module's table or says otherwise, and one that waits releases it meanwhile.
 */
#ifndef OMPI_OSC_EFA_H
#define OMPI_OSC_EFA_H

#include "ompi/mca/osc/efa/osc_efa_state.h"
#include "opal/mca/common/efa/why/sources.h"

/* Is it a put that btl_efa_put_notify applies to? */
static inline bool ompi_osc_efa_is_notified(const ompi_osc_efa_operation *operation)
{
    return *ompi_osc_efa.btl->notifies_puts && !operation->fetches && !operation->is_atomic;
}

static inline void ompi_osc_efa_drop_layouts(const ompi_osc_efa_operation *operation)
{
    ompi_osc_efa_layout_drop(operation->operand.layout);
    ompi_osc_efa_layout_drop(operation->result.layout);
    ompi_osc_efa_layout_drop(operation->target.layout);
}

/* ---- osc_efa_window.c ---- */

/* Makes a window on all ranks of `comm`. Called without the lock, as are the next two. */
int ompi_osc_efa_create(ompi_win_t *win, void **base, size_t size,
                        opal_common_efa_unit displacement_unit, ompi_communicator_t *comm,
                        int flavor);
int ompi_osc_efa_free(ompi_win_t *win);
void ompi_osc_efa_finalize(void);
/* Collective. Draws a new id for a window. */
int ompi_osc_efa_agree_on_id(ompi_communicator_t *comm, uint64_t *id);
ompi_osc_efa_window *ompi_osc_efa_window_with_id(uint64_t id);

static inline void ompi_osc_efa_lock(void)
{
    efac_am_enter(opal_common_efa_endpoint);
}

static inline void ompi_osc_efa_unlock(void)
{
    efac_am_leave(opal_common_efa_endpoint);
}

/* Begin and end a call of MPI's. */
static inline ompi_osc_efa_window *ompi_osc_efa_enter(const ompi_win_t *win)
{
    ompi_osc_efa_lock();
    return (ompi_osc_efa_window *)win->w_osc_module;
}

static inline int ompi_osc_efa_leave(int status)
{
    ompi_osc_efa_unlock();
    return status;
}

/* Returns the first of two results that is an error. */
static inline int ompi_osc_efa_worse(int status, int later)
{
    return status != MPI_SUCCESS ? status : later;
}

/* ---- osc_efa_peer.c ---- */

/* These find or make a peer. The first may wait for the launcher. */
ompi_osc_efa_peer *ompi_osc_efa_peer_of(ompi_osc_efa_window *window, int rank);
ompi_osc_efa_peer *ompi_osc_efa_peer_at(ompi_osc_efa_window *window, int rank, fi_addr_t address);
void ompi_osc_efa_peer_free(ompi_osc_efa_peer *peer);
/* Returns room for a message's body, to be filled and then committed. */
uint8_t *ompi_osc_efa_begin(ompi_osc_efa_peer *peer, ompi_osc_efa_message_type type, unsigned flags,
                            size_t size, bool may_hold);
void ompi_osc_efa_send(ompi_osc_efa_peer *peer, ompi_osc_efa_message_type type, unsigned flags,
                       const void *body, size_t size);
/* Counts more towards the requests that await an ACK. */
void ompi_osc_efa_add_cost(ompi_osc_efa_peer *peer, size_t cost);

static inline void ompi_osc_efa_commit(void)
{
    efac_am_commit(opal_common_efa_endpoint);
}

static inline void ompi_osc_efa_mark_busy(ompi_osc_efa_peer *peer)
{
    if (efac_list_empty(&peer->busy)) {
        efac_list_append(&peer->window->busy, &peer->busy);
    }
}

static inline bool ompi_osc_efa_is_answered(const ompi_osc_efa_peer *peer, uint64_t mark)
{
    return peer->origin.answered >= mark;
}

static inline bool ompi_osc_efa_holds_lock(const ompi_osc_efa_peer *peer)
{
    return !efac_list_empty(&peer->target.holding);
}

/* ---- osc_efa_describe.c and osc_efa_sm_locks.c, for ompi-efa why ---- */

/* Tells a snapshot what this rank waits for, and who holds its locks that others want. */
void ompi_osc_efa_describe(why_builder *builder);
/* Collective. From now on, snapshots show the locks that this rank has on a window of osc/sm's. */
void ompi_osc_efa_watch_sm_locks(ompi_win_t *win, ompi_communicator_t *comm);

/* ---- osc_efa_wait.c ---- */

typedef bool ompi_osc_efa_condition(const ompi_osc_efa_peer *peer, uint64_t argument);

/* Releases the lock, makes progress once, and takes the lock again, in a wait for this peer. */
void ompi_osc_efa_pause(const ompi_osc_efa_peer *peer);
/* Waits until the condition holds. Fails if the peer is lost before. */
int ompi_osc_efa_await(ompi_osc_efa_peer *peer, ompi_osc_efa_condition *condition,
                       uint64_t argument);
/* Waits until the peer has served the requests up to `mark`. */
int ompi_osc_efa_await_answer(ompi_osc_efa_peer *peer, uint64_t mark);
/* Wait for the operations that have been started on one peer, or on all. */
typedef int ompi_osc_efa_flush_fn(ompi_osc_efa_peer *peer);
int ompi_osc_efa_flush_peer(ompi_osc_efa_peer *peer);
int ompi_osc_efa_flush_peer_locally(ompi_osc_efa_peer *peer);
int ompi_osc_efa_flush_each(ompi_osc_efa_window *window, ompi_osc_efa_flush_fn *flush);
/* Takes a peer for lost, and ends all that waits for it. */
void ompi_osc_efa_give_up_on(ompi_osc_efa_peer *peer);
/* Open MPI's progress function: looks now and then whether awaited peers are still there. */
int ompi_osc_efa_review(void);

/* ---- osc_efa_calls.c and osc_efa_route.c ---- */

void ompi_osc_efa_set_operations(ompi_osc_base_module_t *module);
/* Finds the peer and the epoch of an operation, and takes the lock of MPI_Win_lock_all. */
int ompi_osc_efa_admit(ompi_osc_efa_window *window, int rank, ompi_osc_efa_peer **peer,
                       ompi_osc_efa_epoch *epoch);
/* Starts an operation that lies inside the window, as far as we can tell. */
int ompi_osc_efa_start(ompi_osc_efa_peer *peer, const ompi_osc_efa_operation *operation);
/* Returns MPI_ERR_RMA_RANGE, after saying why if that will stop the job. */
EFAC_COLD int ompi_osc_efa_out_of_range(const ompi_osc_efa_peer *peer);

/* ---- osc_efa_messages.c: operations as messages. The handlers return false if malformed ---- */

int ompi_osc_efa_send_operation(ompi_osc_efa_peer *peer, const ompi_osc_efa_operation *operation);
bool ompi_osc_efa_handle_ack(ompi_osc_efa_peer *peer, unsigned flags, ompi_osc_efa_body body);
bool ompi_osc_efa_handle_data(ompi_osc_efa_peer *peer, unsigned flags, ompi_osc_efa_body body);
void ompi_osc_efa_fail_fetches(ompi_osc_efa_peer *peer);

/* ---- osc_efa_rdma.c ---- */

int ompi_osc_efa_start_rdma(ompi_osc_efa_peer *peer, const ompi_osc_efa_operation *operation,
                            const ompi_osc_efa_region *region);
/* These wait even for a lost peer, whose RDMA the core ends. */
void ompi_osc_efa_await_rdmas(ompi_osc_efa_peer *peer);
void ompi_osc_efa_await_unnoticed_rdmas(ompi_osc_efa_peer *peer);

/* ---- osc_efa_request.c ---- */

ompi_osc_efa_request_t *ompi_osc_efa_request_new(ompi_win_t *win);
/* Completes it once the lock is released. Takes NULL. */
void ompi_osc_efa_request_finish(ompi_osc_efa_request_t *request, int status);

/* ---- osc_efa_receive.c, osc_efa_serve.c and osc_efa_locks.c: the target's side ---- */

efac_am_handler ompi_osc_efa_receive;
/* Grants the lock to those that can have it, and serves what they have sent meanwhile. */
bool ompi_osc_efa_serve_waiting(ompi_osc_efa_window *window);
bool ompi_osc_efa_serve_access(ompi_osc_efa_peer *peer, unsigned flags, ompi_osc_efa_body body);
bool ompi_osc_efa_serve_layout(ompi_osc_efa_peer *peer, unsigned slot, ompi_osc_efa_body body);
bool ompi_osc_efa_serve_lock(ompi_osc_efa_peer *peer, unsigned flags);
bool ompi_osc_efa_serve_unlock(ompi_osc_efa_peer *peer);
/* Grants the lock to the next waiting peer that can have it. Returns that, or NULL. */
ompi_osc_efa_peer *ompi_osc_efa_grant_next(ompi_osc_efa_window *window);
/* Takes a lost peer off the lock and its queue. */
void ompi_osc_efa_revoke_lock(ompi_osc_efa_peer *peer);

/* ---- osc_efa_reduce.c ---- */

/* Fills in an accumulate's op and element. Called without the lock. */
int ompi_osc_efa_choose_reduction(ompi_osc_efa_operation *operation, const ompi_op_t *op,
                                  ompi_datatype_t *type);
bool ompi_osc_efa_reduction_is_valid(const ompi_osc_efa_access *access);
/* Returns false, having changed nothing, if the bounds do not allow it. */
bool ompi_osc_efa_reduce(const ompi_osc_efa_access *access, const uint8_t *operand,
                         ompi_osc_efa_buffer target, uint64_t position,
                         ompi_osc_efa_bounds *bounds);

static inline bool ompi_osc_efa_is_padded(const ompi_datatype_t *element)
{
    return element->super.size != (size_t)element->super.ub;
}

/* ---- osc_efa_sm.c ---- */

/* Wraps the faulty calls of a module that osc/sm has made. */
void ompi_osc_efa_mend_sm(ompi_osc_base_module_t *module);

/* ---- osc_efa_gpu.c ---- */

/* Wraps the operations of our module or osc/sm's. Called without the lock. */
void ompi_osc_efa_stage_gpu_buffers(ompi_osc_base_module_t *module);

/* ---- osc_efa_regions.c: our memory; osc_efa_keys.c: our peers' ---- */

int ompi_osc_efa_attach(ompi_win_t *win, void *base, size_t size);
int ompi_osc_efa_detach(ompi_win_t *win, const void *base);
/* These two are called without the lock. */
void ompi_osc_efa_expose(ompi_osc_efa_region *region, void *base, size_t size);
void ompi_osc_efa_withdraw_all(ompi_osc_efa_window *window);
ompi_osc_efa_bounds ompi_osc_efa_bounds_of(ompi_osc_efa_window *window);
bool ompi_osc_efa_serve_lookup(ompi_osc_efa_peer *peer, ompi_osc_efa_body body);
/* Orders spans for tsearch. Those that overlap are equal. */
int ompi_osc_efa_compare_spans(const void *one, const void *other);
ompi_osc_efa_region *ompi_osc_efa_find_region(void *const *tree, ompi_osc_efa_span span);
/* Returns false if it overlaps one that is there. */
bool ompi_osc_efa_add_region(void **tree, ompi_osc_efa_region *region);

/* Asks for the key of some memory, unless another has been asked for. */
void ompi_osc_efa_look_up(ompi_osc_efa_peer *peer, ompi_osc_efa_span span);
/* Returns the peer's region that holds all of a span of the window, or NULL if we know none. */
const ompi_osc_efa_region *ompi_osc_efa_key_for(ompi_osc_efa_peer *peer, ompi_osc_efa_span span);
bool ompi_osc_efa_handle_key(ompi_osc_efa_peer *peer, ompi_osc_efa_body body);
bool ompi_osc_efa_handle_forget(ompi_osc_efa_peer *peer, ompi_osc_efa_body body);

/* Has the first request to a peer ask for its key, if the window has only one. */
static inline void ompi_osc_efa_introduce(ompi_osc_efa_peer *peer)
{
    if (EFAC_UNLIKELY(peer->origin.lookup_mark == 0) && !peer->window->is_dynamic) {
        ompi_osc_efa_look_up(peer, (ompi_osc_efa_span){0});
    }
}

/* ---- osc_efa_passive.c and osc_efa_active.c: synchronization ---- */

void ompi_osc_efa_set_passive_calls(ompi_osc_base_module_t *module);
void ompi_osc_efa_request_lock(ompi_osc_efa_peer *peer, ompi_osc_efa_lock_state state,
                               unsigned flags);
/* Completes all operations, and gives up all locks. */
int ompi_osc_efa_release_all(ompi_osc_efa_window *window);

void ompi_osc_efa_set_active_calls(ompi_osc_base_module_t *module);
int ompi_osc_efa_await_post(ompi_osc_efa_peer *peer);
/* Waits for all ranks, exchanging messages with `radix` - 1 peers in each round. */
int ompi_osc_efa_barrier(ompi_osc_efa_window *window, int radix);
/* Does this window's fence count arrivals? A large one waits for completions instead. */
bool ompi_osc_efa_fence_takes_notices(const ompi_osc_efa_window *window);
bool ompi_osc_efa_handle_signal(ompi_osc_efa_peer *peer, const ompi_osc_efa_header *header,
                                ompi_osc_efa_body body);
/* Notes that a put has landed. Called without the lock. */
void ompi_osc_efa_noticed(uint32_t notice);
void ompi_osc_efa_group_clear(ompi_osc_efa_group *group);

#endif
