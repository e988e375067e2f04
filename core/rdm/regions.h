/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory that peers may reach, and nothing else. */
#ifndef EFAC_RDM_REGIONS_H
#define EFAC_RDM_REGIONS_H

#include "core/rdm/exposure.h"
#include "core/rdm/wire.h"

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

/* Is this operation inside a region that is registered for it now? */
bool efac_regions_allow(const efac_regions *regions, const efac_rma_range *range);

static inline unsigned efac_access_for(uint32_t operation)
{
    if (operation == EFAC_PUT || operation == EFAC_WRITEDATA) {
        return EFAC_REMOTE_WRITE;
    }
    return operation == EFAC_GET ? EFAC_REMOTE_READ : EFAC_REMOTE_ATOMIC;
}

static inline bool efac_key_allows(const efac_key *key, const efac_rma_range *range)
{
    uint64_t offset = range->address - key->base;
    return key->access & efac_access_for(range->operation) && range->address >= key->base &&
           offset <= key->size && range->size <= key->size - offset;
}

#endif
