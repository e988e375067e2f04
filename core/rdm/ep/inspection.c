/* SPDX-License-Identifier: BSD-3-Clause */
/* Shows the owner what the endpoint holds and waits for. Changes no queue and no peer. */
#include "core/rdm/base/fault.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/tag/rx_op.h"
#include "core/rdm/tag/tx_op.h"
#include "core/util/clock.h"

void efac_request_sample(efac_endpoint *endpoint)
{
    endpoint->ep.wants_sample = true;
    endpoint->calls_until_periodic_work = 1;
}

/* ---- Activity ---- */

/* The owner counts these without the lock. */
static uint64_t collectives_done(const efac_counters *counts)
{
    const uint64_t *counters[] = {&counts->coll_barriers,   &counts->coll_bcasts,
                                  &counts->coll_reduces,    &counts->coll_allreduces,
                                  &counts->coll_allgathers, &counts->coll_alltoalls};
    uint64_t sum = 0;
    for (size_t i = 0; i < EFAC_COUNT_OF(counters); i++) {
        sum += __atomic_load_n(counters[i], __ATOMIC_RELAXED);
    }
    return sum;
}

/* A hash and not a sum, since the memory of unexpected messages falls as well as rises. */
uint64_t efac_activity(efac_endpoint *endpoint)
{
    const efac_counters *counts = &endpoint->counters;
    uint64_t sum = counts->rdma_reads + counts->rdma_writes + counts->cma_bytes +
                   counts->streamed_bytes + counts->headerless_packets + counts->rma_puts +
                   counts->rma_gets + counts->rma_atomics + counts->writedata_arrivals +
                   counts->osc_operations + collectives_done(counts);
    EFAC_FOREACH_PEER (peer, endpoint) {
        sum += (uint64_t)peer->send_sequence + peer->receive_sequence;
    }
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    return (sum * odd + endpoint->tag.budget.used) * odd + endpoint->ops.count;
}

void efac_review_idleness(efac_endpoint *endpoint)
{
    efac_idleness *idleness = &endpoint->ep.idleness;
    uint64_t now = efac_now_us();
    if (now < idleness->review_at_us || !endpoint->config.callbacks.idle) {
        return;
    }
    uint64_t activity = efac_activity(endpoint);
    if (activity == idleness->activity && idleness->review_at_us != 0) {
        endpoint->config.callbacks.idle();
    }
    *idleness =
        (efac_idleness){now + UINT64_C(1000) * endpoint->config.keepalive_interval_ms, activity};
}

/* ---- Queues ---- */

typedef struct inspection {
    const efac_inspector *inspector;
    void *context;
} inspection;

static void show_posted(void *argument, efac_request *receive)
{
    const inspection *to = argument;
    to->inspector->posted(to->context, receive);
}

static void show_unexpected(const inspection *to, const efac_match_queue *queue, uint32_t context)
{
    EFAC_LIST_FOREACH (link, &queue->unexpected) {
        const efac_message *message = EFAC_CONTAINER(link, efac_message, link);
        efac_envelope envelope = {context, 0, message->rank, message->tag};
        if (!to->inspector->unexpected(to->context, envelope, efac_unexpected_size(message))) {
            return;
        }
    }
}

static void show_sends(const inspection *to, const efac_peer *peer)
{
    EFAC_LIST_FOREACH (link, &peer->work->ops[EFAC_OP_TX]) {
        const efac_tx_op *tx_op = efac_op_at(link);
        to->inspector->unfinished_send(to->context, peer->name, tx_op->request);
    }
    EFAC_LIST_FOREACH (link, &peer->work->sends) {
        const efac_request *send = EFAC_CONTAINER(link, efac_request, link);
        if (!send->tx_op || !send->tx_op->listed) {
            to->inspector->unfinished_send(to->context, peer->name, send);
        }
    }
}

static bool has_queued_work(const efac_peer *peer)
{
    const efac_peer_work *work = peer->work;
    return work && (!efac_list_empty(&work->packets) || !efac_list_empty(&work->sends) ||
                    !efac_list_empty(&work->transfers));
}

static bool has_lost_path(const efac_peer *peer)
{
    return efac_is_multirail(peer) && peer->multirail->live != (1U << peer->multirail->count) - 1;
}

/* Returns EFAC_HINDRANCES if there is none. */
static efac_hindrance hindrance_of(const efac_peer *peer)
{
    if (efac_peer_failed(peer)) {
        return efac_failure_is_an_end(peer->failure) ? EFAC_PEER_ENDED : EFAC_PEER_UNREACHABLE;
    }
    if (peer->obstacles & EFAC_OBSTACLE_THROTTLED && peer->obstacles & EFAC_OBSTACLE_BACKLOG) {
        return EFAC_THROTTLED;
    }
    if (peer->obstacles & EFAC_OBSTACLE_BACKING_OFF ||
        (peer->link == EFAC_LINK_SHM && has_queued_work(peer))) {
        return EFAC_PEER_FULL;
    }
    return has_lost_path(peer)   ? EFAC_PATH_LOST
           : peer->in_flight > 0 ? EFAC_UNACKNOWLEDGED
                                 : EFAC_HINDRANCES;
}

static void show_peers(efac_endpoint *endpoint, const inspection *to)
{
    EFAC_FOREACH_PEER (peer, endpoint) {
        if (to->inspector->unfinished_send && peer->work) {
            show_sends(to, peer);
        }
        if (to->inspector->hindered && hindrance_of(peer) != EFAC_HINDRANCES) {
            to->inspector->hindered(to->context, peer->name, hindrance_of(peer));
        }
    }
}

void efac_inspect(efac_endpoint *endpoint, const efac_inspector *inspector, void *context)
{
    efac_matcher *matcher = &endpoint->tag.matcher;
    inspection to = {inspector, context};
    if (inspector->posted) {
        efac_matcher_visit_posted(matcher, show_posted, &to);
    }
    for (size_t number = 0; inspector->unexpected && number < matcher->queue_count; number++) {
        if (matcher->queues[number]) {
            show_unexpected(&to, matcher->queues[number], (uint32_t)(number / 2));
        }
    }
    show_peers(endpoint, &to);
}

/* ---- Rest ---- */

/* An unmatched message may wait for ever, but one that has its receive will go on by itself. */
static bool has_matched_receive(const efac_peer_work *work)
{
    EFAC_LIST_FOREACH (link, &work->ops[EFAC_OP_RX]) {
        const efac_rx_op *rx_op = efac_op_at(link);
        if (rx_op->request) {
            return true;
        }
    }
    return false;
}

static bool is_peer_settled(const efac_peer *peer)
{
    const efac_peer_work *work = peer->work;
    if (peer->in_flight > 0 || peer->told_to_throttle || efac_peer_is_awaited(peer)) {
        return false;
    }
    return !work || (!has_queued_work(peer) && !peer->has_early_packets &&
                     !has_matched_receive(work) && efac_list_empty(&work->ops[EFAC_OP_RMA]) &&
                     (!efac_is_multirail(peer) || efac_list_empty(&peer->multirail->rtx.entries)));
}

/* A record that a stopped writer has only reserved hides all that follow it in the queue. */
bool efac_is_settled(efac_endpoint *endpoint)
{
    if (endpoint->ep.parked.count > 0 || endpoint->completed ||
        atomic_load(&endpoint->inbox->queue_reserved.bytes) != endpoint->ep.queue.position) {
        return false;
    }
    EFAC_FOREACH_PEER (peer, endpoint) {
        if (!is_peer_settled(peer)) {
            return false;
        }
    }
    return true;
}

void efac_query_traffic(efac_endpoint *endpoint, efac_traffic *traffic)
{
    *traffic = (efac_traffic){endpoint->ep.queue.position, endpoint->rail_count, {{0}}};
    for (unsigned ring = 0; ring < endpoint->ep.ring_count; ring++) {
        traffic->inbox_bytes += endpoint->ep.rings[ring].position;
    }
    for (unsigned index = 0; index < endpoint->rail_count; index++) {
        const efac_srd_rail *rail = &endpoint->rail[index];
        traffic->rails[index].device = rail->device.name;
        traffic->rails[index].sysfs_path = rail->device.context->device->ibdev_path;
        traffic->rails[index].bytes = rail->bytes;
        traffic->rails[index].is_lost = rail->failure != 0;
    }
}
