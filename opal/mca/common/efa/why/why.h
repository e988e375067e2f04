/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The `efa-why` thread, which explains what the job is waiting for. docs/internals/why.md describes
 * it.
 */
#ifndef OPAL_COMMON_EFA_WHY_H
#define OPAL_COMMON_EFA_WHY_H

#include "core/efacore.h"

/* Call before the endpoint opens. */
void why_prepare(efac_config *config);
/* Needs the helper thread. A rank where this fails is reported as not answering. */
void why_start(const efac_config *config, bool summarizes);
/* Call while the endpoint is still open. Returns rank 0's summary for the caller to free, or NULL.
 */
char *why_stop(void);

#endif
