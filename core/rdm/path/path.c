/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening a peer's paths, giving out their slots, and taking failed ones down. */
#include "core/rdm/path/path.h"

#include "core/rdm/base/fault.h"
#include "core/rdm/base/frame.h"
#include "core/rdm/path/rdma.h"
#include "core/util/clock.h"
#include "core/util/random.h"

/* One path may take this share of a send queue, and twice as much with control packets. */
#define IN_FLIGHT_DIVISOR 4
#define BACKOFF_FIRST_US 8
#define BACKOFF_MAX_US 1024

static const efac_error given_up = {
    "the peer has lost its path to this rank, and given up. Fix: see what that rank reported."};

void efac_path_init(efac_endpoint *endpoint)
{
    endpoint->path.in_flight_max =
        (uint32_t)efac_divide_up(endpoint->rail->sq_depth, IN_FLIGHT_DIVISOR);
    endpoint->path.jitter = endpoint->address.incarnation;
    efac_pool_init(&endpoint->path.rdmas, sizeof(efac_rdma));
}

static efac_srd_remote *remote_of(const efac_peer *peer, unsigned rail)
{
    return efac_path_destination(peer, efac_path_of(peer, rail))->remote;
}

static efac_srd_destination destination_on(efac_endpoint *endpoint, const efac_address *address,
                                           unsigned rail)
{
    efac_rail_address remote = efac_address_rail(address, rail);
    return (efac_srd_destination){efac_srd_remote_get(&endpoint->rail[rail].remotes, remote.gid),
                                  efac_address_qkey(address->incarnation), remote.qpn};
}

void efac_paths_open(efac_endpoint *endpoint, efac_peer *peer, const efac_address *address)
{
    unsigned count = (unsigned)efac_min(endpoint->rail_count, address->more_rails + 1);
    if (count == 1) {
        peer->srd = destination_on(endpoint, address, 0);
        return;
    }
    efac_multirail *paths = efac_alloc_zeroed(sizeof *paths + count * sizeof paths->path[0]);
    efac_rtx_init(&paths->rtx, &endpoint->blocks);
    paths->count = (uint8_t)count;
    for (unsigned rail = 0; rail < count; rail++) {
        paths->path[rail].to = destination_on(endpoint, address, rail);
        paths->live |= endpoint->rail[rail].retired ? 0 : efac_path_bit(rail);
    }
    peer->multirail = paths;
    peer->obstacles |= EFAC_OBSTACLE_MULTIRAIL;
}

void efac_paths_close(efac_endpoint *endpoint, efac_peer *peer)
{
    for (unsigned rail = 0; rail < efac_path_count(peer); rail++) {
        efac_srd_remote_put(&endpoint->rail[rail].remotes, remote_of(peer, rail));
    }
    if (efac_is_multirail(peer)) {
        assert(efac_list_empty(&peer->multirail->rtx.entries));
        free(peer->multirail);
    }
}

/* ---- Failure ---- */

/* The retransmit queue still has these packets, and replays them on another path. */
static void drop_queued_packets(efac_endpoint *endpoint, efac_peer_work *work, unsigned rail)
{
    EFAC_LIST_FOREACH_SAFE (link, &work->packets) {
        efac_packet_copy *copy = efac_op_at(link);
        if (copy->rail == rail) {
            efac_dequeue_packet(endpoint, copy);
        }
    }
}

/* Takes a path out of use. Returns true if it was the peer's last. */
static bool take_down(efac_endpoint *endpoint, efac_peer *peer, unsigned rail, unsigned status)
{
    efac_path *path = efac_path_of(peer, rail);
    if (!path) {
        return true;
    }
    efac_multirail *paths = peer->multirail;
    if (!(paths->live & efac_path_bit(rail))) {
        return false;
    }
    paths->live &= ~efac_path_bit(rail);
    path->status = (uint8_t)status;
    if (efac_peer_has_connection(peer) || !efac_list_empty(&paths->rtx.entries)) {
        paths->unpurged |= efac_path_bit(rail);
        paths->keepalive_at_us = 0;
        efac_schedule(endpoint, peer);
        drop_queued_packets(endpoint, peer->work, rail);
    }
    return paths->live == 0;
}

void efac_path_fail(efac_endpoint *endpoint, efac_peer *peer, unsigned rail, unsigned status)
{
    if (efac_is_multirail(peer) && efac_srd_status_blames_own_device(status)) {
        efac_rail_note_failure(endpoint, &endpoint->rail[rail], status);
    }
    if (take_down(endpoint, peer, rail, status)) {
        efac_fail_peer_with_status(endpoint, peer, &endpoint->rail[rail], status);
    }
}

void efac_path_closed_by_peer(efac_endpoint *endpoint, efac_peer *peer, unsigned rail)
{
    if (take_down(endpoint, peer, rail, EFAC_SRD_OK)) {
        efac_peer_fail(endpoint, peer, -FI_ECONNABORTED, &given_up);
        efac_peer_report_failure(endpoint, peer);
    }
}

void efac_peer_has_given_up(efac_endpoint *endpoint, efac_peer *peer)
{
    for (unsigned rail = 0; rail < efac_path_count(peer); rail++) {
        efac_path_closed_by_peer(endpoint, peer, rail);
    }
    efac_peer_report_failure(endpoint, peer); /* even if it had no path left to close */
}

/* ---- Back-off ---- */

/* From half the time to all of it, so that senders that were refused together come back apart. */
static uint64_t with_jitter(efac_path_state *state, uint32_t time_us)
{
    return time_us - efac_random_below(&state->jitter, time_us / 2 + 1);
}

void efac_path_set_lateness(efac_endpoint *endpoint, uint64_t lateness_us)
{
    endpoint->path.lateness_us = efac_min(lateness_us, BACKOFF_MAX_US);
}

void efac_back_off(efac_endpoint *endpoint, efac_peer *peer)
{
    endpoint->path.refusals++;
    efac_peer_work *work = efac_peer_work_of(endpoint, peer);
    if (work->resume_at_us == 0) {
        work->backoff_us =
            efac_min(efac_max(2 * work->backoff_us, BACKOFF_FIRST_US), BACKOFF_MAX_US);
        work->resume_at_us = efac_now_us() - endpoint->path.lateness_us +
                             with_jitter(&endpoint->path, work->backoff_us);
    }
    peer->obstacles |= EFAC_OBSTACLE_BACKING_OFF;
}

void efac_end_back_off(efac_peer *peer)
{
    if (peer->work->resume_at_us == 0) {
        peer->work->backoff_us = 0;
        peer->obstacles &= ~EFAC_OBSTACLE_BACKING_OFF;
    }
}

/* After a pause one packet goes alone, so that a peer that is still busy costs one retry. */
static bool pause_is_over(efac_peer *peer)
{
    efac_peer_work *work = peer->work;
    if (work->resume_at_us != 0 && efac_now_us() < work->resume_at_us) {
        return false;
    }
    work->resume_at_us = 0;
    return peer->in_flight == 0;
}

/* ---- Address handles ---- */

static bool reset_would_free_an_ah(const efac_peer *peer)
{
    return peer->link == EFAC_LINK_SRD && efac_peer_can_reset(peer) && peer->in_flight == 0 &&
           !efac_peer_is_awaited(peer) && peer->srd.remote->ah && peer->srd.remote->peers == 1;
}

/* Asks the periodic work to reset an implicit peer. It is tried once, as that peer may be busy. */
static bool ask_for_reset(efac_endpoint *endpoint)
{
    EFAC_LIST_FOREACH (link, &endpoint->av.implicit) {
        const efac_peer *peer = efac_peer_of(EFAC_CONTAINER(link, efac_peer_entry, link));
        if (reset_would_free_an_ah(peer)) {
            endpoint->path.peer_to_reset = peer->entry.handle;
            endpoint->path.reset_tried = true;
            endpoint->calls_until_periodic_work = 1;
            return true;
        }
    }
    return false;
}

efac_peer *efac_path_take_peer_to_reset(efac_endpoint *endpoint)
{
    efac_peer *peer =
        efac_peer_of(efac_peer_map_resolve(&endpoint->av.peers, endpoint->path.peer_to_reset));
    endpoint->path.peer_to_reset = EFAC_NO_HANDLE;
    return peer && reset_would_free_an_ah(peer) ? peer : NULL;
}

/*
 * Makes a path's AH. If the NIC has none left, first tries to free an implicit peer's, then takes
 * the one that has been idle longest. That one's peers stay connected, and get another when needed.
 */
EFAC_COLD static bool connect_path(efac_endpoint *endpoint, efac_peer *peer, unsigned rail)
{
    efac_srd_remotes *remotes = &endpoint->rail[rail].remotes;
    efac_error error;
    int status;
    while ((status = efac_srd_remote_connect(remotes, remote_of(peer, rail), &error)) ==
               -FI_ENOSPC &&
           !efac_list_empty(&remotes->connected)) {
        if ((rail == 0 && !endpoint->path.reset_tried && ask_for_reset(endpoint)) ||
            !efac_srd_remotes_disconnect_idlest(remotes)) {
            efac_back_off(endpoint, peer);
            return false;
        }
        endpoint->counters.ah_evictions++;
    }
    endpoint->path.reset_tried = false;
    if (status && take_down(endpoint, peer, rail, EFAC_SRD_UNREACHABLE)) {
        efac_peer_fail(endpoint, peer, status, &error);
    }
    return status == 0;
}

unsigned efac_paths_admit(efac_endpoint *endpoint, efac_peer *peer)
{
    unsigned admitted = 0;
    for (unsigned rail = 0; rail < efac_path_count(peer); rail++) {
        if (efac_live_paths(peer) & efac_path_bit(rail) &&
            efac_srd_remote_try_connect(&endpoint->rail[rail].remotes, remote_of(peer, rail))) {
            admitted |= efac_path_bit(rail);
        }
    }
    return admitted;
}

/* ---- Slots ---- */

efac_srd_tx *efac_path_reserve(efac_endpoint *endpoint, efac_peer *peer, unsigned rail, size_t size,
                               bool control)
{
    assert(size <= peer->packet_max);
    const efac_path *path = efac_path_of(peer, rail);
    uint32_t in_flight = path ? path->in_flight : peer->in_flight;
    if (efac_peer_failed(peer) || in_flight >= (control ? 2 : 1) * endpoint->path.in_flight_max ||
        (peer->obstacles & EFAC_OBSTACLE_BACKING_OFF && !pause_is_over(peer)) ||
        (!efac_path_destination(peer, path)->remote->ah && !connect_path(endpoint, peer, rail))) {
        return NULL;
    }
    assert(efac_live_paths(peer) & efac_path_bit(rail));
    efac_alert_helper(&endpoint->lock, EFAC_HELPER_DOZING);
    return efac_srd_tx_get(&endpoint->rail[rail], size, control);
}

void efac_path_post_packet(efac_endpoint *endpoint, efac_peer *peer, unsigned rail, efac_srd_tx *tx,
                           bool has_conn_header, efac_header header, efac_body body)
{
    uint8_t *to = efac_srd_tx_bytes(tx) + efac_headers_size(endpoint, has_conn_header);
    efac_write_headers(endpoint, peer, has_conn_header, &header, to);
    efac_copy(to, body.bytes, body.size);
    tx->immediate = has_conn_header ? EFAC_IMMEDIATE_LONG : peer->remote_handle;
    efac_srd_post_send(&endpoint->rail[rail], tx,
                       efac_path_use(peer, efac_path_of(peer, rail), tx));
}
