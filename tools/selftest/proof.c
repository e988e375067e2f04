#include "tools/selftest/proof.h"

#include <inttypes.h>

#include "tools/stats.h"

static void require_every_rank(struct job *job)
{
    if (lines_holding(job->outcome.output, STATS_PREFIX) != job->ranks) {
        job_blame(job, NOT_USED);
    }
}

static uint64_t require_count(struct job *job, const char *counter, uint64_t least)
{
    uint64_t total = stats_total(job->outcome.output, counter);
    if (total < least) {
        job_blame(job,
                  "the counter %s is %" PRIu64 ", not at least %" PRIu64 ", so something else "
                  "carried the job. Fix: name each node once, and leave pml, btl and osc unset.",
                  counter, total, least);
    }
    return total;
}

void prove_messages(struct job *job, uint64_t messages)
{
    require_every_rank(job);
    uint64_t sends = require_count(job, "srd_sends", messages);
    job->proof = text_format("ompi-efa: %" PRIu64 " messages through the device", sends);
}

void prove_one_sided(struct job *job, uint64_t total, uint64_t of_each)
{
    require_every_rank(job);
    require_count(job, "srd_sends", 1);
    uint64_t operations = require_count(job, "osc_operations", total);
    uint64_t put_count = require_count(job, "rma_puts", of_each);
    uint64_t get_count = require_count(job, "rma_gets", of_each);
    uint64_t messages = require_count(job, "osc_messages", of_each);
    job->proof = text_format("ompi-efa: %" PRIu64 " operations; %" PRIu64 " puts, %" PRIu64
                             " gets, %" PRIu64 " active messages; %" PRIu64 " RDMA writes",
                             operations, put_count, get_count, messages,
                             stats_total(job->outcome.output, "rdma_writes"));
}

void prove_collectives(struct job *job, uint64_t allreduces)
{
    require_every_rank(job);
    uint64_t sends = require_count(job, "srd_sends", 1);
    uint64_t carried = stats_total(job->outcome.output, "coll_allreduces");
    if (job->without_coll ? carried > 0 : carried < allreduces) {
        job_blame(job,
                  "coll/efa carried %" PRIu64 " allreduces, so the figures are left out. Fix: "
                  "leave coll and the parameters of coll/tuned and coll/han unset.",
                  carried);
    }
    job->proof = text_format("ompi-efa: %" PRIu64 " allreduces by coll/efa; %" PRIu64
                             " messages through the device",
                             carried, sends);
}

/* Under pml/cm an MTL that was selected carries every message. Open MPI 4 and 5 word the
 * provider's line differently, and a rank may print it more than once. */
void prove_ofi(struct job *job)
{
    const char *output = job->outcome.output;
    unsigned selected = lines_holding(output, "select: component ofi selected");
    unsigned providers =
        lines_holding(output, "mtl:ofi:prov: efa") + lines_holding(output, "mtl:ofi:provider: efa");
    if (selected != job->ranks || providers < job->ranks) {
        job_blame(job, "not every rank said that it chose mtl/ofi and the efa provider, so the "
                       "figures are left out. Fix: see that 'fi_info -p efa' works on the nodes.");
    }
    job->proof = text_format("mtl/ofi: %u ranks chose it, with the efa provider", selected);
}
