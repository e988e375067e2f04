#include "tools/selftest/figures.h"

#include <stdlib.h>

#include "perf/figure.h"
#include "tools/selftest/report.h"

static int compare_figures(const void *one, const void *other)
{
    double first = *(const double *)one;
    double second = *(const double *)other;
    return (first > second) - (first < second);
}

/* 0 unless every round passed. */
static double median(struct figures *figures, unsigned row, unsigned rounds)
{
    if (figures->rounds < rounds) {
        return 0;
    }
    qsort(figures->value[row], rounds, sizeof(double), compare_figures);
    return figures->value[row][rounds / 2];
}

static void print_cell(double figure)
{
    if (figure > 0) {
        report_say(" %14.*f", figure_decimals(figure), figure);
    } else {
        report_say(" %14s", "-");
    }
}

void print_comparison(const struct selftest *test, struct figures *ours, struct figures *theirs,
                      unsigned row)
{
    double own = median(ours, row, rounds_of(test));
    double other = median(theirs, row, rounds_of(test));
    print_cell(own);
    print_cell(other);
    print_cell(other > 0 ? own / other : 0);
    report_say("\n");
}
