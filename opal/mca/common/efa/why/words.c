/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/why/words.h"

#include "opal/mca/common/efa/common_efa_text.h"

#define RUNS_SHOWN 4

FILE *why_open_text(char **text, size_t *size)
{
    FILE *out = open_memstream(text, size);
    if (!out) {
        efac_out_of_memory(BUFSIZ);
    }
    return out;
}

static void put_host(FILE *out, const char *host)
{
    fputs(host[0] ? " on " : "", out);
    opal_common_efa_put_text(out, host);
}

void why_put_rank(FILE *out, const why_job *job, uint32_t rank)
{
    why_put_peer(out, (int32_t)rank);
    put_host(out, job->ranks[rank]->host);
}

static void put_run(FILE *out, struct why_run run)
{
    fprintf(out, "%u", run.first);
    if (run.length > 1) {
        fprintf(out, "-%u", why_run_last(run));
    }
    if (run.stride > 1) {
        fprintf(out, " in steps of %u", run.stride);
    }
}

static const char *common_host(const why_job *job, const bool *set)
{
    const char *host = NULL;
    for (uint32_t rank = 0; rank < job->size; rank++) {
        if (set[rank] && host && strcmp(host, job->ranks[rank]->host) != 0) {
            return "";
        }
        host = set[rank] ? job->ranks[rank]->host : host;
    }
    return host ? host : "";
}

uint32_t why_put_ranks(FILE *out, const why_job *job, const bool *set)
{
    uint32_t count = why_count(job, set);
    uint32_t shown = 0;
    fputs(count == 1 ? "rank " : "ranks ", out);
    for (uint32_t runs = 0, from = 0; runs < RUNS_SHOWN && shown < count; runs++) {
        struct why_run run = why_next_run(set, job->size, from);
        fputs(runs > 0 ? ", " : "", out);
        put_run(out, run);
        shown += run.length;
        from = why_run_last(run) + 1;
    }
    if (shown < count) {
        fprintf(out, " and %u more", count - shown);
    }
    put_host(out, common_host(job, set));
    return count;
}

void why_put_peer(FILE *out, int32_t peer)
{
    if (peer >= 0) {
        fprintf(out, "rank %d", peer);
    } else {
        fputs(peer == WHY_ANY_RANK ? "any rank" : "an unknown rank", out);
    }
}

void why_put_scope(FILE *out, const why_scope *scope)
{
    const char *noun = scope->kind == WHY_WIN ? "window" : "communicator";
    if (scope->kind == WHY_NO_SCOPE) {
        fputs("another communicator", out);
    } else if (scope->kind == WHY_PREDEFINED) {
        opal_common_efa_put_text(out, scope->name);
    } else if (!scope->name[0]) {
        fprintf(out, "%s %u", noun, scope->number);
    } else {
        fprintf(out, "%s \"", noun);
        opal_common_efa_put_text(out, scope->name);
        fputc('"', out);
    }
}

static void put_tag(FILE *out, int32_t tag)
{
    if (tag >= 0) {
        fprintf(out, "tag %d", tag);
    } else {
        fputs(tag == EFAC_ANY_TAG ? "any tag" : "a collective's message", out);
    }
}

void why_put_item(FILE *out, const why_snapshot *snapshot, const why_item *item)
{
    if (item->kind == WHY_SEND) {
        why_put_peer(out, item->peer);
        fputs(" to receive ", out);
        put_tag(out, item->detail);
    } else if (item->kind == WHY_LOCK_WANTED) {
        fputs(item->peer == WHY_ANY_RANK ? "the lock of every rank" : "the lock of ", out);
    } else if (item->kind != WHY_FLAG && item->kind != WHY_WINDOW) {
        put_tag(out, item->detail);
        fputs(" from ", out);
    }
    if (item->kind != WHY_SEND && (item->kind != WHY_LOCK_WANTED || item->peer != WHY_ANY_RANK)) {
        why_put_peer(out, item->peer);
    }
    fputs(" on ", out);
    why_put_scope(out, &snapshot->scopes[item->scope]);
}

const char *why_call_of(const why_snapshot *snapshot)
{
    return snapshot->call[0] ? snapshot->call : "MPI";
}

void why_put_state(FILE *out, const why_snapshot *snapshot)
{
    static const char *const phrases[WHY_STATES] = {[WHY_WAITING] = "waiting in ",
                                                    [WHY_POLLING] = "polling in ",
                                                    [WHY_COMPUTING] = "computing outside MPI",
                                                    [WHY_SLEEPING] =
                                                        "asleep or in I/O, outside MPI",
                                                    [WHY_STOPPED] = "stopped",
                                                    [WHY_ENDED] = "gone",
                                                    [WHY_UNREACHABLE] = "unreachable",
                                                    [WHY_SILENT] = "not answering"};
    if (snapshot->has_moved) {
        fputs("moving", out);
        return;
    }
    fputs(phrases[snapshot->state], out);
    opal_common_efa_put_text(out, why_is_stalled(snapshot) ? why_call_of(snapshot) : "");
}
