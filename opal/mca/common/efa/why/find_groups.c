/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds collectives that lack a rank or whose ranks disagree, and locks that others wait for. */
#include "opal/mca/common/efa/why/findings.h"

/* ---- Collectives ---- */

/* The ranks that have a collective under way on one communicator. */
typedef struct gathering {
    const why_scope *scope;
    bool *inside;
    bool *absent;
    uint32_t example; /* a rank that waits in it */
} gathering;

static const why_item *collective_of(const why_snapshot *snapshot, const why_scope *scope)
{
    WHY_FOREACH_ITEM (item, snapshot) {
        if (why_is_collective(item) && item->scope &&
            (scope ? snapshot->scopes[item->scope].id == scope->id : item->is_awaited)) {
            return item;
        }
    }
    return NULL;
}

static const char *operation_of(const why_snapshot *snapshot)
{
    bool is_request = strncmp(snapshot->call, "MPI_Wait", 8) == 0 || snapshot->state == WHY_POLLING;
    return is_request ? "a nonblocking collective" : why_call_of(snapshot);
}

/* Can no rank leave it before all have entered? */
static bool synchronizes(const char *call)
{
    return strcmp(call, "MPI_Barrier") == 0 || strncmp(call, "MPI_All", 7) == 0;
}

/* Is it in the same call, but waiting for a plain message, as a leader of two groups does? */
static bool is_at_another_stage(const why_job *job, const gathering *all, uint32_t rank)
{
    const char *call = job->ranks[all->example]->call;
    return strcmp(call, "MPI_Intercomm_create") == 0 && strcmp(call, job->ranks[rank]->call) == 0;
}

/* A rank that is not awaited may have left a collective that does not synchronize. */
static void find_absent(const why_findings *findings, gathering *all)
{
    const why_job *job = findings->job;
    if (synchronizes(job->ranks[all->example]->call)) {
        why_runs_mark(&all->scope->members, all->absent);
    }
    WHY_FOREACH_EDGE (edge, &findings->graph, 0, job->size) {
        all->absent[edge->to] |=
            why_is_collective(edge->item) &&
            job->ranks[edge->from]->scopes[edge->item->scope].id == all->scope->id;
    }
    for (uint32_t rank = 0; rank < job->size; rank++) {
        all->absent[rank] &= !all->inside[rank] && !is_at_another_stage(job, all, rank);
    }
}

/* Returns the ranks inside that are in the same operation as this one, or else in another. */
static bool *split_by_operation(const why_job *job, const gathering *all, uint32_t rank, bool same)
{
    bool *set = why_new_set(job);
    for (uint32_t each = 0; each < job->size; each++) {
        set[each] =
            all->inside[each] && why_is_stalled(job->ranks[each]) &&
            collective_of(job->ranks[each], NULL) &&
            (strcmp(operation_of(job->ranks[each]), operation_of(job->ranks[rank])) == 0) == same;
    }
    return set;
}

static void put_waiters(FILE *out, const why_job *job, const bool *set)
{
    fputs(why_put_ranks(out, job, set) == 1 ? " waits in " : " wait in ", out);
    fputs(operation_of(job->ranks[why_first(job, set)]), out);
}

/* If an absent rank waits for something else, that is nearer to the cause. */
static why_weight weight_of_absence(const why_findings *findings, const gathering *all)
{
    const why_job *job = findings->job;
    if (findings->graph.is_hopeless[all->example]) {
        return WHY_FAULT;
    }
    for (uint32_t rank = 0; rank < job->size; rank++) {
        if (all->absent[rank] && why_is_stalled(job->ranks[rank])) {
            return WHY_HINT;
        }
    }
    return WHY_DELAY;
}

static void report_absence(why_findings *findings, const gathering *all)
{
    const why_job *job = findings->job;
    const why_snapshot *example = job->ranks[all->example];
    FILE *out = why_begin_finding(findings, WHY_FOUND_NOT_ENTERED, weight_of_absence(findings, all),
                                  all->absent, why_call_of(example));
    if (!out) {
        return;
    }
    uint32_t first = why_first(job, all->absent);
    bool is_one = why_put_ranks(out, job, all->absent) == 1;
    fprintf(out, " %s not entered %s on ", is_one ? "has" : "have", operation_of(example));
    why_put_scope(out, all->scope);
    fputs(", where ", out);
    bool *waiters = split_by_operation(job, all, all->example, true);
    fputs(why_put_ranks(out, job, waiters) == 1 ? " waits" : " wait", out);
    free(waiters);
    fprintf(out, ". Rank %u is ", first);
    why_put_state(out, job->ranks[first]);
    const why_item *other = collective_of(job->ranks[first], NULL);
    if (other && why_is_stalled(job->ranks[first])) {
        fputs(" on ", out);
        why_put_scope(out, &job->ranks[first]->scopes[other->scope]);
    }
    fclose(out);
}

/* Blames the smaller side. */
static void report_disagreement(why_findings *findings, const gathering *all)
{
    const why_job *job = findings->job;
    bool *same = split_by_operation(job, all, all->example, true);
    bool *others = split_by_operation(job, all, all->example, false);
    if (why_count(job, others) > 0) {
        bool *second = split_by_operation(job, all, why_first(job, others), true);
        const bool *fewer = why_count(job, same) < why_count(job, second) ? same : second;
        FILE *out = why_begin_finding(findings, WHY_FOUND_WRONG_COLLECTIVE, WHY_FAULT, fewer,
                                      why_call_of(job->ranks[why_first(job, fewer)]));
        if (out) {
            put_waiters(out, job, fewer);
            fputs(" on ", out);
            why_put_scope(out, all->scope);
            fputs(", but ", out);
            put_waiters(out, job, fewer == same ? second : same);
            fclose(out);
        }
        free(second);
    }
    free(same);
    free(others);
}

/* While a rank is absent, the others may rightly be in different collectives, one behind another.
 */
void why_find_collectives(why_findings *findings)
{
    const why_job *job = findings->job;
    bool *is_done = why_new_set(job);
    for (uint32_t rank = 0; rank < job->size; rank++) {
        const why_item *item = collective_of(job->ranks[rank], NULL);
        if (!item || is_done[rank] || !why_is_stalled(job->ranks[rank])) {
            continue;
        }
        gathering all = {&job->ranks[rank]->scopes[item->scope], why_new_set(job), why_new_set(job),
                         rank};
        for (uint32_t each = 0; each < job->size; each++) {
            const why_item *own = collective_of(job->ranks[each], all.scope);
            all.inside[each] = own != NULL;
            is_done[each] |= own && own->is_awaited;
        }
        find_absent(findings, &all);
        if (why_count(job, all.absent) > 0) {
            report_absence(findings, &all);
        } else if (findings->graph.is_hopeless[rank]) {
            report_disagreement(findings, &all);
        }
        free(all.inside);
        free(all.absent);
    }
    free(is_done);
}

/* ---- Locks ---- */

static void put_lock(FILE *out, const why_graph *graph, const why_edge *first)
{
    const why_job *job = graph->job;
    const why_snapshot *waiter = job->ranks[first->from];
    bool *waiters = why_new_set(job);
    WHY_FOREACH_EDGE (edge, graph, 0, job->size) {
        waiters[edge->from] |= edge->lock == first->lock;
    }
    why_put_rank(out, job, first->to);
    fprintf(out, " holds %s lock of ", first->lock->is_exclusive ? "the exclusive" : "a shared");
    why_put_peer(out, first->item->peer >= 0 ? first->item->peer : first->lock->detail);
    fputs(" on ", out);
    why_put_scope(out, &waiter->scopes[first->item->scope]);
    fputs(", for which ", out);
    fputs(why_put_ranks(out, job, waiters) == 1 ? " waits" : " wait", out);
    fprintf(out, " in %s. Rank %u is ", why_call_of(waiter), first->to);
    why_put_state(out, job->ranks[first->to]);
    free(waiters);
}

void why_find_locks(why_findings *findings)
{
    const why_graph *graph = &findings->graph;
    bool *is_reported = why_new_set(findings->job);
    WHY_FOREACH_EDGE (edge, graph, 0, findings->job->size) {
        if (!edge->lock || is_reported[edge->to]) {
            continue;
        }
        is_reported[edge->to] = true;
        FILE *out = why_begin_finding_of(findings, WHY_FOUND_LOCK,
                                         graph->is_hopeless[edge->from] ? WHY_FAULT : WHY_DELAY,
                                         edge->to, why_call_of(findings->job->ranks[edge->from]));
        if (out) {
            put_lock(out, graph, edge);
            fclose(out);
        }
    }
    free(is_reported);
}
