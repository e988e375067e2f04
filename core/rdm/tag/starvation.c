/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/tag/starvation.h"

#include "core/util/clock.h"

/* A spell is about as long as a sender takes to fill the budget, within these bounds. */
#define FILL_BYTES_PER_US 2000
#define SPELL_MIN_US 2000
#define SPELL_MAX_US 50000
/* Taking fewer messages than this in 64 polls is taking them rarely. */
#define TAKEN_PER_REVIEW_MIN 2

static uint64_t matched_arrivals(const efac_counters *counters)
{
    return counters->self_recvs + counters->shm_recvs + counters->srd_recvs -
           counters->unexpected_messages;
}

/* Grows as messages are taken. A throttled sender's last packets leave it as it is. */
static int64_t room_of(const efac_budget *budget)
{
    return (int64_t)(budget->limit - budget->used);
}

void efac_starvation_restart(efac_endpoint *endpoint)
{
    endpoint->tag.budget.spell = (efac_spell){.reviewed_at_us = efac_now_us(),
                                              .room = room_of(&endpoint->tag.budget),
                                              .matched = matched_arrivals(&endpoint->counters)};
}

static bool was_starved(const efac_endpoint *endpoint)
{
    const efac_spell *spell = &endpoint->tag.budget.spell;
    return room_of(&endpoint->tag.budget) <= spell->room ||
           (spell->taken < TAKEN_PER_REVIEW_MIN * spell->reviews &&
            matched_arrivals(&endpoint->counters) == spell->matched);
}

bool efac_starvation_review(efac_endpoint *endpoint)
{
    efac_spell *spell = &endpoint->tag.budget.spell;
    uint64_t length_us =
        efac_min(efac_max(endpoint->config.unexpected_budget / FILL_BYTES_PER_US, SPELL_MIN_US),
                 SPELL_MAX_US);
    uint64_t now = efac_now_us();
    spell->polled_us += efac_min(now - spell->reviewed_at_us, length_us / EFAC_SPELL_REVIEWS_MIN);
    spell->reviewed_at_us = now;
    spell->reviews++;
    if (spell->polled_us < length_us) {
        return false;
    }
    bool starved = was_starved(endpoint);
    efac_starvation_restart(endpoint);
    return starved;
}
