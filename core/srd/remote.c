/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/remote.h"

#include <assert.h>
#include <errno.h>
#include <search.h>
#include <string.h>

#define NO_AH_NUMBER UINT16_MAX

void efac_srd_remotes_init(efac_srd_remotes *remotes, efac_srd_device *device)
{
    *remotes = (efac_srd_remotes){.device = device, .share = UINT32_MAX};
    efac_list_init(&remotes->connected);
}

static void destroy_ah(efac_srd_remotes *remotes, efac_srd_remote *remote)
{
    if (remote->ah) {
        ibv_destroy_ah(remote->ah);
        remote->ah = NULL;
        remotes->connected_count--;
        if (remote->ah_number != NO_AH_NUMBER) {
            remotes->by_ah_number[remote->ah_number] = NULL;
        }
        efac_list_remove(&remote->age);
    }
}

static int compare_gids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(union ibv_gid));
}

static void destroy_remote(efac_srd_remotes *remotes, efac_srd_remote *remote)
{
    destroy_ah(remotes, remote);
    tdelete(remote, &remotes->by_gid, compare_gids);
    free(remote->peer_by_qpn);
    free(remote);
}

void efac_srd_remotes_clear(efac_srd_remotes *remotes)
{
    while (remotes->by_gid) {
        destroy_remote(remotes, *(efac_srd_remote **)remotes->by_gid); /* the root's item */
    }
    free(remotes->by_ah_number);
}

efac_srd_remote *efac_srd_remote_get(efac_srd_remotes *remotes, const uint8_t gid[16])
{
    efac_srd_remote **found = tfind(gid, &remotes->by_gid, compare_gids);
    efac_srd_remote *remote = found ? *found : efac_alloc_zeroed(sizeof *remote);
    memcpy(remote->gid.raw, gid, sizeof remote->gid);
    if (!found && !tsearch(remote, &remotes->by_gid, compare_gids)) {
        efac_out_of_memory(sizeof *remote);
    }
    remote->peers++;
    return remote;
}

void efac_srd_remote_put(efac_srd_remotes *remotes, efac_srd_remote *remote)
{
    assert(remote->peers > 0);
    if (--remote->peers == 0) {
        destroy_remote(remotes, remote);
    }
}

static void index_by_ah_number(efac_srd_remotes *remotes, efac_srd_remote *remote)
{
    struct efadv_ah_attr attributes;
    remote->ah_number =
        efadv_query_ah(remote->ah, &attributes, sizeof attributes) ? NO_AH_NUMBER : attributes.ahn;
    if (remote->ah_number == NO_AH_NUMBER) {
        return;
    }
    remotes->by_ah_number = efac_grow(remotes->by_ah_number, sizeof(void *),
                                      &remotes->ah_number_capacity, remote->ah_number + 1U);
    remotes->by_ah_number[remote->ah_number] = remote;
}

void efac_srd_remote_name_peer(efac_srd_remote *remote, uint16_t qpn, uint32_t handle)
{
    remote->peer_by_qpn =
        efac_grow(remote->peer_by_qpn, sizeof handle, &remote->qpn_capacity, qpn + 1U);
    remote->peer_by_qpn[qpn] = handle;
}

void efac_srd_remote_forget_peer(efac_srd_remote *remote, uint16_t qpn, uint32_t handle)
{
    if (qpn < remote->qpn_capacity && remote->peer_by_qpn[qpn] == handle) {
        remote->peer_by_qpn[qpn] = 0;
    }
}

uint32_t efac_srd_remotes_find_peer(const efac_srd_remotes *remotes, uint16_t ah_number,
                                    uint16_t qpn)
{
    const efac_srd_remote *remote =
        ah_number < remotes->ah_number_capacity ? remotes->by_ah_number[ah_number] : NULL;
    return remote && qpn < remote->qpn_capacity ? remote->peer_by_qpn[qpn] : 0;
}

int efac_srd_remote_connect(efac_srd_remotes *remotes, efac_srd_remote *remote, efac_error *error)
{
    const efac_srd_device *device = remotes->device;
    struct ibv_ah_attr attributes = {.is_global = 1, .port_num = 1, .grh.dgid = remote->gid};
    errno = ENOMEM;
    remote->ah =
        remotes->connected_count < remotes->share ? ibv_create_ah(device->pd, &attributes) : NULL;
    if (remote->ah) {
        efac_list_append(&remotes->connected, &remote->age);
        remotes->connected_count++;
        index_by_ah_number(remotes, remote);
        return 0;
    }
    if (errno == ENOMEM) {
        remotes->share = (uint32_t)efac_max(remotes->connected_count, 1);
        return efac_error_set(error, -FI_ENOSPC,
                              "%s has run out of address handles (it has %u). Fix: run fewer "
                              "ranks per device, or end other jobs that use it.",
                              device->name, device->max_ahs);
    }
    return efac_error_set(error, -FI_EHOSTUNREACH,
                          "%s rejects the peer's address: %s. Fix: put both instances in one "
                          "availability zone and subnet.",
                          device->name, strerror(errno));
}

bool efac_srd_remote_try_connect(efac_srd_remotes *remotes, efac_srd_remote *remote)
{
    efac_error ignored;
    return remote->ah || efac_srd_remote_connect(remotes, remote, &ignored) == 0;
}

void efac_srd_remotes_reserve_one(efac_srd_remotes *remotes)
{
    efac_srd_remote_try_connect(remotes, efac_srd_remote_get(remotes, remotes->device->gid.raw));
}

bool efac_srd_remotes_disconnect_idlest(efac_srd_remotes *remotes)
{
    EFAC_LIST_FOREACH (link, &remotes->connected) {
        efac_srd_remote *remote = EFAC_CONTAINER(link, efac_srd_remote, age);
        if (remote->users == 0) {
            destroy_ah(remotes, remote);
            return true;
        }
    }
    return false;
}
