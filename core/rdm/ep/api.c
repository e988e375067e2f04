/* SPDX-License-Identifier: BSD-3-Clause */
/* The public calls that send, receive, probe and cancel, where they must poll or flush. */
#include "core/rdm/ep/ep.h"
#include "core/rdm/tag/rx_op.h"
#include "core/rdm/tag/tx_op.h"

/* Until we poll, an idle device may look busy, and a receiver with room may look full. */
static bool may_be_held_needlessly(const efac_endpoint *endpoint, const efac_peer *peer)
{
    bool looks_busy = peer->link == EFAC_LINK_SRD &&
                      peer->in_flight >= efac_min(EFAC_HOLD_BEHIND, endpoint->path.in_flight_max);
    return !(peer->obstacles & EFAC_OBSTACLE_BACKLOG) &&
           (looks_busy || peer->obstacles & EFAC_OBSTACLE_THROTTLED);
}

EFAC_NOINLINE static int queue_and_flush(efac_endpoint *endpoint, fi_addr_t destination,
                                         efac_request *request)
{
    efac_lock(endpoint);
    efac_peer *peer = efac_peer_at(endpoint, destination);
    if (peer && may_be_held_needlessly(endpoint, peer)) {
        efac_poll_links(endpoint);
    }
    if (peer && efac_queue_send(endpoint, peer, request) && !endpoint->lacks_helper) {
        efac_alert_helper(&endpoint->lock, EFAC_HELPER_WATCHFUL);
    } else if (peer) {
        efac_flush_peer(endpoint, peer);
        if (endpoint->poll_due) { /* a sender that never waits must still hear from its peers */
            endpoint->poll_due = false;
            efac_poll_links(endpoint);
        }
    }
    efac_leave(endpoint);
    return peer ? 0 : -FI_EINVAL;
}

EFAC_NOINLINE static int send_from_gpu(efac_endpoint *endpoint, fi_addr_t destination,
                                       efac_request *request)
{
    assert(!(request->envelope.flags & EFAC_SEND_MAY_HOLD));
    efac_bounce_open_send(endpoint, request);
    int status = queue_and_flush(endpoint, destination, request);
    if (status != 0) {
        efac_bounce_free(request->bounce);
    }
    return status;
}

/* A send that joins others that are held needs no call and no stack frame. */
int efac_send(efac_endpoint *endpoint, fi_addr_t destination, efac_request *request)
{
    if (request->envelope.flags == EFAC_SEND_MAY_HOLD && efac_lock_enter(&endpoint->lock) &&
        endpoint->av.mode < EFAC_AV_STRICT &&
        efac_join_held_sends(endpoint, efac_peer_at(endpoint, destination), request)) {
        efac_lock_exit(&endpoint->lock);
        return 0;
    }
    return EFAC_UNLIKELY(efac_is_on_gpu(request)) ? send_from_gpu(endpoint, destination, request)
                                                  : queue_and_flush(endpoint, destination, request);
}

static void deliver_unexpected(efac_endpoint *endpoint, efac_message *message,
                               efac_request *request)
{
    request->awaits_match = false;
    efac_peer *peer = efac_unexpected_deliver(endpoint, message, request);
    if (peer) {
        efac_flush_peer(endpoint, peer);
    }
}

static efac_match_queue *queue_for(efac_endpoint *endpoint, const efac_envelope *pattern)
{
    return efac_match_queue_of(&endpoint->tag.matcher, pattern->context, pattern->tag);
}

EFAC_NOINLINE static void match_or_post(efac_endpoint *endpoint, efac_request *request)
{
    efac_lock(endpoint);
    efac_match_queue *queue = queue_for(endpoint, &request->envelope);
    efac_message *message = efac_match_find_unexpected(
        &endpoint->tag.matcher, queue, request->envelope.rank, request->envelope.tag);
    if (message) {

        efac_match_remove_unexpected(&endpoint->tag.matcher, queue, message);
        deliver_unexpected(endpoint, message, request);
    } else {
        efac_match_add_posted(queue, request);
    }
    efac_leave(endpoint);
}

/* A receive that finds nothing waiting is posted from here, with no call and no stack frame. */
void efac_receive(efac_endpoint *endpoint, efac_request *request)
{
    size_t number = efac_match_queue_number(request->envelope.context, request->envelope.tag);
    efac_match_queue *queue = efac_lock_enter(&endpoint->lock)
                                  ? efac_match_existing_queue(&endpoint->tag.matcher, number)
                                  : NULL;
    if (EFAC_LIKELY(queue && efac_list_empty(&queue->unexpected))) {
        efac_match_add_posted(queue, request);
        efac_lock_exit(&endpoint->lock);
    } else {
        match_or_post(endpoint, request);
    }
}

bool efac_cancel_receive(efac_endpoint *endpoint, efac_request *request)
{
    efac_lock(endpoint);
    bool cancelled = request->awaits_match;
    if (cancelled) {
        efac_match_remove_posted(queue_for(endpoint, &request->envelope), request);
        request->received = 0;
        efac_complete(endpoint, request, -FI_ECANCELED);
    }
    efac_leave(endpoint);
    return cancelled;
}

bool efac_probe(efac_endpoint *endpoint, efac_envelope pattern, efac_probe_result *result,
                efac_message **claimed)
{
    efac_lock(endpoint);
    efac_match_queue *queue = queue_for(endpoint, &pattern);
    efac_message *message =
        efac_match_find_unexpected(&endpoint->tag.matcher, queue, pattern.rank, pattern.tag);
    if (message) {
        *result = (efac_probe_result){message->rank, message->tag, efac_unexpected_size(message)};
    }
    if (message && claimed) {
        efac_match_remove_unexpected(&endpoint->tag.matcher, queue, message);
        *claimed = message;
    }
    efac_unlock(endpoint);
    return message;
}

void efac_receive_claimed(efac_endpoint *endpoint, efac_message *claimed, efac_request *request)
{
    efac_lock(endpoint);

    deliver_unexpected(endpoint, claimed, request);
    efac_leave(endpoint);
}

static void free_discard(efac_request *request)
{
    efac_endpoint *endpoint = EFAC_CONTAINER(request, efac_discard, request)->endpoint;
    efac_lock(endpoint);
    efac_pool_put(&endpoint->ep.discards, request);
    efac_unlock(endpoint);
}

static void discard_all(efac_endpoint *endpoint, efac_match_queue *queue)
{
    while (queue && !efac_list_empty(&queue->unexpected)) {
        efac_message *message = EFAC_CONTAINER(queue->unexpected.next, efac_message, link);
        efac_discard *discard = efac_pool_get(&endpoint->ep.discards);
        *discard = (efac_discard){.request.complete = free_discard, .endpoint = endpoint};
        efac_match_remove_unexpected(&endpoint->tag.matcher, queue, message);
        deliver_unexpected(endpoint, message, &discard->request);
    }
}

void efac_discard_unexpected(efac_endpoint *endpoint, uint32_t context)
{
    efac_lock(endpoint);
    size_t first = efac_match_queue_number(context, 0);
    discard_all(endpoint, efac_match_existing_queue(&endpoint->tag.matcher, first));
    discard_all(endpoint, efac_match_existing_queue(&endpoint->tag.matcher, first + 1));
    efac_leave(endpoint);
}

void efac_release_context(efac_endpoint *endpoint, uint32_t context)
{
    efac_lock(endpoint);
    efac_matcher_release_context(&endpoint->tag.matcher, context);
    efac_unlock(endpoint);
}
