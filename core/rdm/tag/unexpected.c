/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages that came before their receives, and setting up and clearing the folder's state. */
#include "core/rdm/tag/budget.h"
#include "core/rdm/tag/rx_op.h"
#include "core/rdm/tag/tx_op.h"

/* A pool is trimmed when this share of the budget lies free in it. */
#define TRIM_DIVISOR 32
/* A pool that drains is looked at each time that it has this many messages fewer. */
#define TRIM_INTERVAL 16384
/* The same for the heap. Trimming it takes the program's free pages too, so it is done less. */
#define HEAP_TRIM_DIVISOR 8
#define HEAP_TRIM_MIN (2 * EFAC_MIB)

static const size_t pooled_sizes[EFAC_MESSAGE_POOLS] = {48, 128};

_Static_assert(sizeof(efac_message) + 8 == 48, "an 8-byte message fits the smallest pool");

void efac_tag_init(efac_endpoint *endpoint)
{
    efac_matcher_init(&endpoint->tag.matcher);
    efac_budget_init(endpoint);
    efac_list_init(&endpoint->tag.awaiting_caller);
    endpoint->blocks.heap.trim_at =
        efac_max(endpoint->config.unexpected_budget / HEAP_TRIM_DIVISOR, HEAP_TRIM_MIN);
    efac_pool_init(&endpoint->tag.rx_ops, sizeof(efac_rx_op));
    efac_pool_init(&endpoint->tag.tx_ops, sizeof(efac_tx_op));
    for (size_t i = 0; i < EFAC_MESSAGE_POOLS; i++) {
        efac_pool_init(&endpoint->tag.message_pools[i], pooled_sizes[i]);
    }
}

/* Returns EFAC_MESSAGE_POOLS for a message that is too large for any pool. */
static size_t pool_for(size_t data_size)
{
    size_t pool = 0;
    while (pool < EFAC_MESSAGE_POOLS && sizeof(efac_message) + data_size > pooled_sizes[pool]) {
        pool++;
    }
    return pool;
}

static size_t cost_of(const efac_message *message)
{
    size_t pool = pool_for(message->size);
    size_t size = pool < EFAC_MESSAGE_POOLS
                      ? pooled_sizes[pool]
                      : efac_budget_block_cost(sizeof *message + message->size);
    return size + (message->whole ? 0 : sizeof(efac_rx_op) + EFAC_ID_TABLE_BYTES_PER_NODE);
}

EFAC_NOINLINE void efac_unexpected_trim_pools(efac_endpoint *endpoint)
{
    size_t worthwhile = endpoint->config.unexpected_budget / TRIM_DIVISOR;
    for (size_t i = 0; i < EFAC_MESSAGE_POOLS; i++) {
        efac_pool_trim(&endpoint->tag.message_pools[i], worthwhile);
    }
    efac_pool_trim(&endpoint->tag.rx_ops, worthwhile);
    efac_pool_trim(&endpoint->tag.matcher.index_entries, worthwhile);
}

static void add_message(efac_endpoint *endpoint, efac_peer *peer, efac_match_queue *queue,
                        efac_envelope envelope, efac_body data, bool whole)
{
    size_t pool = pool_for(data.size);
    if (pool == EFAC_MESSAGE_POOLS || !endpoint->tag.message_pools[pool].free) {
        efac_unexpected_trim_pools(endpoint);
    }
    efac_message *message = pool < EFAC_MESSAGE_POOLS
                                ? efac_pool_get(&endpoint->tag.message_pools[pool])
                                : efac_block_get(&endpoint->blocks, sizeof *message + data.size);
    message->rank = envelope.rank;
    message->tag = envelope.tag;
    message->implicit_sender =
        efac_av_is_implicit(&peer->entry) ? peer->entry.handle : EFAC_NO_HANDLE;
    message->size = (uint16_t)data.size;
    message->whole = whole;
    efac_copy(message->bytes, data.bytes, data.size);
    efac_match_add_unexpected(&endpoint->tag.matcher, queue, message);
    endpoint->counters.unexpected_messages++;
    efac_budget_charge(endpoint, peer, cost_of(message));
}

void efac_unexpected_add_whole(efac_endpoint *endpoint, efac_peer *peer, efac_match_queue *queue,
                               efac_envelope envelope, efac_body data)
{
    add_message(endpoint, peer, queue, envelope, data, true);
}

void efac_unexpected_add_rx_op(efac_endpoint *endpoint, efac_rx_op *rx_op, efac_match_queue *queue,
                               efac_envelope envelope)
{
    void *pointer = rx_op;
    efac_body body = {(const uint8_t *)&pointer, sizeof pointer};
    add_message(endpoint, rx_op->peer, queue, envelope, body, false);
}

static efac_rx_op *rx_op_of(const efac_message *message)
{
    void *pointer;
    memcpy(&pointer, message->bytes, sizeof pointer);
    return pointer;
}

size_t efac_unexpected_size(const efac_message *message)
{
    return message->whole ? message->size : rx_op_of(message)->size;
}

static void free_message(void *argument, efac_message *message)
{
    efac_endpoint *endpoint = argument;
    size_t pool = pool_for(message->size);
    efac_budget_refund(endpoint, cost_of(message));
    if (pool < EFAC_MESSAGE_POOLS) {
        efac_pool_put(&endpoint->tag.message_pools[pool], message);
        if (EFAC_UNLIKELY(endpoint->tag.message_pools[pool].in_use % TRIM_INTERVAL ==
                          TRIM_INTERVAL - 1)) {
            efac_unexpected_trim_pools(endpoint);
        }
    } else {
        efac_block_put(&endpoint->blocks, message, sizeof *message + message->size);
    }
}

/* A sender that has been evicted since is simply implicit again when it next sends. */
static void promote_sender(efac_endpoint *endpoint, const efac_message *message)
{
    efac_peer_entry *entry = efac_peer_map_resolve(&endpoint->av.peers, message->implicit_sender);
    if (entry) {
        efac_peer_promote(endpoint, efac_peer_of(entry));
    }
}

efac_peer *efac_unexpected_deliver(efac_endpoint *endpoint, efac_message *message,
                                   efac_request *request)
{
    efac_peer *peer = NULL;
    if (message->whole) {
        efac_body data = {message->bytes, message->size};
        efac_deliver_whole(endpoint, request, message->rank, message->tag, data);
        if (EFAC_UNLIKELY(message->implicit_sender != EFAC_NO_HANDLE)) {
            promote_sender(endpoint, message);
        }
    } else {
        efac_rx_op *rx_op = rx_op_of(message);
        peer = rx_op->peer;
        request->envelope.rank = message->rank;
        request->envelope.tag = message->tag;
        efac_rx_match(endpoint, rx_op, request);
    }
    free_message(endpoint, message);

    efac_budget_resume_if_room(endpoint);
    return peer;
}

void efac_tag_clear(efac_endpoint *endpoint)
{
    efac_matcher_clear(&endpoint->tag.matcher, free_message, endpoint);
    efac_pool_clear(&endpoint->tag.rx_ops);
    efac_pool_clear(&endpoint->tag.tx_ops);
    free(endpoint->tag.budget.throttled);
    for (size_t i = 0; i < EFAC_MESSAGE_POOLS; i++) {
        efac_pool_clear(&endpoint->tag.message_pools[i]);
    }
}
