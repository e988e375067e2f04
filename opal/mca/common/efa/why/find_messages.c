/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds waits that no message will end: near misses, cycles and dead ends. */
#include "opal/mca/common/efa/why/findings.h"

#define HOPS_SHOWN 4

/* ---- Near misses ---- */

/* Returns WHY_KINDS unless the message differs from the pattern in exactly one way. */
static why_kind difference(const why_item *pattern, const why_item *message)
{
    if (!pattern->is_awaited || (pattern->kind != WHY_RECEIVE && pattern->kind != WHY_PROBE) ||
        why_is_collective(pattern) || message->kind != WHY_UNRECEIVED || message->detail < 0) {
        return WHY_KINDS;
    }
    bool tag = pattern->detail != EFAC_ANY_TAG && pattern->detail != message->detail;
    bool source = pattern->peer != WHY_ANY_RANK && pattern->peer != message->peer;
    bool scope = pattern->scope != message->scope;
    if (tag + source + scope != 1) {
        return WHY_KINDS;
    }
    return tag     ? WHY_FOUND_WRONG_TAG
           : scope ? WHY_FOUND_WRONG_COMMUNICATOR
                   : WHY_FOUND_WRONG_SOURCE;
}

typedef struct near_miss {
    why_kind kind;
    const why_item *pattern;
    const why_item *message;
} near_miss;

static near_miss likeliest_miss(const why_snapshot *snapshot)
{
    near_miss best = {WHY_KINDS, NULL, NULL};
    WHY_FOREACH_ITEM (pattern, snapshot) {
        WHY_FOREACH_ITEM (message, snapshot) {
            if (difference(pattern, message) < best.kind) {
                best = (near_miss){difference(pattern, message), pattern, message};
            }
        }
    }
    return best;
}

static void put_miss(FILE *out, const why_job *job, uint32_t rank, near_miss miss)
{
    why_put_wait(out, job, rank, miss.pattern);
    fputs(", and holds an unreceived message from ", out);
    if (miss.pattern->peer == miss.message->peer) {
        fputs("it", out);
    } else {
        why_put_peer(out, miss.message->peer);
    }
    fprintf(out, " with tag %d", miss.message->detail);
    if (miss.kind == WHY_FOUND_WRONG_COMMUNICATOR) {
        fputs(" on ", out);
        why_put_scope(out, &job->ranks[rank]->scopes[miss.message->scope]);
    }
}

/* Does the rank's chain of waits end at its peer, or lead back to it? If not, it is a bystander. */
static bool is_at_the_root(const why_graph *graph, uint32_t rank, int32_t peer)
{
    if (peer < 0 || graph->first_edge[peer] == graph->first_edge[peer + 1]) {
        return true;
    }
    bool *waiters = why_new_set(graph->job);
    waiters[rank] = true;
    why_add_waiters(graph, waiters);
    bool leads_back = waiters[peer];
    free(waiters);
    return leads_back;
}

/* Messages often come early, so a near miss is only a hint unless the right one cannot come. */
void why_find_mismatches(why_findings *findings)
{
    const why_job *job = findings->job;
    unsigned searches = 0; /* each walks the whole graph */
    for (uint32_t rank = 0; rank < job->size; rank++) {
        near_miss miss = likeliest_miss(job->ranks[rank]);
        if (miss.kind == WHY_KINDS || !why_is_stalled(job->ranks[rank])) {
            continue;
        }
        bool is_fault = findings->graph.is_hopeless[rank] &&
                        (miss.kind != WHY_FOUND_WRONG_SOURCE ||
                         (searches++ < WHY_ITEMS_MAX &&
                          is_at_the_root(&findings->graph, rank, miss.pattern->peer)));
        FILE *out = why_begin_finding_of(findings, miss.kind, is_fault ? WHY_FAULT : WHY_HINT, rank,
                                         why_call_of(job->ranks[rank]));
        if (out) {
            put_miss(out, job, rank, miss);
            fclose(out);
        }
    }
}

/* ---- Cycles ---- */

/* Returns the edge by which a hopeless rank's chain goes on, or NULL. */
static const why_edge *next_hop(const why_graph *graph, uint32_t rank)
{
    WHY_FOREACH_EDGE (edge, graph, rank, rank + 1) {
        if (graph->is_hopeless[edge->to] && !graph->job->ranks[edge->to]->is_finalizing) {
            return edge;
        }
    }
    return NULL;
}

static void put_cycle(FILE *out, const why_graph *graph, const bool *members)
{
    uint32_t rank = why_first(graph->job, members);
    uint32_t length = why_count(graph->job, members);
    fputs(length == 1 ? "a rank waits for itself:" : "ranks wait for each other in a cycle:", out);
    for (uint32_t hop = 0; hop < length && hop < HOPS_SHOWN; hop++) {
        const why_edge *edge = next_hop(graph, rank);
        fputs(hop > 0 ? ";\n  " : "\n  ", out);
        why_put_wait(out, graph->job, rank, edge->item);
        if (edge->lock) {
            fprintf(out, ", which rank %u holds", edge->to);
        }
        rank = edge->to;
    }
    if (length > HOPS_SHOWN) {
        fprintf(out, ";\n  and so on through %u more", length - HOPS_SHOWN);
    }
}

/* A cycle through a collective or a lock has a finding of that kind, which says more. */
static void report_cycle(why_findings *findings, uint32_t start)
{
    const why_graph *graph = &findings->graph;
    bool *members = why_new_set(findings->job);
    bool is_plain = true;
    for (uint32_t rank = start; !members[rank]; rank = next_hop(graph, rank)->to) {
        members[rank] = true;
        is_plain &= !why_is_collective(next_hop(graph, rank)->item) && !next_hop(graph, rank)->lock;
    }
    FILE *out = why_begin_finding(findings, WHY_FOUND_CYCLE, is_plain ? WHY_FAULT : WHY_CONSEQUENCE,
                                  members, why_call_of(findings->job->ranks[start]));
    if (out) {
        put_cycle(out, graph, members);
        fclose(out);
    }
    free(members);
}

/* Walks from each rank in turn. A walk that meets its own trail has found a cycle. */
void why_find_cycles(why_findings *findings)
{
    const why_graph *graph = &findings->graph;
    uint32_t size = findings->job->size;
    uint32_t *trail = efac_alloc_zeroed(size * sizeof *trail);
    for (uint32_t start = 0; start < size; start++) {
        uint32_t rank = start;
        while (graph->is_hopeless[rank] && !trail[rank] && next_hop(graph, rank)) {
            trail[rank] = start + 1;
            rank = next_hop(graph, rank)->to;
        }
        if (trail[rank] == start + 1) {
            report_cycle(findings, rank);
        }
    }
    free(trail);
}

/* ---- Dead ends ---- */

static void find_finalized(why_findings *findings)
{
    const why_job *job = findings->job;
    bool *is_reported = why_new_set(job);
    WHY_FOREACH_EDGE (edge, &findings->graph, 0, job->size) {
        if (!job->ranks[edge->to]->is_finalizing || is_reported[edge->to] ||
            why_is_collective(edge->item) || edge->lock ||
            !findings->graph.is_hopeless[edge->from]) {
            continue;
        }
        is_reported[edge->to] = true;
        FILE *out = why_begin_finding_of(findings, WHY_FOUND_FINALIZED, WHY_FAULT, edge->to,
                                         why_call_of(job->ranks[edge->from]));
        if (out) {
            why_put_wait(out, job, edge->from, edge->item);
            fputs(", but ", out);
            why_put_rank(out, job, edge->to);
            fputs(" is already in MPI_Finalize", out);
            fclose(out);
        }
    }
    free(is_reported);
}

static void find_missing_senders(why_findings *findings)
{
    const why_job *job = findings->job;
    for (uint32_t rank = 0; rank < job->size; rank++) {
        WHY_FOREACH_ITEM (item, job->ranks[rank]) {
            if (!findings->graph.is_hopeless[rank] || !item->is_awaited ||
                item->peer != WHY_ANY_RANK || item->kind == WHY_LOCK_WANTED) {
                continue;
            }
            FILE *out = why_begin_finding_of(findings, WHY_FOUND_NO_SENDER, WHY_CONSEQUENCE, rank,
                                             why_call_of(job->ranks[rank]));
            if (out) {
                why_put_wait(out, job, rank, item);
                fputs(", but every rank that could send it is waiting too", out);
                fclose(out);
            }
            break;
        }
    }
}

void why_find_dead_ends(why_findings *findings)
{
    find_finalized(findings);
    find_missing_senders(findings);
}
