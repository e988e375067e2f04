/* The counters that a job prints under mtl_efa_stats: the proof that ompi-efa carried it. */
#ifndef TOOLS_STATS_H
#define TOOLS_STATS_H

#include "tools/text.h"

#define STATS_PREFIX "ompi-efa stats:"

static inline uint64_t stats_total(const char *output, const char *counter)
{
    return field_total(output, STATS_PREFIX, counter);
}

#endif
