/* SPDX-License-Identifier: BSD-3-Clause */
/* Many sends of one shape, posted at once. */
#ifndef UNIT_BURST_H
#define UNIT_BURST_H

#include "test/unit/operation.h"

typedef struct burst {
    const node *from;
    const node *to;
    size_t count;
    const operation *sends[];
} burst;

static inline const burst *send_burst(const node *from, const node *to, size_t count, message shape)
{
    burst *sent = fixture_alloc(sizeof *sent + count * sizeof(void *));
    *sent = (burst){from, to, count};
    for (size_t i = 0; i < count; i++) {
        sent->sends[i] = post_send(from, to, shape);
    }
    return sent;
}

static inline bool last_is_done(const burst *sent)
{
    return sent->sends[sent->count - 1]->done;
}

static inline void receive_part(const burst *sent, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        expect_delivery(sent->sends[i], post_receive(sent->to, sent->from, sent->sends[i]->shape));
    }
}

static inline void receive_burst(const burst *sent)
{
    receive_part(sent, 0, sent->count);
}

#endif
