/* SPDX-License-Identifier: BSD-3-Clause */
/* The conclusions and reports of ompi-efa why, from constructed snapshots. */
#include "test/unit/suite.h"

#include "opal/mca/common/efa/common_efa_text.h"
#include "opal/mca/common/efa/why/report.h"

#define SCREEN_LINES 40
#define SCREEN_COLUMNS 240
#define LARGE_JOB 1000

/* A rank that is blocked in a receive from that peer. */
static why_snapshot *receiver(uint32_t rank, uint32_t peer)
{
    why_snapshot *made = efac_alloc_zeroed(why_snapshot_size(WHY_ITEMS_MAX));
    made->is_blocked = true;
    made->needs = (why_runs){1, {{peer, 1, 1}}};
    made->scopes[1] = (why_scope){.kind = WHY_PREDEFINED, .name = "MPI_COMM_WORLD"};
    made->items[made->item_count++] =
        (why_item){WHY_RECEIVE, 1, .is_awaited = true, .peer = (int32_t)peer, .count = 1};
    snprintf(made->call, sizeof made->call, "MPI_Recv");
    snprintf(made->host, sizeof made->host, "node%u", rank / 96);
    return made;
}

/* Ranks 0 and 1 wait for each other, and rank 2 for rank 0. Returns how many are deadlocked. */
static uint32_t prove_after(void (*change)(why_snapshot **before, why_snapshot **after))
{
    why_job job;
    why_snapshot *later[3];
    why_job_init(&job, 3);
    for (uint32_t rank = 0; rank < 3; rank++) {
        job.ranks[rank] = receiver(rank, rank == 0);
        later[rank] = receiver(rank, rank == 0);
    }
    change(job.ranks, later);
    why_prove_deadlock(&job, later);
    uint32_t count = why_count(&job, job.is_deadlocked);
    why_job_clear(&job);
    return count;
}

#define CHANGE(name, statement)                                     \
    static void name(__attribute__((unused)) why_snapshot **before, \
                     __attribute__((unused)) why_snapshot **after)  \
    {                                                               \
        statement;                                                  \
    }

CHANGE(nothing, (void)0)
CHANGE(bystander_moves, after[2]->has_moved = true)
CHANGE(activity_between, after[1]->activity++)
CHANGE(moved_at_first, before[1]->has_moved = true)
CHANGE(unsettled_at_first, before[1]->is_blocked = false)
CHANGE(unsettled_at_last, after[1]->is_blocked = false)
CHANGE(another_call, after[1]->caller[0] = 'x')
CHANGE(no_second_answer, (free(after[1]), after[1] = NULL))
CHANGE(needs_a_mover, (after[2]->has_moved = true, after[1]->needs = (why_runs){1, {{0, 2, 2}}}))
CHANGE(needs_all, (after[2]->has_moved = true, after[1]->needs.count = 0))

TEST(each_condition_of_the_proof_is_needed)
{
    void (*const spoilers[])(why_snapshot **, why_snapshot **) = {
        activity_between, moved_at_first,   unsettled_at_first, unsettled_at_last,
        another_call,     no_second_answer, needs_a_mover,      needs_all};
    assert_int_equal(prove_after(nothing), 3);
    assert_int_equal(prove_after(bystander_moves), 2);
    for (size_t i = 0; i < EFAC_COUNT_OF(spoilers); i++) {
        assert_int_equal(prove_after(spoilers[i]), 0);
    }
}

/* Returns the text, having checked that it fits a screen. Clears the job. */
static char *report_on(why_job *job)
{
    char *text, *json;
    size_t size;
    why_findings *findings = why_find(job);
    FILE *out = why_open_text(&json, &size);
    why_print_json(out, findings);
    fclose(out);
    assert_string_equal(json + size - 3, "]}\n");
    free(json);
    out = why_open_text(&text, &size);
    why_print_text(out, findings);
    fclose(out);
    why_free_findings(findings);
    why_job_clear(job);
    unsigned lines = 0;
    for (const char *line = text; *line; line += strcspn(line, "\n") + 1) {
        assert_in_range(strcspn(line, "\n"), 0, SCREEN_COLUMNS);
        assert_in_range(++lines, 1, SCREEN_LINES);
    }
    return text;
}

TEST(the_cause_among_a_thousand_ranks_comes_first)
{
    why_job job;
    why_job_init(&job, LARGE_JOB);
    for (uint32_t rank = 0; rank < LARGE_JOB; rank++) {
        job.ranks[rank] = receiver(rank, (rank + 1) % LARGE_JOB);
    }
    why_snapshot *guilty = job.ranks[777];
    guilty->items[guilty->item_count++] =
        (why_item){WHY_UNRECEIVED, 1, .peer = 778, .detail = 41, .count = 1};
    char *text = report_on(&job);
    assert_non_null(strstr(text,
                           "stuck.\n- rank 777 on node8 waits in MPI_Recv for tag 0 from rank "
                           "778 on MPI_COMM_WORLD, and holds an unreceived message from it"));
    assert_non_null(strstr(text, "\n  ranks 0-776, 778-999: waiting in MPI_Recv\n"));
    free(text);
}

/* Any snapshot that passes the check may come from the wire. */
static why_snapshot *random_snapshot(uint64_t *seed, uint32_t rank, uint32_t size, bool all_wait)
{
    static const char *const calls[] = {"", "MPI_Recv", "MPI_Barrier", "MPI_Bcast", "MPI_Test"};
    why_snapshot *made = receiver(rank, random_below(seed, size));
    snprintf(made->call, sizeof made->call, "%s", calls[random_below(seed, EFAC_COUNT_OF(calls))]);
    snprintf(made->caller, sizeof made->caller, "app+%u", random_below(seed, 50));
    made->is_finalizing = random_below(seed, 8) == 0;
    made->samples = 20;
    made->samples_waiting = random_below(seed, 21);
    for (uint32_t left = random_below(seed, 5); left > 0; left--) {
        uint8_t kind = (uint8_t)random_below(seed, all_wait ? WHY_HINDRANCE : WHY_ITEM_KINDS);
        made->items[made->item_count++] =
            (why_item){kind,
                       (uint8_t)random_below(seed, 2),
                       kind <= WHY_LOCK_WANTED,
                       random_below(seed, 2),
                       (int32_t)random_below(seed, size + 2) - 2,
                       (int32_t)random_below(seed, 5) - (kind < WHY_HINDRANCE ? 2 : 0),
                       1,
                       8};
    }
    assert_true(why_snapshot_is_valid(made, why_snapshot_size(made->item_count), size));
    made->state = (uint8_t)(all_wait ? WHY_WAITING : random_below(seed, WHY_STATES));
    made->has_moved = !all_wait && random_below(seed, 4) == 0;
    return made;
}

TEST(any_job_fits_a_screen)
{
    for (uint64_t run = 1, seed = 1; run <= 300; run++) {
        why_job job;
        why_job_init(&job, run % 75 < 2 ? LARGE_JOB : 3 + random_below(&seed, 8));
        for (uint32_t rank = 0; rank < job.size; rank++) {
            job.ranks[rank] = random_snapshot(&seed, rank, job.size, run % 2);
        }
        free(report_on(&job));
    }
}

TEST(a_bad_snapshot_is_refused)
{
    for (unsigned fault = 0; fault < 7; fault++) {
        why_snapshot *made = receiver(0, 1);
        made->item_count += fault == 1;
        made->items[0].peer += fault == 2;
        made->items[0].scope = fault == 3 ? WHY_SCOPES_MAX : 1;
        made->needs.runs[0].length += fault == 4;
        made->state = fault == 5 ? WHY_STATES : WHY_WAITING;
        memset(made->scopes[1].name, 'x', WHY_NAME_SIZE - (fault != 6));
        assert_int_equal(why_snapshot_is_valid(made, why_snapshot_size(1), 2), fault == 0);
        free(made);
    }
}

TEST(sets_survive_as_runs)
{
    uint64_t seed = 1;
    for (unsigned run = 0; run < 500; run++) {
        bool set[WHY_RUNS_MAX * 3], copy[sizeof set] = {false};
        for (size_t rank = 0; rank < sizeof set; rank++) {
            set[rank] = random_below(&seed, 2);
        }
        why_runs runs = why_runs_of(set, run % 2 ? WHY_RUNS_MAX : sizeof set);
        why_runs_mark(&runs, copy);
        if (run % 2 || runs.count > 0) {
            assert_memory_equal(set, copy, run % 2 ? WHY_RUNS_MAX : sizeof set);
        }
    }
}

TEST(names_stay_text)
{
    /* A euro sign; then a C1 control, a change of direction, an overlong form and a cut one. */
    static const char name[] = "\xe2\x82\xac\xc2\x9b\xe2\x80\xae\xc0\xaf\xe2\x82";
    char *text;
    size_t size;
    FILE *out = why_open_text(&text, &size);
    opal_common_efa_put_text(out, name);
    opal_common_efa_put_json(out, name);
    fclose(out);
    assert_string_equal(text, "\xe2\x82\xac\\xc2\\x9b\\xe2\\x80\\xae\\xc0\\xaf\\xe2\\x82"
                              "\"\xe2\x82\xac\\u009b\\u202e\\ufffd\\ufffd\\ufffd\\ufffd\"");
    free(text);
}

SUITE("why", cmocka_unit_test(each_condition_of_the_proof_is_needed),
      cmocka_unit_test(the_cause_among_a_thousand_ranks_comes_first),
      cmocka_unit_test(any_job_fits_a_screen), cmocka_unit_test(a_bad_snapshot_is_refused),
      cmocka_unit_test(sets_survive_as_runs), cmocka_unit_test(names_stay_text))
