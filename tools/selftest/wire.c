/* The constants of the wire between the first two nodes, and the AH limit of the first. */
#include <stdlib.h>
#include <string.h>

#include "perf/figure.h"
#include "tools/probe/figures.h"
#include "tools/selftest/job.h"
#include "tools/selftest/report.h"
#include "tools/text.h"

enum figure {
    LATENCY,
    GAP,
    BANDWIDTH,
    PACKET,
    COMMAND,
    PAGE,
    CONSTANTS, /* those above are the model's */
    AH_TIME = CONSTANTS,
    AHS_ADVERTISED,
    AHS_GRANTED,
    AHS_REFUSED,
    AH_DOMAINS,
    AH_ADDRESSES,
    FIGURES
};

static const struct {
    const char *name;
    const char *meaning; /* NULL if it has no row of its own */
} figures[FIGURES] = {
    [LATENCY] = {"latency", "microseconds for one trip (L)"},
    [GAP] = {"gap", "microseconds between a queue pair's work requests (g)"},
    [BANDWIDTH] = {"bandwidth", "GB/s (B)"},
    [PACKET] = {"packet", "microseconds more for the trip of a full packet"},
    [COMMAND] = {"command", "microseconds to register memory"},
    [PAGE] = {"page", "microseconds more for each page registered"},
    [AH_TIME] = {"ah_time", "microseconds to create an address handle"},
    [AHS_ADVERTISED] = {"ahs_advertised", NULL},
    [AHS_GRANTED] = {"ahs_granted", NULL},
    [AHS_REFUSED] = {"ahs_refused", NULL},
    [AH_DOMAINS] = {"ah_domains", NULL},
    [AH_ADDRESSES] = {"ah_addresses", NULL},
};

static double read_figure(struct job *job, const char *name)
{
    char *prefix = text_format(FIGURE_PREFIX "%s=", name);
    const char *line = line_starting(job->outcome.output, prefix);
    double value = line != NULL ? strtod(line + strlen(prefix), NULL) : 0;
    if (line == NULL) {
        job_blame(job, "it gave no figure for %s.", name);
    }
    free(prefix);
    return value;
}

static void print_times(const struct selftest *test, const double values[FIGURES])
{
    report_say("\nbare verbs%s\n", test->software_nodes > 0 ? ", ON THE SOFTWARE DEVICE" : "");
    for (size_t i = 0; figures[i].meaning != NULL; i++) {
        report_say("%10s %14.*f  %s\n", figures[i].name, figure_decimals(values[i]), values[i],
                   figures[i].meaning);
    }
    report_say("Constants: ");
    for (size_t i = 0; i < CONSTANTS; i++) {
        report_say("%s=%.5g%s", figures[i].name, values[i], i + 1 < CONSTANTS ? "," : "\n");
    }
}

static void print_ah_limit(const double values[FIGURES])
{
    bool refused = values[AHS_REFUSED] > 0;
    report_say("Address handles: %s %.0f; the NIC advertises %.0f. Asked for %.0f addresses in "
               "each of %.0f protection domains, it refused %s.\n",
               refused ? "the limit is" : "at least", values[AHS_GRANTED], values[AHS_ADVERTISED],
               values[AH_ADDRESSES], values[AH_DOMAINS],
               refused ? "the next" : "none; more nodes give more addresses to try");
}

void measure_wire(struct selftest *test)
{
    bool one_node = test->nodes == 1;
    double values[FIGURES];
    struct job job = {.title = "the wire's constants",
                      .ranks = one_node ? 2 : test->nodes,
                      .ranks_per_node = one_node ? 2 : 1,
                      .optional = !test->wire_only,
                      .program = "tools/probe/wire-probe",
                      .arguments = ""};
    job_run(test, &job);
    for (size_t i = 0; i < FIGURES; i++) {
        values[i] = read_figure(&job, figures[i].name);
    }
    job.proof = text_format("%s", one_node ? "one NIC to itself" : "between the first two nodes");
    if (job_end(test, &job)) {
        print_times(test, values);
        print_ah_limit(values);
    }
}
