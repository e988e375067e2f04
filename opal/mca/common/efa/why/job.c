/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/why/job.h"

bool *why_new_set(const why_job *job)
{
    return efac_alloc_zeroed(job->size);
}

uint32_t why_count(const why_job *job, const bool *set)
{
    uint32_t count = 0;
    for (uint32_t rank = 0; rank < job->size; rank++) {
        count += set[rank];
    }
    return count;
}

uint32_t why_first(const why_job *job, const bool *set)
{
    const bool *first = memchr(set, true, job->size);
    return first ? (uint32_t)(first - set) : job->size;
}

void why_job_init(why_job *job, uint32_t size)
{
    *job = (why_job){size, efac_alloc_zeroed(size * sizeof(void *)), efac_alloc_zeroed(size)};
}

void why_job_clear(why_job *job)
{
    for (uint32_t rank = 0; rank < job->size; rank++) {
        free(job->ranks[rank]);
    }
    free((void *)job->ranks);
    free(job->is_deadlocked);
}

/* ---- Proof ---- */

static bool needs_only(const why_snapshot *snapshot, const bool *set)
{
    const why_runs *needs = &snapshot->needs;
    for (const struct why_run *run = needs->runs; run < needs->runs + needs->count; run++) {
        for (uint32_t i = 0; i < run->length; i++) {
            if (!set[run->first + i * run->stride]) {
                return false;
            }
        }
    }
    return needs->count > 0;
}

/* Leaves the largest part of the set whose members need only each other. */
static void keep_closed_part(const why_job *job, bool *set)
{
    for (bool shrinks = why_count(job, set) < job->size; shrinks;) {
        shrinks = false;
        for (uint32_t rank = 0; rank < job->size; rank++) {
            if (set[rank] && !needs_only(job->ranks[rank], set)) {
                set[rank] = false;
                shrinks = true;
            }
        }
    }
}

/*
 * Ranks that are blocked both times had sent all that they will before the second snapshots began,
 * and have polled since. With no activity in between, nothing is on its way among them.
 */
void why_prove_deadlock(why_job *job, why_snapshot **later)
{
    bool *blocked = job->is_deadlocked;
    for (uint32_t rank = 0; rank < job->size; rank++) {
        why_snapshot *before = job->ranks[rank];
        why_snapshot *after = later[rank];
        if (after) {
            after->has_moved |= before->has_moved || before->activity != after->activity;
            blocked[rank] = before->is_blocked && after->is_blocked && !after->has_moved &&
                            strcmp(before->caller, after->caller) == 0;
            job->ranks[rank] = after;
            free(before);
        }
    }
    keep_closed_part(job, blocked);
    for (uint32_t rank = 0; rank < job->size; rank++) {
        blocked[rank] = blocked[rank] && !job->ranks[rank]->is_finalizing;
    }
}

/* ---- The graph ---- */

typedef struct held_lock {
    const why_item *item;
    uint64_t window;
} held_lock;

typedef struct held_locks {
    held_lock *all;
    size_t count;
    size_t capacity;
} held_locks;

static held_locks find_held_locks(const why_job *job)
{
    held_locks locks = {0};
    for (uint32_t rank = 0; rank < job->size; rank++) {
        WHY_FOREACH_ITEM (item, job->ranks[rank]) {
            if (item->kind == WHY_LOCK_HELD && item->peer >= 0) {
                locks.all = efac_grow(locks.all, sizeof *locks.all, &locks.capacity, ++locks.count);
                locks.all[locks.count - 1] =
                    (held_lock){item, job->ranks[rank]->scopes[item->scope].id};
            }
        }
    }
    return locks;
}

static void add_edge(why_graph *graph, why_edge edge)
{
    graph->edges =
        efac_grow(graph->edges, sizeof edge, &graph->edge_capacity, graph->edge_count + 1);
    graph->edges[graph->edge_count++] = edge;
}

/* A wait for every rank's lock is a shared one, so only exclusive holders are in its way. */
static bool is_in_the_way(const why_item *held, const why_item *wanted)
{
    return wanted->peer == WHY_ANY_RANK
               ? held->is_exclusive
               : held->detail == wanted->peer || held->detail == WHY_ANY_RANK;
}

/* Returns false if the item names no rank. */
static bool add_edges_of(why_graph *graph, uint32_t rank, const why_item *item,
                         const held_locks *locks)
{
    size_t before = graph->edge_count;
    uint64_t window = graph->job->ranks[rank]->scopes[item->scope].id;
    for (size_t i = 0; item->kind == WHY_LOCK_WANTED && i < locks->count; i++) {
        const why_item *held = locks->all[i].item;
        if (locks->all[i].window == window && held->peer != (int32_t)rank &&
            is_in_the_way(held, item)) {
            add_edge(graph, (why_edge){rank, (uint32_t)held->peer, item, held});
        }
    }
    if (graph->edge_count == before && item->peer >= 0) {
        add_edge(graph, (why_edge){rank, (uint32_t)item->peer, item, NULL});
    }
    return graph->edge_count > before;
}

/* Returns whether the edges show all that the rank waits for. */
static bool add_edges(why_graph *graph, uint32_t rank, const held_locks *locks)
{
    const why_snapshot *snapshot = graph->job->ranks[rank];
    bool has_any = snapshot->is_finalizing;
    bool has_all = snapshot->omitted_awaited == 0;
    WHY_FOREACH_ITEM (item, snapshot) {
        if (item->is_awaited) {
            has_all &= add_edges_of(graph, rank, item, locks);
            has_any = true;
        }
    }
    return has_any && has_all;
}

/* It may, as far as its snapshot shows, go on with no help from a rank of this job. */
static bool may_move_by_itself(const why_snapshot *snapshot)
{
    bool may = !why_is_stalled(snapshot);
    WHY_FOREACH_ITEM (item, snapshot) {
        may |= item->is_awaited && item->peer == WHY_UNKNOWN_RANK;
        may |= item->kind == WHY_HINDRANCE && item->detail != EFAC_PATH_LOST && item->peer >= 0;
    }
    return may;
}

void why_add_waiters(const why_graph *graph, bool *set)
{
    for (bool grows = true, forwards = true; grows; forwards = !forwards) {
        grows = false;
        for (size_t i = 0; i < graph->edge_count; i++) {
            const why_edge *edge = &graph->edges[forwards ? i : graph->edge_count - 1 - i];
            grows |= set[edge->to] && !set[edge->from];
            set[edge->from] |= set[edge->to];
        }
    }
}

void why_graph_init(why_graph *graph, const why_job *job)
{
    *graph = (why_graph){.job = job,
                         .first_edge = efac_alloc_zeroed((job->size + 1) * sizeof(size_t)),
                         .is_hopeless = why_new_set(job)};
    held_locks locks = find_held_locks(job);
    bool *has_hope = why_new_set(job);
    for (uint32_t rank = 0; rank < job->size; rank++) {
        has_hope[rank] = may_move_by_itself(job->ranks[rank]);
    }
    bool anyone_may_move = why_count(job, has_hope) > 0;
    for (uint32_t rank = 0; rank < job->size; rank++) {
        if (why_is_stalled(job->ranks[rank]) && !add_edges(graph, rank, &locks)) {
            has_hope[rank] |= anyone_may_move;
        }
        graph->first_edge[rank + 1] = graph->edge_count;
    }
    why_add_waiters(graph, has_hope);
    for (uint32_t rank = 0; rank < job->size; rank++) {
        graph->is_hopeless[rank] = !has_hope[rank] || job->is_deadlocked[rank];
    }
    free(has_hope);
    free(locks.all);
}

void why_graph_clear(why_graph *graph)
{
    free(graph->edges);
    free(graph->first_edge);
    free(graph->is_hopeless);
}

bool why_has_hopeless_rank(const why_graph *graph)
{
    for (uint32_t rank = 0; rank < graph->job->size; rank++) {
        if (graph->is_hopeless[rank] && !graph->job->ranks[rank]->is_finalizing) {
            return true;
        }
    }
    return false;
}
