/* SPDX-License-Identifier: BSD-3-Clause */
/* The command line of softefa-run. */
#ifndef SOFTEFA_OPTIONS_H
#define SOFTEFA_OPTIONS_H

#include "../device/fabric.h"
#include "layout.h"

/* The launcher's own exit statuses, which are those of env(1). */
enum {
    EXIT_LAUNCHER_FAILED = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

struct options {
    const struct profile *profile;
    const struct profile *wire_profile; /* NULL without --wire */
    uint32_t slow;                      /* 0 without --slow */
    struct softefa_knobs knobs;
    struct layout layout;
    bool stats, nic_stats;
    char **command;
};

/* Exits after --help, or on a mistake. */
struct options options_parse(int argc, char **argv);

#endif
