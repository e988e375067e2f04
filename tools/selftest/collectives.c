/* perf/collective on every node, with coll/efa on and off in turn. */
#include <stdlib.h>
#include <string.h>

#include "tools/selftest/figures.h"
#include "tools/selftest/proof.h"
#include "tools/selftest/report.h"
#include "tools/text.h"

enum {
    RANKS_PER_NODE = 4,
    CALLS = 100,
    QUICK_CALLS = 3
};

/* Operations and bytes, as the program takes and prints them. A barrier ignores its bytes. */
static const char *const cases[] = {"barrier:4",      "bcast:8",          "bcast:262144",
                                    "reduce:8",       "reduce:262144",    "allreduce:8",
                                    "allreduce:4096", "allreduce:262144", "allgather:8",
                                    "allgather:4096", "alltoall:8"};

unsigned collective_steps(const struct selftest *test)
{
    return 2 * rounds_of(test);
}

static char *list_cases(unsigned calls)
{
    char *list = text_format("%s", "");
    for (size_t i = 0; i < EFAC_COUNT_OF(cases); i++) {
        char *longer = text_format("%s%s:%u ", list, cases[i], calls);
        free(list);
        list = longer;
    }
    return list;
}

static void read_times(struct job *job, struct figures *figures)
{
    for (size_t i = 0; i < EFAC_COUNT_OF(cases); i++) {
        char *prefix = text_format("%s ", cases[i]);
        const char *line = line_starting(job->outcome.output, prefix);
        figures->value[i][figures->rounds] = line ? strtod(line + strlen(prefix), NULL) : 0;
        if (figures->value[i][figures->rounds] <= 0) {
            job_blame(job, "it gave no figure for %s.", cases[i]);
        }
        free(prefix);
    }
}

static bool time_round(struct selftest *test, bool is_on, struct figures *figures)
{
    unsigned calls = test->quick ? QUICK_CALLS : CALLS;
    char *title = text_format("collectives: coll/efa %s, round %u", is_on ? "on" : "off",
                              figures->rounds + 1);
    char *arguments = list_cases(calls);
    struct job job = {.title = title,
                      .transport = TRANSPORT_OURS,
                      .ranks = RANKS_PER_NODE * test->nodes,
                      .ranks_per_node = RANKS_PER_NODE,
                      .without_coll = !is_on,
                      .program = "perf/collective",
                      .arguments = arguments};
    job_run(test, &job);
    job.optional = job.problem == NULL; /* the user's settings may leave coll/efa out */
    prove_collectives(&job, (uint64_t)calls * job.ranks);
    read_times(&job, figures);
    bool passed = job_end(test, &job);
    figures->rounds += passed;
    free(arguments);
    free(title);
    return passed;
}

void time_collectives(struct selftest *test)
{
    struct figures on = {0}, off = {0};
    bool works = true;
    for (unsigned turn = 0; turn < collective_steps(test); turn++) {
        if (works) {
            works = time_round(test, turn % 2 == 0, turn % 2 == 0 ? &on : &off);
        } else {
            test->steps_begun++;
        }
    }
    report_say("\ncollectives of %u ranks (microseconds; lower is better)%s\n%18s %14s %14s %14s\n",
               RANKS_PER_NODE * test->nodes,
               test->software_nodes > 0 ? ", ON THE SOFTWARE DEVICE" : "", "operation:bytes",
               "coll/efa on", "off", "ratio");
    for (unsigned i = 0; i < EFAC_COUNT_OF(cases); i++) {
        report_say("%18s", cases[i]);
        print_comparison(test, &on, &off, i);
    }
}
