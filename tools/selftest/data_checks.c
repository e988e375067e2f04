/* The MPI suites of test/mpi, on two ranks of every node. */
#include <stdlib.h>

#include "tools/selftest/proof.h"
#include "tools/text.h"

/* The cases left out meet through files, and nodes may share none. */
#define TWO_SIDED "^sleeping-sender/* ^counters/messages ^modes/ssend-waits ^world/strangers"

static const struct data_check {
    const char *title;
    bool one_sided;
    const char *cases;
    const char *quick_cases;
} checks[] = {
    {"data: two-sided", false, TWO_SIDED,
     "modes/standard modes/synchronous matching/order memory/new-pages world/alltoall"},
    {"data: random programs of messages", false, "model/*", NULL},
    {"data: one-sided", true, "epochs/* atomics/* reductions/* sync/*/create pressure/flood/create",
     "epochs/fence/* epochs/sizes/create atomics/fetch-and-op/create"},
};

static const char *cases_of(const struct selftest *test, const struct data_check *check)
{
    return test->quick ? check->quick_cases : check->cases;
}

unsigned data_check_steps(const struct selftest *test)
{
    unsigned steps = 0;
    for (size_t i = 0; i < EFAC_COUNT_OF(checks); i++) {
        steps += cases_of(test, &checks[i]) != NULL;
    }
    return steps;
}

/* mpi-tests holds each case to its link, and must be told which ranks share memory. */
static char *arguments_of(const struct selftest *test, const struct data_check *check)
{
    bool grouped = !check->one_sided && test->nodes > 1;
    return text_format("%s%s", grouped ? "--shm-group 2 " : "", cases_of(test, check));
}

static bool run_check(struct selftest *test, const struct data_check *check)
{
    char *arguments = arguments_of(test, check);
    struct job job = {.title = check->title,
                      .ranks = 2 * test->nodes,
                      .ranks_per_node = 2,
                      .detailed = true,
                      .program = check->one_sided ? "test/mpi/window-tests" : "test/mpi/mpi-tests",
                      .arguments = arguments};
    job_run(test, &job);
    if (check->one_sided) {
        prove_one_sided(&job, 3, 1);
    } else {
        prove_messages(&job, job.ranks);
    }
    const char *summary = line_holding(job.outcome.output, " cases passed");
    if (summary == NULL) {
        job_blame(&job, "it ended without saying that its cases passed.");
    } else {
        char *proof = text_format("%.*s; %s", line_length(summary), summary, job.proof);
        free(job.proof);
        job.proof = proof;
    }
    free(arguments);
    return job_end(test, &job);
}

bool run_data_checks(struct selftest *test)
{
    bool passed = true;
    for (size_t i = 0; i < EFAC_COUNT_OF(checks); i++) {
        if (cases_of(test, &checks[i]) != NULL) {
            passed &= run_check(test, &checks[i]);
        }
    }
    return passed;
}
