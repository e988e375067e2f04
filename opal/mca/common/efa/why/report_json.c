/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/why/report.h"

#include "opal/mca/common/efa/common_efa_text.h"

#include <inttypes.h>

/* Each of these prints a member that is not its object's first. An empty text is null. */
static void put_text_member(FILE *out, const char *name, const char *text)
{
    fprintf(out, ", \"%s\": ", name);
    if (text && text[0]) {
        opal_common_efa_put_json(out, text);
    } else {
        fputs("null", out);
    }
}

static void put_flag_member(FILE *out, const char *name, bool value)
{
    fprintf(out, ", \"%s\": %s", name, value ? "true" : "false");
}

/* For a rank or a tag. */
static void put_id_member(FILE *out, const char *name, int32_t id)
{
    if (id >= 0) {
        fprintf(out, ", \"%s\": %d", name, id);
    } else {
        put_text_member(out, name, id == WHY_ANY_RANK ? "any" : NULL);
    }
}

static void put_set_member(FILE *out, const char *name, const why_job *job, const bool *set)
{
    fprintf(out, ", \"%s\": [", name);
    for (uint32_t rank = 0, count = 0; rank < job->size; rank++) {
        if (set[rank]) {
            fprintf(out, count++ ? ", %u" : "%u", rank);
        }
    }
    fputc(']', out);
}

static void put_finding(FILE *out, const why_job *job, const why_finding *finding)
{
    fprintf(out, "{\"kind\": \"%s\"", why_kind_name(finding->kind));
    put_set_member(out, "ranks", job, finding->ranks);
    put_text_member(out, "call", finding->call);
    put_text_member(out, "message", finding->message);
    put_text_member(out, "fix", why_kind_advice(finding->kind));
    fputc('}', out);
}

static void put_item(FILE *out, const why_snapshot *snapshot, const why_item *item)
{
    static const char *const kinds[] = {"receive", "send", "probe",     "collective",
                                        "window",  "lock", "lock_held", "unreceived"};
    const why_scope *scope = &snapshot->scopes[item->scope];
    fprintf(out, "{\"kind\": \"%s\", \"count\": %u", kinds[item->kind], item->count);
    put_flag_member(out, "awaited", item->is_awaited);
    put_id_member(out, "peer", item->peer);
    put_text_member(out, "name", scope->name);
    put_id_member(out, "number",
                  scope->kind == WHY_NO_SCOPE ? WHY_UNKNOWN_RANK : (int)scope->number);
    if (item->kind <= WHY_PROBE || item->kind == WHY_UNRECEIVED) {
        put_id_member(out, "tag", item->detail);
        fprintf(out, ", \"bytes\": %" PRIu64, item->size);
    } else if (item->kind == WHY_LOCK_HELD) {
        put_id_member(out, "target", item->detail);
        put_flag_member(out, "exclusive", item->is_exclusive);
    }
    fputc('}', out);
}

static void put_rank(FILE *out, const why_snapshot *snapshot, uint32_t rank)
{
    static const char *const states[WHY_STATES] = {"waiting", "polling", "computing",   "sleeping",
                                                   "stopped", "ended",   "unreachable", "silent"};
    fprintf(out, "{\"rank\": %u, \"state\": \"%s\"", rank, states[snapshot->state]);
    put_text_member(out, "host", snapshot->host);
    put_id_member(out, "pid", snapshot->pid ? snapshot->pid : WHY_UNKNOWN_RANK);
    put_flag_member(out, "moving", snapshot->has_moved);
    put_text_member(out, "call", snapshot->call);
    put_text_member(out, "caller", snapshot->caller);
    fprintf(out, ", \"idle_seconds\": %u, \"waiting_percent\": %u, \"items\": [",
            snapshot->idle_seconds,
            snapshot->samples ? 100 * snapshot->samples_waiting / snapshot->samples : 0);
    unsigned count = 0;
    WHY_FOREACH_ITEM (item, snapshot) {
        if (item->kind <= WHY_UNRECEIVED) {
            fputs(count++ ? ", " : "", out);
            put_item(out, snapshot, item);
        }
    }
    fputs("]}", out);
}

void why_print_json(FILE *out, const why_findings *findings)
{
    static const char *const verdicts[] = {"deadlock", "stuck", "waiting", "moving", "computing"};
    const why_job *job = findings->job;
    fprintf(out, "{\"format\": 1, \"verdict\": \"%s\"", verdicts[findings->verdict]);
    put_set_member(out, "deadlocked", job, job->is_deadlocked);
    fprintf(out, ", \"findings_omitted\": %u, \"findings\": [", findings->omitted);
    for (uint32_t i = 0; i < findings->count; i++) {
        fputs(i ? ",\n  " : "\n  ", out);
        put_finding(out, job, &findings->all[i]);
    }
    fputs("\n], \"ranks\": [", out);
    for (uint32_t rank = 0; rank < job->size; rank++) {
        fputs(rank ? ",\n  " : "\n  ", out);
        put_rank(out, job->ranks[rank], rank);
    }
    fputs("\n]}\n", out);
}
