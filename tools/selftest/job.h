/* One step of the selftest: a job under mpirun, its line of progress and its place in the report.
 */
#ifndef TOOLS_SELFTEST_JOB_H
#define TOOLS_SELFTEST_JOB_H

#include "core/util/compiler.h"
#include "tools/process.h"
#include "tools/selftest/selftest.h"

#define NOT_USED                                                                                   \
    "Open MPI did not use ompi-efa on every rank. Fix: install it at the same path on each node, " \
    "run eval \"$(" BIN_DIR "/ompi-efa env)\", and set no pml but cm."

enum transport {
    TRANSPORT_OURS,
    TRANSPORT_OFI,
    TRANSPORT_NONE, /* not an MPI program */
};

struct job {
    const char *title;
    enum transport transport;
    unsigned ranks; /* 0 for every node */
    unsigned ranks_per_node;
    bool detailed; /* the ranks say what they use, and the report keeps even a good job's output */
    bool optional; /* its failure is only a warning */
    bool without_coll; /* ompi-efa leaves the collectives to Open MPI */
    const char *program;
    const char *arguments;       /* split at spaces */
    const char *const *verbatim; /* more of them, or NULL */

    struct outcome outcome;
    char *proof;   /* of what carried it */
    char *problem; /* the first, with its fix; NULL while all is well */
};

/* Sets `problem` unless the job ends well. */
void job_run(struct selftest *test, struct job *job);
EFAC_PRINTF(2, 3) void job_blame(struct job *job, const char *format, ...);
/* Reports and frees it. Returns whether it passed. */
bool job_end(struct selftest *test, struct job *job);

#endif
