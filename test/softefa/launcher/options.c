/* SPDX-License-Identifier: BSD-3-Clause */
#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void print_help(void)
{
    printf("Usage: softefa-run [OPTION]... COMMAND [ARGUMENT]...\n"
           "Run COMMAND, and all that it starts, with software EFA devices. Needs no root.\n"
           "\n"
           "  --profile NAME  the instance type to imitate (default %s):\n",
           profiles[0].name);
    for (const struct profile *profile = profiles; profile->name[0]; profile++) {
        printf("                    %-6s %s\n", profile->name, profile->summary);
    }
    printf("  --seed N        turn disorder on: delay packets, pieces of an RDMA and\n"
           "                  completions at random, starting from N\n"
           "  --rnr PERCENT   refuse that share of packets as \"receiver not ready\"\n"
           "  --nics N        NICs per host, from 1 (default) to %d\n"
           "  --stats         print the device's counts to standard error at the end\n"
           "  --help          print this text\n"
           "\n"
           "Environment:\n"
           "  SOFTEFA_HOST    processes with the same value share a host; a process\n"
           "                  without it has a host of its own\n"
           "  TMPDIR          holds the device's files while COMMAND runs (default /tmp)\n"
           "\n"
           "The exit status is COMMAND's, or 128 plus the signal that ended it; 125 if\n"
           "softefa-run failed, 126 if COMMAND could not be run, 127 if it was not found.\n",
           HOST_MAX_NICS);
}

static uint64_t parse_number(const char *option, const char *text, uint64_t least, uint64_t most)
{
    char *end;

    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end || errno || value < least || value > most) {
        complain("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'.", option,
                 least, most, text);
        exit(EXIT_LAUNCHER_FAILED);
    }
    return value;
}

static const struct profile *parse_profile(const char *name)
{
    const struct profile *profile = profile_find(name);

    if (!profile) {
        complain("there is no profile '%s'. softefa-run --help lists them.", name);
        exit(EXIT_LAUNCHER_FAILED);
    }
    return profile;
}

static void apply(struct options *options, int option)
{
    switch (option) {
    case 'p':
        options->profile = parse_profile(optarg);
        break;
    case 's':
        options->knobs.disorder = true;
        options->knobs.seed = parse_number("--seed", optarg, 0, UINT64_MAX);
        break;
    case 'r':
        options->knobs.rnr_percent = (uint32_t)parse_number("--rnr", optarg, 0, 100);
        break;
    case 'n':
        options->nics = (uint32_t)parse_number("--nics", optarg, 1, HOST_MAX_NICS);
        break;
    case 'c':
        options->stats = true;
        break;
    case 'h':
        print_help();
        exit(EXIT_SUCCESS);
    default: /* getopt has named the mistake */
        complain("softefa-run --help lists the options.");
        exit(EXIT_LAUNCHER_FAILED);
    }
}

struct options options_parse(int argc, char **argv)
{
    static const struct option known[] = {
        {"profile", required_argument, NULL, 'p'},
        {"seed", required_argument, NULL, 's'},
        {"rnr", required_argument, NULL, 'r'},
        {"nics", required_argument, NULL, 'n'},
        {"stats", no_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    struct options options = {.profile = &profiles[0], .nics = 1};
    int option;

    while ((option = getopt_long(argc, argv, "+h", known, NULL)) != -1) {
        apply(&options, option);
    }
    if (optind == argc) {
        complain("no command to run. Try: softefa-run ibv_devinfo");
        exit(EXIT_LAUNCHER_FAILED);
    }
    options.command = argv + optind;
    return options;
}
