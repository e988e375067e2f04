/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/why/report.h"

#include "opal/mca/common/efa/common_efa_text.h"

#include <inttypes.h>

#define FINDINGS_SHOWN 3
#define GROUPS_SHOWN 7

void why_put_verdict(FILE *out, const why_findings *findings)
{
    static const char *const sentences[] = {[WHY_STUCK] = "The job looks stuck.",
                                            [WHY_DELAYED] = "The job is waiting.",
                                            [WHY_MOVING] = "The job is moving.",
                                            [WHY_NOT_WAITING] = "No rank is waiting in MPI."};
    if (findings->verdict != WHY_DEADLOCK) {
        fputs(sentences[findings->verdict], out);
        return;
    }
    fputs("The job is deadlocked: ", out);
    why_put_ranks(out, findings->job, findings->job->is_deadlocked);
    fputs(" can never go on.", out);
}

void why_put_findings(FILE *out, const why_findings *findings, why_weight least)
{
    for (uint32_t i = 0; i < findings->count && i < FINDINGS_SHOWN; i++) {
        const why_finding *finding = &findings->all[i];
        if (finding->weight <= least) {
            fprintf(out, "- %s.\n", finding->message);
        }
        if (finding->weight <= least && i == 0 && why_kind_advice(finding->kind)) {
            fprintf(out, "  %s\n", why_kind_advice(finding->kind));
        }
    }
}

/* ---- Groups of ranks in the same state ---- */

typedef struct group {
    uint32_t example; /* its lowest rank */
    uint32_t size;
    bool is_suspect; /* the first finding names its ranks */
} group;

static const why_item *first_item(const why_snapshot *snapshot, bool awaited)
{
    WHY_FOREACH_ITEM (item, snapshot) {
        if (awaited ? item->is_awaited : item->kind == WHY_UNRECEIVED && item->detail >= 0) {
            return item;
        }
    }
    return NULL;
}

static bool mostly_waits(const why_snapshot *snapshot)
{
    return 2 * snapshot->samples_waiting >= snapshot->samples;
}

static bool are_alike(const why_snapshot *a, const why_snapshot *b)
{
    if (a->has_moved || b->has_moved) {
        return a->has_moved == b->has_moved && mostly_waits(a) == mostly_waits(b);
    }
    return a->state == b->state && strcmp(a->call, b->call) == 0 &&
           strcmp(a->caller, b->caller) == 0 && !first_item(a, false) == !first_item(b, false);
}

static bool is_suspect(const why_findings *findings, uint32_t rank)
{
    return findings->count > 0 && findings->all[0].ranks[rank];
}

static bool belongs(const why_findings *findings, const group *to, uint32_t rank)
{
    return to->is_suspect == is_suspect(findings, rank) &&
           are_alike(findings->job->ranks[to->example], findings->job->ranks[rank]);
}

/* Suspects first, and then the largest. */
static int by_interest(const void *left, const void *right)
{
    const group *a = left, *b = right;
    if (a->is_suspect != b->is_suspect) {
        return a->is_suspect ? -1 : 1;
    }
    return a->size != b->size ? (int)b->size - (int)a->size : (int)a->example - (int)b->example;
}

/* Returns how many there are. */
static uint32_t form_groups(const why_findings *findings, group *groups)
{
    uint32_t count = 0;
    for (uint32_t rank = 0; rank < findings->job->size; rank++) {
        uint32_t index = 0;
        while (index < count && !belongs(findings, &groups[index], rank)) {
            index++;
        }
        if (index == count) {
            groups[count++] = (group){rank, 0, is_suspect(findings, rank)};
        }
        groups[index].size++;
    }
    qsort(groups, count, sizeof *groups, by_interest);
    return count;
}

/* One line for the example's first wait, or for its first unreceived message. */
static void put_detail(FILE *out, const why_snapshot *snapshot, uint32_t rank, bool awaited)
{
    const why_item *first = first_item(snapshot, awaited);
    if (!first) {
        return;
    }
    uint64_t count = awaited ? snapshot->omitted_awaited : snapshot->omitted_unreceived;
    WHY_FOREACH_ITEM (item, snapshot) {
        count += (awaited ? item->is_awaited : item->kind == WHY_UNRECEIVED) ? item->count : 0;
    }
    fprintf(out, "    rank %u %s ", rank,
            !awaited             ? "has not received"
            : snapshot->is_guess ? "may be waiting for"
                                 : "waits for");
    why_put_item(out, snapshot, first);
    if (first->kind == WHY_SEND || first->kind == WHY_UNRECEIVED) {
        fprintf(out, " (%" PRIu64 " bytes)", first->size);
    }
    if (count > 1) {
        fprintf(out, ", and %s%" PRIu64 " more", awaited ? "" : "at least ", count - 1);
    }
    fputc('\n', out);
}

static void put_group(FILE *out, const why_findings *findings, const group *shown)
{
    const why_job *job = findings->job;
    const why_snapshot *example = job->ranks[shown->example];
    bool *members = why_new_set(job);
    uint32_t idle_seconds = UINT32_MAX;
    for (uint32_t rank = 0; rank < job->size; rank++) {
        members[rank] = belongs(findings, shown, rank);
        if (members[rank] && job->ranks[rank]->idle_seconds < idle_seconds) {
            idle_seconds = job->ranks[rank]->idle_seconds;
        }
    }
    fputs("  ", out);
    why_put_ranks(out, job, members);
    free(members);
    fputs(": ", out);
    why_put_state(out, example);
    if (example->has_moved) {
        fputs(mostly_waits(example) ? ", but mostly waiting\n" : "\n", out);
        return;
    }
    fputs(example->caller[0] ? " at " : "", out);
    opal_common_efa_put_text(out, example->caller);
    if (idle_seconds > 1) {
        fprintf(out, ", with no traffic for %u s or more", idle_seconds);
    }
    fputc('\n', out);
    put_detail(out, example, shown->example, true);
    put_detail(out, example, shown->example, false);
}

static void put_groups(FILE *out, const why_findings *findings)
{
    group *groups = efac_alloc_zeroed(findings->job->size * sizeof *groups);
    uint32_t count = form_groups(findings, groups);
    uint32_t left = findings->job->size;
    for (uint32_t index = 0; index < count && index < GROUPS_SHOWN; index++) {
        put_group(out, findings, &groups[index]);
        left -= groups[index].size;
    }
    if (left > 0) {
        fprintf(out, "  and %u more in %u other states, which --json lists\n", left,
                count - GROUPS_SHOWN);
    }
    free(groups);
}

static bool has_threads(const why_findings *findings)
{
    for (uint32_t rank = 0; rank < findings->job->size; rank++) {
        if (findings->graph.is_hopeless[rank] && findings->job->ranks[rank]->has_threads) {
            return true;
        }
    }
    return false;
}

void why_print_text(FILE *out, const why_findings *findings)
{
    why_put_verdict(out, findings);
    if (findings->verdict == WHY_STUCK && has_threads(findings)) {
        fputs(" Under MPI_THREAD_MULTIPLE, another thread may yet free it.", out);
    }
    fputc('\n', out);
    why_put_findings(out, findings, WHY_HINT);
    fprintf(out, "\nThe job's %u %s:\n", findings->job->size,
            findings->job->size == 1 ? "rank" : "ranks");
    put_groups(out, findings);
}
