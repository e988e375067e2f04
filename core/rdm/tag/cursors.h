/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Searches of an unexpected queue that go on where the last one for the same pattern stopped. They
 * serve the few patterns that a program polls for, at no cost in memory for each message.
 */
#ifndef EFAC_RDM_TAG_CURSORS_H
#define EFAC_RDM_TAG_CURSORS_H

#include "core/rdm/tag/match.h"

/* Returns the oldest message that the pattern accepts, or NULL. */
efac_message *efac_cursors_find(efac_cursors *cursors, efac_list *messages, int32_t rank,
                                int32_t tag);
/* Call before a message leaves the list. */
void efac_cursors_forget(efac_cursors *cursors, const efac_message *message);

#endif
