/* SPDX-License-Identifier: BSD-3-Clause */
/* Asking all ranks for their snapshots, and answering. For the `efa-why` thread. */
#ifndef OPAL_COMMON_EFA_WHY_SURVEY_H
#define OPAL_COMMON_EFA_WHY_SURVEY_H

#include "opal/mca/common/efa/why/job.h"
#include "opal/mca/common/efa/why/mail.h"

/* The last WHY_OWN_QUESTION of another rank that this one has answered. */
typedef struct why_last_check {
    uint64_t at_us;
    bool was_blocked;
    uint64_t lower_rank_at_us; /* the last from a lower rank */
} why_last_check;

extern why_last_check why_checked;

/* Answers all the questions in the box with one snapshot. Returns false if there were none. */
bool why_answer_questions(void);
/* Takes four seconds at most. `type` is that of the questions. The caller clears the job. */
void why_survey(why_job *job, why_letter_type type);

#endif
