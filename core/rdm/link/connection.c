/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The handshake and the reset. Data never waits for the handshake. MPI cannot drop a packet, so a
 * connection ends only when both ends agree that nothing is on its way.
 *
 *            we send a                the peer's connection
 *            connection header        header comes               we send RESET
 *   none --------------------> sent ----------------------> open <===========> resetting
 *    ^ '------------------------------------------------------^ |   refused      |
 *    |      the peer's comes first: we answer with HANDSHAKE    |                |
 *    '-------------------------- we agree to its RESET ---------'---- agreed ----'
 */
#include "core/rdm/base/fault.h"
#include "core/rdm/link/link.h"

/* A HANDSHAKE is needed only if no packet of ours has carried our handle yet. */
static void accept_handle(efac_endpoint *endpoint, efac_peer *peer, uint32_t handle)
{
    if (!peer->handle_sent) {
        efac_send_control(endpoint, peer, (efac_header){.kind = EFAC_PACKET_HANDSHAKE}, NULL, 0);
    }
    peer->remote_handle = handle;
    peer->obstacles &= ~EFAC_OBSTACLE_NO_HANDLE;
}

/* Returns false if the handle is from a connection that has ended. */
static bool join_connection(efac_endpoint *endpoint, efac_peer *peer, uint32_t handle)
{
    if (handle == peer->remote_handle) {
        return true;
    }
    if (handle == peer->retired_handle) {
        return false;
    }
    /* Only a peer that agreed to our reset has a new handle; this packet overtook its reply. */
    if (peer->obstacles & EFAC_OBSTACLE_RESETTING) {
        efac_handle_reset_reply(endpoint, peer, true);
    }
    if (peer->remote_handle != EFAC_NO_HANDLE) {
        return false;
    }
    accept_handle(endpoint, peer, handle);
    return true;
}

/*
 * A reset does not wait for unsequenced packets, so one may be stale. It never starts a connection.
 */
static efac_peer *sender_of_unsequenced(efac_endpoint *endpoint,
                                        const efac_conn_header *conn_header, efac_packet_type type)
{
    efac_peer *peer =
        efac_peer_of(efac_peer_map_find(&endpoint->av.peers, conn_header->address.incarnation));
    bool current = peer && (peer->remote_handle == conn_header->handle ||
                            (efac_is_link_control(type) && !efac_peer_has_answered(peer)));
    return current ? peer : NULL;
}

bool efac_accept_conn_header(efac_endpoint *endpoint, const efac_packet *packet, efac_peer **sender)
{
    efac_conn_header header;
    memcpy(&header, packet->bytes, sizeof header);
    efac_whole_address address = {.first = header.address};
    if (address.first.version != EFAC_WIRE_VERSION || address.first.more_rails >= EFAC_RAILS_MAX ||
        header.handle == EFAC_NO_HANDLE || header.handle >= EFAC_HANDLE_LIMIT) {
        return false;
    }
    memcpy(address.more, packet->bytes + sizeof header,
           address.first.more_rails * sizeof address.more[0]);
    endpoint->counters.peer_lookups++;
    endpoint->counters.peer_hash_lookups++;
    efac_packet_type type = efac_packet_type_of(packet);
    efac_error unreachable;
    /* A PATH_DOWN may be all that arrives of a connection whose first packets were lost. */
    if (!efac_is_sequenced(type) && type != EFAC_PACKET_PATH_DOWN) {
        *sender = sender_of_unsequenced(endpoint, &header, type);
    } else if (efac_peer_for_address(endpoint, &address.first, sender, &unreachable)) {
        return false;
    } else if (!join_connection(endpoint, *sender, header.handle)) {
        *sender = NULL;
    }
    return true;
}

void efac_start_reset(efac_endpoint *endpoint, efac_peer *peer)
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
    peer->has_loan = false;
    peer->obstacles &= ~EFAC_OBSTACLE_THROTTLED;
    peer->obstacles |= EFAC_OBSTACLE_NO_HANDLE;
    efac_peer_map_renew(&peer->entry);
    if (efac_av_is_implicit(&peer->entry)) {
        efac_av_make_oldest(&endpoint->av, &peer->entry);
        endpoint->calls_until_periodic_work = 1;
    }
}

/* If the counts agree both ways, no packet is on its way. */
void efac_handle_reset(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header)
{
    bool agreed = header->reset.sent == peer->receive_sequence &&
                  header->reset.received == peer->send_sequence && efac_peer_can_reset(peer);
    efac_send_control(endpoint, peer, (efac_header){.kind = EFAC_PACKET_RESET_REPLY, .yes = agreed},
                      NULL, 0);
    if (agreed) {
        efac_stop_resetting(endpoint, peer);
        end_connection(endpoint, peer);
    }
}

void efac_handle_reset_reply(efac_endpoint *endpoint, efac_peer *peer, bool agreed)
{
    if (efac_stop_resetting(endpoint, peer) && agreed) {
        end_connection(endpoint, peer);
    }
}
