/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/why/snapshot.h"

static uint32_t next_member(const bool *set, uint32_t size, uint32_t from)
{
    while (from < size && !set[from]) {
        from++;
    }
    return from;
}

/* Two members with a gap between them are no run, since the second may begin a longer one. */
struct why_run why_next_run(const bool *set, uint32_t size, uint32_t from)
{
    struct why_run run = {next_member(set, size, from), 0, 1};
    if (run.first >= size) {
        return run;
    }
    run.length = 1;
    for (uint32_t next; (next = next_member(set, size, why_run_last(run) + 1)) < size;) {
        if (run.length > 1 && next != why_run_last(run) + run.stride) {
            break;
        }
        run.stride = next - why_run_last(run);
        run.length++;
    }
    return run.length == 2 && run.stride > 1 ? (struct why_run){run.first, 1, 1} : run;
}

why_runs why_runs_of(const bool *set, uint32_t size)
{
    why_runs all = {0};
    for (struct why_run run = why_next_run(set, size, 0); run.length > 0;
         run = why_next_run(set, size, why_run_last(run) + 1)) {
        if (all.count == WHY_RUNS_MAX) {
            return (why_runs){0};
        }
        all.runs[all.count++] = run;
    }
    return all;
}

void why_runs_mark(const why_runs *runs, bool *set)
{
    for (const struct why_run *run = runs->runs; run < runs->runs + runs->count; run++) {
        for (uint32_t i = 0; i < run->length; i++) {
            set[run->first + i * run->stride] = true;
        }
    }
}

static bool are_runs_valid(const why_runs *runs, uint32_t size)
{
    bool valid = runs->count <= WHY_RUNS_MAX;
    for (uint32_t i = 0; valid && i < runs->count; i++) {
        const struct why_run *run = &runs->runs[i];
        valid = run->length > 0 && run->stride > 0 &&
                run->first + (uint64_t)(run->length - 1) * run->stride < size;
    }
    return valid;
}

static bool is_rank(int32_t rank, uint32_t size)
{
    return rank >= WHY_UNKNOWN_RANK && rank < (int64_t)size;
}

static bool is_item_valid(const why_item *item, uint32_t size)
{
    return item->kind < WHY_ITEM_KINDS && item->scope < WHY_SCOPES_MAX &&
           is_rank(item->peer, size) &&
           (item->kind != WHY_LOCK_HELD || is_rank(item->detail, size)) &&
           (item->kind != WHY_HINDRANCE || (uint32_t)item->detail < EFAC_HINDRANCES) &&
           (item->kind != WHY_NEIGHBOUR || (uint32_t)item->detail < WHY_STATES);
}

#define IS_TEXT(array) (memchr(array, '\0', sizeof(array)) != NULL)

bool why_snapshot_is_valid(const why_snapshot *snapshot, size_t bytes, uint32_t size)
{
    bool valid = bytes >= sizeof *snapshot && bytes == why_snapshot_size(snapshot->item_count) &&
                 why_has_answered(snapshot) && IS_TEXT(snapshot->host) && IS_TEXT(snapshot->call) &&
                 IS_TEXT(snapshot->caller) && are_runs_valid(&snapshot->needs, size);
    for (size_t i = 0; valid && i < WHY_SCOPES_MAX; i++) {
        const why_scope *scope = &snapshot->scopes[i];
        valid = scope->kind < WHY_SCOPE_KINDS && IS_TEXT(scope->name) &&
                are_runs_valid(&scope->members, size);
    }
    for (size_t i = 0; valid && i < snapshot->item_count; i++) {
        valid = is_item_valid(&snapshot->items[i], size);
    }
    return valid;
}
