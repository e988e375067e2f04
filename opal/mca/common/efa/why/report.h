/* SPDX-License-Identifier: BSD-3-Clause */
/* The reports of docs/commands.md. Uses nothing of Open MPI's. */
#ifndef OPAL_COMMON_EFA_WHY_REPORT_H
#define OPAL_COMMON_EFA_WHY_REPORT_H

#include "opal/mca/common/efa/why/findings.h"

/* Fits one screen, whatever the size of the job. */
void why_print_text(FILE *out, const why_findings *findings);
void why_print_json(FILE *out, const why_findings *findings);

/* The verdict as a sentence. */
void why_put_verdict(FILE *out, const why_findings *findings);
/* The first few findings of at least this weight, each with its advice. */
void why_put_findings(FILE *out, const why_findings *findings, why_weight least);

#endif
