/* How wire-probe hands its figures to the selftest: one to a line, as in "wire: latency=15.4". */
#ifndef TOOLS_PROBE_FIGURES_H
#define TOOLS_PROBE_FIGURES_H

#include <stdio.h>

#define FIGURE_PREFIX "wire: "

/* A figure is often a difference of two times, which noise can make negative. */
static inline void print_figure(const char *name, double value)
{
    printf(FIGURE_PREFIX "%s=%.4f\n", name, value > 0 ? value : 0);
    fflush(stdout);
}

#endif
