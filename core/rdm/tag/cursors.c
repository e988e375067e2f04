/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/tag/cursors.h"

/* Moves the pattern's cursor to the front. A new one takes the place of the least recently used. */
static efac_cursor *take_cursor(efac_cursors *cursors, int32_t rank, int32_t tag)
{
    efac_cursor *all = cursors->recent;
    size_t place = 0;
    while (place < EFAC_CURSORS && !(all[place].rank == rank && all[place].tag == tag)) {
        place++;
    }
    efac_cursor taken = place < EFAC_CURSORS ? all[place] : (efac_cursor){rank, tag, NULL};
    memmove(all + 1, all, efac_min(place, EFAC_CURSORS - 1) * sizeof all[0]);
    all[0] = taken;
    return all;
}

efac_message *efac_cursors_find(efac_cursors *cursors, efac_list *messages, int32_t rank,
                                int32_t tag)
{
    efac_cursor *cursor = take_cursor(cursors, rank, tag);
    bool is_new = !cursor->passed;
    for (cursor->passed = is_new ? messages : cursor->passed; cursor->passed->next != messages;
         cursor->passed = cursor->passed->next) {
        efac_message *message = EFAC_CONTAINER(cursor->passed->next, efac_message, link);
        if (efac_match_accepts(rank, tag, message->rank, message->tag)) {
            return message;
        }
        cursors->first_steps += is_new;
    }
    return NULL;
}

void efac_cursors_forget(efac_cursors *cursors, const efac_message *message)
{
    for (efac_cursor *each = cursors->recent; each < cursors->recent + EFAC_CURSORS; each++) {
        if (each->passed == &message->link) {
            each->passed = message->link.prev;
        }
    }
}
