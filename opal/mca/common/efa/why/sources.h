/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How the components tell a snapshot what only they know. Each sets its entries while it is in use.
 * They run under the endpoint's lock, on a thread that is polling or on the guest.
 */
#ifndef OPAL_COMMON_EFA_WHY_SOURCES_H
#define OPAL_COMMON_EFA_WHY_SOURCES_H

#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/why/snapshot.h"

#include "ompi/win/win.h"

typedef struct why_builder why_builder;
typedef void why_describer(why_builder *builder);

typedef enum why_source {
    WHY_FROM_PROBES,
    WHY_FROM_COLLECTIVES,
    WHY_FROM_WINDOWS,
    WHY_FROM_SHARED_WINDOWS,
    WHY_SOURCES
} why_source;

typedef struct why_sources {
    why_describer *_Atomic describe[WHY_SOURCES];
    /* Returns the MPI request that a request of the core belongs to, or NULL. */
    const ompi_request_t *(*_Atomic request_of)(const efac_request *request);
} why_sources;

extern why_sources opal_common_efa_why;

/* The calling thread waits for this. Ranks are those of the communicator or the window. */
void why_add_probe(why_builder *builder, efac_envelope pattern);
void why_add_flag(why_builder *builder, const ompi_communicator_t *comm, int rank, uint64_t step);
/* `kind` is WHY_WINDOW or WHY_LOCK_WANTED. `id` is the same on all of the window's ranks. */
void why_add_window_wait(why_builder *builder, why_item_kind kind, const ompi_win_t *win,
                         uint64_t id, int rank);

void why_add_held_lock(why_builder *builder, const ompi_win_t *win, uint64_t id, int target,
                       int holder, bool is_exclusive);
/* Some request of MPI's may be incomplete for a reason that the core does not know. */
void why_add_foreign_requests(why_builder *builder);
/* Adds a count of events that bypass the core. */
void why_add_activity(why_builder *builder, uint64_t count);

/* pml_dump: prints this rank's queues for the communicator. */
int why_dump_queues(ompi_communicator_t *comm, int verbose);

#endif
