/* SPDX-License-Identifier: BSD-3-Clause */
/* The limits per NIC that knobs can lower. */
#ifndef SOFTEFA_QUOTA_H
#define SOFTEFA_QUOTA_H

#include "fabric.h"

static inline uint32_t quota_of_qps(void)
{
    return knob_or(fabric->knobs.max_qps, NIC_MAX_QPS);
}

static inline uint32_t quota_of_ahs(void)
{
    return knob_or(fabric->knobs.max_ahs, NIC_MAX_AHS);
}

static inline uint32_t quota_of_mrs(void)
{
    return knob_or(fabric->knobs.max_mrs, NIC_MAX_MRS);
}

/* Whether one more object may be made. Counts a refusal. */
static inline bool quota_allows(struct nic *nic, uint32_t in_use, uint32_t quota)
{
    nic->counts.limit_refusals += in_use >= quota;
    return in_use < quota;
}

#endif
