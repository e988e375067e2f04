/* The selftest's report. It is written as the run goes, so that an interrupted run leaves one. */
#ifndef TOOLS_SELFTEST_REPORT_H
#define TOOLS_SELFTEST_REPORT_H

#include "core/util/compiler.h"

#include <stdbool.h>

/* Both say why on standard error if they fail. */
bool report_open(const char *path);
bool report_close(void);

/* To the terminal and the report. */
EFAC_PRINTF(1, 2) void report_say(const char *format, ...);
/* To the report alone. */
EFAC_PRINTF(1, 2) void report_record(const char *format, ...);
/* To the end of the report, after the verdict. */
EFAC_PRINTF(1, 2) void report_append(const char *format, ...);

#endif
