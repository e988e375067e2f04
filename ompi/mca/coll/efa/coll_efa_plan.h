/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who sends what to whom between nodes. Arithmetic only; docs/internals/collectives.md has
 * examples.
 *
 * The nodes are cut into `radix` runs of nearly equal length, those again, and so on for `levels`
 * levels. In one round, the *parts* of each run exchange with one another, which is one trip.
 */
#ifndef OMPI_COLL_EFA_PLAN_H
#define OMPI_COLL_EFA_PLAN_H

#include "core/util/compiler.h"

/* No round brings a node more bytes to fold, unless the radix is 2. */
#define OMPI_COLL_EFA_INCOMING_MAX EFAC_MIB

typedef enum ompi_coll_efa_goal {
    OMPI_COLL_EFA_FOLD_TO_ALL,
    OMPI_COLL_EFA_FOLD_TO_ROOT,
    OMPI_COLL_EFA_COPY_FROM_ROOT,
    OMPI_COLL_EFA_COPY_FROM_ALL,
} ompi_coll_efa_goal;

typedef struct ompi_coll_efa_plan {
    ompi_coll_efa_goal goal;
    int nodes;
    int root;
    /* For COPY_FROM_ALL: node n has the units from starts[n] to starts[n + 1]. */
    const int *starts;

    /* Chosen by ompi_coll_efa_choose. */
    bool splits; /* each node works on a share of the data: twice the trips, but fewer bytes */
    int radix;
    int levels;
} ompi_coll_efa_plan;

/* A run of nodes, or of the data's units. */
typedef struct ompi_coll_efa_span {
    size_t first;
    size_t count;
} ompi_coll_efa_span;

/* One node's round. */
typedef struct ompi_coll_efa_round {
    const ompi_coll_efa_plan *plan;
    size_t units; /* in all */
    size_t node;
    ompi_coll_efa_span run;
    size_t parts;
    size_t own_part;
    bool ascends; /* from the parts to the run */
    /* The units that this node folds, over all parts, once they have come; none if count is 0. */
    ompi_coll_efa_span folded;
} ompi_coll_efa_round;

typedef struct ompi_coll_efa_transfer {
    size_t peer; /* a node */
    size_t part; /* the peer's */
    ompi_coll_efa_span units;
} ompi_coll_efa_transfer;

typedef void ompi_coll_efa_visitor(void *context, ompi_coll_efa_transfer transfer);

/* The `index`th of `parts` nearly equal parts. */
static inline ompi_coll_efa_span ompi_coll_efa_part_of(ompi_coll_efa_span whole, size_t parts,
                                                       size_t index)
{
    size_t start = whole.count * index / parts;
    return (ompi_coll_efa_span){whole.first + start, whole.count * (index + 1) / parts - start};
}

/* Completes the plan with the cheapest shape for so many bytes, those of all nodes in a gather. */
void ompi_coll_efa_choose(ompi_coll_efa_plan *plan, size_t bytes, bool may_split);

static inline int ompi_coll_efa_rounds(const ompi_coll_efa_plan *plan)
{
    return plan->splits ? 2 * plan->levels : plan->levels;
}

ompi_coll_efa_round ompi_coll_efa_round_of(const ompi_coll_efa_plan *plan, size_t units, int node,
                                           int number);
/* Two nodes have at most one transfer each way in a round. None is empty. */
void ompi_coll_efa_visit_receives(const ompi_coll_efa_round *round, ompi_coll_efa_visitor *visit,
                                  void *context);
void ompi_coll_efa_visit_sends(const ompi_coll_efa_round *round, ompi_coll_efa_visitor *visit,
                               void *context);

#endif
