/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/path/path.h"

#include "core/rdm/base/endpoint.h"
#include "core/rdm/base/fault.h"
#include "core/rdm/base/queue.h"

void efac_multirail_open(efac_endpoint *endpoint, efac_peer *peer, const efac_address *address,
                         unsigned count)
{
    efac_multirail *paths = efac_alloc_zeroed(sizeof *paths + count * sizeof paths->path[0]);
    efac_rtx_init(&paths->rtx);
    efac_list_init(&paths->finished_stripes);
    paths->count = (uint8_t)count;
    for (unsigned path = 0; path < count; path++) {
        efac_rail_address remote = efac_address_rail(address, path);
        efac_srd_rail *rail = &endpoint->rail[path];
        paths->path[path].to =
            (efac_srd_destination){efac_srd_remote_get(&rail->remotes, remote.gid),
                                   efac_address_qkey(address->incarnation), remote.qpn};
        efac_list_init(&paths->path[path].refused);
        paths->live |= rail->retired ? 0 : efac_path_bit(path);
    }
    peer->paths = paths;
    peer->obstacles |= EFAC_OBSTACLE_MULTIRAIL;
}

void efac_path_drop_refused(efac_path *path)
{
    EFAC_LIST_FOREACH_SAFE (link, &path->refused) {
        free(EFAC_CONTAINER(link, efac_packet_copy, link));
    }
    efac_list_init(&path->refused);
}

void efac_multirail_close(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_multirail *paths = peer->paths;
    for (unsigned path = 0; path < paths->count; path++) {
        efac_path_drop_refused(&paths->path[path]);
        efac_srd_remote_put(&endpoint->rail[path].remotes, paths->path[path].to.remote);
    }
    free(paths);
}

uint8_t efac_multirail_take_turn(efac_multirail *paths, unsigned set)
{
    do {
        paths->turn = (uint8_t)((paths->turn + 1) % paths->count);
    } while (!(set & efac_path_bit(paths->turn)));
    return paths->turn;
}

bool efac_path_invalidate(efac_endpoint *endpoint, efac_peer *peer, unsigned path, unsigned status)
{
    efac_multirail *paths = peer->paths;
    if (!(paths->live & efac_path_bit(path))) {
        return false;
    }
    paths->live &= ~efac_path_bit(path);
    paths->path[path].status = (uint8_t)status;
    efac_path_drop_refused(&paths->path[path]);
    if (efac_peer_has_connection(peer) || !efac_list_empty(&paths->rtx.entries)) {
        paths->unpurged |= efac_path_bit(path);
        paths->keepalive_at_us = 0;
        efac_schedule(endpoint, peer);
    }
    return paths->live == 0;
}

void efac_path_fail(efac_endpoint *endpoint, efac_peer *peer, unsigned path, unsigned status)
{
    if (efac_srd_status_blames_own_device(status)) {
        efac_rail_note_failure(endpoint, &endpoint->rail[path], status);
    }
    if (efac_path_invalidate(endpoint, peer, path, status)) {
        efac_fail_peer_with_status(endpoint, peer, &endpoint->rail[path], status);
    }
}

void efac_path_refuse(efac_endpoint *endpoint, efac_peer *peer, unsigned path, int code,
                      const efac_error *error)
{
    if (efac_path_invalidate(endpoint, peer, path, EFAC_SRD_UNREACHABLE)) {
        efac_peer_fail(endpoint, peer, code, error);
    }
}

static const efac_error given_up = {
    "it has lost its path to this rank, and given up. Fix: see what that rank reported."};

void efac_peer_has_given_up(efac_endpoint *endpoint, efac_peer *peer)
{
    for (unsigned path = 0; efac_is_multirail(peer) && path < peer->paths->count; path++) {
        efac_path_invalidate(endpoint, peer, path, EFAC_SRD_OK);
    }
    efac_peer_fail(endpoint, peer, -FI_ECONNABORTED, &given_up);
    efac_peer_report_failure(endpoint, peer);
}

static bool connect(efac_endpoint *endpoint, efac_peer *peer, unsigned path)
{
    efac_srd_remotes *remotes = &endpoint->rail[path].remotes;
    efac_error error;
    int status;
    while ((status = efac_srd_remote_connect(remotes, peer->paths->path[path].to.remote, &error)) ==
               -FI_ENOSPC &&
           !efac_list_empty(&remotes->connected)) {
        if (!efac_srd_remotes_disconnect_idlest(remotes)) {
            efac_back_off(endpoint, peer);
            return false;
        }
        endpoint->counters.ah_evictions++;
    }
    if (status) {
        efac_path_refuse(endpoint, peer, path, status, &error);
    }
    return status == 0;
}

unsigned efac_multirail_admit(efac_endpoint *endpoint, efac_peer *peer)
{
    unsigned admitted = 0;
    for (unsigned path = 0; path < peer->paths->count; path++) {
        if (peer->paths->live & efac_path_bit(path) &&
            efac_srd_remote_try_connect(&endpoint->rail[path].remotes,
                                        peer->paths->path[path].to.remote)) {
            admitted |= efac_path_bit(path);
        }
    }
    return admitted;
}

efac_srd_tx *efac_path_take_slot(efac_endpoint *endpoint, efac_peer *peer, unsigned index,
                                 size_t size, bool control)
{
    const efac_path *path = &peer->paths->path[index];
    if (efac_peer_failed(peer) || path->in_flight >= (control ? 2 : 1) * endpoint->in_flight_max ||
        (peer->obstacles & EFAC_OBSTACLE_BACKING_OFF && !efac_pause_is_over(peer)) ||
        (!path->to.remote->ah && !connect(endpoint, peer, index))) {
        return NULL;
    }
    return efac_srd_tx_get(&endpoint->rail[index], size, control);
}

efac_srd_tx *efac_path_reserve(efac_endpoint *endpoint, efac_peer *peer, unsigned path, size_t size,
                               bool control)
{
    efac_srd_tx *tx = efac_path_take_slot(endpoint, peer, path, size, control);
    if (tx) {
        efac_note_posted_to(peer, tx, &peer->paths->path[path].to);
        peer->paths->path[path].in_flight++;
    }
    return tx;
}

void efac_path_release(efac_endpoint *endpoint, efac_peer *peer, unsigned path, efac_srd_tx *tx)
{
    peer->in_flight--;
    peer->paths->path[path].in_flight--;
    efac_srd_remote_unuse(&endpoint->rail[path].remotes, peer->paths->path[path].to.remote);
    efac_srd_tx_put(&endpoint->rail[path], tx);
}
