/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/tag/starvation.h"

#include "core/util/clock.h"

/* The first spell is about as long as a sender takes to fill the budget, within these bounds. */
#define FILL_BYTES_PER_US 2000
#define FIRST_SPELL_MIN_US 2000
#define FIRST_SPELL_MAX_US 50000

static uint64_t spell_length_us(const efac_endpoint *endpoint)
{
    static const uint8_t multiples[] = {1, 3, 9, 20};
    size_t fill_us = endpoint->config.unexpected_budget / FILL_BYTES_PER_US;
    return efac_min(efac_max(fill_us, FIRST_SPELL_MIN_US), FIRST_SPELL_MAX_US) *
           multiples[efac_min(endpoint->tag.budget.overdrafts, EFAC_COUNT_OF(multiples) - 1)];
}

/* Grows as messages are taken. A throttled sender's last packets leave it as it is. */
static int64_t room_of(const efac_budget *budget)
{
    return (int64_t)(budget->limit - budget->used);
}

void efac_starvation_restart(efac_endpoint *endpoint)
{
    endpoint->tag.budget.spell =
        (efac_spell){.reviewed_at_us = efac_now_us(), .room = room_of(&endpoint->tag.budget)};
}

bool efac_starvation_review(efac_endpoint *endpoint)
{
    efac_spell *spell = &endpoint->tag.budget.spell;
    if (room_of(&endpoint->tag.budget) > spell->room) {
        efac_starvation_restart(endpoint);
    }
    uint64_t length_us = spell_length_us(endpoint);
    uint64_t now = efac_now_us();
    spell->polled_us += efac_min(now - spell->reviewed_at_us, length_us / EFAC_SPELL_POLLS_MIN);
    spell->reviewed_at_us = now;
    return spell->polled_us >= length_us;
}
