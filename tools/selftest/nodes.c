/* The doctor on each node. It also tells how many there are, and whether their NICs are real. */
#include <stdlib.h>
#include <string.h>

#include "tools/emulation.h"
#include "tools/selftest/job.h"
#include "tools/selftest/report.h"
#include "tools/text.h"

#define SIZE_MARK "nodes: "
#define END_MARK "exit status "

/* The nodes' lines arrive mixed, so each carries its rank. The shell ends well whatever the doctor
 * finds, since mpirun would otherwise kill the others. */
static const char script[] =
    "echo \"" SIZE_MARK "$OMPI_COMM_WORLD_SIZE\"; "
    "{ \"$0\" doctor --no-mpi; echo \"" END_MARK "$?\"; } 2>&1 | "
    "while IFS= read -r line; do printf \"%s\\n\" \"node $OMPI_COMM_WORLD_RANK: $line\"; done";

static char *lines_of_node(const char *output, unsigned node)
{
    char *prefix = text_format("node %u: ", node);
    int skip = (int)strlen(prefix);
    char *lines = text_format("%s", "");
    for (const char *line = output; (line = line_starting(line, prefix)); line = line_after(line)) {
        char *longer = text_format("%s%.*s\n", lines, line_length(line) - skip, line + skip);
        free(lines);
        lines = longer;
    }
    free(prefix);
    return lines;
}

/* The terminal gets the heading and the problems; a finding's further lines are indented. */
static void show_findings(const char *findings)
{
    bool shown = true;
    for (const char *line = findings; line != NULL; line = line_after(line)) {
        if (line != findings && line[0] != ' ') {
            shown = line_starts(line, "warning ") || line_starts(line, "failure ");
        }
        (shown ? report_say : report_record)("%.*s\n", line_length(line), line);
    }
}

static void judge_node(struct selftest *test, unsigned node, const char *findings)
{
    report_say("\nNode %u: ", node + 1);
    show_findings(findings);
    if (line_starting(findings, "Failures: ") == NULL) {
        report_say("FAILED: the doctor did not finish there. Fix: install ompi-efa at the same "
                   "path on each node.\n");
        test->failures++;
        return;
    }
    test->failures += line_starting(findings, "failure ") != NULL;
    test->warnings += line_starting(findings, "warning ") != NULL;
    if (strstr(findings, EMULATED_MARK) != NULL) {
        test->software_nodes++;
    } else if (line_starting(findings, "ok       nic ") != NULL) {
        test->hardware_nodes++;
    }
}

void examine_nodes(struct selftest *test)
{
    char *self = program_self();
    struct job job = {.title = "the doctor on each node",
                      .transport = TRANSPORT_NONE,
                      .ranks_per_node = 1,
                      .program = "/bin/sh",
                      .arguments = "-c",
                      .verbatim = (const char *[]){script, self, NULL}};
    job_run(test, &job);
    free(self);
    const char *size = line_starting(job.outcome.output, SIZE_MARK);
    unsigned nodes = size != NULL ? (unsigned)strtoul(size + strlen(SIZE_MARK), NULL, 10) : 0;
    if (nodes == 0) {
        job_blame(&job, "no node answered. Fix: give mpirun no argument that changes or redirects "
                        "the ranks' output.");
    }
    job.proof = text_format("%u node%s answered", nodes, nodes == 1 ? "" : "s");
    char *output = text_format("%s", job.outcome.output);
    test->nodes = job_end(test, &job) ? nodes : 0;
    for (unsigned node = 0; node < test->nodes; node++) {
        char *findings = lines_of_node(output, node);
        judge_node(test, node, findings);
        free(findings);
    }
    free(output);
}
