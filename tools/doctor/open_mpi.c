/* Which Open MPI is on PATH, and whether its ranks load the plugin. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tools/doctor/checks.h"
#include "tools/doctor/findings.h"
#include "tools/process.h"
#include "tools/stats.h"

#define USE_OURS "put the directory of " MPIRUN " first on PATH"
#define USE_OURS_OR_REBUILD USE_OURS ", or rebuild ompi-efa with ./configure --with-ompi=DIR."

enum {
    TIMEOUT_SECONDS = 60,
    QUOTED_BYTES_MAX = 2000
};

/* From "mpirun (Open MPI) 4.1.4"; under some names 4 calls itself OpenRTE. NULL for another MPI. */
static char *version_of(const char *mpirun)
{
    static const char *const marks[] = {"(Open MPI) ", "(OpenRTE) "};
    struct outcome banner =
        process_run((const char *[]){mpirun, "--version", NULL}, TIMEOUT_SECONDS);
    char *version = NULL;
    for (size_t i = 0; i < sizeof(marks) / sizeof(marks[0]) && version == NULL; i++) {
        const char *found = strstr(banner.output, marks[i]);
        if (found != NULL) {
            found += strlen(marks[i]);
            version = text_format("%.*s", (int)strcspn(found, " \n"), found);
        }
    }
    free(banner.output);
    return version;
}

static bool is_same_file(const char *one, const char *other)
{
    char *first = realpath(one, NULL);
    char *second = realpath(other, NULL);
    bool same = first != NULL && second != NULL && strcmp(first, second) == 0;
    free(first);
    free(second);
    return same;
}

/* Returns whether a job is worth trying. */
static bool check_version(const char *mpirun)
{
    char *version = version_of(mpirun);
    bool matches = version != NULL && strcmp(version, BUILT_FOR_OMPI) == 0;
    fact_text("mpirun", mpirun);
    fact_text("version", version != NULL ? version : "");
    if (version == NULL) {
        finding("open-mpi", VERDICT_FAILURE,
                "%s --version does not name Open MPI. Fix: " USE_OURS ".", mpirun);
    } else if (!matches) {
        finding("open-mpi", VERDICT_FAILURE,
                "%s is Open MPI %s, but ompi-efa was built for " BUILT_FOR_OMPI
                ". Fix: " USE_OURS_OR_REBUILD,
                mpirun, version);
    } else if (!is_same_file(mpirun, MPIRUN)) {
        finding("open-mpi", VERDICT_WARNING,
                "%s is Open MPI %s, but not the installation that ompi-efa was built for. "
                "Fix: " USE_OURS_OR_REBUILD,
                mpirun, version);
    } else {
        finding("open-mpi", VERDICT_OK, "%s is Open MPI %s, which ompi-efa was built for.", mpirun,
                version);
    }
    free(version);
    return matches;
}

static void report_job(const struct outcome *job)
{
    uint64_t sends = stats_total(job->output, "shm_sends") + stats_total(job->output, "srd_sends");
    const char *complaint = our_complaint(job->output);
    bool ended_well = job->status == 0 && !job->timed_out;
    fact_number("messages", (int64_t)sends);
    if (ended_well && sends > 0) {
        finding("plugin", VERDICT_OK,
                "it carried the %" PRIu64 " messages of a job of two ranks under --mca mtl efa.",
                sends);
    } else if (complaint != NULL) {
        finding("plugin", VERDICT_FAILURE, "a job of two ranks said: %.*s", line_length(complaint),
                complaint);
    } else if (ended_well || strstr(job->output, "component was not found") != NULL) {
        finding("plugin", VERDICT_FAILURE,
                "Open MPI does not use it, even under --mca mtl efa. Fix: run eval \"$(" BIN_DIR
                "/ompi-efa env)\", and set no pml but cm in OMPI_MCA_pml or an mca-params.conf.");
    } else {
        finding("plugin", VERDICT_FAILURE,
                "a job of two ranks %s:\n%.*s Fix: see that 'mpirun -n 2 hostname' works, then "
                "that 'ompi_info --param mtl efa' lists the plugin.",
                job->timed_out ? "did not end" : "failed", QUOTED_BYTES_MAX, job->output);
    }
}

/* Only a job can tell: ompi_info may list a component that ranks do not find, or do not choose. */
static void check_plugin(const char *mpirun)
{
    char *program = program_of_ours("perf/latency");
    if (access(program, X_OK) != 0) {
        finding("plugin", VERDICT_FAILURE,
                "cannot try it without %s. Fix: install ompi-efa again ('make install').", program);
    } else {
        /* clang-format off */
        const char *argv[] = {
            mpirun, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
            "-n", "2", "--map-by", "ppr:2:node", "--mca", "mpi_yield_when_idle", "1",
            "--mca", "mtl", "efa", "--mca", "mtl_efa_stats", "1",
            program, "-c", "-m", "8:8", "-i", "10", "-x", "0", NULL};
        /* clang-format on */
        struct outcome job = process_run(argv, TIMEOUT_SECONDS);
        report_job(&job);
        free(job.output);
    }
    free(program);
}

void check_open_mpi(void)
{
    char *mpirun = program_on_path("mpirun");
    fact_text("built_for", BUILT_FOR_OMPI);
    if (mpirun == NULL) {
        finding("open-mpi", VERDICT_FAILURE, "there is no mpirun on PATH. Fix: " USE_OURS ".");
    } else if (check_version(mpirun)) {
        check_plugin(mpirun);
    }
    free(mpirun);
}
