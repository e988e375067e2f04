/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/tag/match.h"

#include "core/rdm/tag/chains.h"
#include "core/rdm/tag/cursors.h"

/* How far down a list a search goes before it is worth indexing. */
#define SCAN_DEPTH 8

/* The receives that have one pattern, or the messages that it accepts, oldest first. */
typedef struct bucket {
    efac_id_node node; /* its id is the pattern */
    efac_list members;
} bucket;

/* A bucket with malloc's header, and its part of the table. */
#define BUCKET_BYTES (sizeof(bucket) + 2 * sizeof(void *) + EFAC_ID_TABLE_BYTES_PER_NODE)

/*
 * A message can be in one bucket for each shape. One that came right behind another of the same
 * envelope is in none, and takes over that one's entries when it leaves.
 */
typedef struct efac_index_entry {
    efac_list link;
    efac_message *message;
    struct efac_index_entry *sibling;
} efac_index_entry;

static unsigned shape_of(int32_t rank, int32_t tag)
{
    return (rank == EFAC_ANY_RANK ? EFAC_SHAPE_ANY_RANK : 0) |
           (tag == EFAC_ANY_TAG ? EFAC_SHAPE_ANY_TAG : 0);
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
    for (unsigned shape = 0; shape < EFAC_SHAPES; shape++) {
        bucket *found =
            queue->posted_shapes & 1U << shape
                ? find_bucket(&queue->posted_index, efac_match_pattern(shape, rank, tag))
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
    join_bucket(&queue->posted_index, efac_match_pattern(0, rank, tag), &receive->link);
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

static efac_message *message_at(efac_list *link)
{
    return EFAC_CONTAINER(link, efac_message, link);
}

static bool repeats_envelope(const efac_match_queue *queue, const efac_message *message)
{
    if (message->link.prev == &queue->unexpected) {
        return false;
    }
    const efac_message *before = message_at(message->link.prev);
    return before->rank == message->rank && before->tag == message->tag;
}

static void index_message(efac_matcher *matcher, efac_match_queue *queue, efac_message *message,
                          unsigned shape)
{
    efac_index_entry *entry = efac_pool_get(&matcher->index_entries);
    entry->message = message;
    entry->sibling = message->index_entries;
    message->index_entries = entry;
    size_t buckets = queue->unexpected_index.count;
    join_bucket(&queue->unexpected_index, efac_match_pattern(shape, message->rank, message->tag),
                &entry->link);
    matcher->index_bytes +=
        sizeof *entry + (queue->unexpected_index.count - buckets) * BUCKET_BYTES;
}

static void unindex_message(efac_matcher *matcher, efac_match_queue *queue, efac_message *message)
{
    efac_message *heir =
        message->link.next == &queue->unexpected ? NULL : message_at(message->link.next);
    if (heir && !heir->index_entries) {
        heir->index_entries = message->index_entries;
        for (efac_index_entry *entry = heir->index_entries; entry; entry = entry->sibling) {
            entry->message = heir;
        }
        return;
    }
    for (efac_index_entry *entry = message->index_entries, *next; entry; entry = next) {
        next = entry->sibling;
        size_t buckets = queue->unexpected_index.count;
        leave_bucket(&queue->unexpected_index, &entry->link);
        matcher->index_bytes -=
            sizeof *entry + (buckets - queue->unexpected_index.count) * BUCKET_BYTES;
        efac_pool_put(&matcher->index_entries, entry);
    }
}

static void index_shape(efac_matcher *matcher, efac_match_queue *queue, unsigned shape)
{
    queue->unexpected_shapes |= 1U << shape;
    EFAC_LIST_FOREACH (link, &queue->unexpected) {
        efac_message *message = message_at(link);
        if (message->index_entries || !repeats_envelope(queue, message)) {
            index_message(matcher, queue, message, shape);
        }
    }
}

static void replace_chains_with_full_index(efac_matcher *matcher, efac_match_queue *queue)
{
    unsigned shape = queue->unexpected_chains.shape;
    matcher->index_bytes -= queue->unexpected_chains.message_count * EFAC_CHAIN_BYTES_PER_MESSAGE;
    efac_chains_clear(&queue->unexpected_chains);
    queue->unexpected_shapes = 0;
    EFAC_LIST_FOREACH (link, &queue->unexpected) {
        message_at(link)->index_entries = NULL;
    }
    index_shape(matcher, queue, shape);
}

static void rechain(efac_matcher *matcher, efac_match_queue *queue, unsigned shape)
{
    if (queue->rechainings++ == EFAC_RECHAININGS_MAX) {
        replace_chains_with_full_index(matcher, queue);
        return;
    }
    efac_chains_clear(&queue->unexpected_chains);
    efac_chains_build(&queue->unexpected_chains, &queue->unexpected, shape);
    queue->unexpected_cursors.first_steps = 0;
}

EFAC_NOINLINE static void add_to_index(efac_matcher *matcher, efac_match_queue *queue,
                                       efac_message *message)
{
    if (queue->unexpected_chains.youngest) {
        efac_chains_add(&queue->unexpected_chains, &queue->unexpected);
        matcher->index_bytes += EFAC_CHAIN_BYTES_PER_MESSAGE;
        return;
    }
    message->index_entries = NULL;
    for (unsigned shape = 0; shape < EFAC_SHAPES && !repeats_envelope(queue, message); shape++) {
        if (queue->unexpected_shapes & 1U << shape) {
            index_message(matcher, queue, message, shape);
        }
    }
}

void efac_match_add_unexpected(efac_matcher *matcher, efac_match_queue *queue,
                               efac_message *message)
{
    efac_list_append(&queue->unexpected, &message->link);
    if (queue->unexpected_shapes) {
        add_to_index(matcher, queue, message);
    }
}

/* Changes the index once the cursors have walked the queue more often than there are cursors. */
static efac_message *find_in_lean_index(efac_matcher *matcher, efac_match_queue *queue,
                                        int32_t rank, int32_t tag)
{
    const efac_chains *chains = &queue->unexpected_chains;
    unsigned shape = shape_of(rank, tag);
    efac_message *message;
    if ((chains->shape & shape) == shape && efac_chains_find(chains, rank, tag, &message)) {
        return message;
    }
    message = efac_cursors_find(&queue->unexpected_cursors, &queue->unexpected, rank, tag);
    if (queue->unexpected_cursors.first_steps > EFAC_CURSORS * chains->message_count) {
        rechain(matcher, queue, shape);
    }
    return message;
}

static efac_message *find_indexed_message(efac_matcher *matcher, efac_match_queue *queue,
                                          int32_t rank, int32_t tag)
{
    unsigned shape = shape_of(rank, tag);
    efac_chains *chains = &queue->unexpected_chains;
    if (!queue->unexpected_shapes) {
        queue->unexpected_shapes = 1U << shape;
        queue->rechainings = 0;
        queue->unexpected_cursors = (efac_cursors){0};
        efac_chains_build(chains, &queue->unexpected, shape);
        matcher->index_bytes += chains->message_count * EFAC_CHAIN_BYTES_PER_MESSAGE;
    }
    if (chains->youngest) {
        return find_in_lean_index(matcher, queue, rank, tag);
    }
    if (!(queue->unexpected_shapes & 1U << shape)) {
        index_shape(matcher, queue, shape);
    }
    bucket *found = find_bucket(&queue->unexpected_index, efac_match_pattern(0, rank, tag));
    return found ? EFAC_CONTAINER(found->members.next, efac_index_entry, link)->message : NULL;
}

efac_message *efac_match_find_unexpected(efac_matcher *matcher, efac_match_queue *queue,
                                         int32_t rank, int32_t tag)
{
    unsigned depth = 0;
    EFAC_LIST_FOREACH (link, &queue->unexpected) {
        efac_message *message = message_at(link);
        if (efac_match_accepts(rank, tag, message->rank, message->tag)) {
            return message;
        }
        if (++depth == SCAN_DEPTH) {
            return find_indexed_message(matcher, queue, rank, tag);
        }
    }
    return NULL;
}

/* The message is still in the queue's list. */
EFAC_NOINLINE static void remove_from_index(efac_matcher *matcher, efac_match_queue *queue,
                                            efac_message *message)
{
    efac_chains *chains = &queue->unexpected_chains;
    while (chains->youngest && !efac_chains_remove(chains, message)) {
        rechain(matcher, queue, 0);
    }
    if (chains->youngest) {
        efac_cursors_forget(&queue->unexpected_cursors, message);
        matcher->index_bytes -= EFAC_CHAIN_BYTES_PER_MESSAGE;
    } else {
        unindex_message(matcher, queue, message);
    }
    if (queue->unexpected.next == queue->unexpected.prev) {
        queue->unexpected_shapes = 0;
        efac_chains_clear(chains);
    }
}

void efac_match_remove_unexpected(efac_matcher *matcher, efac_match_queue *queue,
                                  efac_message *message)
{
    if (queue->unexpected_shapes) {
        remove_from_index(matcher, queue, message);
    }
    efac_list_remove(&message->link);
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
        efac_chains_clear(&queue->unexpected_chains);
        free(queue);
    }
    free(matcher->queues);
    efac_pool_clear(&matcher->index_entries);
}
