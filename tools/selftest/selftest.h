/* The state of a selftest, and its stages in their order. */
#ifndef TOOLS_SELFTEST_SELFTEST_H
#define TOOLS_SELFTEST_SELFTEST_H

#include <stdbool.h>

struct selftest {
    bool quick;
    bool wire_only;
    unsigned timeout_seconds; /* of one job */
    const char *report_path;
    const char **mpirun_arguments; /* the user's; ends with NULL */

    unsigned nodes;
    unsigned software_nodes; /* those with an emulated NIC */
    unsigned hardware_nodes; /* those whose NICs are all real */

    unsigned steps_begun;
    unsigned steps;
    unsigned failures;
    unsigned warnings;
};

/* Leaves `nodes` at 0 if mpirun could not reach them all. */
void examine_nodes(struct selftest *test);

unsigned data_check_steps(const struct selftest *test);
/* Returns whether all passed. */
bool run_data_checks(struct selftest *test);

unsigned benchmark_steps(const struct selftest *test);
void run_benchmarks(struct selftest *test);

unsigned collective_steps(const struct selftest *test);
void time_collectives(struct selftest *test);

/* Takes one step. */
void measure_wire(struct selftest *test);

#endif
