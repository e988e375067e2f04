/* Open MPI falls back in silence, so each job must show what carried it. Each of these gives the
 * job its proof, or else a problem. */
#ifndef TOOLS_SELFTEST_PROOF_H
#define TOOLS_SELFTEST_PROOF_H

#include <stdint.h>

#include "tools/selftest/job.h"

/* At least that many messages went through the device. */
void prove_messages(struct job *job, uint64_t messages);
/* osc/efa gave the BTL at least that many puts, and at least `others` gets and as many active
 * messages. */
void prove_one_sided(struct job *job, uint64_t puts, uint64_t others);
/* Every rank chose mtl/ofi with the efa provider. */
void prove_ofi(struct job *job);

#endif
