#include "tools/selftest/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_TIMEOUT = 180,
    LONGEST_TIMEOUT = 86400
};

static const char usage[] =
    "Usage: ompi-efa selftest [--quick] [--wire-only] [--report FILE] [--timeout SECONDS]\n"
    "                         [MPIRUN_ARGUMENT...]\n"
    "\n"
    "Runs the doctor and the data checks on each node, then the benchmarks beside mtl/ofi between\n"
    "the first two, measures the wire's constants, and writes one report. Other arguments go to\n"
    "mpirun, to name the nodes:\n"
    "\n"
    "    ompi-efa selftest --host a:4,b:4\n"
    "\n"
    "  --quick            a few checks and one short round of benchmarks\n"
    "  --wire-only        only the doctor and the wire's constants\n"
    "  --report FILE      where to write (ompi-efa-selftest-DATE-TIME.txt)\n"
    "  --timeout SECONDS  the limit of each job (180)\n"
    "\n"
    "Exits with 0 if all is well, 1 after a failure, 2 for bad usage, 3 after warnings alone.";

static bool is_among(const char *word, const char *const *words)
{
    while (*words != NULL && strcmp(word, *words) != 0) {
        words++;
    }
    return *words != NULL;
}

/* mpirun takes its options with one dash or two. */
static bool is_ours_to_choose(const char *word, const char *next)
{
    static const char *const placing[] = {"n",       "np",     "c",       "N", "npernode",
                                          "pernode", "map-by", "rank-by", NULL};
    static const char *const transports[] = {"pml", "mtl", "btl", NULL};
    const char *name = word + strspn(word, "-");
    if (name == word) {
        return false;
    }
    return is_among(name, placing) ||
           (strcmp(name, "mca") == 0 && next != NULL && is_among(next, transports));
}

static bool parse_timeout(const char *text, unsigned *seconds)
{
    char *end;
    long value = strtol(text, &end, 10);
    *seconds = (unsigned)value;
    return *end == '\0' && value >= 1 && value <= LONGEST_TIMEOUT;
}

static enum parse_result refuse(const char *word, const char *why)
{
    fprintf(stderr, "ompi-efa selftest: '%s' %s\n", word, why);
    return PARSE_ERROR;
}

enum parse_result selftest_parse(int argc, char **argv, struct selftest *test)
{
    *test = (struct selftest){.timeout_seconds = DEFAULT_TIMEOUT,
                              .mpirun_arguments = (const char **)argv};
    int kept = 0;
    for (int i = 1; i < argc; i++) {
        const char *word = argv[i];
        if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            puts(usage);
            return PARSE_HELP;
        }
        if (strcmp(word, "--quick") == 0) {
            test->quick = true;
        } else if (strcmp(word, "--wire-only") == 0) {
            test->wire_only = true;
        } else if (strcmp(word, "--report") == 0) {
            if (++i == argc || argv[i][0] == '-') {
                return refuse(word, "lacks its file. Fix: name one after it.");
            }
            test->report_path = argv[i];
        } else if (strcmp(word, "--timeout") == 0) {
            if (++i == argc || !parse_timeout(argv[i], &test->timeout_seconds)) {
                return refuse(word, "lacks its seconds. Fix: give a number from 1 to 86400.");
            }
        } else if (is_ours_to_choose(word, argv[i + 1])) {
            return refuse(word, "would place the ranks or choose their transport, which the "
                                "selftest does for each job. Fix: leave it out.");
        } else if (kept == 0 && word[0] != '-') {
            return refuse(word, "is not an option. Fix: name the nodes with --host or --hostfile.");
        } else {
            argv[kept++] = argv[i];
        }
    }
    argv[kept] = NULL;
    return PARSE_RUN;
}
