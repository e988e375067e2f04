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

/* Mostly just looks again, since a flag often changes sooner than a progress call returns. */
void ompi_coll_efa_pause(void)
{
    static unsigned pauses; /* across waits, so that many short ones cannot starve the rest */
    if (opal_using_threads() || opal_progress_yield_when_idle ||
        ++pauses % PAUSES_PER_PROGRESS == 0) {
        opal_progress();
    } else if (pauses % PAUSES_PER_POLL == 0) {
        efac_progress(opal_common_efa_endpoint);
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
