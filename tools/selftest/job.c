#include "tools/selftest/job.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/selftest/report.h"
#include "tools/stats.h"
#include "tools/text.h"

#define PLAIN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=:,./"

struct command {
    char **words; /* ends with NULL */
    size_t count;
};

/* Takes the word over. */
static void add(struct command *command, char *word)
{
    command->words = reallocarray(command->words, command->count + 2, sizeof(char *));
    if (command->words == NULL) {
        out_of_memory();
    }
    command->words[command->count++] = word;
    command->words[command->count] = NULL;
}

static void add_each(struct command *command, const char *const *words)
{
    for (; words != NULL && *words != NULL; words++) {
        add(command, text_format("%s", *words));
    }
}

static void add_split(struct command *command, const char *text)
{
    while (*text != '\0') {
        int length = (int)strcspn(text, " ");
        add(command, text_format("%.*s", length, text));
        text += length + (text[length] == ' ');
    }
}

/* mpirun forwards only its own variables to other nodes. */
static void forward_variables(struct command *command)
{
    if (VERBS_LIBDIR[0] != '\0' && getenv("LD_LIBRARY_PATH") != NULL) {
        add_split(command, "-x LD_LIBRARY_PATH");
    }
    for (char **entry = environ; *entry != NULL; entry++) {
        if (line_starts(*entry, "FI_")) {
            add_each(command, (const char *[]){"-x", *entry, NULL});
        }
    }
}

/* On one node, shared memory is turned off so that the device still carries the job. */
static void choose_transport(struct command *command, const struct job *job, bool one_node)
{
    if (job->transport == TRANSPORT_OURS) {
        add_split(command, "--mca mtl efa --mca mtl_efa_stats 1");
        add_split(command, one_node ? "--mca mtl_efa_shm 0" : "");
        add_split(command, job->without_coll ? "-x OMPI_MCA_ompi_coll=^efa" : "");
        add_split(command, job->detailed ? "--mca mtl_efa_verbose 1" : "");
    } else if (job->transport == TRANSPORT_OFI) {
        add_split(command, "--mca pml cm --mca mtl ofi --mca btl self "
                           "--mca mtl_ofi_provider_include efa "
                           "--mca mtl_ofi_verbose 1 --mca mtl_base_verbose 10");
        add_split(command, one_node ? "-x FI_EFA_ENABLE_SHM_TRANSFER=0" : "");
    }
}

/* Our programs are linked with the Open MPI of the build, so PATH has no say. */
static struct command compose(const struct selftest *test, const struct job *job)
{
    struct command command = {0};
    add(&command, text_format("%s", MPIRUN));
    add_each(&command, test->mpirun_arguments);
    add_split(&command, "--allow-run-as-root --oversubscribe --rank-by slot --map-by");
    add(&command, text_format("ppr:%u:node", job->ranks_per_node));
    if (job->ranks > 0) {
        add_split(&command, "-n");
        add(&command, text_format("%u", job->ranks));
    }
    forward_variables(&command);
    choose_transport(&command, job, test->nodes == 1);
    add(&command,
        job->program[0] == '/' ? text_format("%s", job->program) : program_of_ours(job->program));
    add_split(&command, job->arguments);
    add_each(&command, job->verbatim);
    return command;
}

/* Quoted, so that it can be pasted into a shell. */
static void append_word(const char *word)
{
    if (*word != '\0' && word[strspn(word, PLAIN_CHARACTERS)] == '\0') {
        report_append(" %s", word);
        return;
    }
    report_append(" '");
    for (const char *quote; (quote = strchr(word, '\'')); word = quote + 1) {
        report_append("%.*s'\\''", (int)(quote - word), word);
    }
    report_append("%s'", word);
}

void job_blame(struct job *job, const char *format, ...)
{
    if (job->problem == NULL) {
        va_list arguments;
        va_start(arguments, format);
        job->problem = text_format_list(format, arguments);
        va_end(arguments);
    }
}

static void explain_failure(const struct selftest *test, struct job *job)
{
    const char *output = job->outcome.output;
    const char *complaint = our_complaint(output);
    const char *failed_check = line_starting(output, "FAILED: ");
    if (job->outcome.timed_out) {
        job_blame(job,
                  "it did not end in %u s. Fix: see that the security group allows all traffic "
                  "from and to itself; if the job was only slow, raise --timeout.",
                  test->timeout_seconds);
    } else if (job->transport == TRANSPORT_OFI) {
        job_blame(job, "mtl/ofi did not run, so there is nothing to compare with. Fix: see that "
                       "'ompi_info' lists it, and that 'fi_info -p efa' works on the nodes.");
    } else if (job->transport == TRANSPORT_NONE) {
        job_blame(job, "mpirun failed. Fix: see that 'mpirun hostname' works with the same "
                       "arguments.");
    } else if (complaint != NULL && failed_check != NULL) {
        job_blame(job, "%.*s\n        %.*s", line_length(failed_check), failed_check,
                  line_length(complaint), complaint);
    } else if (complaint != NULL) {
        job_blame(job, "%.*s", line_length(complaint), complaint);
    } else if (strstr(output, "component was not found") != NULL ||
               strstr(output, "not using the efa MTL") != NULL) {
        job_blame(job, NOT_USED);
    } else if (failed_check != NULL) {
        job_blame(job, "%.*s", line_length(failed_check), failed_check);
    } else {
        job_blame(job, "it exited with status %d.", job->outcome.status);
    }
}

static void close_report_early(const char *output)
{
    report_say("\nINTERRUPTED. The report has the jobs so far.\n");
    report_append("%s", output);
    report_close();
}

void job_run(struct selftest *test, struct job *job)
{
    report_say("[%2u/%u] %-38s ", ++test->steps_begun, test->steps, job->title);
    struct command command = compose(test, job);
    report_append("\n-- Step %u: %s\n$", test->steps_begun, job->title);
    for (size_t i = 0; i < command.count; i++) {
        append_word(command.words[i]);
    }
    report_append("\n");
    process_on_interrupt(close_report_early);
    job->outcome = process_run((const char *const *)command.words, test->timeout_seconds);
    for (size_t i = 0; i < command.count; i++) {
        free(command.words[i]);
    }
    free(command.words);
    if (job->outcome.status != 0 || job->outcome.timed_out) {
        explain_failure(test, job);
    }
}

bool job_end(struct selftest *test, struct job *job)
{
    bool passed = job->problem == NULL;
    const char *complaint = our_complaint(job->outcome.output);
    if (passed && complaint != NULL) {
        test->warnings++;
        report_say("warning %5.1f s  %s\n        %.*s\n", job->outcome.seconds, job->proof,
                   line_length(complaint), complaint);
    } else if (passed) {
        report_say("ok      %5.1f s  %s\n", job->outcome.seconds, job->proof);
    } else {
        /* A fault of mtl/ofi is not ours. */
        bool ours = job->transport != TRANSPORT_OFI && !job->optional;
        test->failures += ours;
        test->warnings += !ours;
        report_say("%s %5.1f s\n        %s\n        The report's appendix has its output.\n",
                   ours ? "FAILED " : "warning", job->outcome.seconds, job->problem);
    }
    if (!passed || complaint != NULL || job->detailed) {
        report_append("%s", job->outcome.output);
    }
    free(job->outcome.output);
    free(job->proof);
    free(job->problem);
    return passed;
}
