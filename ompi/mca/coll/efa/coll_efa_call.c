/* SPDX-License-Identifier: BSD-3-Clause */
/* What all calls share: waiting, and failing. */
#include "ompi/mca/coll/efa/coll_efa.h"

#include "opal/runtime/opal_progress.h"

#define PAUSES_PER_POLL 16
#define PAUSES_PER_PROGRESS 256

/* Keeps x86 from running ahead through the loop, which it pays for when the flag changes. */
static void relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

typedef struct flag_wait {
    const ompi_coll_efa_node *node;
    int rank;
} flag_wait;

/* Set while a pause makes progress. */
static _Thread_local const flag_wait *awaited;

void ompi_coll_efa_describe(why_builder *builder)
{
    if (awaited) {
        const ompi_coll_efa_team *team = EFAC_CONTAINER(awaited->node, ompi_coll_efa_team, node);
        why_add_flag(builder, team->comm,
                     team->rank_at[team->starts[team->own_node] + awaited->rank], team->node.step);
    }
}

EFAC_NOINLINE static void make_progress(flag_wait wait, bool for_all_components)
{
    awaited = &wait;
    if (for_all_components) {
        opal_progress();
    } else {
        efac_progress(opal_common_efa_endpoint);
    }
    awaited = NULL;
}

/* Mostly just looks again, since a flag often changes sooner than a progress call returns. */
void ompi_coll_efa_pause(const ompi_coll_efa_node *node, int rank)
{
    static unsigned pauses; /* across waits, so that many short ones cannot starve the rest */
    bool for_all_components = opal_using_threads() || opal_progress_yield_when_idle ||
                              ++pauses % PAUSES_PER_PROGRESS == 0;
    if (for_all_components || pauses % PAUSES_PER_POLL == 0) {
        make_progress((flag_wait){node, rank}, for_all_components);
    } else {
        relax();
    }
}

int ompi_coll_efa_take_error(ompi_coll_efa_team *team)
{
    int status = team->node.status;
    team->node.status = 0;
    if (status != OMPI_COLL_EFA_MISMATCH) {
        return status;
    }
    opal_common_efa_say("the ranks gave a collective different amounts of data, or called "
                        "different collectives. Fix: make the calls, counts and datatypes match.");
    return MPI_ERR_TRUNCATE;
}
