/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Matching. Both queues are plain lists while matches come from near their heads. A search that
 * goes deeper builds a hash index, which then serves until the queue has emptied. Unexpected
 * messages get the lean index of chains.h, and the full one only when that no longer serves.
 */
#ifndef EFAC_RDM_TAG_MATCH_H
#define EFAC_RDM_TAG_MATCH_H

#include "core/efacore.h"
#include "core/rdm/tag/state.h"

/* An unexpected message. It is kept small, since a rank may hold millions. */
struct efac_message {
    efac_list link;
    union {
        efac_message *next_in_chain;            /* in the lean index */
        struct efac_index_entry *index_entries; /* in the full index */
    };
    int32_t rank;
    int32_t tag;
    uint32_t implicit_sender; /* the sender's handle, if it was implicit */
    uint16_t size;            /* of bytes[] */
    bool whole;               /* bytes[] is the payload; otherwise a pointer to its efac_rx_op */
    _Alignas(void *) uint8_t bytes[];
};

void efac_matcher_init(efac_matcher *matcher);
/* Passes each unexpected message to `discard`. */
void efac_matcher_clear(efac_matcher *matcher, void (*discard)(void *, efac_message *),
                        void *argument);
void efac_matcher_release_context(efac_matcher *matcher, uint32_t context);
efac_match_queue *efac_matcher_add_queue(efac_matcher *matcher, size_t number);

/* Removes and returns the oldest receive that accepts this envelope, or NULL. */
efac_request *efac_match_search_posted(efac_matcher *matcher, efac_match_queue *queue, int32_t rank,
                                       int32_t tag);
void efac_match_remove_posted(efac_match_queue *queue, efac_request *receive);

/* Visits the posted receives in no order. The visitor must not post or remove any. */
void efac_matcher_visit_posted(efac_matcher *matcher, void (*visit)(void *, efac_request *),
                               void *argument);

void efac_match_add_unexpected(efac_matcher *matcher, efac_match_queue *queue,
                               efac_message *message);
/* The oldest message that this pattern accepts, or NULL. */
efac_message *efac_match_find_unexpected(efac_matcher *matcher, efac_match_queue *queue,
                                         int32_t rank, int32_t tag);
/* `message` must be the oldest of its envelope, as any that a search returns is. */
void efac_match_remove_unexpected(efac_matcher *matcher, efac_match_queue *queue,
                                  efac_message *message);

/* A pattern's shape says which of its parts are wildcards. */
enum {
    EFAC_SHAPE_ANY_RANK = 1,
    EFAC_SHAPE_ANY_TAG = 2,
    EFAC_SHAPES = 4
};

/* The pattern of that shape which accepts this envelope, as a key. */
static inline uint64_t efac_match_pattern(unsigned shape, int32_t rank, int32_t tag)
{
    return (uint64_t)(uint32_t)(shape & EFAC_SHAPE_ANY_RANK ? EFAC_ANY_RANK : rank) << 32 |
           (uint32_t)(shape & EFAC_SHAPE_ANY_TAG ? EFAC_ANY_TAG : tag);
}

EFAC_INLINE size_t efac_match_queue_number(uint32_t context, int32_t tag)
{
    return 2 * (size_t)context + (tag < EFAC_ANY_TAG);
}

EFAC_INLINE efac_match_queue *efac_match_existing_queue(const efac_matcher *matcher, size_t number)
{
    return EFAC_LIKELY(number < matcher->queue_count) ? matcher->queues[number] : NULL;
}

/* `context` is below EFAC_CONTEXT_LIMIT. */
EFAC_INLINE efac_match_queue *efac_match_queue_of(efac_matcher *matcher, uint32_t context,
                                                  int32_t tag)
{
    size_t number = efac_match_queue_number(context, tag);
    efac_match_queue *queue = efac_match_existing_queue(matcher, number);
    return EFAC_LIKELY(queue) ? queue : efac_matcher_add_queue(matcher, number);
}

EFAC_INLINE bool efac_match_accepts(int32_t wanted_rank, int32_t wanted_tag, int32_t rank,
                                    int32_t tag)
{
    return (wanted_rank == rank || wanted_rank == EFAC_ANY_RANK) &&
           (wanted_tag == tag || wanted_tag == EFAC_ANY_TAG);
}

EFAC_INLINE void efac_match_add_posted(efac_match_queue *queue, efac_request *receive)
{
    receive->awaits_match = true;
    receive->index_order = 0;
    efac_list_append(&queue->posted, &receive->link);
}

/* The common case of efac_match_search_posted; NULL here does not mean that nothing matches. */
EFAC_INLINE efac_request *efac_match_take_head(efac_match_queue *queue, int32_t rank, int32_t tag)
{
    if (efac_list_empty(&queue->posted) || queue->posted_index.count > 0) {
        return NULL;
    }
    efac_request *head = EFAC_CONTAINER(queue->posted.next, efac_request, link);
    if (!efac_match_accepts(head->envelope.rank, head->envelope.tag, rank, tag)) {
        return NULL;
    }
    efac_list_pop(&queue->posted);
    head->awaits_match = false;
    return head;
}

#endif
