/* SPDX-License-Identifier: BSD-3-Clause */
/* The wires that --wire names, and their constants. */
#ifndef SOFTEFA_WIRES_H
#define SOFTEFA_WIRES_H

#include "../device/fabric.h"

enum {
    WIRE_DEFAULT_SLOW = 50
};

/* Reads NAME[,CONSTANT=VALUE]... into all of the wire but `slow`. Returns the profile of that name,
 * or NULL after saying what is wrong. */
const struct profile *wires_parse(const char *text, struct softefa_wire *wire);

void wires_print_help(void);

#endif
