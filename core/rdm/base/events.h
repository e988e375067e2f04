/* SPDX-License-Identifier: BSD-3-Clause */
/* What the owner is told outside completions: events, errors, and peers that are waited for. */
#ifndef EFAC_RDM_BASE_EVENTS_H
#define EFAC_RDM_BASE_EVENTS_H

#include "core/efacore.h"

typedef struct efac_queued_event {
    efac_event event;
    uint32_t source;   /* an AV index, translated only if the reader asks */
    int code;          /* of an error */
    efac_error *error; /* NULL unless this is an error */
} efac_queued_event;

typedef struct efac_names {
    uint64_t *names;
    size_t count;
    size_t capacity;
} efac_names;

typedef struct efac_event_queue {
    efac_queued_event *entries;
    size_t first;
    size_t end;
    size_t capacity;
    efac_names awaited; /* for the `waited_long` callback */
} efac_event_queue;

void efac_events_push(efac_endpoint *endpoint, uint32_t source, efac_event event);
void efac_events_push_error(efac_endpoint *endpoint, uint32_t source, int code,
                            const efac_error *error);
void efac_events_clear(efac_event_queue *queue);

void efac_events_push_wait(efac_endpoint *endpoint, uint64_t name);
/* Runs the callbacks of a set of efac_announcement. No lock is held. */
void efac_announce(efac_endpoint *endpoint, unsigned announcements);

#endif
