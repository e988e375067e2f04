/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/why/builder.h"

#include "opal/mca/common/efa/common_efa_internal.h"

#include <unistd.h>

/* For each kind. The few waits of the components, and the shares and neighbours, fill the rest. */
#define ITEMS_OF_A_KIND_MAX 32

why_sources opal_common_efa_why;

void why_builder_begin(why_builder *builder, const why_call *call)
{
    *builder = (why_builder){.snapshot = efac_alloc_zeroed(why_snapshot_size(WHY_ITEMS_MAX)),
                             .call = call,
                             .needs = efac_alloc_zeroed(opal_common_efa_job_size()),
                             .scope_count = 1};
    why_snapshot *snapshot = builder->snapshot;
    snapshot->pid = getpid();
    snprintf(snapshot->host, sizeof snapshot->host, "%s", opal_process_info.nodename);
    if (call) {
        memcpy(snapshot->call, call->name, sizeof snapshot->call);
        memcpy(snapshot->caller, call->caller, sizeof snapshot->caller);
    }
    builder->needs[OPAL_PROC_MY_NAME.vpid] = true;
    opal_common_efa_lock_communicators();
}

why_snapshot *why_builder_end(why_builder *builder)
{
    opal_common_efa_unlock_communicators();
    if (!builder->needs_all) {
        builder->snapshot->needs = why_runs_of(builder->needs, opal_common_efa_job_size());
    }
    free(builder->needs);
    return builder->snapshot;
}

/* ---- Ranks and scopes ---- */

int32_t why_world_rank(uint64_t name)
{
    bool is_ours = name >> 32 == OPAL_PROC_MY_NAME.jobid;
    return is_ours && (uint32_t)name < opal_common_efa_job_size() ? (int32_t)name
                                                                  : WHY_UNKNOWN_RANK;
}

static int32_t world_rank_in(ompi_group_t *group, int rank)
{
    if (rank == WHY_ANY_RANK) {
        return WHY_ANY_RANK;
    }
    return group && rank < ompi_group_size(group)
               ? why_world_rank(opal_common_efa_name_of(opal_common_efa_member(group, rank)))
               : WHY_UNKNOWN_RANK;
}

/* Returns false if some member belongs to another job. */
static bool mark_members(ompi_group_t *group, bool *set)
{
    bool all_ours = true;
    for (int rank = 0; rank < ompi_group_size(group); rank++) {
        int32_t member = world_rank_in(group, rank);
        all_ours &= member >= 0;
        if (member >= 0) {
            set[member] = true;
        }
    }
    return all_ours;
}

/* Returns the object's scope, and sets `fresh` if the caller must fill it in. 0 if none is left. */
static uint8_t find_scope(why_builder *builder, const void *object, why_scope **fresh)
{
    *fresh = NULL;
    for (uint8_t index = 0; index < builder->scope_count; index++) {
        if (builder->scope_objects[index] == object) {
            return index;
        }
    }
    if (builder->scope_count == WHY_SCOPES_MAX) {
        return 0;
    }
    builder->scope_objects[builder->scope_count] = object;
    *fresh = &builder->snapshot->scopes[builder->scope_count];
    return builder->scope_count++;
}

/* The parts of a split share their context, so the id includes the lowest member. */
static uint8_t scope_of_communicator(why_builder *builder, const ompi_communicator_t *comm)
{
    why_scope *scope;
    uint8_t index = find_scope(builder, comm, &scope);
    if (!scope || !comm) {
        return index;
    }
    uint32_t size = opal_common_efa_job_size();
    bool *members = efac_alloc_zeroed(size);
    mark_members(comm->c_local_group, members);
    mark_members(comm->c_remote_group, members);
    *scope = (why_scope){.id = opal_common_efa_launcher_id_of(comm) << 32 ^
                               why_next_run(members, size, 0).first,
                         .kind = WHY_COMMUNICATOR,
                         .number = opal_common_efa_context_of(comm),
                         .members = why_runs_of(members, size)};
    free(members);
    if (comm->c_flags & OMPI_COMM_NAMEISSET) {
        snprintf(scope->name, sizeof scope->name, "%.*s", WHY_NAME_SIZE - 1, comm->c_name);
    }
    if (OMPI_COMM_IS_INTRINSIC(comm) &&
        strcmp(scope->name, comm == MPI_COMM_SELF ? "MPI_COMM_SELF" : "MPI_COMM_WORLD") == 0) {
        scope->kind = WHY_PREDEFINED;
    }
    return index;
}

static uint8_t scope_of_window(why_builder *builder, const ompi_win_t *win, uint64_t id)
{
    why_scope *scope;
    uint8_t index = find_scope(builder, win, &scope);
    if (scope) {
        *scope = (why_scope){.id = id, .kind = WHY_WIN, .number = (uint32_t)win->w_f_to_c_index};
        snprintf(scope->name, sizeof scope->name, "%.*s", WHY_NAME_SIZE - 1, win->w_name);
    }
    return index;
}

static const ompi_communicator_t *communicator_at(uint32_t context)
{
    return context == OPAL_COMMON_EFA_NULL_CONTEXT ? NULL : opal_common_efa_communicator(context);
}

/* ---- Items ---- */

static bool are_alike(const why_item *a, const why_item *b)
{
    return a->kind == b->kind && a->scope == b->scope && a->peer == b->peer &&
           a->detail == b->detail && a->is_awaited == b->is_awaited;
}

bool why_add_item(why_builder *builder, why_item item)
{
    why_snapshot *snapshot = builder->snapshot;
    if (builder->counts[item.kind] == ITEMS_OF_A_KIND_MAX ||
        snapshot->item_count == WHY_ITEMS_MAX) {
        return false;
    }
    why_item *same = snapshot->items;
    while (same < snapshot->items + snapshot->item_count && !are_alike(same, &item)) {
        same++;
    }
    if (same == snapshot->items + snapshot->item_count) {
        *same = item;
        snapshot->item_count++;
        builder->counts[item.kind]++;
    }
    same->count++;
    return true;
}

why_item why_item_from(why_builder *builder, why_item_kind kind, efac_envelope envelope,
                       size_t size)
{
    const ompi_communicator_t *comm = communicator_at(envelope.context);
    return (why_item){.kind = kind,
                      .scope = scope_of_communicator(builder, comm),
                      .peer = world_rank_in(comm ? comm->c_remote_group : NULL, envelope.rank),
                      .detail = envelope.tag,
                      .size = size};
}

/* A send carries the receiver's context, which is not ours on a communicator made from a group. */
why_item why_item_to(why_builder *builder, uint64_t peer, const efac_request *send)
{
    const ompi_communicator_t *comm = communicator_at(send->envelope.context);
    bool is_known =
        comm && !opal_common_efa_contexts_differ(comm) && comm->c_my_rank == send->envelope.rank;
    return (why_item){.kind = WHY_SEND,
                      .scope = scope_of_communicator(builder, is_known ? comm : NULL),
                      .peer = why_world_rank(peer),
                      .detail = send->envelope.tag,
                      .size = send->size};
}

void why_need_peer(why_builder *builder, const why_item *item, uint32_t context)
{
    const ompi_communicator_t *comm = communicator_at(context);
    if (item->peer >= 0) {
        builder->needs[item->peer] = true;
    } else if (item->peer != WHY_ANY_RANK || !comm) {
        builder->is_unprovable = true;
    } else if (comm != builder->needed_whole) {
        builder->is_unprovable |= !mark_members(comm->c_remote_group, builder->needs);
        builder->needed_whole = comm;
    }
}

static void add_awaited(why_builder *builder, why_item item)
{
    item.is_awaited = true;
    builder->awaited++;
    builder->snapshot->omitted_awaited += !why_add_item(builder, item);
}

void why_await(why_builder *builder, why_item item, uint32_t context)
{
    why_need_peer(builder, &item, context);
    add_awaited(builder, item);
}

/* ---- For the components ---- */

void why_add_probe(why_builder *builder, efac_envelope pattern)
{
    why_await(builder, why_item_from(builder, WHY_PROBE, pattern, 0), pattern.context);
}

void why_add_flag(why_builder *builder, const ompi_communicator_t *comm, int rank, uint64_t step)
{
    efac_envelope from = {.context = opal_common_efa_context_of(comm), .rank = rank};
    why_await(builder, why_item_from(builder, WHY_FLAG, from, 0), from.context);
    why_add_activity(builder, step);
}

/* Any of the window's ranks may hold a lock that stands in the way, or free room by answering. */
void why_add_window_wait(why_builder *builder, why_item_kind kind, const ompi_win_t *win,
                         uint64_t id, int rank)
{
    builder->is_unprovable |= !mark_members(win->w_group, builder->needs);
    add_awaited(builder, (why_item){.kind = kind,
                                    .scope = scope_of_window(builder, win, id),
                                    .peer = world_rank_in(win->w_group, rank)});
}

void why_add_held_lock(why_builder *builder, const ompi_win_t *win, uint64_t id, int target,
                       int holder, bool is_exclusive)
{
    why_add_item(builder, (why_item){.kind = WHY_LOCK_HELD,
                                     .scope = scope_of_window(builder, win, id),
                                     .is_exclusive = is_exclusive,
                                     .peer = world_rank_in(win->w_group, holder),
                                     .detail = world_rank_in(win->w_group, target)});
}

void why_add_foreign_requests(why_builder *builder)
{
    builder->has_foreign_requests = true;
}

void why_add_activity(why_builder *builder, uint64_t count)
{
    builder->snapshot->activity += count;
}
