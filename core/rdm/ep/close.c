/* SPDX-License-Identifier: BSD-3-Clause */
/* Closing: first let unfinished sends finish, then drain, then destroy. */
#include "core/rdm/base/fault.h"
#include "core/rdm/base/queue.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/link/completion.h"
#include "core/rdm/link/link.h"
#include "core/rdm/path/multirail.h"
#include "core/srd/receive.h"
#include "core/util/clock.h"

#include <sched.h>

typedef struct closing {
    efac_endpoint *endpoint;
    bool resource_management;
    bool sign_of_life;
    uint64_t deadline_us;
    size_t flushes; /* of journals, still to complete */
} closing;

/*
 * A peer waits for an acknowledgement. Headerless and sequenced packets either belong to sends
 * that were reported complete, or would leave a gap in front of such packets.
 */
bool efac_close_reposts(efac_packet_type type, bool resource_management, unsigned status)
{
    bool awaited =
        type == EFAC_PACKET_SYNC_ACK || type == EFAC_PACKET_HEADERLESS || efac_is_sequenced(type);
    return awaited && resource_management && status == EFAC_SRD_RNR;
}

/*
 * A peer that refuses a packet is alive and will want it. Nobody waits for a HANDSHAKE or a
 * THROTTLE itself, but whatever was numbered after one is not acted on without it.
 */
static bool is_worth_waiting_for(const efac_peer *peer, const efac_packet *packet)
{
    efac_packet_type type = efac_packet_type_of(packet);
    if (type != EFAC_PACKET_HANDSHAKE && type != EFAC_PACKET_THROTTLE) {
        return true;
    }
    efac_header header;
    memcpy(&header, packet->bytes + efac_packet_header_offset(packet), sizeof header);
    return header.sequence + 1 != peer->send_sequence;
}

/* The timeout counts from the last sign of life: a slow peer is waited for, a dead one is not. */
static bool keep_waiting(closing *state)
{
    uint64_t now = efac_now_us();
    if (state->sign_of_life) {
        state->deadline_us = now + UINT64_C(1000) * state->endpoint->config.close_timeout_ms;
        state->sign_of_life = false;
    }
    sched_yield();
    return now < state->deadline_us;
}

static void ring_doorbell(efac_endpoint *endpoint)
{
    if (endpoint->rail) {
        efac_srd_ring_doorbell(endpoint->rail);
    }
}

static void run_protocol_while(closing *state, bool (*unfinished)(const closing *))
{
    efac_endpoint *endpoint = state->endpoint;
    state->sign_of_life = true;
    while (unfinished(state) && keep_waiting(state)) {
        state->sign_of_life = efac_progress_locked(endpoint) > 0;
        ring_doorbell(endpoint);
        efac_take_completed(endpoint);
    }
}

/* A request that the user freed is still a send, and it needs the whole protocol. */
static bool has_unfinished_sends(const closing *state)
{
    return state->endpoint->unfinished_sends > 0;
}

/* What was lost has been counted by the purge. */
static void count_flush(void *context, int status)
{
    (void)status;
    ((closing *)context)->flushes--;
}

/* Without our last acknowledgement, a peer would not know that its messages arrived. */
static bool awaits_or_owes_acknowledgement(const closing *state)
{
    EFAC_LIST_FOREACH (link, &state->endpoint->working) {
        const efac_peer *peer = EFAC_CONTAINER(link, efac_peer_work, all)->peer;
        if (efac_is_multirail(peer) && !efac_peer_failed(peer) &&
            (efac_control_is_due(peer->paths) || peer->in_flight > 0)) {
            return true;
        }
    }
    return state->flushes > 0;
}

static void finish_sends(closing *state)
{
    run_protocol_while(state, has_unfinished_sends);
    EFAC_LIST_FOREACH (link, &state->endpoint->working) {
        efac_peer *peer = EFAC_CONTAINER(link, efac_peer_work, all)->peer;
        if (efac_is_multirail(peer)) {
            state->flushes++;
            efac_rtx_flush(&peer->paths->rtx, count_flush, state);
        }
    }
    run_protocol_while(state, awaits_or_owes_acknowledgement);
}

static void release_sent(closing *state, efac_srd_tx *tx, unsigned status)
{
    efac_endpoint *endpoint = state->endpoint;
    efac_peer *peer = tx->owner;
    efac_packet packet = efac_packet_in(tx);
    state->sign_of_life |=
        status == EFAC_SRD_OK || (status == EFAC_SRD_RNR && is_worth_waiting_for(peer, &packet));
    if (status == EFAC_SRD_OK && peer->obstacles & EFAC_OBSTACLE_BACKING_OFF) {
        efac_end_back_off(peer);
    }
    if (status == EFAC_SRD_OK || tx->rdma_context) {
        /* Nothing is owed. */
    } else if (efac_close_reposts(efac_packet_type_of(&packet), state->resource_management,
                                  status)) {
        efac_requeue_refused(endpoint, tx);
        endpoint->counters.close_reposts++;
    } else {
        if (status != EFAC_SRD_RNR) {
            efac_fail_peer_with_status(endpoint, peer, endpoint->rail, status);
        }
        efac_packet_lost(endpoint, peer, &packet);
    }
    efac_release_tx(endpoint, tx);
}

/* Arrivals are thrown away, but their buffers go back: the sender may be closing too. */
static void release_completed(closing *state, efac_srd_rail *rail)
{
    efac_srd_completion completions[EFAC_POLL_BATCH];
    unsigned count = efac_srd_poll(rail, completions, EFAC_POLL_BATCH);
    for (unsigned i = 0; i < count; i++) {
        efac_srd_tx *tx = completions[i].event == EFAC_SRD_SENT ? completions[i].context : NULL;
        if (tx && efac_is_multirail(tx->owner)) {
            efac_path_release(state->endpoint, tx->owner, (unsigned)(rail - state->endpoint->rail),
                              tx);
        } else if (tx) {
            release_sent(state, tx, completions[i].status);
        } else if (completions[i].status == EFAC_SRD_OK) {
            efac_srd_release_receive(rail, completions[i].context);
        }
    }
    efac_srd_post_receives(rail);
}

static void drop_unless_owed(closing *state, efac_peer *peer, bool reachable)
{
    EFAC_LIST_FOREACH_SAFE (link, &peer->work->packets) {
        efac_packet_copy *copy = EFAC_CONTAINER(link, efac_packet_copy, link);
        efac_packet packet = efac_packet_in_copy(copy);
        if (!reachable || !efac_close_reposts(efac_packet_type_of(&packet),
                                              state->resource_management, EFAC_SRD_RNR)) {
            efac_drop_queued_packet(state->endpoint, peer, copy);
        }
    }
}

static bool has_packet_worth_waiting_for(const efac_peer *peer)
{
    EFAC_LIST_FOREACH (link, &peer->work->packets) {
        efac_packet packet = efac_packet_in_copy(EFAC_CONTAINER(link, efac_packet_copy, link));
        if (is_worth_waiting_for(peer, &packet)) {
            return true;
        }
    }
    return false;
}

static void post_owed_packets(closing *state)
{
    EFAC_LIST_FOREACH_SAFE (link, &state->endpoint->waiting) {
        efac_peer *peer = EFAC_CONTAINER(link, efac_peer_work, waiting)->peer;
        bool attached = peer->link != EFAC_LINK_SRD && peer->shm.writer;
        bool ended = attached && !efac_shm_owner_reads(peer->shm.writer->segment);
        drop_unless_owed(state, peer, !efac_peer_failed(peer) && !ended);
        efac_flush_packets(state->endpoint, peer);
        if (efac_list_empty(&peer->work->packets)) {
            efac_list_detach(link);
        } else if (attached) {
            state->sign_of_life |= has_packet_worth_waiting_for(peer);
        }
    }
    ring_doorbell(state->endpoint);
}

static bool is_drained(const efac_endpoint *endpoint)
{
    EFAC_FOREACH_RAIL (rail, endpoint) {
        if (rail->free_tx_count < rail->sq_depth) {
            return false;
        }
    }
    return efac_list_empty(&endpoint->waiting);
}

static void drain(closing *state)
{
    efac_endpoint *endpoint = state->endpoint;
    efac_shm_segment_stop_reading(endpoint->inbox.segment);
    state->sign_of_life = true;
    while (!is_drained(endpoint) && keep_waiting(state)) {
        EFAC_FOREACH_RAIL (rail, endpoint) {
            if (!rail->retired) {
                release_completed(state, rail);
            }
        }
        post_owed_packets(state);
    }
}

/* After a timeout: what the device still holds has not been seen to arrive. */
static void count_undrained(closing *state)
{
    efac_endpoint *endpoint = state->endpoint;
    EFAC_LIST_FOREACH (link, &endpoint->waiting) {
        drop_unless_owed(state, EFAC_CONTAINER(link, efac_peer_work, waiting)->peer, false);
    }
    EFAC_LIST_FOREACH (link, &endpoint->working) {
        efac_peer *peer = EFAC_CONTAINER(link, efac_peer_work, all)->peer;
        if (efac_is_multirail(peer)) {
            efac_multirail_count_unacknowledged(endpoint, peer);
        }
    }
    for (efac_srd_tx *tx = NULL;
         endpoint->rail && (tx = efac_srd_next_in_flight(endpoint->rail, tx));) {
        if (!tx->rdma_context && !efac_is_multirail(tx->owner)) {
            efac_packet packet = efac_packet_in(tx);
            efac_packet_lost(endpoint, tx->owner, &packet);
        }
    }
}

typedef struct unread_search {
    efac_endpoint *endpoint;
    efac_peer *peer;
} unread_search;

static void count_if_ours(void *context, const efac_shm_record *record, uint32_t size)
{
    const unread_search *search = context;
    const efac_address *own = &search->endpoint->address;
    efac_packet packet = efac_packet_of(record->bytes, size, record->immediate);
    bool ours = packet.immediate == EFAC_IMMEDIATE_LONG
                    ? size >= sizeof *own && memcmp(packet.bytes, own, sizeof *own) == 0
                    : packet.immediate == search->peer->remote_handle;
    if (ours) {
        efac_packet_lost(search->endpoint, search->peer, &packet);
    }
}

/* Writing to the inbox of a rank that has ended succeeds, so only its contents show the loss. */
static void count_unread(efac_endpoint *endpoint)
{
    const efac_peer_map *peers = &endpoint->av.peers;
    for (efac_peer_entry *entry = NULL; (entry = efac_peer_map_next(peers, entry));) {
        efac_peer *peer = efac_peer_of(entry);
        if (peer->link == EFAC_LINK_SHM && peer->shm.writer &&
            !efac_shm_owner_reads(peer->shm.writer->segment)) {
            efac_shm_visit_unread(peer->shm.writer, count_if_ours,
                                  &(unread_search){endpoint, peer});
        }
    }
}

size_t efac_close(efac_endpoint *endpoint, efac_close_mode mode, efac_counters *counters)
{
    closing state = {.endpoint = endpoint, .resource_management = mode == EFAC_CLOSE_DELIVER};
    if (state.resource_management) {
        finish_sends(&state);
    }
    drain(&state);
    count_undrained(&state);
    count_unread(endpoint);
    size_t unreceived =
        efac_max(endpoint->lost_sends + endpoint->unfinished_sends, endpoint->lost_data);
    if (counters) {
        *counters = endpoint->counters;
    }
    efac_endpoint_destroy(endpoint);
    return unreceived;
}
