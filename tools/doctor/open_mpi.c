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
    ARGUMENTS_MAX = 40,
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

/* Returns whether the plugin carried it. */
static bool report_job(const struct outcome *job)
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
                "/ompi-efa env)\".");
    } else {
        finding("plugin", VERDICT_FAILURE,
                "a job of two ranks %s:\n%.*s Fix: see that 'mpirun -n 2 hostname' works, then "
                "that 'ompi_info --param mtl efa' lists the plugin.",
                job->timed_out ? "did not end" : "failed", QUOTED_BYTES_MAX, job->output);
    }
    return ended_well && sends > 0;
}

/* Two ranks of this host, with their counters. `rest` has the program, and ends with NULL. */
static struct outcome run_job(const char *mpirun, const char *const rest[])
{
    /* clang-format off */
    const char *argv[ARGUMENTS_MAX + 1] = {
        mpirun, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
        "-n", "2", "--map-by", "ppr:2:node", "--mca", "mpi_yield_when_idle", "1",
        "--mca", "mtl", "efa", "--mca", "mtl_efa_stats", "1"};
    /* clang-format on */
    size_t count = 0;
    while (argv[count] != NULL) {
        count++;
    }
    while (*rest != NULL && count < ARGUMENTS_MAX) {
        argv[count++] = *rest++;
    }
    return process_run(argv, TIMEOUT_SECONDS);
}

static void report_registrations(const struct outcome *job)
{
    uint64_t hits = stats_total(job->output, "mr_cache_hits");
    uint64_t misses = stats_total(job->output, "mr_cache_misses");
    const char *failed_check = line_starting(job->output, "FAILED: ");
    const char *complaint = our_complaint(job->output);
    fact_number("hits", (int64_t)hits);
    fact_number("misses", (int64_t)misses);
    if (failed_check != NULL) {
        finding("registrations", VERDICT_FAILURE,
                "%.*s. Fix: pass --mca mtl_efa_disable mr_cache to every job, and report this.",
                line_length(failed_check), failed_check);
    } else if (complaint != NULL) {
        finding("registrations", job->status == 0 ? VERDICT_WARNING : VERDICT_FAILURE, "%.*s",
                line_length(complaint), complaint);
    } else if (job->status != 0 || job->timed_out) {
        finding("registrations", VERDICT_FAILURE,
                "a job on the NIC failed:\n%.*s Fix: see what 'ompi-efa selftest' finds.",
                QUOTED_BYTES_MAX, job->output);
    } else if (hits > 0) {
        finding("registrations", VERDICT_OK,
                "a reused buffer stays registered, and one whose pages change does not.");
    } else {
        finding("registrations", VERDICT_NOTE,
                "none is cached: the NIC has no RDMA read, or mtl_efa_disable turns it or the "
                "cache off.");
    }
}

/* What ranks load and preload decides whether releases of memory are seen, so it takes a job. */
static void check_registrations(const char *mpirun)
{
    char *program = program_of_ours("test/mpi/mpi-tests");
    if (host_has_nic()) {
        const char *on_the_nic[] = {"--mca", "mtl_efa_shm", "0", program, "allocator/*", NULL};
        struct outcome job = run_job(mpirun, on_the_nic);
        report_registrations(&job);
        free(job.output);
    }
    free(program);
}

/* Only a job can tell: ompi_info may list a component that ranks do not find, or do not choose. */
static bool check_plugin(const char *mpirun)
{
    bool carried = false;
    char *program = program_of_ours("perf/latency");
    if (access(program, X_OK) != 0) {
        finding("plugin", VERDICT_FAILURE,
                "cannot try it without %s. Fix: install ompi-efa again ('make install').", program);
    } else {
        const char *latency[] = {program, "-c", "-m", "8:8", "-i", "10", "-x", "0", NULL};
        struct outcome job = run_job(mpirun, latency);
        carried = report_job(&job);
        free(job.output);
    }
    free(program);
    return carried;
}

void check_open_mpi(void)
{
    char *mpirun = program_on_path("mpirun");
    fact_text("built_for", BUILT_FOR_OMPI);
    if (mpirun == NULL) {
        finding("open-mpi", VERDICT_FAILURE, "there is no mpirun on PATH. Fix: " USE_OURS ".");
    } else if (check_version(mpirun) && check_plugin(mpirun)) {
        check_registrations(mpirun);
    }
    free(mpirun);
}
