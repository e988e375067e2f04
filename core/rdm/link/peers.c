/* SPDX-License-Identifier: BSD-3-Clause */
/* Making and freeing peers, and choosing the link to each. */
#include "core/rdm/base/fault.h"
#include "core/rdm/link/link.h"
#include "core/shm/cma.h"

/* Leaves room for payload after a connection header, a header and the largest fixed part. */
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

/* Explains why shared memory does not reach a rank of this host. */
static int explain_separation(const efac_address *own, const efac_address *address,
                              efac_error *error)
{
    if (own->node != address->node) {
        return efac_error_set(
            error, -FI_EHOSTUNREACH,
            "the peer is on this host, but in another IPC namespace, so the two share no memory, "
            "and "
            "they do not both have an EFA device. Fix: start the host's ranks in one IPC "
            "namespace (docker run --ipc=host; apptainer without --ipc or --containall).");
    }
    return efac_error_set(
        error, -FI_EHOSTUNREACH,
        "the peer is on this host, but one of the two has mtl_efa_shm 0, and they do "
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
        *error = endpoint->link.why_no_device;
        return -FI_EHOSTUNREACH;
    }
    return efac_error_set(error, -FI_EHOSTUNREACH,
                          "the peer has no EFA device in use. Fix: give every node of the job one; "
                          "--mca mtl_efa_verbose 1 makes each rank say what it found.");
}

/* RDMA needs both ends to have it. The first generation has none with later ones. */
static uint16_t common_capabilities(uint16_t ours, uint16_t theirs)
{
    return (ours ^ theirs) & EFAC_SRD_FIRST_GENERATION ? EFAC_SRD_PRESENT : ours & theirs;
}

/* Names a peer for as long as it exists, whatever resets do to its generation. Never 0. */
static uint32_t handle_without_generation(const efac_peer *peer)
{
    return peer->entry.handle | ~EFAC_HANDLE_SLOT_MASK;
}

static void set_up_srd(efac_endpoint *endpoint, efac_peer *peer, const efac_address *address)
{
    peer->packet_max = (uint16_t)efac_min(endpoint->address.mtu, address->mtu);
    peer->capabilities = common_capabilities(endpoint->address.capabilities, address->capabilities);
    efac_paths_open(endpoint, peer, address);
    if (!efac_is_multirail(peer) && peer->capabilities & EFAC_SRD_WRITE) {
        efac_srd_remote_name_peer(peer->srd.remote, address->qpn, handle_without_generation(peer));
    }
    efac_start_polling_device(endpoint);
    if (efac_is_multirail(peer) ? !peer->multirail->live : endpoint->rail->retired) {
        efac_fail_peer_with_status(endpoint, peer, endpoint->rail, endpoint->rail->failure);
    }
}

static efac_peer *create_peer(efac_endpoint *endpoint, const efac_address *address, efac_link link)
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
        *peer = create_peer(endpoint, address, link);
    }
    return status;
}

bool efac_peer_is_idle(const efac_peer *peer)
{
    const efac_multirail *paths = efac_is_multirail(peer) && peer->work ? peer->multirail : NULL;
    return efac_peer_has_no_work(peer) &&
           (!paths || (efac_list_empty(&paths->rtx.entries) && !efac_multirail_has_backlog(peer) &&
                       !(paths->live && paths->unpurged)));
}

bool efac_peer_is_quiet(const efac_peer *peer)
{
    return peer->in_flight == 0 && efac_peer_is_idle(peer) && !efac_peer_is_awaited(peer);
}

void efac_peer_release(efac_endpoint *endpoint, efac_peer *peer)
{
    if (peer->work) {
        efac_peer_end_work(endpoint, peer);
    }
    if (peer->link == EFAC_LINK_SRD) {
        if (!efac_is_multirail(peer)) {
            efac_srd_remote_forget_peer(peer->srd.remote, peer->srd.qpn,
                                        handle_without_generation(peer));
        }
        efac_paths_close(endpoint, peer);
        return;
    }
    if (peer->link == EFAC_LINK_SHM && peer->shm.writer) {
        efac_shm_give_back_ring(peer->shm.writer);
        efac_shm_segment_detach(peer->shm.writer->segment);
    }
    free(peer->shm.writer);
}
