/* SPDX-License-Identifier: BSD-3-Clause */
#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../device/knobs.h"
#include "sysfs.h"
#include "wires.h"

/* X(kind, flag, help) */
#define FAULT_FLAGS(X)                                                                             \
    X(SOFTEFA_FAIL_NIC, "fail-nic", "the NIC dies, losing packets that it acknowledged")           \
    X(SOFTEFA_UNREACHABLE, "unreachable", "its link is cut (status 15, or 13 if it had answered)") \
    X(SOFTEFA_FALSE_FAILURE, "false-failure", "its next request is delivered, yet fails")          \
    X(SOFTEFA_INTERNAL_ERROR, "internal-error", "its next request fails with status 2")

#define KNOB_OPTION(field, ...) OPTION_##field,
enum {
    OPTION_FIRST_FAULT = 256,
    OPTION_LAST_FAULT = OPTION_FIRST_FAULT + SOFTEFA_FAULT_KINDS - 1,
    NUMERIC_KNOBS(KNOB_OPTION)
};

static void print_knobs_and_faults(void)
{
#define KNOB_HELP(field, flag, argument, least, most, help) \
    printf("  --%-20s %s\n", flag " " argument, help);
#define FAULT_HELP(kind, flag, help) printf("  --%-20s %s\n", flag " WHEN", help);
    printf("\nDelays, limits and guesses:\n");
    NUMERIC_KNOBS(KNOB_HELP)
    printf("\nFaults. WHEN is [HOST/]efa_K:N: after N work requests of that NIC, on HOST or\n"
           "on the first host whose count reaches N.\n");
    FAULT_FLAGS(FAULT_HELP)
}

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
           "  --nics N        NICs per host, from 1 (default) to %d\n"
           "  --sockets N     put the NICs on N sockets, in blocks; CPU C is on socket C mod N\n"
           "  --nics-per-uplink N\n"
           "                  put N consecutive NICs behind each PCIe uplink (4 on p5en, or 1)\n"
           "  --no-pinning    do not catch the use of a registration whose pages have gone\n"
           "  --memlock BYTES|rlimit\n"
           "                  limit each process's registered memory; rlimit is ulimit -l\n"
           "  --trap-doorbells\n"
           "                  count send doorbells and enforce the batch limit (x86-64)\n"
           "  --old-kernel    have no RDMA netlink, so that fork is not known to be safe\n"
           "  --stats         print the device's counts to standard error at the end\n"
           "  --nic-stats     the same, in one line for each NIC\n"
           "  --help          print this text\n",
           HOST_MAX_NICS);
    wires_print_help();
    print_knobs_and_faults();
    printf("\n"
           "Environment:\n"
           "  SOFTEFA_HOST    processes with the same value share a host; a process\n"
           "                  without it has a host of its own\n"
           "  TMPDIR          holds the device's files while COMMAND runs (default /tmp)\n"
           "\n"
           "The exit status is COMMAND's, or 128 plus the signal that ended it; 125 if\n"
           "softefa-run failed, 126 if COMMAND could not be run, 127 if it was not found.\n");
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

static void parse_fault(const char *option, const char *text, struct softefa_fault *fault)
{
    const char *slash = strrchr(text, '/');
    size_t host_bytes = slash ? (size_t)(slash - text) : 0;
    char nic[3];
    int prefix_bytes = 0;
    const char *rest = slash ? slash + 1 : text;

    if (fault->armed) {
        complain("%s strikes one NIC. Give it once.", option);
        exit(EXIT_LAUNCHER_FAILED);
    }
    if (host_bytes >= sizeof(fault->host) ||
        sscanf(rest, "efa_%2[0-9]:%n", nic, &prefix_bytes) != 1 || !prefix_bytes) {
        complain("%s takes [HOST/]efa_K:N, as in efa_0:100, not '%s'.", option, text);
        exit(EXIT_LAUNCHER_FAILED);
    }
    fault->armed = true;
    memcpy(fault->host, text, host_bytes);
    fault->nic = (uint32_t)parse_number(option, nic, 0, HOST_MAX_NICS - 1);
    fault->after = parse_number(option, rest + prefix_bytes, 0, UINT64_MAX);
}

static void check_faults(const struct options *options)
{
    for (size_t kind = 0; kind < SOFTEFA_FAULT_KINDS; kind++) {
        uint32_t nic = options->knobs.faults[kind].nic;
        if (nic >= options->layout.nics) {
            complain("a fault names efa_%u, which no host has. Add --nics %u.", nic, nic + 1);
            exit(EXIT_LAUNCHER_FAILED);
        }
    }
}

#define KNOB_CASE(field, flag, argument, least, most, help)                            \
    case OPTION_##field:                                                               \
        options->knobs.field = (uint32_t)parse_number("--" flag, optarg, least, most); \
        break;
#define FAULT_CASE(kind, flag, help)                                  \
    case OPTION_FIRST_FAULT + (kind):                                 \
        parse_fault("--" flag, optarg, &options->knobs.faults[kind]); \
        break;

static void parse_memlock(struct softefa_knobs *knobs, const char *text)
{
    knobs->memlock_from_rlimit = strcmp(text, "rlimit") == 0;
    if (!knobs->memlock_from_rlimit) {
        knobs->memlock_bytes = parse_number("--memlock, besides 'rlimit',", text, 1, UINT64_MAX);
    }
}

static void parse_wire(struct options *options, const char *text)
{
    options->wire_profile = wires_parse(text, &options->knobs.wire);
    if (!options->wire_profile) {
        exit(EXIT_LAUNCHER_FAILED);
    }
}

static void trap_doorbells(struct softefa_knobs *knobs)
{
    if (!FABRIC_CAN_TRAP_DOORBELLS) {
        complain("--trap-doorbells works only on x86-64. Leave it out.");
        exit(EXIT_LAUNCHER_FAILED);
    }
    knobs->trap_doorbells = true;
}

static void apply(struct options *options, int option)
{
    switch (option) {
        NUMERIC_KNOBS(KNOB_CASE)
        FAULT_FLAGS(FAULT_CASE)
    case 'p':
        options->profile = parse_profile(optarg);
        break;
    case 's':
        options->knobs.disorder = true;
        options->knobs.seed = parse_number("--seed", optarg, 0, UINT64_MAX);
        break;
    case 'C':
        options->nic_stats = true;
        break;
    case 'n':
        options->layout.nics = (uint32_t)parse_number("--nics", optarg, 1, HOST_MAX_NICS);
        break;
    case 'S':
        options->layout.sockets = (uint32_t)parse_number("--sockets", optarg, 1, SYSFS_MAX_SOCKETS);
        break;
    case 'U':
        options->layout.nics_per_uplink =
            (uint32_t)parse_number("--nics-per-uplink", optarg, 1, HOST_MAX_NICS);
        break;
    case 'w':
        parse_wire(options, optarg);
        break;
    case 'k':
        options->slow = (uint32_t)parse_number("--slow", optarg, 1, WIRE_MAX_SLOW);
        break;
    case 'P':
        options->knobs.no_pinning = true;
        break;
    case 'L':
        parse_memlock(&options->knobs, optarg);
        break;
    case 'T':
        trap_doorbells(&options->knobs);
        break;
    case 'K':
        options->knobs.old_kernel = true;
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

/* These depend on other options, which may come in any order. */
static void fill_in_defaults(struct options *options)
{
    if (options->slow && !options->wire_profile) {
        complain("--slow stretches the delays of a wire, and there is none. Add --wire hpc6a.");
        exit(EXIT_LAUNCHER_FAILED);
    }
    if (options->wire_profile) {
        options->knobs.wire.slow = knob_or(options->slow, WIRE_DEFAULT_SLOW);
    }
    if (!options->profile) {
        options->profile = options->wire_profile ? options->wire_profile : &profiles[0];
    }
    options->layout.nics_per_uplink =
        knob_or(options->layout.nics_per_uplink, options->profile->nics_per_uplink);
}

#define KNOB_ENTRY(field, flag, ...) {flag, required_argument, NULL, OPTION_##field},
#define FAULT_ENTRY(kind, flag, help) {flag, required_argument, NULL, OPTION_FIRST_FAULT + (kind)},

struct options options_parse(int argc, char **argv)
{
    static const struct option known[] = {
        {"profile", required_argument, NULL, 'p'},
        {"seed", required_argument, NULL, 's'},
        {"nic-stats", no_argument, NULL, 'C'},
        {"nics", required_argument, NULL, 'n'},
        {"sockets", required_argument, NULL, 'S'},
        {"nics-per-uplink", required_argument, NULL, 'U'},
        {"wire", required_argument, NULL, 'w'},
        {"slow", required_argument, NULL, 'k'},
        {"no-pinning", no_argument, NULL, 'P'},
        {"memlock", required_argument, NULL, 'L'},
        {"trap-doorbells", no_argument, NULL, 'T'},
        {"old-kernel", no_argument, NULL, 'K'},
        {"stats", no_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},
        NUMERIC_KNOBS(KNOB_ENTRY) FAULT_FLAGS(FAULT_ENTRY){NULL, 0, NULL, 0},
    };
    struct options options = {.layout.nics = 1};
    int option;

    while ((option = getopt_long(argc, argv, "+h", known, NULL)) != -1) {
        apply(&options, option);
    }
    if (optind == argc) {
        complain("no command to run. Try: softefa-run ibv_devinfo");
        exit(EXIT_LAUNCHER_FAILED);
    }
    check_faults(&options);
    fill_in_defaults(&options);
    options.command = argv + optind;
    return options;
}
