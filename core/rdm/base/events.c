/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/base/events.h"

#include "core/rdm/base/endpoint.h"

static void push(efac_endpoint *endpoint, efac_queued_event entry)
{
    efac_event_queue *queue = &endpoint->events;
    if (queue->end == queue->capacity && queue->first > queue->capacity / 2) {
        queue->end -= queue->first;
        memmove(queue->entries, queue->entries + queue->first, queue->end * sizeof entry);
        queue->first = 0;
    }
    if (queue->end == queue->capacity) {
        queue->entries = efac_grow(queue->entries, sizeof entry, &queue->capacity, queue->end + 1);
    }
    queue->entries[queue->end++] = entry;
    endpoint->unannounced |= EFAC_ANNOUNCE_EVENTS;
}

void efac_events_push(efac_endpoint *endpoint, uint32_t source, efac_event event)
{
    push(endpoint, (efac_queued_event){.event = event, .source = source});
}

void efac_events_push_error(efac_endpoint *endpoint, uint32_t source, int code,
                            const efac_error *error)
{
    efac_error_event *copy = efac_alloc(sizeof *copy);
    *copy = (efac_error_event){.code = code, .error = *error};
    push(endpoint, (efac_queued_event){.source = source, .error = copy});
}

void efac_events_clear(efac_event_queue *queue)
{
    for (size_t i = queue->first; i < queue->end; i++) {
        free(queue->entries[i].error);
    }
    free(queue->entries);
}

static const efac_queued_event *peek(const efac_event_queue *queue)
{
    return queue->first < queue->end ? &queue->entries[queue->first] : NULL;
}

/* Translating costs time, so it is done here and only for a reader who asks. */
static void consume(efac_endpoint *endpoint, fi_addr_t *source)
{
    efac_event_queue *queue = &endpoint->events;
    if (source) {
        *source = efac_av_translate(&endpoint->av, queue->entries[queue->first].source);
    }
    if (++queue->first == queue->end) {
        queue->first = 0;
        queue->end = 0;
    }
}

ssize_t efac_events_read_from(efac_endpoint *endpoint, efac_event *events, size_t capacity,
                              fi_addr_t *sources)
{
    efac_lock(endpoint);
    size_t count = 0;
    const efac_queued_event *next;
    while ((next = peek(&endpoint->events)) && !next->error && count < capacity) {
        events[count] = next->event;
        consume(endpoint, sources ? &sources[count] : NULL);
        count++;
    }
    bool error_is_next = next && next->error;
    efac_unlock(endpoint);
    if (count > 0) {
        return (ssize_t)count;
    }
    return error_is_next ? -FI_EAVAIL : -FI_EAGAIN;
}

ssize_t efac_events_read(efac_endpoint *endpoint, efac_event *events, size_t capacity)
{
    return efac_events_read_from(endpoint, events, capacity, NULL);
}

ssize_t efac_events_read_error(efac_endpoint *endpoint, efac_error_event *event, fi_addr_t *source)
{
    efac_lock(endpoint);
    const efac_queued_event *next = peek(&endpoint->events);
    efac_error_event *error = next ? next->error : NULL;
    if (error) {
        *event = *error;
        consume(endpoint, source);
    }
    efac_unlock(endpoint);
    ssize_t result = error ? 1 : -FI_EAGAIN;
    free(error);
    return result;
}

static int compare_names(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

void efac_watchdog_announce(efac_endpoint *endpoint)
{
    efac_lock(endpoint);
    efac_watchdog taken = endpoint->watchdog;
    endpoint->watchdog = (efac_watchdog){.sweep_at_us = taken.sweep_at_us};
    efac_unlock(endpoint);
    if (taken.count > 1) {
        qsort(taken.awaited, taken.count, sizeof taken.awaited[0], compare_names);
    }
    for (size_t i = 0; i < taken.count; i++) {
        if (i == 0 || taken.awaited[i] != taken.awaited[i - 1]) {
            endpoint->config.callbacks.waited_long(taken.awaited[i]);
        }
    }
    free(taken.awaited);
}

void efac_announce(efac_endpoint *endpoint, unsigned announcements)
{
    if (announcements & EFAC_ANNOUNCE_EVENTS && endpoint->config.callbacks.events_ready) {
        endpoint->config.callbacks.events_ready(endpoint);
    }
    if (announcements & EFAC_ANNOUNCE_WAITS) {
        efac_watchdog_announce(endpoint);
    }
}
