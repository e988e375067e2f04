/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Carries out a plan with the PML's messages. A rank whose call has failed still sends each
 * message, but empty, so that the failure reaches all who depend on it.
 */
#ifndef OMPI_COLL_EFA_EXCHANGE_H
#define OMPI_COLL_EFA_EXCHANGE_H

#include "ompi/mca/coll/efa/coll_efa.h"

typedef struct ompi_coll_efa_exchange {
    ompi_coll_efa_team *team;
    const ompi_coll_efa_plan *plan; /* or NULL, if the caller posts one round itself */
    uint8_t *data;
    size_t units;
    size_t unit_size;
    ompi_coll_efa_folder *folder;
    int lane;        /* the local rank that acts for each node ... */
    int root_lane;   /* ... but for the plan's root */
    size_t stripes;  /* if not 0, so many lanes share each transfer */
    bool may_shrink; /* a shorter message lowers `units`, and is no error */

    /* Private. */
    ompi_coll_efa_round round;
    struct ompi_coll_efa_workspace *workspace;
} ompi_coll_efa_exchange;

/* Posts the plan's first round. Ranks must start and end their exchanges in the same order. */
void ompi_coll_efa_start_exchange(ompi_coll_efa_exchange *exchange);
/* Runs the rest. */
void ompi_coll_efa_end_exchange(ompi_coll_efa_exchange *exchange);

/* For an exchange without a plan, between its start and its end. */
void ompi_coll_efa_post_receive(ompi_coll_efa_exchange *exchange, int rank, uint8_t *data,
                                size_t size);
void ompi_coll_efa_post_send(ompi_coll_efa_exchange *exchange, int rank, const uint8_t *data,
                             size_t size);

void ompi_coll_efa_free_workspaces(void);

static inline void ompi_coll_efa_run_exchange(ompi_coll_efa_exchange *exchange)
{
    ompi_coll_efa_start_exchange(exchange);
    ompi_coll_efa_end_exchange(exchange);
}

/* Makes the plan for a call. `root` is a rank, or MPI_PROC_NULL. */
ompi_coll_efa_plan ompi_coll_efa_plan_for(const ompi_coll_efa_team *team, ompi_coll_efa_goal goal,
                                          int root, size_t bytes, bool may_split);

/* An exchange by one rank of each node: the root, or else the first. */
ompi_coll_efa_exchange ompi_coll_efa_among_delegates(ompi_coll_efa_team *team,
                                                     const ompi_coll_efa_plan *plan, int root,
                                                     void *data, size_t units, size_t unit_size);

#endif
