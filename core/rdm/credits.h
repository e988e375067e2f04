/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Credits for unsolicited writedata, which takes a CQ entry and no receive, so that nothing else
 * keeps it from overflowing the target's CQ. The target counts all its peers' credits together:
 * a completion does not always say whose it is.
 */
#ifndef EFAC_RDM_CREDITS_H
#define EFAC_RDM_CREDITS_H

#include "core/rdm/endpoint.h"

typedef enum efac_credit_answer {
    EFAC_CREDIT_TAKEN,
    EFAC_CREDIT_COMING, /* wait for it */
    EFAC_CREDIT_NONE,   /* announce the data in a packet instead */
} efac_credit_answer;

efac_credit_answer efac_credits_take(efac_endpoint *endpoint, efac_peer *peer);
/* For a write that the target never saw, and so cannot count as used. */
void efac_credits_put_back(efac_peer *peer);
void efac_credits_grant(efac_endpoint *endpoint, efac_peer *peer);
/* Returns false for a grant that was not asked for, or is too large. */
bool efac_credits_accept(efac_peer *peer, uint32_t granted);

static inline void efac_credits_note_used(efac_endpoint *endpoint)
{
    endpoint->credits_out -= endpoint->credits_out > 0;
}

#endif
