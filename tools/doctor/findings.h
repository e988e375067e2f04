/* What the doctor finds, printed as it comes, for people or as JSON. */
#ifndef TOOLS_DOCTOR_FINDINGS_H
#define TOOLS_DOCTOR_FINDINGS_H

#include "core/util/compiler.h"

#include <stdbool.h>
#include <stdint.h>

enum verdict {
    VERDICT_OK,
    VERDICT_NOTE,
    VERDICT_WARNING, /* a job runs, but worse than it could */
    VERDICT_FAILURE, /* a job stops, or runs without us */
};

void findings_begin(bool json);
/* Returns the exit status. */
int findings_end(void);

/* A problem's text has the form of the core's errors: "Cause. Fix: what to do." */
EFAC_PRINTF(3, 4) void finding(const char *check, enum verdict verdict, const char *format, ...);

/* Values for programs; they go with the next finding. */
void fact_text(const char *name, const char *value);
void fact_number(const char *name, int64_t value);
void fact_flag(const char *name, bool value);

#endif
