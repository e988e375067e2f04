/* What ompi-efa prints in a job: warnings, and the counters that prove that it carried the job. */
#ifndef TOOLS_STATS_H
#define TOOLS_STATS_H

#include "tools/text.h"

#define STATS_PREFIX "ompi-efa stats:"

static inline uint64_t stats_total(const char *output, const char *counter)
{
    return field_total(output, STATS_PREFIX, counter);
}

/* The first warning or error of ours, or NULL. */
static inline const char *our_complaint(const char *output)
{
    const char *line = line_starting(output, "ompi-efa: ");
    while (line != NULL && !line_holds(line, " Fix: ")) {
        line = line_starting(line_after(line), "ompi-efa: ");
    }
    return line;
}

#endif
