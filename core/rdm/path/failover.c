/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The end of a path. Once its work requests are back, a PATH_DOWN asks the peer to take nothing
 * more from it. The SACK that answers says what did arrive, and the rest is replayed on the others.
 */
#include "core/rdm/base/fault.h"
#include "core/rdm/base/queue.h"
#include "core/rdm/path/multirail.h"
#include "core/rdm/path/rdma.h"
#include "core/util/clock.h"

typedef struct purging {
    efac_endpoint *endpoint;
    efac_peer *peer;
    int code; /* for what is not replayed */
} purging;

/* ---- The receiver ---- */

bool efac_multirail_arrival_is_late(efac_endpoint *endpoint, const efac_peer *peer)
{
    bool late = peer->paths->down_by_peer & efac_path_bit(endpoint->arrival_rail);
    endpoint->counters.stale_packets += late;
    return late;
}

void efac_multirail_owe_ack(efac_endpoint *endpoint, efac_peer *peer)
{
    peer->paths->ack_due = true;
    efac_schedule(endpoint, peer);
}

/* A fence stops packets but not DMA: only taking the keys away stops a write that is late. */
void efac_handle_path_down(efac_endpoint *endpoint, efac_peer *peer, uint32_t down, uint32_t revoke)
{
    efac_multirail *paths = peer->paths;
    for (unsigned path = 0; path < paths->count; path++) {
        if (!(down & efac_path_bit(path))) {
            continue;
        }
        paths->down_by_peer |= efac_path_bit(path);
        if (revoke & efac_path_bit(path)) {
            efac_mr_cache_revoke(&endpoint->rail[path].registrations, IBV_ACCESS_REMOTE_WRITE);
        }
        if (efac_path_invalidate(endpoint, peer, path, EFAC_SRD_OK)) {
            efac_peer_has_given_up(endpoint, peer);
        }
    }
    paths->sack_due = true;
}

/* ---- The sender ---- */

bool efac_multirail_acknowledge(efac_peer *peer, uint32_t received)
{
    if ((int32_t)(received - peer->send_sequence) > 0) {
        return false;
    }
    if (efac_rtx_acknowledge(&peer->paths->rtx, received)) {
        peer->paths->keepalive_at_us = 0;
    }
    return true;
}

static efac_rtx_entry *replay(void *context, const efac_purged *purged)
{
    const purging *state = context;
    state->endpoint->counters.replayed_operations++;
    return purged->entry->kind == EFAC_RTX_RDMA
               ? efac_stripe_replay_piece(state->endpoint, state->peer, purged->entry)
               : efac_rtx_entry_copy(purged->entry);
}

/* A rank whose own NIC has died says so itself, and so does the end that noticed first. */
static void warn_of_path(efac_endpoint *endpoint, const efac_peer *peer, unsigned path)
{
    efac_srd_rail *rail = &endpoint->rail[path];
    unsigned status = peer->paths->path[path].status;
    if (status == EFAC_SRD_OK || rail->failure || rail->warned ||
        !endpoint->config.callbacks.notice_about) {
        return;
    }
    rail->warned = true;
    efac_error cause;
    efac_error warning;
    efac_srd_status_explain(status, efac_peer_has_answered(peer), rail->device.name, &cause);
    efac_error_set(&warning, 0, "%s The job goes on over the other rails.", cause.text);
    endpoint->config.callbacks.notice_about("lost a rail to", peer->name, warning.text);
}

bool efac_handle_sack(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                      const efac_sack *sack)
{
    efac_multirail *paths = peer->paths;
    if (!efac_multirail_acknowledge(peer, sack->received)) {
        return false;
    }
    for (uint8_t path = 0; path < paths->count && !efac_peer_failed(peer); path++) {
        uint8_t bit = efac_path_bit(path);
        if (!(header->sack.down & paths->unpurged & bit) || paths->path[path].in_flight > 0) {
            continue;
        }
        paths->unpurged &= ~bit;
        efac_rtx_purge(&paths->rtx, path, sack, replay, &(purging){endpoint, peer, 0});
        endpoint->counters.failovers++;
        if (!(header->sack.dead_rails & bit)) {
            warn_of_path(endpoint, peer, path);
        }
    }
    return true;
}

static void count_lost(efac_endpoint *endpoint, efac_peer *peer, const efac_rtx_entry *entry)
{
    efac_packet packet = {(const uint8_t *)&entry->header,
                          (uint32_t)(sizeof entry->header + entry->size), peer->entry.handle,
                          false};
    efac_packet_lost(endpoint, peer, &packet);
}

void efac_multirail_count_unacknowledged(efac_endpoint *endpoint, efac_peer *peer)
{
    EFAC_LIST_FOREACH (link, &peer->paths->rtx.entries) {
        if (efac_rtx_entry_at(link)->kind == EFAC_RTX_PACKETS) {
            count_lost(endpoint, peer, efac_rtx_entry_at(link));
        }
    }
}

static efac_rtx_entry *let_go(void *context, const efac_purged *purged)
{
    const purging *state = context;
    if (purged->entry->kind == EFAC_RTX_RDMA) {
        efac_stripe_end_piece(state->endpoint, state->peer, purged->entry, state->code);
    } else {
        count_lost(state->endpoint, state->peer, purged->entry);
    }
    return NULL;
}

void efac_multirail_abandon(efac_endpoint *endpoint, efac_peer *peer, int code)
{
    efac_rtx_queue *rtx = &peer->paths->rtx;
    do {
        efac_rtx_purge(rtx, EFAC_NO_PATH, NULL, let_go, &(purging){endpoint, peer, code});
        efac_stripes_finish(endpoint, peer);
    } while (!efac_list_empty(&rtx->entries));
}

bool efac_handle_multirail_control(efac_endpoint *endpoint, efac_peer *peer,
                                   const efac_header *header, efac_body body)
{
    efac_sack sack;
    switch (efac_header_type(header)) {
    case EFAC_PACKET_ACK:
        peer->paths->ack_due |= header->ack.wants_answer != 0;
        return efac_multirail_acknowledge(peer, header->ack.received);
    case EFAC_PACKET_PATH_DOWN:
        efac_handle_path_down(endpoint, peer, header->path_down.paths, header->path_down.revoke);
        return true;
    default:
        return efac_body_take(&body, &sack, sizeof sack) &&
               efac_handle_sack(endpoint, peer, header, &sack);
    }
}

bool efac_handle_link_control(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                              efac_body body)
{
    efac_packet_type type = efac_header_type(header);
    if (peer->link != EFAC_LINK_SRD) {
        return false;
    }
    if (type == EFAC_PACKET_GIVEN_UP) {
        efac_peer_has_given_up(endpoint, peer);
        return true;
    }
    bool understood = type == EFAC_PACKET_ACK;
    if (efac_is_multirail(peer)) {
        understood = efac_handle_multirail_control(endpoint, peer, header, body);
        efac_schedule(endpoint, peer);
    }
    bool asks =
        type == EFAC_PACKET_PATH_DOWN || (type == EFAC_PACKET_ACK && header->ack.wants_answer);
    if (understood && asks && efac_peer_failed(peer)) {
        efac_send_given_up(endpoint, peer);
    }
    return understood;
}

/* Doubles from here, since each probe takes a receive buffer of a peer that may be computing. */
#define FIRST_TIMEOUT_US 50000

void efac_multirail_review(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_multirail *paths = peer->paths;
    if (efac_peer_failed(peer) ||
        (paths->rtx.acknowledged == peer->send_sequence && !paths->unpurged)) {
        paths->keepalive_at_us = 0;
        return;
    }
    uint64_t now = efac_now_us();
    if (paths->keepalive_at_us == 0) {
        paths->timeout_us = FIRST_TIMEOUT_US;
    } else if (now < paths->keepalive_at_us) {
        return;
    } else {
        /* A probe's completion is what keeps a closing endpoint waiting for a live peer. */
        const efac_config *config = &endpoint->config;
        size_t most_ms = efac_min(config->keepalive_interval_ms, config->close_timeout_ms / 2);
        paths->timeout_us = efac_min(2 * paths->timeout_us, 1000 * most_ms);
        paths->path_down_sent = 0;
        efac_send_keepalive(endpoint, peer);
    }
    paths->keepalive_at_us = now + paths->timeout_us;
}
