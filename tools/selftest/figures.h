/* The figures of a benchmark's rounds, and their rows in the report. */
#ifndef TOOLS_SELFTEST_FIGURES_H
#define TOOLS_SELFTEST_FIGURES_H

#include "tools/selftest/selftest.h"

enum {
    ROUNDS = 3,
    ROWS_MAX = 32
};

struct figures {
    unsigned rounds; /* that passed */
    double value[ROWS_MAX][ROUNDS];
};

static inline unsigned rounds_of(const struct selftest *test)
{
    return test->quick ? 1 : ROUNDS;
}

/* Ends a line with the two medians of a row and their ratio; "-" unless every round passed. */
void print_comparison(const struct selftest *test, struct figures *ours, struct figures *theirs,
                      unsigned row);

#endif
