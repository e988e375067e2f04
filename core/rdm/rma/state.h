/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_RDM_RMA_STATE_H
#define EFAC_RDM_RMA_STATE_H

#include "core/efacore.h"
#include "core/rdm/link/state.h"

typedef struct efac_region {
    efac_key key; /* its access is 0 in a free slot */
    efac_registration registration;
    uint32_t next_free; /* a slot number plus 1 */
} efac_region;

typedef struct efac_regions {
    efac_region *slots;
    size_t count;
    size_t capacity;
    uint32_t first_free;
} efac_regions;

#endif
