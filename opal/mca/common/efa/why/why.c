/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/why/why.h"

#include "core/util/clock.h"
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"
#include "opal/mca/common/efa/why/local.h"
#include "opal/mca/common/efa/why/neighbours.h"
#include "opal/mca/common/efa/why/observer.h"
#include "opal/mca/common/efa/why/report.h"
#include "opal/mca/common/efa/why/summary.h"
#include "opal/mca/common/efa/why/survey.h"
#include "opal/mca/common/efa/why/tripwire.h"

#include <unistd.h>

#define WRITE_TIMEOUT_MS 500
/* Idle ranks start their checks one after another, so that the first spares the others theirs. */
#define STAGGER_US 20000
/* An idle rank checks after 1, 2, 4 and so on keepalive intervals, and then at every so many. */
#define INTERVALS_PER_CHECK_MAX 16

static struct {
    pthread_t thread;
    pid_t process; /* in which the thread runs, or 0 */
    bool summarizes;
    uint64_t interval_us;
    uint64_t idle_activity;
    unsigned idle_intervals; /* in a row, with that activity */
    uint64_t check_at_us;    /* UINT64_MAX if none is planned */
    bool has_reported;       /* any rank has */
    char *summary;
} service;

static atomic_bool has_been_idle;

/* ---- Reports ---- */

static void send_report(int connection, const why_findings *findings, bool as_json)
{
    char *text;
    size_t size;
    FILE *out = why_open_text(&text, &size);
    (as_json ? why_print_json : why_print_text)(out, findings);
    fclose(out);
    why_set_timeout(connection, WRITE_TIMEOUT_MS);
    send(connection, text, size + 1, MSG_NOSIGNAL); /* the NUL shows that it is whole */
    close(connection);
    free(text);
}

/* A rank that can never go on prints its counters now: a launcher that is killed may drop them. */
static void note_reports(void)
{
    for (why_letter *letter; (letter = why_mail_take(WHY_REPORTED)); free(letter)) {
        service.has_reported = true;
        if (letter->header.serial) {
            opal_common_efa_print_last_stats();
        }
    }
}

/* Two ranks may prove a deadlock at once, but then the higher has had the lower's questions. */
static void report_deadlock_once(const why_findings *findings, uint64_t since_us)
{
    note_reports();
    if (service.has_reported || why_checked.lower_rank_at_us >= since_us) {
        return;
    }
    service.has_reported = true;
    char *text;
    size_t size;
    FILE *out = why_open_text(&text, &size);
    fprintf(out, "ompi-efa: rank %u on %s: ", (unsigned)OPAL_PROC_MY_NAME.vpid,
            opal_process_info.nodename);
    why_put_verdict(out, findings);
    fputs(" It is left running. Fix: run 'ompi-efa why' on this host for every rank's state, and "
          "correct the program.\n",
          out);
    why_put_findings(out, findings, WHY_CONSEQUENCE);
    fclose(out);
    IGNORED ssize_t written =
        write(STDERR_FILENO, text, size); /* the program may hold stdio's lock */
    free(text);
    const why_job *job = findings->job;
    for (uint32_t rank = 0; rank < job->size; rank++) {
        bool is_done = job->is_deadlocked[rank] || job->ranks[rank]->is_finalizing;
        why_mail_send(rank, (why_header){.type = WHY_REPORTED, .serial = is_done}, NULL, 0);
    }
}

/* One survey serves every command that has come by its end. */
static void survey_and_report(why_letter_type type)
{
    uint64_t start_us = efac_now_us();
    why_job job;
    why_survey(&job, type);
    why_findings *findings = why_find(&job);
    for (why_letter *letter; !why_is_closing && (letter = why_mail_take(WHY_COMMAND));) {
        send_report(letter->connection, findings, letter->header.serial == WHY_ASK_FOR_JSON);
        free(letter);
    }
    if (type == WHY_OWN_QUESTION && findings->verdict == WHY_DEADLOCK) {
        report_deadlock_once(findings, start_us);
    }
    why_free_findings(findings);
    why_job_clear(&job);
}

/* ---- Checking for a deadlock ---- */

static void note_idleness(void)
{
    has_been_idle = true;
    why_mail_wake();
}

static void plan_check(void)
{
    efac_guest_enter(opal_common_efa_endpoint);
    uint64_t activity = efac_activity(opal_common_efa_endpoint);
    efac_guest_leave(opal_common_efa_endpoint);
    why_note_activity(activity);
    unsigned count = activity == service.idle_activity ? service.idle_intervals + 1 : 1;
    service.idle_activity = activity;
    service.idle_intervals = count;
    if ((count & (count - 1)) == 0 || count % INTERVALS_PER_CHECK_MAX == 0) {
        uint32_t size = opal_common_efa_job_size();
        uint64_t spread_us = efac_min((size_t)size * STAGGER_US, service.interval_us / 2);
        service.check_at_us = efac_now_us() + spread_us * OPAL_PROC_MY_NAME.vpid / size;
    }
}

/* Troubles the other ranks only if this one is blocked, and none has just found it so. */
static void check_for_deadlock(void)
{
    service.check_at_us = UINT64_MAX;
    note_reports();
    if (service.has_reported ||
        (why_checked.was_blocked && efac_now_us() - why_checked.at_us < service.interval_us)) {
        return;
    }
    why_snapshot *own = why_observe();
    bool is_suspect = own->is_blocked && !own->has_moved && !own->is_finalizing;
    free(own);
    if (is_suspect && !why_mail_has(WHY_OWN_QUESTION)) {
        survey_and_report(WHY_OWN_QUESTION);
    }
}

/* ---- The thread ---- */

static void *serve(IGNORED void *argument)
{
    while (!why_is_closing) {
        note_reports();
        if (atomic_exchange(&has_been_idle, false)) {
            plan_check();
        } else if (why_mail_has(WHY_COMMAND)) {
            survey_and_report(WHY_QUESTION);
        } else if (why_answer_questions()) {
            continue;
        } else if (efac_now_us() >= service.check_at_us) {
            check_for_deadlock();
        } else {
            why_mail_discard(WHY_ANSWER);
            why_mail_discard(WHY_RECEIPT);
            why_mail_wait(service.check_at_us);
        }
    }
    why_mail_discard(WHY_COMMAND);
    service.summary = service.summarizes ? why_gather_summary() : NULL;
    return NULL;
}

void why_prepare(efac_config *config)
{
    config->callbacks.sample = why_take_sample;
    config->callbacks.idle = note_idleness;
    config->callbacks.datagram_arrived = why_mail_take_datagram;
    why_publish_process();
}

void why_start(const efac_config *config, bool summarizes)
{
    memset(&service, 0, sizeof service);
    service.summarizes = summarizes;
    service.interval_us = UINT64_C(1000) * config->keepalive_interval_ms;
    service.check_at_us = UINT64_MAX;
    why_checked = (why_last_check){0};
    why_is_closing = false;
    why_init_tripwire();
    if (summarizes) {
        why_begin_summary();
    }
    if (why_mail_open(config->expect_remote_peers) &&
        efac_thread_start(&service.thread, "efa-why", serve, NULL) == 0) {
        service.process = getpid();
    } else {
        why_mail_close();
    }
}

/* A forked child has no such thread. */
char *why_stop(void)
{
    if (service.process != getpid()) {
        return NULL;
    }
    why_is_closing = true;
    why_mail_wake();
    pthread_join(service.thread, NULL);
    why_mail_close();
    service.process = 0;
    return service.summary;
}
