/* SPDX-License-Identifier: BSD-3-Clause */
/* What the two halves of the registration cache share. Nothing else includes this. */
#ifndef EFAC_SRD_MR_ENTRIES_H
#define EFAC_SRD_MR_ENTRIES_H

#include "core/srd/mr_cache.h"

/* ---- mr_cache.c ---- */

/* Returns some cached entry that overlaps the range, or NULL. */
efac_mr *efac_mr_find_overlap(const efac_mr_cache *cache, efac_mr_range range);
/* Returns the entry that has been idle longest, or NULL. */
efac_mr *efac_mr_idlest(const efac_mr_cache *cache);
/* Caches an entry, which must overlap no other. */
void efac_mr_insert(efac_mr_cache *cache, efac_mr *mr);
/* Drops the entries that overlap the range, and returns how many. */
size_t efac_mr_retire_overlaps(efac_mr_cache *cache, efac_mr_range range);
/* Frees `size` bytes if it can, from entries idle since before `time`. Returns false for none. */
bool efac_mr_evict_idle(efac_mr_cache *cache, size_t size, uint64_t time);

/* ---- mr_register.c ---- */

/* Returns a new entry with one user, or NULL. */
efac_mr *efac_mr_register(efac_mr_cache *cache, efac_mr_request buffer, bool for_window);

#endif
