/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/tag/match.h"

/* How far down a list a search goes before it is worth indexing. */
#define SCAN_DEPTH 8

/* A pattern's shape says which of its parts are wildcards. */
enum {
    SHAPE_ANY_RANK = 1,
    SHAPE_ANY_TAG = 2,
    SHAPE_COUNT = 4
};

/* The receives that have one pattern, or the messages that it accepts, oldest first. */
typedef struct bucket {
    efac_id_node node; /* its id is the pattern */
    efac_list members;
} bucket;

/* A message can be in one bucket for each shape. */
typedef struct efac_index_entry {
    efac_list link;
    efac_message *message;
    struct efac_index_entry *sibling;
} efac_index_entry;

static unsigned shape_of(int32_t rank, int32_t tag)
{
    return (rank == EFAC_ANY_RANK ? SHAPE_ANY_RANK : 0) | (tag == EFAC_ANY_TAG ? SHAPE_ANY_TAG : 0);
}

static uint64_t pattern_of(unsigned shape, int32_t rank, int32_t tag)
{
    return (uint64_t)(uint32_t)(shape & SHAPE_ANY_RANK ? EFAC_ANY_RANK : rank) << 32 |
           (uint32_t)(shape & SHAPE_ANY_TAG ? EFAC_ANY_TAG : tag);
}

static bucket *find_bucket(const efac_id_table *index, uint64_t pattern)
{
    return (bucket *)efac_id_find(index, pattern);
}

static void join_bucket(efac_id_table *index, uint64_t pattern, efac_list *link)
{
    bucket *found = find_bucket(index, pattern);
    if (!found) {
        found = efac_alloc(sizeof *found);
        efac_list_init(&found->members);
        efac_id_add(index, &found->node, pattern);
    }
    efac_list_append(&found->members, link);
}

static void leave_bucket(efac_id_table *index, efac_list *link)
{
    /* The only member has the bucket's own link on both sides. */
    if (link->next != link->prev) {
        efac_list_remove(link);
        return;
    }
    bucket *emptied = EFAC_CONTAINER(link->next, bucket, members);
    efac_id_remove(index, &emptied->node);
    free(emptied);
    if (index->count == 0) {
        efac_id_table_clear(index); /* there may be many queues, and few are ever deep again */
    }
}

void efac_match_remove_posted(efac_match_queue *queue, efac_request *receive)
{
    receive->awaits_match = false;
    if (receive->index_order == 0) {
        efac_list_remove(&receive->link);
        return;
    }
    leave_bucket(&queue->posted_index, &receive->link);
    if (queue->posted_index.count == 0) {
        queue->posted_shapes = 0;
    }
}

static efac_request *find_indexed_receive(const efac_match_queue *queue, int32_t rank, int32_t tag)
{
    efac_request *oldest = NULL;
    for (unsigned shape = 0; shape < SHAPE_COUNT; shape++) {
        bucket *found = queue->posted_shapes & 1U << shape
                            ? find_bucket(&queue->posted_index, pattern_of(shape, rank, tag))
                            : NULL;
        efac_request *first =
            found ? EFAC_CONTAINER(found->members.next, efac_request, link) : NULL;
        if (first && (!oldest || first->index_order < oldest->index_order)) {
            oldest = first;
        }
    }
    return oldest;
}

static void index_oldest_receive(efac_matcher *matcher, efac_match_queue *queue)
{
    efac_request *receive = EFAC_CONTAINER(efac_list_pop(&queue->posted), efac_request, link);
    int32_t rank = receive->envelope.rank;
    int32_t tag = receive->envelope.tag;
    receive->index_order = ++matcher->next_order;
    queue->posted_shapes |= 1U << shape_of(rank, tag);
    join_bucket(&queue->posted_index, pattern_of(0, rank, tag), &receive->link);
}

/* Receives that a search has to pass are indexed, so that no later search passes them again. */
static efac_request *find_listed_receive(efac_matcher *matcher, efac_match_queue *queue,
                                         int32_t rank, int32_t tag)
{
    unsigned depth = 0;
    EFAC_LIST_FOREACH (link, &queue->posted) {
        efac_request *receive = EFAC_CONTAINER(link, efac_request, link);
        if (efac_match_accepts(receive->envelope.rank, receive->envelope.tag, rank, tag)) {
            return receive;
        }
        if (++depth > SCAN_DEPTH) {
            index_oldest_receive(matcher, queue);
        }
    }
    return NULL;
}

efac_request *efac_match_search_posted(efac_matcher *matcher, efac_match_queue *queue, int32_t rank,
                                       int32_t tag)
{
    efac_request *receive = queue->posted_shapes ? find_indexed_receive(queue, rank, tag) : NULL;
    if (!receive) {
        receive = find_listed_receive(matcher, queue, rank, tag);
    }
    if (receive) {
        efac_match_remove_posted(queue, receive);
    }
    return receive;
}

static void visit_receives(efac_list *receives, void (*visit)(void *, efac_request *),
                           void *argument)
{
    EFAC_LIST_FOREACH (link, receives) {
        visit(argument, EFAC_CONTAINER(link, efac_request, link));
    }
}

void efac_matcher_visit_posted(efac_matcher *matcher, void (*visit)(void *, efac_request *),
                               void *argument)
{
    for (size_t number = 0; number < matcher->queue_count; number++) {
        efac_match_queue *queue = matcher->queues[number];
        if (!queue) {
            continue;
        }
        visit_receives(&queue->posted, visit, argument);
        for (efac_id_node *node = NULL; (node = efac_id_next(&queue->posted_index, node));) {
            visit_receives(&EFAC_CONTAINER(node, bucket, node)->members, visit, argument);
        }
    }
}

static void index_message(efac_matcher *matcher, efac_match_queue *queue, efac_message *message,
                          unsigned shape)
{
    efac_index_entry *entry = efac_pool_get(&matcher->index_entries);
    entry->message = message;
    entry->sibling = message->index_entries;
    message->index_entries = entry;
    join_bucket(&queue->unexpected_index, pattern_of(shape, message->rank, message->tag),
                &entry->link);
}

void efac_match_add_unexpected(efac_matcher *matcher, efac_match_queue *queue,
                               efac_message *message)
{
    message->index_entries = NULL;
    efac_list_append(&queue->unexpected, &message->link);
    for (unsigned shape = 0; queue->unexpected_shapes >> shape; shape++) {
        if (queue->unexpected_shapes & 1U << shape) {
            index_message(matcher, queue, message, shape);
        }
    }
}

static efac_message *find_indexed_message(efac_matcher *matcher, efac_match_queue *queue,
                                          int32_t rank, int32_t tag)
{
    unsigned shape = shape_of(rank, tag);
    if (!(queue->unexpected_shapes & 1U << shape)) {
        queue->unexpected_shapes |= 1U << shape;
        EFAC_LIST_FOREACH (link, &queue->unexpected) {
            index_message(matcher, queue, EFAC_CONTAINER(link, efac_message, link), shape);
        }
    }
    bucket *found = find_bucket(&queue->unexpected_index, pattern_of(0, rank, tag));
    return found ? EFAC_CONTAINER(found->members.next, efac_index_entry, link)->message : NULL;
}

efac_message *efac_match_find_unexpected(efac_matcher *matcher, efac_match_queue *queue,
                                         int32_t rank, int32_t tag)
{
    unsigned depth = 0;
    EFAC_LIST_FOREACH (link, &queue->unexpected) {
        efac_message *message = EFAC_CONTAINER(link, efac_message, link);
        if (efac_match_accepts(rank, tag, message->rank, message->tag)) {
            return message;
        }
        if (++depth == SCAN_DEPTH) {
            return find_indexed_message(matcher, queue, rank, tag);
        }
    }
    return NULL;
}

void efac_match_remove_unexpected(efac_matcher *matcher, efac_match_queue *queue,
                                  efac_message *message)
{
    efac_list_remove(&message->link);
    for (efac_index_entry *entry = message->index_entries, *next; entry; entry = next) {
        next = entry->sibling;
        leave_bucket(&queue->unexpected_index, &entry->link);
        efac_pool_put(&matcher->index_entries, entry);
    }
    if (efac_list_empty(&queue->unexpected)) {
        queue->unexpected_shapes = 0;
    }
}

void efac_matcher_init(efac_matcher *matcher)
{
    *matcher = (efac_matcher){0};
    efac_pool_init(&matcher->index_entries, sizeof(efac_index_entry));
}

efac_match_queue *efac_matcher_add_queue(efac_matcher *matcher, size_t number)
{
    matcher->queues = efac_grow(matcher->queues, sizeof(void *), &matcher->queue_count, number + 1);
    efac_match_queue *queue = efac_alloc_zeroed(sizeof *queue);
    efac_list_init(&queue->posted);
    efac_list_init(&queue->unexpected);
    matcher->queues[number] = queue;
    return queue;
}

void efac_matcher_release_context(efac_matcher *matcher, uint32_t context)
{
    size_t first = efac_match_queue_number(context, 0);
    for (size_t number = first; number <= first + 1; number++) {
        efac_match_queue *queue = efac_match_existing_queue(matcher, number);
        if (queue && efac_list_empty(&queue->posted) && queue->posted_index.count == 0 &&
            efac_list_empty(&queue->unexpected)) {
            free(queue);
            matcher->queues[number] = NULL;
        }
    }
}

/* Receives are the caller's and may be gone, so only the buckets are touched. */
static void free_buckets(efac_id_table *index)
{
    for (efac_id_node *node = efac_id_next(index, NULL), *next; node; node = next) {
        next = efac_id_next(index, node);
        free(node);
    }
    efac_id_table_clear(index);
}

void efac_matcher_clear(efac_matcher *matcher, void (*discard)(void *, efac_message *),
                        void *argument)
{
    for (size_t number = 0; number < matcher->queue_count; number++) {
        efac_match_queue *queue = matcher->queues[number];
        if (!queue) {
            continue;
        }
        EFAC_LIST_FOREACH_SAFE (link, &queue->unexpected) {
            discard(argument, EFAC_CONTAINER(link, efac_message, link));
        }
        free_buckets(&queue->posted_index);
        free_buckets(&queue->unexpected_index);
        free(queue);
    }
    free(matcher->queues);
    efac_pool_clear(&matcher->index_entries);
}
