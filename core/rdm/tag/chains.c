/* SPDX-License-Identifier: BSD-3-Clause */
/* Each chain is a ring. The table points at its youngest message, and that at its oldest. */
#include "core/rdm/tag/chains.h"

#define CHAINS_MIN 64
#define MESSAGES_PER_CHAIN_MAX 2
#define STEPS_MAX 256

static efac_message **chain_of(const efac_chains *chains, int32_t rank, int32_t tag)
{
    uint64_t pattern = efac_match_pattern(chains->shape, rank, tag);
    return &chains->youngest[efac_id_hash(pattern, chains->chain_count)];
}

static void append_to_chain(efac_chains *chains, efac_message *message)
{
    efac_message **youngest = chain_of(chains, message->rank, message->tag);
    efac_message *before = *youngest ? *youngest : message;
    message->next_in_chain = *youngest ? before->next_in_chain : message;
    before->next_in_chain = message;
    *youngest = message;
}

/* The list has all that the old table had, so the two tables never take memory at once. */
static void rebuild_chains(efac_chains *chains, const efac_list *messages)
{
    free(chains->youngest);
    while (chains->chain_count * MESSAGES_PER_CHAIN_MAX < chains->message_count) {
        chains->chain_count *= 2;
    }
    chains->youngest = efac_alloc_zeroed(chains->chain_count * sizeof(void *));
    EFAC_LIST_FOREACH (link, messages) {
        append_to_chain(chains, EFAC_CONTAINER(link, efac_message, link));
    }
}

void efac_chains_build(efac_chains *chains, const efac_list *messages, unsigned shape)
{
    *chains = (efac_chains){.chain_count = CHAINS_MIN, .shape = shape};
    EFAC_LIST_FOREACH (link, messages) {
        chains->message_count++;
    }
    rebuild_chains(chains, messages);
}

void efac_chains_clear(efac_chains *chains)
{
    free(chains->youngest);
    *chains = (efac_chains){0};
}

void efac_chains_add(efac_chains *chains, const efac_list *messages)
{
    if (++chains->message_count > chains->chain_count * MESSAGES_PER_CHAIN_MAX) {
        rebuild_chains(chains, messages);
    } else {
        append_to_chain(chains, EFAC_CONTAINER(messages->prev, efac_message, link));
    }
}

bool efac_chains_find(const efac_chains *chains, int32_t rank, int32_t tag, efac_message **found)
{
    efac_message *youngest = *chain_of(chains, rank, tag);
    efac_message *message = youngest;
    *found = NULL;
    for (unsigned steps = 0; youngest && steps < STEPS_MAX; steps++) {
        message = message->next_in_chain;
        if (efac_match_accepts(rank, tag, message->rank, message->tag)) {
            *found = message;
        }
        if (*found || message == youngest) {
            return true;
        }
    }
    return !youngest;
}

bool efac_chains_remove(efac_chains *chains, const efac_message *message)
{
    efac_message **youngest = chain_of(chains, message->rank, message->tag);
    efac_message *before = *youngest;
    for (unsigned steps = 0; before->next_in_chain != message; steps++) {
        if (steps == STEPS_MAX) {
            return false;
        }
        before = before->next_in_chain;
    }
    before->next_in_chain = message->next_in_chain;
    if (*youngest == message) {
        *youngest = before == message ? NULL : before;
    }
    chains->message_count--;
    return true;
}
