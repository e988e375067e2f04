/* SPDX-License-Identifier: BSD-3-Clause */
/* A survey is one *round* of questions, and a second if the first shows what may be a deadlock. */
#include "opal/mca/common/efa/why/survey.h"

#include "core/util/clock.h"
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/why/neighbours.h"
#include "opal/mca/common/efa/why/observer.h"

/* A rank that computes takes up to a second to see a question, and over half of one to answer. */
#define FIRST_ROUND_US 2400000
#define SECOND_ROUND_US 1300000
/* A question is repeated on the next rail. */
#define REPEAT_US 800000

why_last_check why_checked;

/* ---- Answering ---- */

static void note_check(const why_header *question, const why_snapshot *answer)
{
    if (question->type == WHY_OWN_QUESTION && question->rank != OPAL_PROC_MY_NAME.vpid) {
        why_checked.at_us = efac_now_us();
        why_checked.was_blocked = answer->is_blocked && !answer->has_moved;
        if (question->rank < OPAL_PROC_MY_NAME.vpid) {
            why_checked.lower_rank_at_us = why_checked.at_us;
        }
    }
}

/* A question that comes during the watch gets a snapshot of its own, as a proof requires. */
bool why_answer_questions(void)
{
    efac_list questions;
    efac_list_init(&questions);
    for (why_letter *letter;
         (letter = why_mail_take(WHY_QUESTION)) || (letter = why_mail_take(WHY_OWN_QUESTION));) {
        efac_list_append(&questions, &letter->link);
    }
    if (efac_list_empty(&questions)) {
        return false;
    }
    why_snapshot *snapshot = why_observe();
    EFAC_LIST_FOREACH_SAFE (link, &questions) {
        why_letter *letter = EFAC_CONTAINER(link, why_letter, link);
        why_header answer = {WHY_ANSWER, 0, letter->header.serial, letter->header.rail};
        if (!why_is_closing) {
            why_mail_send(letter->header.rank, answer, snapshot,
                          why_snapshot_size(snapshot->item_count));
        }
        note_check(&letter->header, snapshot);
        free(letter);
    }
    free(snapshot);
    return true;
}

/* ---- Asking ---- */

typedef struct survey_round {
    uint32_t size;
    why_header question;
    why_snapshot **answers;
    bool *is_expected;
    struct silence {
        uint8_t state; /* why_state */
        int32_t pid;
    } * silences; /* what is known of each rank, should it not answer */
} survey_round;

static void take_answer(survey_round *now, const why_letter *letter)
{
    const why_snapshot *snapshot = (const why_snapshot *)letter->body;
    uint32_t rank = letter->header.rank;
    if (letter->header.serial != now->question.serial || now->answers[rank] ||
        !why_snapshot_is_valid(snapshot, letter->size, now->size)) {
        return;
    }
    now->answers[rank] = memcpy(efac_alloc_zeroed(letter->size), snapshot, letter->size);
    now->is_expected[rank] = false;
    WHY_FOREACH_ITEM (item, snapshot) {
        if (item->kind == WHY_NEIGHBOUR && item->peer >= 0 && item->detail >= WHY_STOPPED) {
            now->silences[item->peer] =
                (struct silence){(uint8_t)item->detail, (int32_t)item->count};
            now->is_expected[item->peer] = false;
        }
    }
}

/* Another rail may still reach a rank that one did not. */
static void take_receipt(survey_round *now, const why_header *receipt)
{
    int status = -(int)receipt->serial;
    if (now->is_expected[receipt->rank] && efac_failure_is_an_end(status)) {
        now->silences[receipt->rank].state = WHY_ENDED;
        now->is_expected[receipt->rank] = false;
    } else if (now->is_expected[receipt->rank] && status != -FI_EAGAIN) {
        now->silences[receipt->rank].state = WHY_UNREACHABLE;
    }
}

static void read_mail(survey_round *now)
{
    for (why_letter *letter; (letter = why_mail_take(WHY_ANSWER)); free(letter)) {
        take_answer(now, letter);
    }
    for (why_letter *letter; (letter = why_mail_take(WHY_RECEIPT)); free(letter)) {
        take_receipt(now, &letter->header);
    }
}

static void ask_expected(survey_round *now, uint64_t end_us)
{
    for (uint32_t rank = 0; rank < now->size && efac_now_us() < end_us; rank++) {
        if (now->is_expected[rank] && !why_mail_send(rank, now->question, NULL, 0)) {
            now->silences[rank].state = why_mail_is_local(rank) ? WHY_SILENT : WHY_UNREACHABLE;
        }
    }
    now->question.rail++;
}

static void run_round(survey_round *now, uint64_t length_us)
{
    static uint32_t serial;
    now->question.serial = ++serial;
    now->question.rail = 0;
    why_mail_discard(WHY_RECEIPT);
    uint64_t end_us = efac_now_us() + length_us;
    for (uint64_t ask_at_us = 0;
         memchr(now->is_expected, true, now->size) && efac_now_us() < end_us && !why_is_closing;
         read_mail(now)) {
        if (efac_now_us() >= ask_at_us) {
            ask_expected(now, end_us);
            ask_at_us = efac_now_us() + REPEAT_US;
        } else if (!why_answer_questions()) {
            why_mail_wait(efac_min(ask_at_us, end_us));
        }
    }
}

static void fill_in_silent_ranks(why_job *job, const struct silence *silences)
{
    for (uint32_t rank = 0; rank < job->size; rank++) {
        if (!job->ranks[rank]) {
            job->ranks[rank] = efac_alloc_zeroed(sizeof(why_snapshot));
            job->ranks[rank]->state = silences[rank].state ? silences[rank].state : WHY_SILENT;
            job->ranks[rank]->pid = silences[rank].pid;
            why_find_host(rank, job->ranks[rank]->host);
        }
    }
}

static bool may_be_deadlocked(const why_job *job)
{
    why_graph graph;
    why_graph_init(&graph, job);
    bool may = why_has_hopeless_rank(&graph);
    why_graph_clear(&graph);
    return may;
}

void why_survey(why_job *job, why_letter_type type)
{
    uint32_t size = opal_common_efa_job_size();
    why_job_init(job, size);
    survey_round now = {size,
                        {.type = type},
                        job->ranks,
                        why_new_set(job),
                        efac_alloc_zeroed(size * sizeof(struct silence))};
    memset(now.is_expected, true, size);
    run_round(&now, FIRST_ROUND_US);
    fill_in_silent_ranks(job, now.silences);
    if (may_be_deadlocked(job)) {
        for (uint32_t rank = 0; rank < size; rank++) {
            now.is_expected[rank] = why_is_stalled(job->ranks[rank]);
        }
        now.answers = efac_alloc_zeroed(size * sizeof(void *));
        run_round(&now, SECOND_ROUND_US);
        why_prove_deadlock(job, now.answers);
        free((void *)now.answers);
    }
    free(now.is_expected);
    free(now.silences);
}
