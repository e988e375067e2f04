/* SPDX-License-Identifier: BSD-3-Clause */
/* The queue behind efac_events_read. An entry keeps its source as an AV index. */
#ifndef EFAC_RDM_BASE_EVENTS_H
#define EFAC_RDM_BASE_EVENTS_H

#include "core/efacore.h"

typedef struct efac_queued_event {
    efac_event event;
    uint32_t source;
    efac_error_event *error; /* NULL unless this is one */
} efac_queued_event;

typedef struct efac_event_queue {
    efac_queued_event *entries;
    size_t first;
    size_t end;
    size_t capacity;
} efac_event_queue;

void efac_events_push(efac_endpoint *endpoint, uint32_t source, efac_event event);
void efac_events_push_error(efac_endpoint *endpoint, uint32_t source, int code,
                            const efac_error *error);
void efac_events_clear(efac_event_queue *queue);
/* Tells the owner of the peers that the last sweep found waited for. No lock is held. */
void efac_watchdog_announce(efac_endpoint *endpoint);

#endif
