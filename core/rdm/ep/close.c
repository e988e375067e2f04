/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Closing. Each of the first two stages ends when it is done, or at the close timeout after the
 * peers' last sign of life.
 *
 *   finish ----------------> drain ---------------------> count the losses ---> destroy
 *   runs the protocol until  drops arrivals, and empties
 *   all sends are complete   the send queues
 */
#include "core/rdm/base/fault.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/tag/bounce.h"
#include "core/rdm/link/link.h"
#include "core/rdm/tag/budget.h"
#include "core/srd/receive.h"
#include "core/util/clock.h"

#include <sched.h>

typedef struct closing {
    efac_endpoint *endpoint;
    bool resource_management;
    bool sign_of_life;
    uint64_t deadline_us;
    size_t flushes; /* of retransmit queues, still to complete */
} closing;

/*
 * A peer waits for a SYNC_ACK. A headerless or sequenced packet either belongs to a send that was
 * reported complete, or would leave a gap in front of one that does.
 */
bool efac_close_reposts(efac_packet_type type, bool resource_management, unsigned status)
{
    bool awaited =
        type == EFAC_PACKET_SYNC_ACK || type == EFAC_PACKET_HEADERLESS || efac_is_sequenced(type);
    return awaited && resource_management && status == EFAC_SRD_RNR;
}

/*
 * A peer that refuses a packet is alive and will want it. Nobody waits for a HANDSHAKE or a
 * THROTTLE itself, but any packet numbered after one waits for it.
 */
static bool is_worth_waiting_for(const efac_peer *peer, const efac_packet *packet)
{
    efac_packet_type type = efac_packet_type_of(packet);
    if (type != EFAC_PACKET_HANDSHAKE && type != EFAC_PACKET_THROTTLE) {
        return true;
    }
    efac_header header;
    efac_packet_split(packet, &header);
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

static void run_protocol_while(closing *state, bool (*unfinished)(const closing *))
{
    efac_endpoint *endpoint = state->endpoint;
    state->sign_of_life = true;
    while (unfinished(state) && keep_waiting(state)) {
        state->sign_of_life = efac_progress_locked(endpoint) > 0;
        efac_ring_doorbell(endpoint);
        efac_bounce_settle(efac_take_completed(endpoint));
    }
}

/* A request that the user has freed is still a send, and needs the whole protocol. */
static bool has_unfinished_sends(const closing *state)
{
    return state->endpoint->unfinished_sends > 0;
}

/* The status is ignored, since the purge has counted what was lost. */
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
            (efac_control_is_due(peer->multirail) || peer->in_flight > 0)) {
            return true;
        }
    }
    return state->flushes > 0;
}

static void finish_sends(closing *state)
{
    efac_budget_lift(state->endpoint);
    run_protocol_while(state, has_unfinished_sends);
    EFAC_LIST_FOREACH (link, &state->endpoint->working) {
        efac_peer *peer = EFAC_CONTAINER(link, efac_peer_work, all)->peer;
        if (efac_is_multirail(peer)) {
            state->flushes++;
            efac_rtx_flush(&peer->multirail->rtx, count_flush, state);
        }
    }
    run_protocol_while(state, awaits_or_owes_acknowledgement);
}

static void release_sent(closing *state, unsigned rail, efac_srd_tx *tx, unsigned status)
{
    efac_endpoint *endpoint = state->endpoint;
    efac_peer *peer = tx->owner;
    efac_packet packet = efac_packet_in(tx);
    if (tx->rdma_context || efac_is_multirail(peer)) {
        state->sign_of_life |= status == EFAC_SRD_OK && !efac_is_multirail(peer);
    } else if (status != EFAC_SRD_RNR) {
        state->sign_of_life |= status == EFAC_SRD_OK;
        efac_handle_unusual_completion(endpoint, rail, tx, status);
    } else {
        state->sign_of_life |= is_worth_waiting_for(peer, &packet);
        if (efac_close_reposts(efac_packet_type_of(&packet), state->resource_management, status)) {
            efac_handle_unusual_completion(endpoint, rail, tx, status);
            endpoint->counters.close_reposts++;
        } else {
            efac_lose_packet(endpoint, peer, &packet, false);
        }
    }
    efac_path_release(endpoint, rail, efac_path_of(peer, rail), tx);
}

/* Arrivals are thrown away, but their buffers are posted again: the sender may be closing too. */
static void release_completed(closing *state, efac_srd_rail *rail)
{
    efac_srd_completion completions[EFAC_POLL_BATCH];
    unsigned count = efac_srd_poll(rail, completions, EFAC_POLL_BATCH);
    for (const efac_srd_completion *each = completions; each < completions + count; each++) {
        if (each->event == EFAC_SRD_SENT) {
            release_sent(state, (unsigned)(rail - state->endpoint->rail), each->context,
                         each->status);
        } else if (each->status == EFAC_SRD_OK) {
            efac_srd_release_receive(rail, each->context);
        }
    }
    efac_srd_post_receives(rail);
}

static void drop_unless_owed(closing *state, efac_peer *peer, bool reachable)
{
    EFAC_LIST_FOREACH_SAFE (link, &peer->work->packets) {
        efac_packet_copy *copy = efac_op_at(link);
        efac_packet packet = efac_packet_in_copy(copy);
        if (!reachable || !efac_close_reposts(efac_packet_type_of(&packet),
                                              state->resource_management, EFAC_SRD_RNR)) {
            efac_lose_queued_packet(state->endpoint, peer, copy);
        }
    }
}

static bool has_packet_worth_waiting_for(const efac_peer *peer)
{
    EFAC_LIST_FOREACH (link, &peer->work->packets) {
        efac_packet packet = efac_packet_in_copy(efac_op_at(link));
        if (is_worth_waiting_for(peer, &packet)) {
            return true;
        }
    }
    return false;
}

static void post_owed_packets(closing *state)
{
    EFAC_LIST_FOREACH_SAFE (link, &state->endpoint->due) {
        efac_peer *peer = EFAC_CONTAINER(link, efac_peer_work, waiting)->peer;
        bool attached = peer->link != EFAC_LINK_SRD && peer->shm.writer;
        bool ended = attached && !efac_shm_owner_reads(peer->shm.writer->segment);
        drop_unless_owed(state, peer,
                         !efac_peer_failed(peer) && !ended && !efac_is_multirail(peer));
        efac_flush_packets(state->endpoint, peer);
        if (efac_list_empty(&peer->work->packets)) {
            efac_unschedule(peer->work);
        } else if (attached) {
            state->sign_of_life |= has_packet_worth_waiting_for(peer);
        }
    }
    efac_ring_doorbell(state->endpoint);
}

static bool is_drained(const efac_endpoint *endpoint)
{
    EFAC_FOREACH_RAIL (rail, endpoint) {
        if (rail->free_tx_count < rail->sq_depth) {
            return false;
        }
    }
    return efac_list_empty(&endpoint->due);
}

static void drain(closing *state)
{
    efac_endpoint *endpoint = state->endpoint;
    efac_shm_segment_stop_reading(endpoint->inbox);
    efac_schedule_stalled(endpoint);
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

void efac_close(efac_endpoint *endpoint, efac_close_mode mode, efac_close_report *report)
{
    closing state = {.endpoint = endpoint, .resource_management = mode == EFAC_CLOSE_DELIVER};
    efac_stop_helper(endpoint);
    efac_handle_parked(endpoint);
    if (state.resource_management) {
        finish_sends(&state);
    }
    drain(&state);
    efac_bounce_settle(efac_take_completed(endpoint));
    efac_count_final_losses(endpoint);
    if (report) {
        *report = (efac_close_report){endpoint->counters, endpoint->losses};
    }
    efac_endpoint_destroy(endpoint);
}
