/* SPDX-License-Identifier: BSD-3-Clause */
#include "wires.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../device/knobs.h"

/* GUESSES: no trustworthy figure for a firmware command has been published. */
#define GUESSED_FIRMWARE .command = 100, .page = 0.05
/* Published for m6i only: 2.2 million requests a second on one QP. */
#define GAP_OF_M6I .gap = 0.45

/* docs/internals/software-device.md gives the source of each figure. */
static const struct {
    const char *name; /* also of its profile */
    struct softefa_wire constants;
} wires[] = {
    {"hpc6a", {.latency = 15.4, .bandwidth = 10.5, .packet = 3.6, GAP_OF_M6I, GUESSED_FIRMWARE}},
    {"c5n", {.latency = 21.7, .bandwidth = 5.5, .packet = 8.5, GAP_OF_M6I, GUESSED_FIRMWARE}},
    {"p5en",
     {.latency = 11.6, .bandwidth = 24, .packet = 4.5, .uplink = 63, GAP_OF_M6I, GUESSED_FIRMWARE}},
};

#define WIRE_COUNT (sizeof(wires) / sizeof(wires[0]))

static bool is_word(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && strncmp(text, word, length) == 0;
}

/* NULL if no constant has that name. */
static double *find_constant(struct softefa_wire *wire, const char *name, size_t length,
                             double *least)
{
#define MATCH_CONSTANT(field, smallest, help) \
    if (is_word(name, length, #field)) {      \
        *least = smallest;                    \
        return &wire->field;                  \
    }
    WIRE_CONSTANTS(MATCH_CONSTANT)
    return NULL;
}

/* The setting ends at a comma or with the text. */
static bool parse_setting(const char *setting, struct softefa_wire *wire)
{
    int length = (int)strcspn(setting, ",");
    int name_length = (int)strcspn(setting, "=,");
    double least;
    double *constant = find_constant(wire, setting, (size_t)name_length, &least);

    if (!constant || name_length == length) {
        complain(
            "--wire takes NAME[,CONSTANT=VALUE]..., as in hpc6a,latency=14, and '%.*s' sets no "
            "constant. softefa-run --help lists them.",
            length, setting);
        return false;
    }
    const char *value = setting + name_length + 1;
    char *end;
    *constant = strtod(value, &end);
    if (end == value || end != setting + length || !wire_constant_fits(*constant, least)) {
        complain("the wire's %.*s takes 0, or a number from %g to %d, not '%.*s'.", name_length,
                 setting, least, WIRE_MAX_CONSTANT, length - name_length - 1, value);
        return false;
    }
    return true;
}

const struct profile *wires_parse(const char *text, struct softefa_wire *wire)
{
    size_t length = strcspn(text, ",");
    size_t index = 0;

    while (index < WIRE_COUNT && !is_word(text, length, wires[index].name)) {
        index++;
    }
    if (index == WIRE_COUNT) {
        complain("there is no wire '%.*s'. softefa-run --help lists them.", (int)length, text);
        return NULL;
    }
    *wire = wires[index].constants;
    for (const char *comma = strchr(text, ','); comma; comma = strchr(comma + 1, ',')) {
        if (!parse_setting(comma + 1, wire)) {
            return NULL;
        }
    }
    return profile_find(wires[index].name);
}

static void print_constant(const char *name, size_t offset, const char *help)
{
    printf("    %-10s", name);
    for (size_t i = 0; i < WIRE_COUNT; i++) {
        double value;
        memcpy(&value, (const char *)&wires[i].constants + offset, sizeof(value));
        printf(" %6g", value);
    }
    printf("  %s\n", help);
}

void wires_print_help(void)
{
    printf("\nA modelled wire. Divide the times that COMMAND measures by K.\n"
           "  --wire NAME[,CONSTANT=VALUE]...\n"
           "                  delay work in real time; the profile of that name is the default\n"
           "  --slow K        make every delay K times as long (%d)\n\n    %-10s",
           WIRE_DEFAULT_SLOW, "");
    for (size_t i = 0; i < WIRE_COUNT; i++) {
        printf(" %6s", wires[i].name);
    }
    putchar('\n');
#define CONSTANT_HELP(field, least, help) \
    print_constant(#field, offsetof(struct softefa_wire, field), help);
    WIRE_CONSTANTS(CONSTANT_HELP)
}
