/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/base/events.h"

#include "core/rdm/base/endpoint.h"

static void push_event(efac_endpoint *endpoint, efac_queued_event entry)
{
    efac_event_queue *queue = &endpoint->events;
    if (queue->end == queue->capacity && queue->first > queue->capacity / 2) {
        queue->end -= queue->first;
        memmove(queue->entries, queue->entries + queue->first, queue->end * sizeof entry);
        queue->first = 0;
    }
    queue->entries = efac_grow(queue->entries, sizeof entry, &queue->capacity, queue->end + 1);
    queue->entries[queue->end++] = entry;
    endpoint->unannounced |= EFAC_ANNOUNCE_EVENTS;
}

void efac_events_push(efac_endpoint *endpoint, uint32_t source, efac_event event)
{
    push_event(endpoint, (efac_queued_event){.event = event, .source = source});
}

void efac_events_push_error(efac_endpoint *endpoint, uint32_t source, int code,
                            const efac_error *error)
{
    efac_error *copy = efac_alloc(sizeof *copy);
    *copy = *error;
    push_event(endpoint, (efac_queued_event){.source = source, .code = code, .error = copy});
}

void efac_events_push_wait(efac_endpoint *endpoint, uint64_t name)
{
    efac_names *awaited = &endpoint->events.awaited;
    if (awaited->count == 0 || awaited->names[awaited->count - 1] != name) {
        awaited->names =
            efac_grow(awaited->names, sizeof name, &awaited->capacity, awaited->count + 1);
        awaited->names[awaited->count++] = name;
    }
    endpoint->unannounced |= EFAC_ANNOUNCE_WAITS;
}

void efac_events_clear(efac_event_queue *queue)
{
    for (size_t i = queue->first; i < queue->end; i++) {
        free(queue->entries[i].error);
    }
    free(queue->entries);
    free(queue->awaited.names);
}

static const efac_queued_event *peek_event(const efac_event_queue *queue)
{
    return queue->first < queue->end ? &queue->entries[queue->first] : NULL;
}

/* Removes the first entry, and translates its source if the reader wants it. */
static void consume_event(efac_endpoint *endpoint, fi_addr_t *source)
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
    while ((next = peek_event(&endpoint->events)) && !next->error && count < capacity) {
        events[count] = next->event;
        consume_event(endpoint, sources ? &sources[count] : NULL);
        count++;
    }
    bool error_is_next = next && next->error;
    efac_unlock(endpoint);
    if (count > 0) {
        return (ssize_t)count;
    }
    return error_is_next ? -FI_EAVAIL : -FI_EAGAIN;
}

ssize_t efac_events_read_error(efac_endpoint *endpoint, efac_error_event *event, fi_addr_t *source)
{
    efac_lock(endpoint);
    const efac_queued_event *next = peek_event(&endpoint->events);
    bool found = next && next->error;
    if (found) {
        *event = (efac_error_event){next->code, *next->error};
        free(next->error);
        consume_event(endpoint, source);
    }
    efac_unlock(endpoint);
    return found ? 1 : -FI_EAGAIN;
}

static int compare_names(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* Calls `waited_long` once for each distinct name. */
static void announce_waits(efac_endpoint *endpoint)
{
    efac_lock(endpoint);
    efac_names taken = endpoint->events.awaited;
    endpoint->events.awaited = (efac_names){0};
    efac_unlock(endpoint);
    if (taken.count > 1) {
        qsort(taken.names, taken.count, sizeof taken.names[0], compare_names);
    }
    for (size_t i = 0; i < taken.count; i++) {
        if (i == 0 || taken.names[i] != taken.names[i - 1]) {
            endpoint->config.callbacks.waited_long(taken.names[i]);
        }
    }
    free(taken.names);
}

void efac_announce(efac_endpoint *endpoint, unsigned announcements)
{
    if (announcements & EFAC_ANNOUNCE_EVENTS && endpoint->config.callbacks.events_ready) {
        endpoint->config.callbacks.events_ready(endpoint);
    }
    if (announcements & EFAC_ANNOUNCE_WAITS) {
        announce_waits(endpoint);
    }
    if (announcements & EFAC_ANNOUNCE_SAMPLE) {
        endpoint->config.callbacks.sample();
    }
}
