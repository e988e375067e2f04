/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_RDM_ATOMICS_H
#define EFAC_RDM_ATOMICS_H

#include "core/efacore.h"
#include "core/rdm/wire.h"

static inline bool efac_atomic_is_valid(const efac_rma_range *range)
{
    return range->operation >= EFAC_ATOMIC_ADD && range->operation < EFAC_RMA_OPERATIONS &&
           (range->size == sizeof(uint32_t) || range->size == sizeof(uint64_t));
}

/* Returns the old value. Atomic against other processes' CPU atomics too, if it is aligned. */
uint64_t efac_atomic_apply(const efac_atomic *atomic);

#endif
