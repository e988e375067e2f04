/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The lean index of unexpected messages, for patterns of one shape or narrower. It is a hash table
 * whose chains run through the messages themselves, oldest first, so it costs a message 8 bytes at
 * most.
 *
 * A walk along a chain gives up after a fixed number of steps. The caller then needs another
 * way.
 */
#ifndef EFAC_RDM_TAG_CHAINS_H
#define EFAC_RDM_TAG_CHAINS_H

#include "core/rdm/tag/match.h"

#define EFAC_CHAIN_BYTES_PER_MESSAGE sizeof(void *)

/* Chains every message in the list, which is the queue's and stays in step with the chains. */
void efac_chains_build(efac_chains *chains, const efac_list *messages, unsigned shape);
void efac_chains_clear(efac_chains *chains);
/* Chains the message that has just joined the end of the list. */
void efac_chains_add(efac_chains *chains, const efac_list *messages);
/* Both return false if they gave up. `found` is the oldest that the pattern accepts, or NULL. */
bool efac_chains_find(const efac_chains *chains, int32_t rank, int32_t tag, efac_message **found);
bool efac_chains_remove(efac_chains *chains, const efac_message *message);

#endif
