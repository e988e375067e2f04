#ifndef TOOLS_SELFTEST_OPTIONS_H
#define TOOLS_SELFTEST_OPTIONS_H

#include "tools/selftest/selftest.h"

enum parse_result {
    PARSE_RUN,
    PARSE_HELP,
    PARSE_ERROR
};

/* Prints the help or the error itself. Leaves mpirun's arguments in `argv`. */
enum parse_result selftest_parse(int argc, char **argv, struct selftest *test);

#endif
