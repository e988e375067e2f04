/* SPDX-License-Identifier: BSD-3-Clause */
/* Watches this rank for a moment, from the `efa-why` thread. */
#ifndef OPAL_COMMON_EFA_WHY_OBSERVER_H
#define OPAL_COMMON_EFA_WHY_OBSERVER_H

#include "opal/mca/common/efa/why/snapshot.h"

#include <stdatomic.h>

/* Set while the endpoint closes; it cuts every wait of the thread short. */
extern atomic_bool why_is_closing;

/* Takes a fifth of a second, or longer if the rank is not polling. The caller frees the result. */
why_snapshot *why_observe(void);
/* The core's `sample` callback. */
void why_take_sample(void);
/* Returns for how long the rank is known to have had this efac_activity. */
uint32_t why_note_activity(uint64_t activity);

#endif
