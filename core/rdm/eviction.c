/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/eviction.h"

#include "core/rdm/transmit.h"

#define CANDIDATES_PER_CALL 16

static efac_peer *implicit_peer_at(efac_list *link)
{
    return efac_peer_of(EFAC_CONTAINER(link, efac_peer_entry, link));
}

/* Over several rails a RESET could be lost, and nothing would send it again. */
static bool can_reset(const efac_peer *peer)
{
    return !efac_is_multirail(peer) && efac_peer_is_idle(peer) &&
           peer->remote_handle != EFAC_NO_HANDLE && !peer->told_to_throttle &&
           efac_peer_map_can_renew(peer->entry.handle) &&
           efac_peer_map_can_renew(peer->remote_handle);
}

static void start_reset(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_header header = {.kind = EFAC_PACKET_RESET,
                          .reset = {peer->send_sequence, peer->receive_sequence}};
    peer->obstacles |= EFAC_OBSTACLE_RESETTING;
    endpoint->resets_pending++;
    efac_peer_work_of(endpoint, peer); /* so that it is noticed if the peer closes instead */
    efac_send_control(endpoint, peer, header, NULL, 0);
}

/* Both handles change, so nothing sent before can be taken for anything sent after. */
static void end_connection(efac_endpoint *endpoint, efac_peer *peer)
{
    peer->retired_handle = peer->remote_handle;
    peer->remote_handle = EFAC_NO_HANDLE;
    peer->send_sequence = 0;
    peer->receive_sequence = 0;
    peer->handle_sent = false;
    peer->obstacles &= ~EFAC_OBSTACLE_THROTTLED;
    peer->obstacles |= EFAC_OBSTACLE_NO_HANDLE;
    efac_peer_map_renew(&peer->entry);
    if (efac_av_is_implicit(&peer->entry)) {
        efac_av_make_oldest(&endpoint->av, &peer->entry);
        endpoint->calls_until_periodic_work = 1;
    }
}

static bool stop_resetting(efac_endpoint *endpoint, efac_peer *peer)
{
    bool was_resetting = peer->obstacles & EFAC_OBSTACLE_RESETTING;
    peer->obstacles &= ~EFAC_OBSTACLE_RESETTING;
    endpoint->resets_pending -= was_resetting;
    return was_resetting;
}

/* Equal counts both ways mean that nothing is on its way. */
void efac_handle_reset(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header)
{
    bool agreed = header->reset.sent == peer->receive_sequence &&
                  header->reset.received == peer->send_sequence && can_reset(peer);
    efac_send_control(endpoint, peer, (efac_header){.kind = EFAC_PACKET_RESET_REPLY, .yes = agreed},
                      NULL, 0);
    if (agreed) {
        stop_resetting(endpoint, peer);
        end_connection(endpoint, peer);
    }
}

void efac_handle_reset_reply(efac_endpoint *endpoint, efac_peer *peer, bool agreed)
{
    if (stop_resetting(endpoint, peer) && agreed) {
        end_connection(endpoint, peer);
    }
}

void efac_evict_peer(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_peer_release(endpoint, peer);
    efac_av_evict_implicit(&endpoint->av, &peer->entry);
    endpoint->counters.peer_evictions++;
}

static bool is_over_bound(const efac_endpoint *endpoint)
{
    return endpoint->av.implicit_count >
           endpoint->config.implicit_av_size + endpoint->resets_pending;
}

/* Strangers whose sessions have ended are the oldest, so the walk may stop at any other. */
void efac_evict_implicit_peers(efac_endpoint *endpoint)
{
    size_t left = efac_min(CANDIDATES_PER_CALL, endpoint->av.implicit_count);
    for (; left > 0 && endpoint->av.implicit_count > 0; left--) {
        efac_peer *peer = implicit_peer_at(endpoint->av.implicit.next);
        bool over = is_over_bound(endpoint);
        if (efac_peer_has_connection(peer) && !over) {
            return;
        }
        if (efac_peer_is_quiet(peer) &&
            (!efac_peer_has_connection(peer) || efac_peer_failed(peer))) {
            efac_evict_peer(endpoint, peer);
            continue;
        }
        if (!over) {
            return;
        }
        /* First, since a reset that cannot be sent fails the peer, and the report promotes it. */
        efac_av_touch_implicit(&endpoint->av, &peer->entry);
        if (efac_peer_is_quiet(peer) && can_reset(peer)) {
            start_reset(endpoint, peer);
        }
    }
}

static bool alone_holds_address_handle(const efac_peer *peer)
{
    return peer->link == EFAC_LINK_SRD && !efac_is_multirail(peer) && peer->srd.remote->ah &&
           peer->srd.remote->peers == 1;
}

static bool start_reset_for_address_handle(efac_endpoint *endpoint)
{
    EFAC_LIST_FOREACH (link, &endpoint->av.implicit) {
        efac_peer *peer = implicit_peer_at(link);
        if (alone_holds_address_handle(peer) && efac_peer_is_quiet(peer) && can_reset(peer)) {
            start_reset(endpoint, peer);
            return true;
        }
    }
    return false;
}

/*
 * A stranger goes first. Its answer may never come, since it may be computing, so the next attempt
 * takes the handle of whichever host has been idle longest; its peers keep their sessions and get
 * a new handle with their next packet.
 */
bool efac_free_an_address_handle(efac_endpoint *endpoint)
{
    if (!endpoint->ah_eviction_tried && start_reset_for_address_handle(endpoint)) {
        endpoint->ah_eviction_tried = true;
        return false;
    }
    bool freed = efac_srd_remotes_disconnect_idlest(&endpoint->rail->remotes);
    endpoint->counters.ah_evictions += freed;
    return freed;
}
