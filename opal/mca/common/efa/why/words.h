/* SPDX-License-Identifier: BSD-3-Clause */
/* The phrases that reports are made of. Names that the program chose are made safe to print. */
#ifndef OPAL_COMMON_EFA_WHY_WORDS_H
#define OPAL_COMMON_EFA_WHY_WORDS_H

#include "opal/mca/common/efa/why/job.h"

#include <stdio.h>

/* A stream whose text the caller frees after closing it. Stops the job if memory is short. */
FILE *why_open_text(char **text, size_t *size);

/* "rank 3 on node2" */
void why_put_rank(FILE *out, const why_job *job, uint32_t rank);
/* "ranks 0-2, 5 on node1", with the host if they share one. Returns how many they are. */
uint32_t why_put_ranks(FILE *out, const why_job *job, const bool *set);
/* "rank 3", "any rank" */
void why_put_peer(FILE *out, int32_t peer);
/* "MPI_COMM_WORLD", "communicator "halo"", "window 1" */
void why_put_scope(FILE *out, const why_scope *scope);
/* "tag 42 from rank 0 on MPI_COMM_WORLD", and likewise for every other wait or message. */
void why_put_item(FILE *out, const why_snapshot *snapshot, const why_item *item);
/* What follows "is": "waiting in MPI_Recv", "computing outside MPI" */
void why_put_state(FILE *out, const why_snapshot *snapshot);
/* Returns "MPI" if the call is not known. */
const char *why_call_of(const why_snapshot *snapshot);

#endif
