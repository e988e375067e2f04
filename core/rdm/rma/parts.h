/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Regions too large for one registration with remote write. They are registered in parts of equal
 * size, and every origin is handed all the parts' keys, so that it needs nothing of the target.
 */
#ifndef EFAC_RDM_RMA_PARTS_H
#define EFAC_RDM_RMA_PARTS_H

#include "core/rdm/link/link.h"

typedef struct efac_rma_parts {
    efac_part_keys keys;
    size_t count;
    efac_registration part[];
} efac_rma_parts;

/* ---- At the target ---- */

/*
 * Registers a region on as many rails as its keys have room for, and fills in the key's `device`
 * and `part_mib`. Returns NULL if no rail took every part.
 */
efac_rma_parts *efac_parts_register(efac_endpoint *endpoint, efac_key *key, unsigned access);
/* Frees `parts` too. */
void efac_parts_deregister(efac_endpoint *endpoint, efac_rma_parts *parts);

/* ---- At the origin ---- */

/* Finds the keys of the part that holds `address`. Returns false if the operation lacks them. */
bool efac_part_find_keys(const efac_rma *rma, uint64_t address, efac_device_keys *keys);
/* The bytes from `address` to the start of the next part. The key's `part_mib` is not 0. */
size_t efac_part_room(const efac_key *key, uint64_t address);

#endif
