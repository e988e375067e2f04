/* SPDX-License-Identifier: BSD-3-Clause */
/* What a job's snapshots say is wrong, the likeliest cause first. Uses nothing of Open MPI's. */
#ifndef OPAL_COMMON_EFA_WHY_FINDINGS_H
#define OPAL_COMMON_EFA_WHY_FINDINGS_H

#include "opal/mca/common/efa/why/words.h"

/* Causes come before their effects. */
typedef enum why_kind {
    WHY_FOUND_ENDED,
    WHY_FOUND_STOPPED,
    WHY_FOUND_CUT_PATH,
    WHY_FOUND_SILENT,
    WHY_FOUND_WRONG_TAG,
    WHY_FOUND_WRONG_COMMUNICATOR,
    WHY_FOUND_WRONG_SOURCE,
    WHY_FOUND_WRONG_COLLECTIVE,
    WHY_FOUND_FINALIZED,
    WHY_FOUND_CYCLE,
    WHY_FOUND_THROTTLED,
    WHY_FOUND_SLOWEST,
    WHY_FOUND_LOCK,
    WHY_FOUND_NOT_ENTERED,
    WHY_FOUND_COMPUTING,
    WHY_FOUND_NO_SENDER,
    WHY_FOUND_LOST_PATH,
    WHY_KINDS
} why_kind;

typedef enum why_weight {
    WHY_FAULT,       /* the job will not get past this by itself */
    WHY_CONSEQUENCE, /* of a fault */
    WHY_DELAY,
    WHY_HINT,
    WHY_WEIGHTS
} why_weight;

typedef struct why_finding {
    why_kind kind;
    why_weight weight;
    bool *ranks;      /* to look at first */
    const char *call; /* that is held up, or NULL */
    char *message;
    size_t message_size;
} why_finding;

typedef enum why_verdict {
    WHY_DEADLOCK,
    WHY_STUCK,
    WHY_DELAYED,
    WHY_MOVING,
    WHY_NOT_WAITING
} why_verdict;

#define WHY_FINDINGS_OF_A_KIND 3

typedef struct why_findings {
    const why_job *job;
    why_graph graph;
    why_verdict verdict;
    why_finding all[WHY_KINDS * WHY_WEIGHTS * WHY_FINDINGS_OF_A_KIND];
    uint32_t count;
    uint32_t omitted;
} why_findings;

/* The findings point into the job. */
why_findings *why_find(const why_job *job);
void why_free_findings(why_findings *findings);
/* A word for programs, and advice for people or NULL. */
const char *why_kind_name(why_kind kind);
const char *why_kind_advice(why_kind kind);

/* ---- For the files that look for findings ---- */

/* Returns the stream for the message, which the caller closes; or NULL if there are enough such. */
FILE *why_begin_finding(why_findings *findings, why_kind kind, why_weight weight, const bool *ranks,
                        const char *call);
FILE *why_begin_finding_of(why_findings *findings, why_kind kind, why_weight weight, uint32_t rank,
                           const char *call);
/* "rank 3 on node2 waits in MPI_Recv for tag 42 from rank 0 on MPI_COMM_WORLD" */
void why_put_wait(FILE *out, const why_job *job, uint32_t rank, const why_item *item);

/* find_ranks.c: ranks that are absent or slow, and hindered links. */
void why_find_absent_ranks(why_findings *findings);
void why_find_hindrances(why_findings *findings);
void why_find_computing_ranks(why_findings *findings);
void why_find_slowest_rank(why_findings *findings);
/* find_messages.c: waits that no message will end. */
void why_find_mismatches(why_findings *findings);
void why_find_cycles(why_findings *findings);
void why_find_dead_ends(why_findings *findings);
/* find_groups.c: collectives and locks. */
void why_find_collectives(why_findings *findings);
void why_find_locks(why_findings *findings);

#endif
