/* ompi-efa why: finds a rank of this user's job on this host, and prints the report that it makes.
 */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/util/clock.h"
#include "core/util/error.h"
#include "opal/mca/common/efa/common_efa_text.h"
#include "opal/mca/common/efa/why/local.h"
#include "tools/commands.h"
#include "tools/text.h"

#define GREETING_TIMEOUT_MS 700
#define TIME_LIMIT_US 4900000
#define ANCESTORS_MAX 64

static const char usage[] =
    "Usage: ompi-efa why [--json] [PID]\n\n"
    "Says what a running job of yours is waiting for. Run it on any host that has a rank of it.\n\n"
    "  --json  print one JSON object, with every rank\n"
    "  PID     which job, if there are several: a rank, or the mpirun or daemon that started it\n\n"
    "Exits with 0 after a report, 1 if there is no job or no answer, 2 for bad usage.";

struct rank {
    char socket[WHY_SOCKET_NAME_SIZE + 1];
    unsigned long job;
    unsigned long number;
    pid_t pid;
    bool is_stopped;
};

struct ranks {
    struct rank *all;
    size_t count;
};

/* ---- Finding the job ---- */

static bool descends_from(pid_t pid, pid_t ancestor)
{
    for (unsigned step = 0; step < ANCESTORS_MAX && pid > 0 && pid != ancestor; step++) {
        pid_t parent = 0;
        why_state_of_process(pid, &parent);
        pid = parent;
    }
    return pid == ancestor;
}

/* Returns false unless a process of this user listens there. */
static bool identify(struct rank *rank, const char *name)
{
    snprintf(rank->socket, sizeof rank->socket, "%.*s", line_length(name), name);
    char *rest;
    rank->job = strtoul(name + strlen(WHY_SOCKET_PREFIX), &rest, 10);
    rank->number = strtoul(rest + (*rest == '/'), NULL, 10);
    struct ucred listener;
    int connection = why_connect(rank->socket, &listener);
    if (connection < 0) {
        return false;
    }
    close(connection);
    rank->pid = listener.pid; /* 0 if it is outside our PID namespace */
    why_process_state state = rank->pid ? why_state_of_process(rank->pid, NULL) : WHY_PROCESS_LIVE;
    rank->is_stopped = state == WHY_PROCESS_STOPPED;
    return state != WHY_PROCESS_ENDED;
}

static int by_job_and_number(const void *left, const void *right)
{
    const struct rank *a = left, *b = right;
    return a->job != b->job ? (a->job > b->job) - (a->job < b->job)
                            : (a->number > b->number) - (a->number < b->number);
}

/* The kernel lists a listener with these flags, and each of its connections again with none. */
static struct ranks find_ranks(pid_t ancestor)
{
    struct ranks found = {0};
    size_t capacity = 0;
    FILE *sockets = fopen("/proc/net/unix", "re");
    char line[512];
    while (sockets && fgets(line, sizeof line, sockets)) {
        const char *name = strstr(line, " @" WHY_SOCKET_PREFIX);
        struct rank rank;
        if (name && strstr(line, " 00010000 ") && identify(&rank, name + 2) &&
            (ancestor == 0 || descends_from(rank.pid, ancestor))) {
            found.all = efac_grow(found.all, sizeof rank, &capacity, found.count + 1);
            found.all[found.count++] = rank;
        }
    }
    if (sockets) {
        fclose(sockets);
    }
    if (found.count > 1) {
        qsort(found.all, found.count, sizeof *found.all, by_job_and_number);
    }
    return found;
}

static void list_job(const struct rank *first)
{
    char name[64] = "";
    char *path = text_format("/proc/%d/comm", (int)first->pid);
    FILE *file = fopen(path, "re");
    if (file) {
        name[fread(name, 1, sizeof name - 1, file)] = '\0';
        fclose(file);
    }
    free(path);
    name[line_length(name)] = '\0';
    fprintf(stderr, "  %d: rank %lu of ", (int)first->pid, first->number);
    opal_common_efa_put_text(stderr, name);
    fputc('\n', stderr);
}

/* Returns a rank of the only job, or else says what to do and returns NULL. */
static const struct rank *only_job(struct ranks ranks, pid_t ancestor)
{
    if (ranks.count == 0) {
        fprintf(stderr,
                "ompi-efa why: found no rank of yours %s. Fix: run this as the job's user, on a "
                "host and in a container that has one of its ranks. The job must name efa, be past "
                "MPI_Init, and have its helper thread.\n",
                ancestor ? "that is or descends from that process" : "on this host");
        return NULL;
    }
    if (ranks.all[0].job == ranks.all[ranks.count - 1].job) {
        return ranks.all;
    }
    fputs("ompi-efa why: several jobs of yours run here. Fix: add one of these PIDs.\n", stderr);
    for (size_t i = 0; i < ranks.count; i++) {
        if (i == 0 || ranks.all[i].job != ranks.all[i - 1].job) {
            list_job(&ranks.all[i]);
        }
    }
    return NULL;
}

/* ---- Asking ---- */

/* Returns a connection on which the report will come, or -1. */
static int ask(const struct rank *rank, char request)
{
    struct ucred listener;
    int connection = rank->is_stopped ? -1 : why_connect(rank->socket, &listener);
    if (connection < 0) {
        return -1;
    }
    why_set_timeout(connection, GREETING_TIMEOUT_MS);
    if (send(connection, &request, 1, MSG_NOSIGNAL) != 1 || shutdown(connection, SHUT_WR) != 0 ||
        recv(connection, &request, 1, 0) != 1) {
        close(connection);
        return -1;
    }
    return connection;
}

/* Prints nothing unless the report is whole, which its NUL shows. */
static bool print_report(int connection, uint64_t end_us)
{
    why_set_timeout(connection, (unsigned)((end_us - efac_min(end_us, efac_now_us())) / 1000 + 1));
    FILE *stream = fdopen(connection, "r");
    if (!stream) {
        out_of_memory();
    }
    char *report = NULL;
    ssize_t size = getdelim(&report, &(size_t){0}, '\0', stream);
    bool is_whole = size > 0 && report[size - 1] == '\0';
    fputs(is_whole ? report : "", stdout);
    free(report);
    fclose(stream);
    return is_whole;
}

/* Any of them will do, and the one that PID names may be stopped. */
static struct ranks ranks_of_job(unsigned long id)
{
    struct ranks job = find_ranks(0);
    size_t kept = 0;
    for (size_t i = 0; i < job.count; i++) {
        if (job.all[i].job == id) {
            job.all[kept++] = job.all[i];
        }
    }
    job.count = kept;
    return job;
}

static bool explain(struct ranks job, char request)
{
    uint64_t end_us = efac_now_us() + TIME_LIMIT_US;
    size_t stopped = 0;
    for (size_t i = 0; i < job.count && efac_now_us() < end_us; i++) {
        int connection = ask(&job.all[i], request);
        if (connection >= 0 && print_report(connection, end_us)) {
            return true;
        }
        stopped += job.all[i].is_stopped;
    }
    if (stopped > 0 && stopped == job.count) {
        fprintf(
            stderr,
            "ompi-efa why: every rank of the job on this host is stopped, such as rank %lu with "
            "PID %d. Fix: resume them with kill -CONT, or ask on another host.\n",
            job.all[0].number, (int)job.all[0].pid);
    } else {
        fputs("ompi-efa why: no rank on this host has answered; the job may be ending. Fix: ask "
              "again, or on another host.\n",
              stderr);
    }
    return false;
}

static bool parse_pid(const char *text, pid_t *pid)
{
    char *end;
    errno = 0;
    long value = strtol(text, &end, 10);
    *pid = (pid_t)value;
    return errno == 0 && end[strspn(end, " \t\r\n")] == '\0' && value > 0 && value <= INT_MAX;
}

int command_why(int argc, char **argv)
{
    char request = WHY_ASK_FOR_TEXT;
    pid_t pid = 0;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--json") == 0) {
            request = WHY_ASK_FOR_JSON;
        } else if (strcmp(argv[i], "--help") == 0) {
            puts(usage);
            return EXIT_SUCCESS;
        } else if (pid != 0 || !parse_pid(argv[i], &pid)) {
            fprintf(stderr,
                    "ompi-efa why: unexpected argument '%s'. Fix: see 'ompi-efa why --help'.\n",
                    argv[i]);
            return EXIT_USAGE;
        }
    }
    struct ranks named = find_ranks(pid);
    bool answered = false;
    const struct rank *chosen = only_job(named, pid);
    if (chosen) {
        struct ranks job = ranks_of_job(chosen->job);
        answered = explain(job, request);
        free(job.all);
    }
    free(named.all);
    return answered ? EXIT_SUCCESS : EXIT_FAILURE;
}
