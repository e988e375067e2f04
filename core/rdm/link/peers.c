/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/ep/ep.h"
#include "core/rdm/link/link.h"
#include "core/rdm/path/multirail.h"
#include "core/shm/cma.h"

/* Leaves room for payload after an introduction, a header and the largest fixed part. */
#define MTU_MIN 512

static efac_link choose_link(const efac_endpoint *endpoint, const efac_address *address)
{
    const efac_address *own = &endpoint->address;
    if (address->incarnation == own->incarnation) {
        return EFAC_LINK_SELF;
    }
    bool both_share =
        own->shm_segment != EFAC_SHM_NO_SEGMENT && address->shm_segment != EFAC_SHM_NO_SEGMENT;
    return both_share && address->node == own->node ? EFAC_LINK_SHM : EFAC_LINK_SRD;
}

static bool has_device(const efac_address *address)
{
    return address->capabilities & EFAC_SRD_PRESENT && address->mtu >= MTU_MIN;
}

/* For a rank of this host that shared memory does not reach. */
static int explain_separation(const efac_address *own, const efac_address *address,
                              efac_error *error)
{
    if (own->node != address->node) {
        return efac_error_set(
            error, -FI_EHOSTUNREACH,
            "it is on this host, but in another IPC namespace, so the two share no memory, and "
            "they do not both have an EFA device. Fix: start the host's ranks in one IPC "
            "namespace (docker run --ipc=host; apptainer without --ipc or --containall).");
    }
    return efac_error_set(error, -FI_EHOSTUNREACH,
                          "it is on this host, but one of the two has mtl_efa_shm 0, and they do "
                          "not both have an EFA device. Fix: set mtl_efa_shm to 1 in both.");
}

static int check_devices(const efac_endpoint *endpoint, const efac_address *address,
                         efac_error *error)
{
    if (endpoint->rail && has_device(address)) {
        return 0;
    }
    if (efac_shm_same_host(endpoint->address.node, address->node)) {
        return explain_separation(&endpoint->address, address, error);
    }
    if (!endpoint->rail) {
        *error = endpoint->why_no_device;
        return -FI_EHOSTUNREACH;
    }
    return efac_error_set(error, -FI_EHOSTUNREACH,
                          "it has no EFA device in use. Fix: give every node of the job one; "
                          "--mca mtl_efa_verbose 1 makes each rank say what it found.");
}

/* RDMA needs both ends to have it, and the first generation works only with itself. */
static uint16_t common_capabilities(uint16_t ours, uint16_t theirs)
{
    return (ours ^ theirs) & EFAC_SRD_FIRST_GENERATION ? EFAC_SRD_PRESENT : ours & theirs;
}

/* What names a peer for as long as it exists; a reset changes the generation. Never 0. */
static uint32_t handle_without_generation(const efac_peer *peer)
{
    return peer->entry.handle | ~EFAC_HANDLE_SLOT_MASK;
}

static void set_up_one_rail(efac_endpoint *endpoint, efac_peer *peer, const efac_address *address)
{
    peer->srd = (efac_srd_destination){
        .remote = efac_srd_remote_get(&endpoint->rail->remotes, address->gid),
        .qkey = efac_address_qkey(address->incarnation),
        .qpn = address->qpn};
    if (peer->capabilities & EFAC_SRD_WRITE) {
        efac_srd_remote_name_peer(peer->srd.remote, address->qpn, handle_without_generation(peer));
    }
}

static void set_up_srd(efac_endpoint *endpoint, efac_peer *peer, const efac_address *address)
{
    peer->packet_max = (uint16_t)efac_min(endpoint->address.mtu, address->mtu);
    peer->capabilities = common_capabilities(endpoint->address.capabilities, address->capabilities);
    unsigned paths = (unsigned)efac_min(endpoint->rail_count, address->more_rails + 1);
    if (paths > 1) {
        efac_multirail_open(endpoint, peer, address, paths);
    } else {
        set_up_one_rail(endpoint, peer, address);
    }
    efac_start_polling_device(endpoint);
    efac_rails_check_new_peer(endpoint, peer);
}

static efac_peer *create(efac_endpoint *endpoint, const efac_address *address, efac_link link)
{
    efac_peer *peer = efac_peer_of(efac_av_add_implicit(&endpoint->av, address->incarnation));
    peer->link = link;
    peer->name = address->name;
    peer->obstacles = EFAC_OBSTACLE_NO_HANDLE;
    if (link == EFAC_LINK_SRD) {
        set_up_srd(endpoint, peer, address);
    } else {
        peer->shm.segment = address->shm_segment;
        peer->packet_max = EFAC_SHM_PACKET_MAX;
        peer->obstacles |= EFAC_OBSTACLE_UNATTACHED;
    }
    /* A rank that started alone on its node has not yet let anyone into its memory. */
    if (link == EFAC_LINK_SHM && endpoint->config.cma && endpoint->config.local_ranks == 1) {
        efac_cma_allow_peers();
    }
    return peer;
}

int efac_peer_for_address(efac_endpoint *endpoint, const efac_address *address, efac_peer **peer,
                          efac_error *error)
{
    *peer = efac_peer_of(efac_peer_map_find(&endpoint->av.peers, address->incarnation));
    if (*peer) {
        return 0;
    }
    efac_link link = choose_link(endpoint, address);
    int status = link == EFAC_LINK_SRD ? check_devices(endpoint, address, error) : 0;
    if (status == 0) {
        *peer = create(endpoint, address, link);
    }
    return status;
}

bool efac_peer_is_idle(const efac_peer *peer)
{
    const efac_peer_work *work = peer->work;
    return !work || (efac_list_empty(&work->packets) && efac_list_empty(&work->sends) &&
                     efac_list_empty(&work->transfers) && efac_map_empty(&work->tx_op) &&
                     efac_map_empty(&work->rx_op) && efac_map_empty(&work->rma) &&
                     efac_map_empty(&work->early) &&
                     (!efac_is_multirail(peer) || efac_multirail_are_idle(peer->paths)));
}

void efac_peer_release(efac_endpoint *endpoint, efac_peer *peer)
{
    if (peer->work) {
        efac_peer_end_work(peer);
    }
    if (efac_is_multirail(peer)) {
        efac_multirail_close(endpoint, peer);
        return;
    }
    if (peer->link == EFAC_LINK_SRD) {
        efac_srd_remote_forget_peer(peer->srd.remote, peer->srd.qpn,
                                    handle_without_generation(peer));
        efac_srd_remote_put(&endpoint->rail->remotes, peer->srd.remote);
        return;
    }
    if (peer->link == EFAC_LINK_SHM && peer->shm.writer) {
        efac_shm_give_back_ring(peer->shm.writer);
        efac_shm_segment_detach(peer->shm.writer->segment);
    }
    free(peer->shm.writer);
}
