/* ompi-efa selftest: does ompi-efa work between these nodes, and how fast beside mtl/ofi? */
#include "config.h"

#include "tools/selftest/selftest.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "tools/commands.h"
#include "tools/selftest/options.h"
#include "tools/selftest/report.h"
#include "tools/text.h"

static void describe_run(const struct selftest *test, const struct tm *start)
{
    char date[32];
    struct utsname system = {0};
    strftime(date, sizeof(date), "%F %T UTC", start);
    uname(&system);
    report_say(PACKAGE_STRING ", built for Open MPI " BUILT_FOR_OMPI "%s\n",
               test->quick ? "; a quick run" : "");
    report_record("Started %s on %s (Linux %s, %s)\n", date, system.nodename, system.release,
                  system.machine);
    for (char **entry = environ; *entry != NULL; entry++) {
        if (line_starts(*entry, "OMPI_MCA_") || line_starts(*entry, "FI_")) {
            report_record("%s\n", *entry);
        }
    }
}

/* Hardware is claimed only if every node has shown it. */
static void describe_device(const struct selftest *test)
{
    if (test->software_nodes > 0) {
        report_say("Device: THE SOFTWARE DEVICE, NOT EFA HARDWARE, on %u of %u nodes. This run "
                   "says nothing about real EFA, and its figures measure the emulation.\n",
                   test->software_nodes, test->nodes);
    } else if (test->hardware_nodes == test->nodes) {
        report_say("Device: EFA hardware on every node.\n");
    } else {
        report_say("Device: no working EFA device was found on %u of %u nodes.\n",
                   test->nodes - test->hardware_nodes, test->nodes);
    }
    if (test->nodes == 1) {
        report_say("warning: one node only, so the NIC sends to itself and the network is not "
                   "tried. Fix: name two nodes or more with --host or --hostfile.\n");
    }
}

/* Returns whether the data checks passed. */
static bool check_and_benchmark(struct selftest *test)
{
    report_say("\n== Data checks ==\n");
    if (!run_data_checks(test)) {
        report_say("\nThe benchmarks are left out, since a data check failed.\n");
        return false;
    }
    report_say("\n== Benchmarks ==\n");
    run_benchmarks(test);
    report_say("\n== Collectives ==\n");
    time_collectives(test);
    return true;
}

static void run_stages(struct selftest *test)
{
    test->steps = 2 + (test->wire_only ? 0
                                       : data_check_steps(test) + benchmark_steps(test) +
                                             collective_steps(test));
    report_say("\n== Nodes ==\n");
    examine_nodes(test);
    if (test->nodes == 0) {
        return;
    }
    test->warnings += test->nodes == 1;
    report_say("\n");
    describe_device(test);
    if (test->wire_only || check_and_benchmark(test)) {
        report_say("\n== The wire ==\n");
        measure_wire(test);
    }
}

static int give_verdict(const struct selftest *test)
{
    report_say("\n== Verdict ==\n");
    if (test->nodes > 0) {
        describe_device(test);
    }
    report_say("%s. Failures: %u. Warnings: %u.\n", test->failures > 0 ? "FAILED" : "PASSED",
               test->failures, test->warnings);
    return test->failures ? EXIT_FAILURE : test->warnings ? EXIT_WARNINGS : EXIT_SUCCESS;
}

int command_selftest(int argc, char **argv)
{
    struct selftest test;
    enum parse_result parsed = selftest_parse(argc, argv, &test);
    if (parsed != PARSE_RUN) {
        return parsed == PARSE_HELP ? EXIT_SUCCESS : EXIT_USAGE;
    }
    struct tm start;
    gmtime_r(&(time_t){time(NULL)}, &start);
    char dated[64];
    strftime(dated, sizeof(dated), "ompi-efa-selftest-%Y%m%d-%H%M%S.txt", &start);
    const char *path = test.report_path != NULL ? test.report_path : dated;
    if (!report_open(path)) {
        return EXIT_FAILURE;
    }
    describe_run(&test, &start);
    run_stages(&test);
    int status = give_verdict(&test);
    if (!report_close()) {
        return EXIT_FAILURE;
    }
    printf("The report is %s\n", path);
    return status;
}
