/* SPDX-License-Identifier: BSD-3-Clause */
/* The snapshots of a whole job, and who waits for whom. Uses nothing of Open MPI's. */
#ifndef OPAL_COMMON_EFA_WHY_JOB_H
#define OPAL_COMMON_EFA_WHY_JOB_H

#include "opal/mca/common/efa/why/snapshot.h"

typedef struct why_job {
    uint32_t size;
    why_snapshot **ranks; /* a rank that gave no answer has one with only its state and host */
    bool *is_deadlocked;  /* proven */
} why_job;

void why_job_init(why_job *job, uint32_t size);
void why_job_clear(why_job *job);
/*
 * Replaces the snapshots with those in `later` that are not NULL, which it takes over, and finds
 * the ranks that can never go on. Each later one was begun after all the earlier were finished.
 */
void why_prove_deadlock(why_job *job, why_snapshot **later);

/* A set has a flag for each rank. The caller frees it. */
bool *why_new_set(const why_job *job);
uint32_t why_count(const why_job *job, const bool *set);
/* Returns the lowest member, or the job's size. */
uint32_t why_first(const why_job *job, const bool *set);

/* A stalled rank's wait for another. */
typedef struct why_edge {
    uint32_t from;
    uint32_t to;
    const why_item *item;
    const why_item *lock; /* the WHY_LOCK_HELD that makes `to` the obstacle, or NULL */
} why_edge;

typedef struct why_graph {
    const why_job *job;
    why_edge *edges; /* in the order of `from` */
    size_t edge_count;
    size_t edge_capacity;
    size_t *first_edge; /* by rank, and then the end */
    bool *is_hopeless;  /* stalled, and it waits for no rank that could move by itself */
} why_graph;

#define WHY_FOREACH_EDGE(edge, graph, first_rank, end_rank)      \
    for (size_t edge##_at = (graph)->first_edge[first_rank];     \
         edge##_at < (graph)->first_edge[end_rank]; edge##_at++) \
        for (const why_edge *(edge) = &(graph)->edges[edge##_at]; (edge); (edge) = NULL)

void why_graph_init(why_graph *graph, const why_job *job);
void why_graph_clear(why_graph *graph);
/* Adds to the set all who wait for a member, directly or through others. */
void why_add_waiters(const why_graph *graph, bool *set);
/* Is a rank hopeless that is not simply waiting in MPI_Finalize? */
bool why_has_hopeless_rank(const why_graph *graph);

#endif
