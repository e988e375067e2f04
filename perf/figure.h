/* Printing a measurement. */
#ifndef PERF_FIGURE_H
#define PERF_FIGURE_H

#define FIGURE_DECIMALS_MAX 12

/* Enough for four digits, so that a slow run is not shown as 0. */
static inline int figure_decimals(double figure)
{
    int decimals = 2;
    double least = 10;
    while (figure > 0 && figure < least && decimals < FIGURE_DECIMALS_MAX) {
        decimals++;
        least /= 10;
    }
    return decimals;
}

#endif
