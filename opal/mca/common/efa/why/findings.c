/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/why/findings.h"

static const struct {
    const char *name;
    const char *advice;
} kinds[WHY_KINDS] = {
    [WHY_FOUND_ENDED] = {"ended", "Look in the job's output, and in dmesg on that host, for why."},
    [WHY_FOUND_STOPPED] = {"stopped", "Resume it with kill -CONT, or from its debugger."},
    [WHY_FOUND_CUT_PATH] = {"cut_path", "Run 'ompi-efa doctor' on both hosts, and check their "
                                        "security group and subnet."},
    [WHY_FOUND_SILENT] = {"silent", "Run 'ompi-efa why' on that host too."},
    [WHY_FOUND_WRONG_TAG] = {"wrong_tag", "If that is the message meant, make the tags agree."},
    [WHY_FOUND_WRONG_COMMUNICATOR] = {"wrong_communicator",
                                      "If that is the message meant, use one communicator."},
    [WHY_FOUND_WRONG_SOURCE] = {"wrong_source", "If that is the message meant, name its sender."},
    [WHY_FOUND_WRONG_COLLECTIVE] = {"wrong_collective",
                                    "Call the same collectives in the same order on every rank."},
    [WHY_FOUND_FINALIZED] = {"finalized", "Find why that rank finished without doing its part."},
    [WHY_FOUND_CYCLE] = {"cycle", "Reorder the calls, or use nonblocking ones. In a collective, "
                                  "check the roots and counts."},
    [WHY_FOUND_THROTTLED] = {"throttled",
                             "Receive sooner, or raise mtl_efa_unexpected_budget if throttled."},
    [WHY_FOUND_SLOWEST] = {"slowest", NULL},
    [WHY_FOUND_LOCK] = {"lock", "Unlock before waiting or computing for long."},
    [WHY_FOUND_NOT_ENTERED] = {"not_entered", NULL},
    [WHY_FOUND_COMPUTING] = {"computing", NULL},
    [WHY_FOUND_NO_SENDER] = {"no_sender", NULL},
    [WHY_FOUND_LOST_PATH] = {"lost_path", "Replace the instance after the job."},
};

const char *why_kind_name(why_kind kind)
{
    return kinds[kind].name;
}

const char *why_kind_advice(why_kind kind)
{
    return kinds[kind].advice;
}

FILE *why_begin_finding(why_findings *findings, why_kind kind, why_weight weight, const bool *ranks,
                        const char *call)
{
    unsigned alike = 0;
    for (uint32_t i = 0; i < findings->count; i++) {
        alike += findings->all[i].kind == kind && findings->all[i].weight == weight;
    }
    if (alike == WHY_FINDINGS_OF_A_KIND) {
        findings->omitted++;
        return NULL;
    }
    why_finding *finding = &findings->all[findings->count++];
    *finding = (why_finding){kind, weight, why_new_set(findings->job), call, NULL, 0};
    memcpy(finding->ranks, ranks, findings->job->size);
    return why_open_text(&finding->message, &finding->message_size);
}

FILE *why_begin_finding_of(why_findings *findings, why_kind kind, why_weight weight, uint32_t rank,
                           const char *call)
{
    bool *ranks = why_new_set(findings->job);
    ranks[rank] = true;
    FILE *out = why_begin_finding(findings, kind, weight, ranks, call);
    free(ranks);
    return out;
}

void why_put_wait(FILE *out, const why_job *job, uint32_t rank, const why_item *item)
{
    why_put_rank(out, job, rank);
    fprintf(out, " waits in %s%s for ", why_call_of(job->ranks[rank]),
            job->ranks[rank]->is_guess ? ", perhaps" : "");
    why_put_item(out, job->ranks[rank], item);
}

static int by_importance(const void *left, const void *right)
{
    const why_finding *a = left, *b = right;
    if (a->weight != b->weight) {
        return (int)a->weight - (int)b->weight;
    }
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : strverscmp(a->message, b->message);
}

static why_verdict verdict_of(const why_findings *findings)
{
    const why_job *job = findings->job;
    bool moves = false;
    bool waits = false;
    for (uint32_t rank = 0; rank < job->size; rank++) {
        moves |= job->ranks[rank]->has_moved;
        waits |= why_is_stalled(job->ranks[rank]);
    }
    if (why_count(job, job->is_deadlocked) > 0) {
        return WHY_DEADLOCK;
    }
    if (findings->count > 0 && findings->all[0].weight < WHY_DELAY) {
        return WHY_STUCK;
    }
    return moves ? WHY_MOVING : waits ? WHY_DELAYED : WHY_NOT_WAITING;
}

why_findings *why_find(const why_job *job)
{
    why_findings *findings = efac_alloc_zeroed(sizeof *findings);
    findings->job = job;
    why_graph_init(&findings->graph, job);
    why_find_absent_ranks(findings);
    why_find_hindrances(findings);
    why_find_mismatches(findings);
    why_find_collectives(findings);
    why_find_locks(findings);
    why_find_cycles(findings);
    why_find_dead_ends(findings);
    why_find_computing_ranks(findings);
    why_find_slowest_rank(findings);
    qsort(findings->all, findings->count, sizeof findings->all[0], by_importance);
    findings->verdict = verdict_of(findings);
    return findings;
}

void why_free_findings(why_findings *findings)
{
    for (uint32_t i = 0; i < findings->count; i++) {
        free(findings->all[i].ranks);
        free(findings->all[i].message);
    }
    why_graph_clear(&findings->graph);
    free(findings);
}
