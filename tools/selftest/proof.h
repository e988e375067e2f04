/* Open MPI falls back in silence, so each job must show what carried it. Each of these gives the
 * job its proof, or else a problem. */
#ifndef TOOLS_SELFTEST_PROOF_H
#define TOOLS_SELFTEST_PROOF_H

#include <stdint.h>

#include "tools/selftest/job.h"

/* At least that many messages went through the device. */
void prove_messages(struct job *job, uint64_t messages);
/* osc/efa carried `total` operations or more, with `of_each` as BTL puts, gets and messages. */
void prove_one_sided(struct job *job, uint64_t total, uint64_t of_each);
/* coll/efa carried at least that many allreduces; or none, if the job is without it. */
void prove_collectives(struct job *job, uint64_t allreduces);
/* Every rank chose mtl/ofi with the efa provider. */
void prove_ofi(struct job *job);

#endif
