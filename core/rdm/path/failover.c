/* SPDX-License-Identifier: BSD-3-Clause */
/* Acting on link control packets, and moving a failed path's work to the others; see path.h. */
#include "core/rdm/base/fault.h"
#include "core/rdm/path/multirail.h"
#include "core/rdm/path/rdma.h"
#include "core/util/clock.h"

/* The timeout doubles from here, since each keepalive takes a buffer of a peer that may be busy. */
#define FIRST_TIMEOUT_US 50000

typedef struct purge_context {
    efac_endpoint *endpoint;
    efac_peer *peer;
    int code; /* for RDMAs that are given up */
} purge_context;

/* Dropping late packets does not stop a late write: only revoking the keys does. */
static void handle_path_down(efac_endpoint *endpoint, efac_peer *peer, uint32_t down,
                             uint32_t revoke)
{
    efac_multirail *paths = peer->multirail;
    for (unsigned rail = 0; rail < paths->count; rail++) {
        if (!(down & efac_path_bit(rail))) {
            continue;
        }
        paths->down_by_peer |= efac_path_bit(rail);
        if (revoke & efac_path_bit(rail)) {
            efac_mr_cache_revoke(&endpoint->rail[rail].registrations, IBV_ACCESS_REMOTE_WRITE);
        }
        efac_path_closed_by_peer(endpoint, peer, rail);
    }
    paths->sack_due = true;
}

/* Returns false if the peer claims a packet that was never sent. */
static bool acknowledge(efac_peer *peer, uint32_t received)
{
    if ((int32_t)(received - peer->send_sequence) > 0) {
        return false;
    }
    if (efac_rtx_acknowledge(&peer->multirail->rtx, received)) {
        peer->multirail->keepalive_at_us = 0;
    }
    return true;
}

static efac_rtx_entry *replay(void *context, const efac_purged *purged)
{
    const purge_context *purge = context;
    purge->endpoint->counters.replayed_operations++;
    return purged->entry->kind == EFAC_RTX_RDMA
               ? efac_piece_replay(purge->endpoint, purge->peer, &purged->entry->piece)
               : efac_rtx_entry_copy(&purge->peer->multirail->rtx, purged->entry);
}

/* Warns once for each rail, at the end that saw the error. A dead NIC has its own warning. */
static void warn_of_path(efac_endpoint *endpoint, const efac_peer *peer, unsigned path)
{
    efac_srd_rail *rail = &endpoint->rail[path];
    unsigned status = peer->multirail->path[path].status;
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

static bool handle_sack(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                        efac_body body)
{
    efac_multirail *paths = peer->multirail;
    efac_sack sack;
    if (!efac_body_take(&body, &sack, sizeof sack) || !acknowledge(peer, sack.received)) {
        return false;
    }
    for (uint8_t rail = 0; rail < paths->count && !efac_peer_failed(peer); rail++) {
        uint8_t bit = efac_path_bit(rail);
        if (!(header->sack.paths & paths->unpurged & bit) || paths->path[rail].in_flight > 0) {
            continue;
        }
        paths->unpurged &= ~bit;
        efac_rtx_purge(&paths->rtx, rail, &sack, replay, &(purge_context){endpoint, peer, 0});
        endpoint->counters.failovers++;
        if (!(header->sack.dead_rails & bit)) {
            warn_of_path(endpoint, peer, rail);
        }
    }
    return true;
}

static bool handle_on_multirail(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                                efac_body body)
{
    efac_schedule(endpoint, peer);
    switch (efac_header_type(header)) {
    case EFAC_PACKET_ACK:
        peer->multirail->ack_due |= header->ack.wants_answer != 0;
        return acknowledge(peer, header->ack.received);
    case EFAC_PACKET_PATH_DOWN:
        handle_path_down(endpoint, peer, header->path_down.paths, header->path_down.revoke);
        return true;
    default:
        return handle_sack(endpoint, peer, header, body);
    }
}

bool efac_handle_link_control(efac_endpoint *endpoint, efac_peer *peer, unsigned rail,
                              const efac_header *header, efac_body body)
{
    efac_packet_type type = efac_header_type(header);
    if (peer->link != EFAC_LINK_SRD) {
        return false;
    }
    if (type == EFAC_PACKET_GIVEN_UP) {
        efac_peer_has_given_up(endpoint, peer);
        return true;
    }
    bool valid = efac_is_multirail(peer) ? handle_on_multirail(endpoint, peer, header, body)
                                         : type == EFAC_PACKET_ACK;
    bool wants_answer =
        type == EFAC_PACKET_PATH_DOWN || (type == EFAC_PACKET_ACK && header->ack.wants_answer);
    if (valid && wants_answer && efac_peer_failed(peer)) {
        efac_send_given_up(endpoint, peer, efac_is_multirail(peer) ? rail : 0);
    }
    return valid;
}

void efac_multirail_review(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_multirail *paths = peer->multirail;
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
        /* Well within the close timeout, which each keepalive's completion restarts. */
        const efac_config *config = &endpoint->config;
        size_t most_ms = efac_min(config->keepalive_interval_ms, config->close_timeout_ms / 2);
        paths->timeout_us = efac_min(2 * paths->timeout_us, 1000 * most_ms);
        paths->path_down_sent = 0;
        efac_send_keepalive(endpoint, peer);
    }
    paths->keepalive_at_us = now + paths->timeout_us;
}

static void count_as_lost(efac_endpoint *endpoint, efac_peer *peer, const efac_purged *purged)
{
    const efac_rtx_entry *entry = purged->entry;
    if (purged->flags & FI_TAGGED &&
        efac_begins_completed_send(peer, &entry->header, (efac_body){entry->body, entry->size})) {
        efac_envelope envelope = efac_envelope_of(&entry->header);
        envelope.tag = purged->id;
        efac_lose_send(endpoint, peer, envelope, purged->payload.size,
                       purged->outcome == EFAC_OUTCOME_UNKNOWN);
    }
}

void efac_multirail_count_unacknowledged(efac_endpoint *endpoint, efac_peer *peer)
{
    EFAC_LIST_FOREACH (link, &peer->multirail->rtx.entries) {
        efac_purged described = efac_rtx_describe(efac_rtx_entry_at(link), NULL);
        count_as_lost(endpoint, peer, &described);
    }
}

static efac_rtx_entry *give_up(void *context, const efac_purged *purged)
{
    const purge_context *purge = context;
    efac_rtx_entry *entry = purged->entry;
    if (entry->kind != EFAC_RTX_RDMA) {
        efac_lose_payload(purge->endpoint, purge->peer, efac_header_type(&entry->header));
        count_as_lost(purge->endpoint, purge->peer, purged);
    } else if (efac_piece_end(purge->endpoint, &entry->piece, purge->code)) {
        efac_rdma_finish_later(purge->endpoint, purge->peer, entry->piece.rdma);
    }
    return NULL;
}

void efac_multirail_abandon(efac_endpoint *endpoint, efac_peer *peer, int code)
{
    efac_rtx_purge(&peer->multirail->rtx, EFAC_NO_PATH, NULL, give_up,
                   &(purge_context){endpoint, peer, code});
}
