/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds ranks that are absent or slow, and links that are hindered. */
#include "opal/mca/common/efa/why/findings.h"

/* Waiting passes through this many ranks at most, on its way to the one that causes it. */
#define BLAME_HOPS_MAX 64
/* Below this share of the time, a rank's waiting is not worth explaining. */
#define NOTABLE_WAITING 0.1

/* MPI_Finalize, and a receive from any rank, name no rank and so may be waiting for each. */
static bool waits_for_anyone(const why_graph *graph, uint32_t rank)
{
    return why_is_stalled(graph->job->ranks[rank]) &&
           graph->first_edge[rank] == graph->first_edge[rank + 1];
}

/* Returns the stalled ranks that wait for the set. */
static bool *find_waiters(const why_findings *findings, const bool *set)
{
    const why_job *job = findings->job;
    bool *waiters = memcpy(why_new_set(job), set, job->size);
    why_add_waiters(&findings->graph, waiters);
    for (uint32_t rank = 0; rank < job->size; rank++) {
        waiters[rank] = !set[rank] && (waiters[rank] || waits_for_anyone(&findings->graph, rank));
    }
    return waiters;
}

/* The call of a rank that waits for the set directly, or else of any waiter, or NULL. */
static const char *call_held_up(const why_findings *findings, const bool *set, const bool *waiters)
{
    const why_job *job = findings->job;
    WHY_FOREACH_EDGE (edge, &findings->graph, 0, job->size) {
        if (set[edge->to]) {
            return why_call_of(job->ranks[edge->from]);
        }
    }
    uint32_t first = why_first(job, waiters);
    return first < job->size ? why_call_of(job->ranks[first]) : NULL;
}

/* "rank 2 on node2 is stopped (PID 7). That holds up MPI_Recv, and with it ranks 0-1" */
static void report_ranks(why_findings *findings, why_kind kind, why_weight weight, const bool *set)
{
    const why_job *job = findings->job;
    uint32_t first = why_first(job, set);
    if (first == job->size) {
        return;
    }
    bool *waiters = find_waiters(findings, set);
    const char *call = call_held_up(findings, set, waiters);
    FILE *out = why_begin_finding(findings, kind, weight, set, call);
    if (out) {
        bool is_one = why_put_ranks(out, job, set) == 1;
        fputs(is_one ? " is " : " are ", out);
        why_put_state(out, job->ranks[first]);
        if (is_one && job->ranks[first]->pid) {
            fprintf(out, " (PID %d)", job->ranks[first]->pid);
        }
        if (call) {
            fprintf(out, ". That holds up %s, and with it ", call);
            why_put_ranks(out, job, waiters);
        }
        fclose(out);
    }
    free(waiters);
}

void why_find_absent_ranks(why_findings *findings)
{
    static const why_kind kinds[] = {[WHY_STOPPED] = WHY_FOUND_STOPPED,
                                     [WHY_ENDED] = WHY_FOUND_ENDED,
                                     [WHY_UNREACHABLE] = WHY_FOUND_CUT_PATH,
                                     [WHY_SILENT] = WHY_FOUND_SILENT};
    const why_job *job = findings->job;
    bool *set = why_new_set(job);
    for (unsigned state = WHY_STOPPED; state < WHY_STATES; state++) {
        for (uint32_t rank = 0; rank < job->size; rank++) {
            set[rank] = job->ranks[rank]->state == state;
        }
        report_ranks(findings, kinds[state], WHY_FAULT, set);
    }
    free(set);
}

void why_find_computing_ranks(why_findings *findings)
{
    const why_job *job = findings->job;
    const why_graph *graph = &findings->graph;
    bool *is_awaited = why_new_set(job);
    bool all_are = false;
    WHY_FOREACH_EDGE (edge, graph, 0, job->size) {
        is_awaited[edge->to] = true;
    }
    for (uint32_t rank = 0; rank < job->size; rank++) {
        all_are |= waits_for_anyone(graph, rank);
    }
    bool *set = why_new_set(job);
    for (unsigned state = WHY_COMPUTING; state <= WHY_SLEEPING; state++) {
        for (uint32_t rank = 0; rank < job->size; rank++) {
            set[rank] = job->ranks[rank]->state == state && !job->ranks[rank]->has_moved &&
                        (all_are || is_awaited[rank]);
        }
        report_ranks(findings, WHY_FOUND_COMPUTING, WHY_DELAY, set);
    }
    free(set);
    free(is_awaited);
}

/* ---- Links ---- */

static void report_hindrance(why_findings *findings, uint32_t rank, const why_item *item)
{
    static const struct {
        why_kind kind;
        why_weight weight;
        const char *before;
        const char *after;
    } forms[EFAC_HINDRANCES] = {
        [EFAC_PEER_ENDED] = {WHY_FOUND_ENDED, WHY_FAULT, " has found that ", " has ended"},
        [EFAC_PEER_UNREACHABLE] = {WHY_FOUND_CUT_PATH, WHY_FAULT, " has lost its path to ", ""},
        [EFAC_PATH_LOST] = {WHY_FOUND_LOST_PATH, WHY_HINT, " has lost one of its paths to ",
                            ", and goes on over the others"},
        [EFAC_THROTTLED] = {WHY_FOUND_THROTTLED, WHY_DELAY, " is throttled by ",
                            ", which holds too many unreceived messages"},
        [EFAC_PEER_FULL] = {WHY_FOUND_THROTTLED, WHY_DELAY, " cannot send more to ",
                            ", which has yet to take in the earlier packets"},
        [EFAC_UNACKNOWLEDGED] = {WHY_FOUND_CUT_PATH, WHY_DELAY, " gets no acknowledgement from ",
                                 ", so the path may be cut"}};
    const why_job *job = findings->job;
    const why_snapshot *snapshot = job->ranks[rank];
    FILE *out =
        why_begin_finding_of(findings, forms[item->detail].kind, forms[item->detail].weight,
                             (uint32_t)item->peer, snapshot->call[0] ? snapshot->call : NULL);
    if (out) {
        why_put_rank(out, job, rank);
        if (snapshot->call[0]) {
            fprintf(out, ", in %s,", snapshot->call);
        }
        fputs(forms[item->detail].before, out);
        why_put_rank(out, job, (uint32_t)item->peer);
        fputs(forms[item->detail].after, out);
        fclose(out);
    }
}

/* A rank that has ended is reported once, and not by each that has noticed. */
void why_find_hindrances(why_findings *findings)
{
    const why_job *job = findings->job;
    for (uint32_t rank = 0; rank < job->size; rank++) {
        WHY_FOREACH_ITEM (item, job->ranks[rank]) {
            if (item->kind == WHY_HINDRANCE && item->peer >= 0 &&
                job->ranks[item->peer]->state != WHY_ENDED &&
                !(item->detail == EFAC_PEER_FULL && job->ranks[rank]->has_moved)) {
                report_hindrance(findings, rank, item);
            }
        }
    }
}

/* ---- The slowest rank of a job that moves ---- */

static double waiting_share(const why_snapshot *snapshot)
{
    return snapshot->samples ? (double)snapshot->samples_waiting / snapshot->samples : 0;
}

/* Divides `amount` among the ranks that this one has waited for. Returns false if there are none.
 */
static bool pass_on_blame(const why_snapshot *snapshot, double amount, double *blame)
{
    double total = 0;
    WHY_FOREACH_ITEM (item, snapshot) {
        total += item->kind == WHY_SHARE && item->peer >= 0 ? item->detail : 0;
    }
    WHY_FOREACH_ITEM (item, snapshot) {
        if (total > 0 && item->kind == WHY_SHARE && item->peer >= 0) {
            blame[item->peer] += amount * item->detail / total;
        }
    }
    return total > 0;
}

/*
 * Each rank blames those that it waits for. One that itself waits at least half as much as any
 * passes all its blame on, and one that never waits keeps it.
 */
static void settle_blame(const why_job *job, double most_waiting, double *kept)
{
    double *blame = efac_alloc_zeroed(job->size * sizeof *blame);
    for (uint32_t rank = 0; rank < job->size; rank++) {
        pass_on_blame(job->ranks[rank], waiting_share(job->ranks[rank]), blame);
    }
    for (unsigned hop = 0; hop < BLAME_HOPS_MAX; hop++) {
        for (uint32_t rank = 0; rank < job->size; rank++) {
            double amount = blame[rank];
            double share = 2 * waiting_share(job->ranks[rank]) / most_waiting;
            double passed = share < 1 ? amount * share : amount;
            blame[rank] = 0;
            kept[rank] += amount - (pass_on_blame(job->ranks[rank], passed, blame) ? passed : 0);
        }
    }
    free(blame);
}

static void report_slowest(why_findings *findings, uint32_t slowest, uint32_t waiter)
{
    const why_job *job = findings->job;
    const char *call = job->ranks[waiter]->call;
    FILE *out = why_begin_finding_of(findings, WHY_FOUND_SLOWEST, WHY_DELAY, slowest,
                                     call[0] ? call : NULL);
    if (out) {
        fputs("the others wait most for ", out);
        why_put_rank(out, job, slowest);
        fprintf(out, ". It waits %.0f%% of the time, and rank %u %.0f%%, last in %s",
                100 * waiting_share(job->ranks[slowest]), waiter,
                100 * waiting_share(job->ranks[waiter]), why_call_of(job->ranks[waiter]));
        fclose(out);
    }
}

void why_find_slowest_rank(why_findings *findings)
{
    const why_job *job = findings->job;
    uint32_t waiter = 0;
    bool moves = false;
    for (uint32_t rank = 0; rank < job->size; rank++) {
        moves |= job->ranks[rank]->has_moved;
        waiter =
            waiting_share(job->ranks[rank]) > waiting_share(job->ranks[waiter]) ? rank : waiter;
    }
    if (!moves || waiting_share(job->ranks[waiter]) < NOTABLE_WAITING) {
        return;
    }
    double *kept = efac_alloc_zeroed(job->size * sizeof *kept);
    settle_blame(job, waiting_share(job->ranks[waiter]), kept);
    uint32_t slowest = 0;
    for (uint32_t rank = 0; rank < job->size; rank++) {
        slowest = kept[rank] > kept[slowest] ? rank : slowest;
    }
    if (kept[slowest] >= NOTABLE_WAITING && why_has_answered(job->ranks[slowest])) {
        report_slowest(findings, slowest, waiter);
    }
    free(kept);
}
